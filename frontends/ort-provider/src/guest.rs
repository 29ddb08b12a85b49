//! A backend as a guest of ONNX Runtime: it takes only what can run there and, if it yields, only what gains.

use std::sync::Arc;

use bytes::Bytes;
use hashbrown::HashSet;
use subgraft::adapter::{OutputWire, apply, every_hook};
use subgraft::graph::NodeId;
use subgraft::runtime::Kernel;
use subgraft::{
    Backend, Compatibility, FusedNode, Graph, Grouping, InputWiring, LazyGraph, Limits, NodeView, Options,
    OutputWiring, Reason, Subgraph, SubgraphProperty, Verdict,
};

use crate::api::Result;
use crate::fusions::{reserved, review};
use crate::import::WITHHELD;

pub(crate) struct Guest {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) takes_all: bool,
}

struct GuestProperty {
    property: Box<dyn SubgraphProperty>,
    takes_all: bool,
    reserved: HashSet<NodeId>,
    /// That of the node created last. It is asked for early, while the node can still be declined.
    wiring: Option<Result<OutputWiring>>,
}

impl Backend for Guest {
    fn name(&self) -> &str {
        self.backend.name()
    }

    fn properties(&self, options: &Options) -> Result<Vec<Box<dyn SubgraphProperty>>> {
        let wrap = |property| -> Box<dyn SubgraphProperty> {
            Box::new(GuestProperty {
                property,
                takes_all: self.takes_all,
                reserved: HashSet::new(),
                wiring: None,
            })
        };
        Ok(self.backend.properties(options)?.into_iter().map(wrap).collect())
    }

    fn compile(
        &self,
        subgraph: &Subgraph<'_>,
        node: &FusedNode,
        options: &Options,
    ) -> Result<Option<Box<dyn Kernel>>> {
        Ok(Some(self.backend.compile(subgraph, node, options)?.ok_or("the backend has no kernel for it")?))
    }

    fn load_shared(&self, saved: Bytes, options: &Options) -> Result<Box<dyn Kernel>> {
        self.backend.load_shared(saved, options)
    }

    fn compatibility(&self, options: &Options) -> Result<Compatibility> {
        self.backend.compatibility(options)
    }
}

#[apply(every_hook)]
impl SubgraphProperty for GuestProperty {
    fn pre_partition(&mut self, graph: &Graph) -> Result<()> {
        self.property.pre_partition(graph)?;
        if !self.takes_all {
            self.reserved = reserved(graph, |node| self.property.supports(node).is_ok());
        }
        Ok(())
    }

    fn grouping(&self) -> Grouping {
        self.property.grouping()
    }

    fn limits(&self) -> Limits {
        self.property.limits()
    }

    fn supports(&self, node: NodeView<'_>) -> std::result::Result<(), Reason> {
        // The call of a saved partition shows no body, so ONNX Runtime must inline it.
        let is_withheld = node.op().domain() == WITHHELD || node.op().is_partition();
        if is_withheld || self.reserved.contains(&node.id()) {
            return Err(Reason::new("ONNX Runtime keeps it"));
        }
        self.property.supports(node)
    }

    fn lowering(&self, node: NodeView<'_>) -> Option<Graph> {
        self.property.lowering(node)
    }

    fn review(&mut self, subgraph: &Subgraph<'_>) -> Verdict {
        if subgraph.inputs().chain(subgraph.outputs()).any(|value| value.ty().elem().bits().is_none()) {
            return Verdict::Refuse(Reason::new("only tensors with elements of fixed size can be passed"));
        }
        if !self.takes_all
            && let Some(verdict) = review(subgraph)
        {
            return verdict;
        }
        self.property.review(subgraph)
    }

    fn create_subgraph_node(&mut self, subgraph: &Subgraph<'_>) -> std::result::Result<FusedNode, Reason> {
        let node = self.property.create_subgraph_node(subgraph)?;
        let mut wiring = OutputWiring::default();
        let outcome = self.property.connect_subgraph_outputs(subgraph, &mut wiring);
        if wiring.wires.iter().any(|(_, wire)| matches!(wire, OutputWire::Forward(_))) {
            return Err(Reason::new("a provider cannot repoint readers"));
        }
        self.wiring = Some(outcome.map(|()| wiring));
        Ok(node)
    }

    fn connect_subgraph_outputs(&mut self, _: &Subgraph<'_>, wiring: &mut OutputWiring) -> Result<()> {
        *wiring = self.wiring.take().ok_or("the subgraph has no node")??;
        Ok(())
    }

    fn connect_subgraph_inputs(&mut self, subgraph: &Subgraph<'_>, wiring: &mut InputWiring) -> Result<()> {
        self.property.connect_subgraph_inputs(subgraph, wiring)
    }

    fn post_partition(&mut self, graph: LazyGraph<'_>) -> Result<()> {
        self.property.post_partition(graph)
    }

    fn deferred_failure(&self) -> Result<()> {
        self.property.deferred_failure()
    }
}
