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
mod subgraph;
mod value;

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use subgraft::graph::{Graph, NodeView};
use subgraft::{Backend, Compatibility, HookError, adapter};
use subgraph::with_subgraph;

use crate::abi::*;
use crate::codec::{Decoder, Encoder, id};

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
        (host.set_backend)(call, &table(&backend));
        Ok(())
    })
}

/// The table borrows its texts from `backend`.
fn table(backend: &Arc<dyn Backend>) -> SubgraftBackend {
    let name = backend.name().into();
    let caveat = backend.caveat().into();
    let state = state(backend.clone());
    // Safe Rust takes code to last for ever: a thread may be detached, as those of a pool are.
    let stays_loaded = true;
    let yields_to_host = backend.yields_to_host();
    hooks!(SubgraftBackend { state, name, caveat, stays_loaded, yields_to_host }, |data, host, call| {
        let this = &*data.cast::<Arc<dyn Backend>>();

        fn properties(options: SubgraftList<SubgraftOption>) {
            let options = Decoder::options(options);
            for property in this.properties(&options)? {
                (host.add_property)(call, &property::table(property));
            }
            if is_1_1(host) {
                (host.declare_options)(call, Encoder::default().texts(&options.asked()));
            }
        }

        fn compile(
            subgraph: *const SubgraftSubgraph,
            node: *const SubgraftFusedNode,
            options: SubgraftList<SubgraftOption>,
        ) {
            let node = Decoder::InPlugin.fused_node(&*node)?;
            let options = Decoder::options(options);
            if let Some(kernel) = with_subgraph(call, subgraph, |it| this.compile(it, &node, &options))? {
                kernel::hand_over(kernel, call, host);
            }
        }

        fn load(saved: SubgraftList<u8>, options: SubgraftList<SubgraftOption>) {
            kernel::hand_over(this.load(saved.get(), &Decoder::options(options))?, call, host);
        }

        fn compatibility(options: SubgraftList<SubgraftOption>) {
            let Compatibility { version, free_options } = this.compatibility(&Decoder::options(options))?;
            (host.set_compatibility)(call, version.as_str().into(), Encoder::default().texts(&free_options));
        }
    })
}

/// Whether `host` has the functions of version 1.1. The table of an older one ends before them.
fn is_1_1(host: &SubgraftHost) -> bool {
    host.header.minor >= 1
}

/// A table with these fields and hooks. Each hook becomes a C function that starts with the `let`, which
/// borrows the table's state, and then runs its body under [`guard`]. A body may fail with `?`.
macro_rules! hooks {
    ($table:ident { $($field:ident $(: $value:expr)?),* }, |$data:ident, $host:ident, $call:ident| {
        let $this:ident = $state:expr;
        $(fn $hook:ident($($argument:ident: $ty:ty),* $(,)?) $(-> $answer:ty)? $body:block)*
    }) => {{
        $(unsafe extern "C" fn $hook(
            $data: *mut std::ffi::c_void,
            $call: *mut SubgraftCall,
            $($argument: $ty),*
        ) $(-> $answer)? {
            let $this = $state;
            $crate::export::guard($call, |#[allow(unused_variables)] $host| Ok($body))
        })*
        $table { header: SubgraftHeader::of::<$table>(), $($field $(: $value)?,)* $($hook: Some($hook),)* }
    }};
}
use hooks;

/// Runs a hook, and reports an error or a panic to the host.
#[inline]
unsafe fn guard<R: Default>(
    call: *mut SubgraftCall,
    hook: impl FnOnce(&SubgraftHost) -> Result<R, HookError>,
) -> R {
    let host = &*(*call).host;
    let outcome = adapter::caught("panic", || hook(host));
    outcome.inspect_err(|fault| (host.fail)(call, fault.as_str().into())).unwrap_or_default()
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

#[inline]
unsafe fn node<'a>(graph: *const SubgraftGraph, raw: u32) -> NodeView<'a> {
    mirror(graph).node(id(raw))
}
