//! What a backend is. A plugin needs this, and none of the engine.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use crate::graph::{Model, NodeView};
use crate::property::{Cause, FusedNode, HookError, Options, Subgraph, SubgraphProperty};
use crate::runtime::Kernel;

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
    /// whole, at any alignment, and from a [compatible](Self::compatibility) backend. In a plugin, they stay
    /// where they are until the kernel is dropped, so a library need not copy them.
    fn load(&self, saved: &[u8], options: &Options) -> Result<Box<dyn Kernel>, HookError> {
        let _ = (saved, options);
        Err("it cannot load a saved kernel".into())
    }

    /// Like [`load`](Self::load), but a plugin's host can keep the bytes without a copy.
    #[doc(hidden)]
    fn load_shared(&self, saved: Bytes, options: &Options) -> Result<Box<dyn Kernel>, HookError> {
        self.load(&saved, options)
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

/// What a saved kernel depends on, besides the name of its backend.
#[derive(Clone, Debug, Default)]
pub struct Compatibility {
    /// The version of the backend and of its library. A kernel loads only in the version that saved it.
    pub version: String,
    /// The options that may differ between saving and loading, such as the path of a library. `threads`
    /// always may. Each other option that the backend reads must be the same.
    pub free_options: Vec<String>,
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
