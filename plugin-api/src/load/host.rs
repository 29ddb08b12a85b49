//! The functions that a plugin calls to answer. Each checks what it is given, and copies it.
#![allow(
    unsafe_op_in_unsafe_fn,
    reason = "every function reads a plugin's pointers, as the header describes them"
)]

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use subgraft::graph::{ElemType, Graph, NodeId, ValueId};
use subgraft::runtime::{Opaque, Output};
use subgraft::{Reason, check_backend_name};

use super::call::{Answer, Review, answer};
use super::kernel::Compiled;
use super::table::{self, Owned};
use super::value::{self, Private, keep_handle, read_items, release_handle};
use super::{Described, Plugin};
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

    fn add_property(property: *const SubgraftProperty) in Answer::Properties(tables) => {
        tables.push(Owned::read(property)?);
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

unsafe extern "C" fn write_output(
    call: *mut SubgraftCall,
    output: usize,
    elem: i32,
    dims: SubgraftList<i64>,
) -> *mut c_void {
    let written = with_output(call, "write_output", output, |output, _| {
        match output.write_bytes(ElemType::from_code(elem.into()), dims.get()) {
            Ok([]) => Ok(std::ptr::dangling_mut::<u64>().cast()),
            Ok(bytes) => Ok(bytes.as_mut_ptr().cast()),
            Err(error) => Err(error.to_string()),
        }
    });
    written.unwrap_or_default()
}

unsafe extern "C" fn write_strings(
    call: *mut SubgraftCall,
    output: usize,
    dims: SubgraftList<i64>,
    strings: SubgraftList<SubgraftText>,
) -> bool {
    write_opaque(call, "write_strings", output, |_| Ok(Arc::new(value::strings(dims.get(), strings.get())?)))
}

unsafe extern "C" fn write_handle(call: *mut SubgraftCall, output: usize, handle: *const c_void) -> bool {
    write_opaque(call, "write_handle", output, |_| Ok(value::behind(handle)?.clone()))
}

unsafe extern "C" fn write_private(call: *mut SubgraftCall, output: usize, state: SubgraftState) -> bool {
    let mut unclaimed = state;
    let is_written = write_opaque(call, "write_private", output, |maker| {
        unclaimed = SubgraftState::EMPTY;
        Ok(Arc::new(Private { state, maker: maker.clone() }))
    });
    table::release(unclaimed);
    is_written
}

unsafe extern "C" fn run_job(
    call: *mut SubgraftCall,
    output: usize,
    threads: usize,
    job: Option<unsafe extern "C" fn(*mut c_void)>,
    data: *mut c_void,
) -> bool {
    // A pointer is not `Sync`, but the plugin has asked for this one to be shared.
    let address = data.expose_provenance();
    let done = with_output(call, "run_job", output, |output, _| {
        let job = job.ok_or("the job is NULL")?;
        let fault = OnceLock::new();
        let job = || {
            if let Err(mistake) = value::watch(|| job(std::ptr::with_exposed_provenance_mut(address))) {
                fault.get_or_init(|| mistake);
            }
        };
        let run = || output.workers().map_or_else(job, |workers| workers.run(threads, &job));
        catch_unwind(AssertUnwindSafe(run)).map_err(|_| "the host's threads failed")?;
        fault.get().map_or(Ok(()), |&fault| Err(fault.into()))
    });
    done.is_some()
}

unsafe fn write_opaque(
    call: *mut SubgraftCall,
    function: &str,
    output: usize,
    make: impl FnOnce(&Arc<Plugin>) -> Result<Opaque, String>,
) -> bool {
    let written = with_output(call, function, output, |output, plugin| {
        output.write_opaque(make(plugin)?).map_err(|error| error.to_string())
    });
    written.is_some()
}

/// Does the work of a `function` that belongs to `run`, or reports a fault.
unsafe fn with_output<R>(
    call: *mut SubgraftCall,
    function: &str,
    index: usize,
    work: impl FnOnce(&mut Output<'_>, &Arc<Plugin>) -> Result<R, String>,
) -> Option<R> {
    answer(call, |answer| {
        let Answer::Run(outputs, plugin) = answer else { return Err(misplaced(function)) };
        let count = outputs.len();
        work(outputs.get_mut(index).ok_or_else(|| out_of_range("output", index, count))?, plugin)
    })
}

fn misplaced(function: &str) -> String {
    format!("this hook cannot call {function}")
}

fn out_of_range(what: &str, index: usize, count: usize) -> String {
    format!("{what} {index} is out of range: there are {count}")
}

fn node_id(graph: &Graph, raw: u32) -> Result<NodeId, String> {
    let count = graph.all_nodes().len();
    if (raw as usize) < count { Ok(id(raw)) } else { Err(out_of_range("node", raw as usize, count)) }
}

fn value_id(graph: &Graph, raw: u32) -> Result<ValueId, String> {
    let count = graph.all_values().len();
    if (raw as usize) < count { Ok(id(raw)) } else { Err(out_of_range("value", raw as usize, count)) }
}
