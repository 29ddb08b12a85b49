//! The plugin's side: a [`Backend`] behind the C ABI.
//!
//! The host is trusted to keep the header's rules, and each `self` is the state that its table was given.
#![allow(
    unsafe_op_in_unsafe_fn,
    reason = "every function reads the host's pointers, as the header describes them"
)]

mod kernel;
mod property;
mod selector;
mod value;

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use subgraft::adapter::{self, Found};
use subgraft::graph::{Graph, Id};
use subgraft::{Backend, HookError, Subgraph};

use crate::abi::*;
use crate::codec::{Decoder, Few, id};

/// Makes a `cdylib` a plugin. The argument gives an `Arc<dyn Backend>`, and is evaluated at each load.
///
/// ```
/// use subgraft::{NodeView, Reason, SubgraphProperty};
///
/// #[derive(Clone)]
/// struct Npu;
///
/// impl SubgraphProperty for Npu {
///     fn supports(&self, node: NodeView<'_>) -> Result<(), Reason> {
///         if *node.op() == "Relu" { Ok(()) } else { Err(Reason::UNSUPPORTED_OPERATOR) }
///     }
/// }
///
/// subgraft_plugin::export!(subgraft::backend("npu", Npu));
/// ```
#[macro_export]
macro_rules! export {
    ($backend:expr) => {
        const _: () = {
            fn make_exported_backend() -> ::std::sync::Arc<dyn $crate::Backend> {
                $backend
            }

            #[unsafe(no_mangle)]
            unsafe extern "C" fn subgraft_plugin(call: *mut $crate::abi::SubgraftCall) {
                // SAFETY: only a host calls this.
                unsafe { $crate::enter(call, make_exported_backend) }
            }
        };
    };
}

/// The body of the entry point.
///
/// # Safety
///
/// `call` is what a host passed to it.
pub unsafe fn enter(call: *mut SubgraftCall, make: fn() -> Arc<dyn Backend>) {
    guard(call, |host| {
        let backend = make();
        let table = SubgraftBackend {
            header: SubgraftHeader::of::<SubgraftBackend>(),
            name: backend.name().into(),
            caveat: backend.caveat().into(),
            // Safe Rust takes code to last for ever: a thread may be detached, as those of a pool are.
            stays_loaded: true,
            state: state(backend.clone()),
            properties: Some(properties),
            compile: Some(compile),
        };
        (host.set_backend)(call, &table);
        Ok(())
    })
}

unsafe extern "C" fn properties(
    this: *mut c_void,
    call: *mut SubgraftCall,
    options: SubgraftList<SubgraftOption>,
) {
    guard(call, |host| {
        let options = Decoder::options(options);
        for property in (*this.cast::<Arc<dyn Backend>>()).properties(&options)? {
            (host.add_property)(call, &property::table(property));
        }
        // The table of an older host ends before this function.
        if host.header.minor >= 1
            && let Some(declare_options) = host.declare_options
        {
            let asked = options.asked();
            let keys: Vec<SubgraftText> = asked.iter().map(|key| key.as_str().into()).collect();
            declare_options(call, keys[..].into());
        }
        Ok(())
    })
}

unsafe extern "C" fn compile(
    this: *mut c_void,
    call: *mut SubgraftCall,
    subgraph: *const SubgraftSubgraph,
    node: *const SubgraftFusedNode,
    options: SubgraftList<SubgraftOption>,
) {
    guard(call, |host| {
        let (node, options) = (Decoder::InPlugin.fused_node(&*node)?, Decoder::options(options));
        let backend = &*this.cast::<Arc<dyn Backend>>();
        if let Some(kernel) = with_subgraph(subgraph, |subgraph| backend.compile(subgraph, &node, &options))?
        {
            kernel::hand_over(kernel, call, host);
        }
        Ok(())
    })
}

/// Runs a hook, and reports an error or a panic to the host.
#[inline]
unsafe fn guard<R: Default>(
    call: *mut SubgraftCall,
    hook: impl FnOnce(&SubgraftHost) -> Result<R, HookError>,
) -> R {
    let host = &*(*call).host;
    let fault = match catch_unwind(AssertUnwindSafe(|| hook(host).map_err(|error| adapter::explain(&error))))
    {
        Ok(Ok(result)) => return result,
        Ok(Err(fault)) => fault,
        Err(panic) => format!("panic: {}", adapter::panic_message(&*panic)),
    };
    (host.fail)(call, fault.as_str().into());
    R::default()
}

/// Gives `value` to the host to release.
fn state<T>(value: T) -> SubgraftState {
    unsafe extern "C" fn release<T>(data: *mut c_void) {
        // There is nobody to tell of a panic here, and it must not unwind into the host.
        _ = catch_unwind(AssertUnwindSafe(|| drop(Box::from_raw(data.cast::<T>()))));
    }
    SubgraftState { data: Box::into_raw(Box::new(value)).cast(), release: Some(release::<T>) }
}

/// The host's graph, which is rebuilt when a hook first gets it.
#[inline]
unsafe fn mirror<'a>(graph: *const SubgraftGraph) -> &'a Graph {
    let cache = (*graph).cache;
    if (*cache).data.is_null() {
        *cache = state(Decoder::graph(&*graph));
    }
    &*(*cache).data.cast()
}

unsafe fn with_subgraph<R>(flat: *const SubgraftSubgraph, hook: impl FnOnce(&Subgraph<'_>) -> R) -> R {
    unsafe fn ids<I: Id>(list: SubgraftList<u32>) -> Few<I> {
        list.get().iter().map(|&raw| id(raw)).collect()
    }
    let flat = &*flat;
    let captures = flat.captures.get().iter().map(|capture| (capture.name.get(), id(capture.node)));
    let found = Found::new(flat.pattern.optional().map(|name| name.get()), captures, flat.token);
    let (nodes, inputs, outputs) = (ids(flat.nodes), ids(flat.inputs), ids(flat.outputs));
    hook(&found.subgraph(mirror(flat.graph), flat.index, &nodes, [&inputs, &outputs]))
}
