//! A backend as a guest of ONNX Runtime: it takes only what can run there and, by default, what gains.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use subgraft::adapter::{OutputWire, drain_outputs};
use subgraft::graph::NodeId;
use subgraft::runtime::Kernel;
use subgraft::{
    Backend, FusedNode, Graph, Grouping, InputWiring, LazyGraph, Limits, NodeView, Options, OutputWiring,
    Reason, Subgraph, SubgraphProperty, Verdict,
};

use crate::api::Result;
use crate::fusions::{is_cheap, reserved};
use crate::import::WITHHELD;

pub(crate) struct Guest {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) takes_all: bool,
}

struct GuestProperty {
    property: Box<dyn SubgraphProperty>,
    takes_all: bool,
    reserved: HashSet<NodeId>,
    /// By subgraph, the wiring that was asked for early, while the subgraph could still be declined.
    wirings: HashMap<usize, Result<OutputWiring>>,
}

impl Backend for Guest {
    fn name(&self) -> &str {
        self.backend.name()
    }

    fn properties(&self, options: &Options) -> Result<Vec<Box<dyn SubgraphProperty>>> {
        let wrap = |property| -> Box<dyn SubgraphProperty> {
            let (reserved, wirings) = Default::default();
            Box::new(GuestProperty { property, takes_all: self.takes_all, reserved, wirings })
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
}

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
        if node.op().domain() == WITHHELD || self.reserved.contains(&node.id()) {
            return Err(Reason::new("ONNX Runtime keeps it"));
        }
        self.property.supports(node)
    }

    fn review(&mut self, subgraph: &Subgraph<'_>) -> Verdict {
        if subgraph.inputs().chain(subgraph.outputs()).any(|value| value.ty().elem().bits().is_none()) {
            return Verdict::Refuse(Reason::new("only tensors with elements of fixed size can be passed"));
        }
        if !self.takes_all && subgraph.nodes().len() == 1 && subgraph.nodes().all(is_cheap) {
            return Verdict::Refuse(Reason::new("ONNX Runtime runs it alone at the speed of memory"));
        }
        self.property.review(subgraph)
    }

    fn create_subgraph_node(&mut self, subgraph: &Subgraph<'_>) -> std::result::Result<FusedNode, Reason> {
        let node = self.property.create_subgraph_node(subgraph)?;
        let (mut asked, mut wiring) = (OutputWiring::default(), OutputWiring::default());
        let outcome = self.property.connect_subgraph_outputs(subgraph, &mut asked);
        for (value, wire) in drain_outputs(&mut asked) {
            match wire {
                OutputWire::Port(port) => wiring.connect(value, port),
                OutputWire::Forward(_) => return Err(Reason::new("a provider cannot repoint readers")),
            }
        }
        self.wirings.insert(subgraph.index(), outcome.map(|()| wiring));
        Ok(node)
    }

    fn connect_subgraph_outputs(&mut self, subgraph: &Subgraph<'_>, wiring: &mut OutputWiring) -> Result<()> {
        *wiring = self.wirings.remove(&subgraph.index()).ok_or("the subgraph has no node")??;
        Ok(())
    }

    fn connect_subgraph_inputs(&mut self, subgraph: &Subgraph<'_>, wiring: &mut InputWiring) -> Result<()> {
        self.property.connect_subgraph_inputs(subgraph, wiring)
    }

    fn post_partition(&mut self, graph: LazyGraph<'_>) -> Result<()> {
        self.property.post_partition(graph)
    }
}
