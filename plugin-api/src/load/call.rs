//! One call of a hook, and where its answer goes.

use std::sync::Arc;

use subgraft::graph::{Attribute, Graph, NodeId};
use subgraft::runtime::Output;
use subgraft::{FusedNode, Grouping, InputWiring, Limits, OutputWiring, Reason, Style};

use super::host::HOST;
use super::kernel::Compiled;
use super::table::Owned;
use super::{Described, Plugin};
use crate::abi::{SubgraftCall, SubgraftGraph, SubgraftProperty, SubgraftSelector};

/// What a hook may say, and where that is put. A graph is there to check ids against.
pub(super) enum Answer<'a, 'o> {
    Nothing,
    Backend(&'a mut Option<Described>),
    /// The properties, and the keys of options if any list of them is declared.
    Properties(&'a mut Vec<Owned<SubgraftProperty>>, &'a mut Option<Vec<String>>),
    Grouping(&'a mut Grouping, &'a dyn Fn() -> Result<Style, String>),
    Limits(&'a mut Limits),
    Selector(&'a mut Option<Owned<SubgraftSelector>>),
    Support(&'a mut Option<Reason>),
    Lowering(&'a mut Option<Graph>),
    Filter(&'a Graph, &'a mut Option<Vec<NodeId>>),
    Review(&'a Graph, &'a mut Review),
    Node(&'a mut Option<Reason>, &'a mut FusedNode),
    Outputs(&'a Graph, &'a mut OutputWiring),
    Inputs(&'a Graph, &'a mut InputWiring),
    Result(&'a dyn Fn() -> *const SubgraftGraph),
    Kernel(&'a mut Option<Compiled>),
    Run(&'a mut [Output<'o>], &'a Arc<Plugin>),
}

/// What a plugin has said of a subgraph.
#[derive(Default)]
pub(super) struct Review {
    pub(super) reason: Option<Reason>,
    pub(super) trimmed: Option<Vec<NodeId>>,
    pub(super) adjusted: Option<Vec<(NodeId, Attribute)>>,
}

#[repr(C)]
struct Call<'a, 'o> {
    shared: SubgraftCall,
    answer: Answer<'a, 'o>,
    fault: Option<String>,
}

/// Runs `hook`, and gives its result or the first fault in it.
#[inline]
pub(super) fn make<R>(
    answer: Answer<'_, '_>,
    hook: impl FnOnce(*mut SubgraftCall) -> R,
) -> Result<R, String> {
    let mut call = Call { shared: SubgraftCall { host: &HOST }, answer, fault: None };
    let result = hook((&raw mut call).cast());
    call.fault.map_or(Ok(result), Err)
}

/// Lets `record` add to the answer of `call`, which [`make`] is still running.
#[inline]
pub(super) unsafe fn answer<R>(
    call: *mut SubgraftCall,
    record: impl FnOnce(&mut Answer<'_, '_>) -> Result<R, String>,
) -> Option<R> {
    // SAFETY: the shared part is the first field of a live `Call`.
    let call = unsafe { &mut *call.cast::<Call<'_, '_>>() };
    record(&mut call.answer).map_err(|fault| _ = call.fault.get_or_insert(fault)).ok()
}

pub(super) fn misplaced(function: &str) -> String {
    format!("this hook cannot call {function}")
}

pub(super) fn out_of_range(what: &str, index: usize, count: usize) -> String {
    format!("{what} {index} is out of range: there are {count}")
}
