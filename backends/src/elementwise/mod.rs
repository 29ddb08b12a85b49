//! Fuses what lies between two products into one kernel: `f32` elementwise operators, reductions of rows, and
//! operators that move elements.
//!
//! A region becomes a `Circuit` when it is compiled. Once its input shapes are known, the circuit becomes a `Flow`, in
//! which moving elements is only a `Layout` to read or write through. A `Tiling` gathers the flow's operations into
//! `Sweep`s, each of which runs all its steps on one tile at a time.

mod block;
mod circuit;
mod flow;
mod function;
mod kernel;
mod layout;
mod movement;
mod operators;
mod pool;
mod reduce;
mod simd;
mod stock;
mod sweep;
mod tile;
mod tiling;

use std::num::NonZeroUsize;

use subgraft::graph::{ElemType, NodeId};
use subgraft::runtime::Kernel;
use subgraft::{
    Backend, Compatibility, FusedNode, Grouping, HookError, NodeView, Options, Reason, Subgraph,
    SubgraphProperty, Verdict,
};

use circuit::Circuit;
use kernel::FusedKernel;
use operators::Source;

/// The `elementwise` backend. It runs on the threads that the caller lends, or else on its own. The option
/// `threads` limits both, by default to one for each processor.
#[derive(Clone, Copy, Debug)]
pub struct Elementwise;

impl Backend for Elementwise {
    fn name(&self) -> &str {
        "elementwise"
    }

    fn yields_to_host(&self) -> bool {
        true
    }

    fn properties(&self, options: &Options) -> Result<Vec<Box<dyn SubgraphProperty>>, HookError> {
        threads(options)?;
        Ok(vec![Box::new(Self)])
    }

    fn compile(
        &self,
        subgraph: &Subgraph<'_>,
        _: &FusedNode,
        options: &Options,
    ) -> Result<Option<Box<dyn Kernel>>, HookError> {
        Ok(Some(Box::new(FusedKernel::new(Circuit::of(subgraph)?, threads(options)?)?)))
    }

    fn load(&self, saved: &[u8], options: &Options) -> Result<Box<dyn Kernel>, HookError> {
        Ok(Box::new(FusedKernel::new(Circuit::load(saved)?, threads(options)?)?))
    }

    fn compatibility(&self, _: &Options) -> Result<Compatibility, HookError> {
        Ok(Compatibility { version: env!("CARGO_PKG_VERSION").into(), ..Compatibility::default() })
    }
}

impl SubgraphProperty for Elementwise {
    fn supports(&self, node: NodeView<'_>) -> Result<(), Reason> {
        operators::translate(node, &mut Circuit::default(), Source::Port).map(drop)
    }

    fn grouping(&self) -> Grouping {
        Grouping::connected()
    }

    fn review(&mut self, subgraph: &Subgraph<'_>) -> Verdict {
        let masks = subgraph.outputs().filter(|value| value.ty().elem() == ElemType::Bool);
        let tests: Vec<_> = masks.filter_map(|value| value.producer()).map(NodeId::from).collect();
        if tests.is_empty() {
            return Verdict::Accept;
        }
        Verdict::Trim(tests, Reason::new("booleans cannot leave a kernel"))
    }
}

fn threads(options: &Options) -> Result<Option<NonZeroUsize>, String> {
    let parse = |text: &String| {
        text.parse().map_err(|_| format!("the option `threads` must be a whole number from 1, not {text:?}"))
    };
    options.get("threads").map(parse).transpose()
}
