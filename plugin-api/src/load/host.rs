//! The functions that a plugin calls to answer. Each checks what it is given, and copies it.
#![allow(
    unsafe_op_in_unsafe_fn,
    reason = "every function reads a plugin's pointers, as the header describes them"
)]

use subgraft::graph::{Graph, NodeId, ValueId};

use subgraft::Reason;
use subgraft::adapter::check_backend_name;

use super::Described;
use super::call::{Answer, Review, answer, misplaced, out_of_range};
use super::kernel::Compiled;
use super::output::{run_job, write_handle, write_output, write_private, write_strings};
use super::table::{self, Owned};
use super::value::{keep_handle, read_items, release_handle};
use crate::abi::*;
use crate::codec::{Decoder, id, read_grouping, read_limits};

pub(super) static HOST: SubgraftHost = SubgraftHost {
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
    declare_options: Some(declare_options),
};

/// Defines functions that run their body if the call's answer matches, and otherwise report a fault.
macro_rules! answers {
    ($(fn $name:ident($($argument:ident: $ty:ty),*) in $pattern:pat => $body:block)*) => {$(
        unsafe extern "C" fn $name(call: *mut SubgraftCall, $($argument: $ty),*) {
            answer(call, |answer| {
                let $pattern = answer else { return Err(misplaced(stringify!($name))) };
                $body
                Ok(())
            });
        }
    )*};
}

answers! {
    fn set_backend(backend: *const SubgraftBackend) in Answer::Backend(slot) => {
        let table = Owned::read(backend)?;
        let name = table.name.lossy().into_owned();
        check_backend_name(&name).map_err(|error| error.to_string())?;
        let caveat = table.caveat.optional().map(|text| text.lossy().into());
        **slot = Some(Described { table, name, caveat });
    }

    fn add_property(property: *const SubgraftProperty) in Answer::Properties(tables, _) => {
        tables.push(Owned::read(property)?);
    }

    fn declare_options(keys: SubgraftList<SubgraftText>) in Answer::Properties(_, declared) => {
        declared.get_or_insert_default().extend(keys.get().iter().map(|key| key.lossy().into_owned()));
    }

    fn set_grouping(grouping: *const SubgraftGrouping) in Answer::Grouping(slot, selector) => {
        **slot = read_grouping(&table::read(grouping)?, selector)?;
    }

    fn set_limits(limits: *const SubgraftLimits) in Answer::Limits(slot) => {
        **slot = read_limits(&table::read(limits)?);
    }

    fn set_selector(selector: *const SubgraftSelector) in Answer::Selector(slot) => {
        **slot = Some(Owned::read(selector)?);
    }

    fn refuse(reason: SubgraftText) in
        &mut (Answer::Support(&mut ref mut slot)
        | Answer::Node(&mut ref mut slot, _)
        | Answer::Review(_, &mut Review { reason: ref mut slot, .. })) =>
    {
        *slot = Some(reason.optional().map_or(Reason::UNSUPPORTED_OPERATOR, |text| Reason::new(text.lossy())));
    }

    fn set_lowering(graph: SubgraftText) in Answer::Lowering(slot) => {
        **slot = Some(graph.lossy().parse().map_err(|error| format!("the replacement is no graph: {error}"))?);
    }

    fn trim(nodes: SubgraftList<u32>) in
        &mut (Answer::Filter(graph, &mut ref mut slot)
        | Answer::Review(graph, &mut Review { trimmed: ref mut slot, .. })) =>
    {
        let trimmed = slot.get_or_insert_default();
        for &raw in nodes.get() {
            trimmed.push(node_id(graph, raw)?);
        }
    }

    fn adjust(nodes: SubgraftList<u32>, attributes: SubgraftList<SubgraftAttribute>) in
        Answer::Review(graph, review) =>
    {
        if nodes.len != attributes.len {
            return Err(format!("adjust got {} nodes for {} attributes", nodes.len, attributes.len));
        }
        let adjusted = review.adjusted.get_or_insert_default();
        for (&raw, attribute) in nodes.get().iter().zip(attributes.get()) {
            adjusted.push((node_id(graph, raw)?, Decoder::InHost.attribute(attribute)?));
        }
    }

    fn set_node(node: *const SubgraftFusedNode) in Answer::Node(_, slot) => {
        **slot = Decoder::InHost.fused_node(&table::read(node)?)?;
    }

    fn connect(value: u32, port: usize) in Answer::Outputs(graph, wiring) => {
        wiring.connect(value_id(graph, value)?, port);
    }

    fn forward(value: u32, outer: u32) in Answer::Outputs(graph, wiring) => {
        wiring.forward(value_id(graph, value)?, value_id(graph, outer)?);
    }

    fn push_input(value: u32) in Answer::Inputs(graph, wiring) => {
        if value == SUBGRAFT_NONE { wiring.skip() } else { wiring.push(value_id(graph, value)?) }
    }

    fn push_constant(name: SubgraftText, tensor: *const SubgraftTensor) in Answer::Inputs(_, wiring) => {
        wiring.push_constant(&name.lossy(), Decoder::InHost.tensor(tensor)?);
    }

    fn set_kernel(kernel: *const SubgraftKernel) in Answer::Kernel(slot) => {
        let table = Owned::read(kernel)?;
        let in_place = table.in_place.get().iter().map(|pair| (pair.input, pair.output)).collect();
        **slot = Some(Compiled { table, in_place });
    }
}

unsafe extern "C" fn fail(call: *mut SubgraftCall, message: SubgraftText) {
    answer::<()>(call, |_| Err(message.lossy().into()));
}

unsafe extern "C" fn fetch_result(call: *mut SubgraftCall) -> *const SubgraftGraph {
    let fetch = |answer: &mut Answer<'_, '_>| match answer {
        Answer::Result(fetch) => Ok(fetch()),
        _ => Err(misplaced("fetch_result")),
    };
    answer(call, fetch).unwrap_or(std::ptr::null())
}

fn node_id(graph: &Graph, raw: u32) -> Result<NodeId, String> {
    let count = graph.all_nodes().len();
    if (raw as usize) < count { Ok(id(raw)) } else { Err(out_of_range("node", raw as usize, count)) }
}

fn value_id(graph: &Graph, raw: u32) -> Result<ValueId, String> {
    let count = graph.all_values().len();
    if (raw as usize) < count { Ok(id(raw)) } else { Err(out_of_range("value", raw as usize, count)) }
}
