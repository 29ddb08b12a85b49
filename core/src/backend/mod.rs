//! Backends, and the entry points that run them over a model.

mod calls;
mod compiled;
mod expansion;
mod foreign;
mod lower;
mod plan;
mod rewrite;
mod run;
mod saved_cut;
mod saved_kernel;
mod whole;

use std::fmt;
use std::sync::Arc;

pub use calls::open_calls;
pub use compiled::{Compiled, ContextNode, compile_ahead};
pub use expansion::inline_functions;
pub use foreign::piece_for_provider;
pub use lower::{LowerError, compile, lower};
pub(crate) use plan::{Forecast, Plan, Planner};
pub use rewrite::{Rewritten, rewrite};
pub(crate) use run::Goal;
pub(crate) use saved_cut::GUARD;
pub use saved_cut::{has_saved_cut, hold_saved_cut};
pub use saved_kernel::{Compatibility, KernelCodec, SavedKernel};

use crate::graph::{Model, NodeView};
use crate::partition::{Error, Options, Partitioned, Settings};
use crate::property::{Cause, FusedNode, HookError, Subgraph, SubgraphProperty};
use crate::runtime::Kernel;

/// Cuts `model` into the parts that `backends` take, in priority order, and fuses each into one node.
pub fn partition(
    model: Model,
    backends: &[Arc<dyn Backend>],
    settings: &Settings,
) -> Result<Partitioned, Error> {
    let planner = Planner::new(model, backends, settings)?;
    let plan = planner.best_plan()?;
    let (partitioned, _) = planner.commit(plan, Goal::Model)?;
    Ok(partitioned)
}

/// Something that can take parts of a graph.
pub trait Backend: Send + Sync {
    /// The name, of ASCII letters, digits, `_`, `-` and `.`. Partitions are in the domain
    /// `subgraft.<name>`.
    fn name(&self) -> &str;

    /// What users should know before they trust a result, such as that the rules are an estimate.
    fn caveat(&self) -> Option<&str> {
        None
    }

    /// Whether its kernels gain only by fusing. Inside ONNX Runtime, it then leaves the nodes that ONNX Runtime
    /// fuses itself, or runs as fast alone. By default, it gets all that it supports.
    fn yields_to_host(&self) -> bool {
        false
    }

    /// For each way in which `node` could be supported, all the conditions that it fails, if they are known.
    #[doc(hidden)]
    fn unmet_conditions(&self, _node: NodeView<'_>) -> Option<Vec<Vec<Cause>>> {
        None
    }

    /// Whether its answers are about one model as it is, and its reasons name no cause.
    #[doc(hidden)]
    fn gives_only_verdicts(&self) -> bool {
        false
    }

    /// Fresh properties, for one plan or for the commit. Each is a pass over the result of the one before.
    fn properties(&self, options: &Options) -> Result<Vec<Box<dyn SubgraphProperty>>, HookError>;

    /// Compiles the partition in which `node` replaces `subgraph`, when the model is to be run. The kernel
    /// gets its operands and ports as the property wired them. With no kernel, the host stands in. It is
    /// asked once for each partition of the plan that is committed.
    fn compile(
        &self,
        subgraph: &Subgraph<'_>,
        node: &FusedNode,
        options: &Options,
    ) -> Result<Option<Box<dyn Kernel>>, HookError> {
        let _ = (subgraph, node, options);
        Ok(None)
    }

    /// The kernel whose [`save`](Kernel::save) gave `saved`, when a compiled model is to be run. The bytes are
    /// whole, at any alignment, and from a [compatible](Self::compatibility) backend. They stay where they are
    /// until the kernel is dropped, so a library need not copy them, and any other caller must see to that too.
    fn load(&self, saved: &[u8], options: &Options) -> Result<Box<dyn Kernel>, HookError> {
        let _ = (saved, options);
        Err("it cannot load a saved kernel".into())
    }

    /// What its saved kernels depend on. By default: no version, and every option that it reads.
    fn compatibility(&self, options: &Options) -> Result<Compatibility, HookError> {
        let _ = options;
        Ok(Compatibility::default())
    }

    /// For a provider: fails if it cannot load the `compiled` model.
    #[doc(hidden)]
    fn check_compiled(&self, compiled: &Model) -> Result<(), HookError> {
        let _ = compiled;
        Ok(())
    }
}

impl fmt::Debug for dyn Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Checks that `name` can be a [backend's](Backend::name).
pub fn check_backend_name(name: &str) -> Result<(), Error> {
    let is_valid = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    if is_valid { Ok(()) } else { Err(Error::BadName(name.into())) }
}

/// A backend with one property, of which each run gets a clone.
pub fn backend(
    name: &str,
    property: impl SubgraphProperty + Clone + Send + Sync + 'static,
) -> Arc<dyn Backend> {
    Arc::new(Single { name: name.into(), property, compile: Box::new(|_| Ok(None)) })
}

/// Like [`backend`], with a function that compiles each of its subgraphs.
pub fn backend_with_kernels<K: Kernel + 'static>(
    name: &str,
    property: impl SubgraphProperty + Clone + Send + Sync + 'static,
    compile: impl Fn(&Subgraph<'_>) -> Result<K, HookError> + Send + Sync + 'static,
) -> Arc<dyn Backend> {
    Arc::new(Single {
        name: name.into(),
        property,
        compile: Box::new(move |subgraph| Ok(Some(Box::new(compile(subgraph)?)))),
    })
}

type Compiler = dyn Fn(&Subgraph<'_>) -> Result<Option<Box<dyn Kernel>>, HookError> + Send + Sync;

struct Single<P> {
    name: String,
    property: P,
    compile: Box<Compiler>,
}

impl<P: SubgraphProperty + Clone + Send + Sync + 'static> Backend for Single<P> {
    fn name(&self) -> &str {
        &self.name
    }

    fn properties(&self, _: &Options) -> Result<Vec<Box<dyn SubgraphProperty>>, HookError> {
        Ok(vec![Box::new(self.property.clone())])
    }

    fn compile(
        &self,
        subgraph: &Subgraph<'_>,
        _: &FusedNode,
        _: &Options,
    ) -> Result<Option<Box<dyn Kernel>>, HookError> {
        (self.compile)(subgraph)
    }
}
