//! Fuses connected `f32` elementwise operators into kernels that make one pass over memory.
//!
//! A region becomes a `Circuit` when it is compiled, and the circuit a `Tiling` when its input shapes are
//! known. A tiling has one `Sweep` for each distinct shape, which runs all its steps on one tile at a time.

mod circuit;
mod function;
mod kernel;
mod operators;
mod pool;
mod simd;
mod sweep;
mod tiling;
mod walk;

use std::num::NonZeroUsize;

use subgraft::runtime::Kernel;
use subgraft::{
    Backend, Compatibility, FusedNode, Grouping, HookError, NodeView, Options, Reason, Subgraph,
    SubgraphProperty,
};

use circuit::Circuit;
use kernel::FusedKernel;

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
        Ok(Some(Box::new(FusedKernel::new(Circuit::of(subgraph)?, threads(options)?))))
    }

    fn load(&self, saved: &[u8], options: &Options) -> Result<Box<dyn Kernel>, HookError> {
        Ok(Box::new(FusedKernel::new(Circuit::load(saved)?, threads(options)?)))
    }

    fn compatibility(&self, _: &Options) -> Result<Compatibility, HookError> {
        Ok(Compatibility { version: env!("CARGO_PKG_VERSION").into(), ..Compatibility::default() })
    }
}

impl SubgraphProperty for Elementwise {
    fn supports(&self, node: NodeView<'_>) -> Result<(), Reason> {
        operators::translate(node, &mut Circuit::default(), |circuit, _| circuit.literal(0.0)).map(drop)
    }

    fn grouping(&self) -> Grouping {
        Grouping::connected()
    }
}

fn threads(options: &Options) -> Result<Option<NonZeroUsize>, String> {
    let parse = |text: &String| {
        text.parse().map_err(|_| format!("the option `threads` must be a whole number from 1, not {text:?}"))
    };
    options.get("threads").map(parse).transpose()
}
