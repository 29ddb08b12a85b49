//! The functions that a plugin's kernel calls on its outputs while it runs.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use subgraft::graph::ElemType;
use subgraft::runtime::{Opaque, Output};

use super::call::{Answer, answer, answers, checked, misplaced};
use super::table::Held;
use super::value::{self, Private};
use crate::abi::*;

answers! {
    fn write_output(output: usize, elem: i32, dims: SubgraftList<i64>) -> *mut c_void where
        Answer::Run(outputs, _) =>
    {
        let written = nth(outputs, output)?.write_bytes(ElemType::from_code(elem.into()), dims.get());
        match written.map_err(|error| error.to_string())? {
            [] => std::ptr::dangling_mut::<u64>().cast(),
            bytes => bytes.as_mut_ptr().cast(),
        }
    }

    fn write_strings(output: usize, dims: SubgraftList<i64>, strings: SubgraftList<SubgraftText>) -> bool where
        Answer::Run(outputs, _) =>
    {
        write_opaque(nth(outputs, output)?, Arc::new(value::strings(dims.get(), strings.get())?))?
    }

    fn write_handle(output: usize, handle: *const c_void) -> bool where Answer::Run(outputs, _) => {
        write_opaque(nth(outputs, output)?, value::behind(handle)?.clone())?
    }

    fn may_be_private(output: usize) -> bool where Answer::Run(outputs, _) => {
        nth(outputs, output)?.may_be_private()
    }

    fn run_job(output: usize, threads: usize, job: Option<Job>, data: *mut c_void) -> bool where
        Answer::Run(outputs, _) =>
    {
        let workers = nth(outputs, output)?.workers();
        let job = job.ok_or("the job is NULL")?;
        // A pointer is not `Sync`, but the plugin has asked for this one to be shared.
        let address = data.expose_provenance();
        let fault = OnceLock::new();
        let job = || {
            if let Err(mistake) = value::watch(|| job(std::ptr::with_exposed_provenance_mut(address))) {
                fault.get_or_init(|| mistake);
            }
        };
        let run = || workers.map_or_else(job, |workers| workers.run(threads, &job));
        catch_unwind(AssertUnwindSafe(run)).map_err(|_| "the host's threads failed")?;
        fault.into_inner().map_or(Ok(true), Err)?
    }
}

type Job = unsafe extern "C" fn(*mut c_void);

pub(super) unsafe extern "C" fn write_private(
    call: *mut SubgraftCall,
    output: usize,
    state: SubgraftState,
) -> bool {
    // It is released even if the hook may not call this.
    let state = Held(state);
    let written = answer(call, |answer| {
        let Answer::Run(outputs, maker) = answer else { return Err(misplaced("write_private")) };
        write_opaque(nth(outputs, output)?, Arc::new(Private { state, maker: maker.clone() }))
    });
    written.is_some()
}

fn nth<'a, 'o>(outputs: &'a mut [Output<'o>], index: usize) -> Result<&'a mut Output<'o>, String> {
    Ok(&mut outputs[checked("output", index, outputs.len())?])
}

fn write_opaque(output: &mut Output<'_>, value: Opaque) -> Result<bool, String> {
    output.write_opaque(value).map(|()| true).map_err(|error| error.to_string())
}
