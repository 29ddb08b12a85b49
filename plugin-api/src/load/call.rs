//! One call of a hook, and the functions that a plugin calls to answer. Each checks and copies what it is given.

use std::sync::Arc;

use bytes::Bytes;
use subgraft::adapter::check_backend_name;
use subgraft::graph::{Attribute, Graph, Id, NodeId, ValueId};
use subgraft::runtime::Output;
use subgraft::{
    Compatibility, FusedNode, Grouping, InputWiring, Limits, OutputWiring, Reason, Style, Subgraph,
};

use super::kernel::Compiled;
use super::output::{may_be_private, run_job, write_handle, write_output, write_private, write_strings};
use super::query::{default_attribute, fingerprint, planned_length, read_onnx};
use super::table::{self, Held};
use super::value::{keep_handle, read_items, release_handle};
use super::{Described, Plugin};
use crate::abi::*;
use crate::codec::{Decoder, Encoder, read_grouping, read_limits};

/// What a hook may say, and where that is put. A graph or subgraph is there to check ids against.
pub(super) enum Answer<'a, 'o> {
    Nothing,
    Backend(&'a mut Option<Described>),
    /// The properties, and the keys of options if any list of them is declared.
    Properties(&'a mut Vec<(SubgraftProperty, Held)>, &'a mut Option<Vec<String>>),
    Grouping(&'a mut Grouping, &'a dyn Fn() -> Result<Style, String>),
    Limits(&'a mut Limits),
    Selector(&'a mut Option<(SubgraftSelector, Held)>),
    Support(&'a mut Option<Reason>),
    Lowering(&'a mut Option<Graph>),
    Filter(&'a Graph, &'a mut Option<Vec<NodeId>>),
    Review(&'a Subgraph<'a>, &'a mut Review),
    Node(&'a Subgraph<'a>, &'a mut Option<Reason>, &'a mut FusedNode),
    Outputs(&'a Subgraph<'a>, &'a mut OutputWiring),
    Inputs(&'a Subgraph<'a>, &'a mut InputWiring),
    Result(&'a dyn Fn() -> *const SubgraftGraph),
    /// A kernel that is loaded has no subgraph.
    Kernel(Option<&'a Subgraph<'a>>, &'a mut Option<Compiled>, &'a Arc<Plugin>),
    Compatibility(&'a mut Compatibility),
    Saved(&'a mut Option<Vec<u8>>),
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
    /// Owns what the hook has asked for. Few hooks ask, so it is made on demand.
    lent: Option<Box<Encoder>>,
}

/// Runs `hook`, and gives its result or the first fault in it.
#[inline]
pub(super) fn make<R>(
    answer: Answer<'_, '_>,
    hook: impl FnOnce(*mut SubgraftCall) -> R,
) -> Result<R, String> {
    let mut call = Call { shared: SubgraftCall { host: &HOST }, answer, fault: None, lent: None };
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

/// Memory that lasts until the hook of `call` returns.
pub(super) unsafe fn lender<'a>(call: *mut SubgraftCall) -> &'a Encoder {
    (*call.cast::<Call<'_, '_>>()).lent.get_or_insert_default()
}

pub(super) fn misplaced(function: &str) -> String {
    format!("this hook cannot call {function}")
}

pub(super) fn checked(what: &str, index: usize, count: usize) -> Result<usize, String> {
    (index < count)
        .then_some(index)
        .ok_or_else(|| format!("{what} {index} is out of range: there are {count}"))
}

static HOST: SubgraftHost = SubgraftHost {
    header: SubgraftHeader::of::<SubgraftHost>(),
    fail,
    set_backend,
    add_property,
    set_grouping,
    set_limits,
    set_selector,
    refuse,
    set_lowering,
    trim,
    adjust,
    set_node,
    connect,
    forward,
    push_input,
    push_constant,
    fetch_result,
    set_kernel,
    write_output,
    write_strings,
    write_handle,
    write_private,
    run_job,
    read_items,
    keep_handle,
    release_handle,
    declare_options,
    set_compatibility,
    write_saved,
    may_be_private,
    read_onnx,
    fingerprint,
    planned_length,
    default_attribute,
};

/// Defines functions that run their body if the call's answer matches, and otherwise report a fault.
/// A body may fail with `?`. After a fault, the result is false or null.
macro_rules! answers {
    ($(fn $name:ident($($argument:ident: $ty:ty),*) $(-> $result:ty)? where $pattern:pat => $body:block)*) => {$(
        pub(super) unsafe extern "C" fn $name(call: *mut SubgraftCall, $($argument: $ty),*) $(-> $result)? {
            let result = answer(call, |answer| {
                #[allow(irrefutable_let_patterns, reason = "a body may match the answer itself")]
                let $pattern = answer else { return Err(misplaced(stringify!($name))) };
                Ok($body)
            });
            result.unwrap_or_default()
        }
    )*};
}
pub(super) use answers;

answers! {
    fn set_backend(backend: *const SubgraftBackend) where Answer::Backend(slot) => {
        let (table, _state) = table::take(backend, "properties", |it| (it.state, it.properties.is_some()))?;
        let name = table.name.lossy().into_owned();
        check_backend_name(&name).map_err(|error| error.to_string())?;
        let caveat = table.caveat.optional().map(|text| text.lossy().into());
        **slot = Some(Described { table, _state, name, caveat });
    }

    fn add_property(property: *const SubgraftProperty) where Answer::Properties(tables, _) => {
        tables.push(table::take(property, "supports", |it| (it.state, it.supports.is_some()))?);
    }

    fn declare_options(keys: SubgraftList<SubgraftText>) where Answer::Properties(_, declared) => {
        declared.get_or_insert_default().extend(keys.get().iter().map(|key| key.lossy().into_owned()));
    }

    fn set_grouping(grouping: *const SubgraftGrouping) where Answer::Grouping(slot, selector) => {
        **slot = read_grouping(&table::read(grouping)?, selector)?;
    }

    fn set_limits(limits: *const SubgraftLimits) where Answer::Limits(slot) => {
        **slot = read_limits(&table::read(limits)?);
    }

    fn set_selector(selector: *const SubgraftSelector) where Answer::Selector(slot) => {
        **slot = Some(table::take(selector, "select", |it| (it.state, it.select.is_some()))?);
    }

    fn refuse(reason: SubgraftText) where
        &mut (Answer::Support(&mut ref mut slot)
        | Answer::Node(_, &mut ref mut slot, _)
        | Answer::Review(_, &mut Review { reason: ref mut slot, .. })) =>
    {
        *slot = Some(reason.optional().map_or(Reason::UNSUPPORTED_OPERATOR, |text| Reason::new(text.lossy())));
    }

    fn set_lowering(graph: SubgraftText) where Answer::Lowering(slot) => {
        **slot = Some(graph.lossy().parse().map_err(|error| format!("the replacement is no graph: {error}"))?);
    }

    fn trim(nodes: SubgraftList<u32>) where answer => {
        let (graph, slot) = match answer {
            Answer::Filter(graph, slot) => (*graph, &mut **slot),
            Answer::Review(subgraph, review) => (subgraph.graph(), &mut review.trimmed),
            _ => return Err(misplaced("trim")),
        };
        let trimmed = slot.get_or_insert_default();
        for &raw in nodes.get() {
            trimmed.push(node_id(graph, raw)?);
        }
    }

    fn adjust(nodes: SubgraftList<u32>, attributes: SubgraftList<SubgraftAttribute>) where
        Answer::Review(subgraph, review) =>
    {
        if nodes.len != attributes.len {
            return Err(format!("adjust got {} nodes for {} attributes", nodes.len, attributes.len));
        }
        let adjusted = review.adjusted.get_or_insert_default();
        for (&raw, attribute) in nodes.get().iter().zip(attributes.get()) {
            adjusted.push((node_id(subgraph.graph(), raw)?, Decoder::InHost.attribute(attribute)?));
        }
    }

    fn set_node(node: *const SubgraftFusedNode) where Answer::Node(_, _, slot) => {
        **slot = Decoder::InHost.fused_node(&table::read(node)?)?;
    }

    fn connect(value: u32, port: usize) where Answer::Outputs(subgraph, wiring) => {
        wiring.connect(value_id(subgraph, value)?, port);
    }

    fn forward(value: u32, outer: u32) where Answer::Outputs(subgraph, wiring) => {
        wiring.forward(value_id(subgraph, value)?, value_id(subgraph, outer)?);
    }

    fn push_input(value: u32) where Answer::Inputs(subgraph, wiring) => {
        if value == SUBGRAFT_NONE { wiring.skip() } else { wiring.push(value_id(subgraph, value)?) }
    }

    fn push_constant(name: SubgraftText, tensor: *const SubgraftTensor) where Answer::Inputs(_, wiring) => {
        wiring.push_constant(&name.lossy(), Decoder::InHost.tensor(tensor)?);
    }

    fn set_kernel(kernel: *const SubgraftKernel) where Answer::Kernel(_, slot, plugin) => {
        let (table, _state) = table::take(kernel, "run", |it| (it.state, it.run.is_some()))?;
        let in_place = table.in_place.get().iter().map(|pair| (pair.input, pair.output)).collect();
        **slot = Some(Compiled { table, _state, _saved: Bytes::new(), in_place, plugin: plugin.clone() });
    }

    fn set_compatibility(version: SubgraftText, free_options: SubgraftList<SubgraftText>) where
        Answer::Compatibility(compatibility) =>
    {
        compatibility.version = version.lossy().into();
        compatibility.free_options = free_options.get().iter().map(|key| key.lossy().into()).collect();
    }

    fn write_saved(bytes: SubgraftList<u8>) where Answer::Saved(slot) => {
        if bytes.data.is_null() && bytes.len > 0 {
            return Err("write_saved got NULL bytes".into());
        }
        let saved = slot.get_or_insert_default();
        saved.try_reserve(bytes.len).map_err(|_| format!("there is no memory to save {} bytes", bytes.len))?;
        saved.extend_from_slice(bytes.get());
    }

    fn fetch_result() -> *const SubgraftGraph where Answer::Result(fetch) => {
        fetch()
    }
}

unsafe extern "C" fn fail(call: *mut SubgraftCall, message: SubgraftText) {
    answer::<()>(call, |_| Err(message.lossy().into()));
}

fn node_id(graph: &Graph, raw: u32) -> Result<NodeId, String> {
    checked("node", raw as usize, graph.all_nodes().len()).map(NodeId::from_index)
}

fn value_id(subgraph: &Subgraph<'_>, raw: u32) -> Result<ValueId, String> {
    checked("value", raw as usize, subgraph.graph().all_values().len()).map(ValueId::from_index)
}
