//! The functions that a plugin's kernel calls on its outputs while it runs.

#![allow(
    unsafe_op_in_unsafe_fn,
    reason = "every function reads a plugin's pointers, as the header describes them"
)]

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use subgraft::graph::ElemType;
use subgraft::runtime::{Opaque, Output};

use super::call::{Answer, answer, misplaced, out_of_range};
use super::value::{self, Private};
use super::{Plugin, table};
use crate::abi::*;

pub(super) unsafe extern "C" fn write_output(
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

pub(super) unsafe extern "C" fn write_strings(
    call: *mut SubgraftCall,
    output: usize,
    dims: SubgraftList<i64>,
    strings: SubgraftList<SubgraftText>,
) -> bool {
    write_opaque(call, "write_strings", output, |_| Ok(Arc::new(value::strings(dims.get(), strings.get())?)))
}

pub(super) unsafe extern "C" fn write_handle(
    call: *mut SubgraftCall,
    output: usize,
    handle: *const c_void,
) -> bool {
    write_opaque(call, "write_handle", output, |_| Ok(value::behind(handle)?.clone()))
}

pub(super) unsafe extern "C" fn write_private(
    call: *mut SubgraftCall,
    output: usize,
    state: SubgraftState,
) -> bool {
    let mut unclaimed = state;
    let is_written = write_opaque(call, "write_private", output, |maker| {
        unclaimed = SubgraftState::EMPTY;
        Ok(Arc::new(Private { state, maker: maker.clone() }))
    });
    table::release(unclaimed);
    is_written
}

pub(super) unsafe extern "C" fn run_job(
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
