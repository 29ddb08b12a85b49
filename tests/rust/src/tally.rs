//! A backend that takes all but `Neg`, and prints the name of each hook that must be asked only once.

use subgraft::runtime::Kernel;
use subgraft::{
    Backend, FusedNode, HookError, InputWiring, LazyGraph, NodeView, Options, OutputWiring, Reason, Subgraph,
    SubgraphProperty,
};

pub(crate) struct Tally;

impl Backend for Tally {
    fn name(&self) -> &str {
        "tally"
    }

    fn properties(&self, options: &Options) -> Result<Vec<Box<dyn SubgraphProperty>>, HookError> {
        options.get("mode");
        Ok(vec![Box::new(Self)])
    }

    fn compile(
        &self,
        _: &Subgraph<'_>,
        _: &FusedNode,
        _: &Options,
    ) -> Result<Option<Box<dyn Kernel>>, HookError> {
        eprintln!("asked compile");
        Ok(None)
    }
}

impl SubgraphProperty for Tally {
    fn supports(&self, node: NodeView<'_>) -> Result<(), Reason> {
        if *node.op() == "Neg" { Err(Reason::UNSUPPORTED_OPERATOR) } else { Ok(()) }
    }

    fn create_subgraph_node(&mut self, _: &Subgraph<'_>) -> Result<FusedNode, Reason> {
        eprintln!("asked create_subgraph_node");
        Ok(FusedNode::call())
    }

    fn connect_subgraph_outputs(
        &mut self,
        subgraph: &Subgraph<'_>,
        wiring: &mut OutputWiring,
    ) -> Result<(), HookError> {
        eprintln!("asked connect_subgraph_outputs");
        for (port, value) in subgraph.outputs().enumerate() {
            wiring.connect(value, port);
        }
        Ok(())
    }

    fn connect_subgraph_inputs(
        &mut self,
        subgraph: &Subgraph<'_>,
        wiring: &mut InputWiring,
    ) -> Result<(), HookError> {
        eprintln!("asked connect_subgraph_inputs");
        for value in subgraph.inputs() {
            wiring.push(value);
        }
        Ok(())
    }

    fn post_partition(&mut self, _: LazyGraph<'_>) -> Result<(), HookError> {
        eprintln!("asked post_partition");
        Ok(())
    }
}
