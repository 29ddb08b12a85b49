//! A kernel behind the C ABI.

use std::ffi::c_void;

use subgraft::adapter::{Sink, carry_panic, foreign_output};
use subgraft::graph::ElemType;
use subgraft::runtime::{Array, Input, Kernel, Opaque, RunError, Workers};

use super::{guard, hooks, is_1_1, state, value};
use crate::abi::*;
use crate::codec::Few;

pub(super) unsafe fn hand_over(kernel: Box<dyn Kernel>, call: *mut SubgraftCall, host: &SubgraftHost) {
    let pair = |(input, output)| SubgraftInPlace { input, output };
    let pairs: Vec<_> = kernel.in_place().into_iter().map(pair).collect();
    let in_place = pairs[..].into();
    let owns_weights = kernel.owns_weights();
    let state = state(kernel);
    let run = Some(run as _);
    let table = hooks!(SubgraftKernel { state, in_place, owns_weights, run }, |data, host, call| {
        let this = &*data.cast::<Box<dyn Kernel>>();

        fn save() {
            if let Some(saved) = this.save()? {
                (host.write_saved)(call, saved[..].into());
            }
        }
    });
    (host.set_kernel)(call, &table);
}

/// One output of a call that is running.
#[derive(Clone)]
struct HostOutput {
    call: *mut SubgraftCall,
    index: usize,
}

impl Sink for HostOutput {
    fn allocate(&mut self, elem: ElemType, dims: &[i64]) -> Result<&mut [u8], RunError> {
        let len = subgraft::adapter::byte_len(elem, dims)?;
        // SAFETY: the call is running, and the host's bytes last until this output is written again.
        unsafe {
            let data = ((*(*self.call).host).write_output)(self.call, self.index, elem.code(), dims.into());
            if data.is_null() {
                return Err(refused());
            }
            Ok(std::slice::from_raw_parts_mut(data.cast(), len))
        }
    }

    fn set_opaque(&mut self, value: Opaque) -> Result<(), RunError> {
        // SAFETY: the call is running.
        unsafe { value::write(value, self.call, self.index) }.then_some(()).ok_or_else(refused)
    }
}

fn refused() -> RunError {
    RunError::Layout("the host refused the result".into())
}

impl Workers for HostOutput {
    fn run(&self, threads: usize, job: &(dyn Fn() + Sync)) {
        unsafe extern "C" fn work(job: *mut c_void) {
            (*job.cast::<&(dyn Fn() + Sync)>())()
        }

        let is_done = carry_panic(job, |job| {
            let data = (&raw const job).cast_mut().cast();
            // SAFETY: the call is running, and this returns only when every use of `job` has ended.
            unsafe { ((*(*self.call).host).run_job)(self.call, self.index, threads, Some(work), data) }
        });
        assert!(is_done, "the host did not run the job");
    }
}

unsafe extern "C" fn run(
    this: *mut c_void,
    call: *mut SubgraftCall,
    inputs: SubgraftList<SubgraftArray>,
    outputs: SubgraftList<SubgraftArray>,
) {
    guard(call, |host| {
        let opaque = inputs.get().iter().filter(|array| !array.handle.is_null());
        let opaque = Vec::from_iter(opaque.map(|array| Array::from(value::read(array, &*(*call).host))));
        let (mut operands, mut opaque) = (Few::new(), opaque.iter());
        for array in inputs.get() {
            operands.push(match array.kind {
                SUBGRAFT_ARRAY_TENSOR => Input::Array(value::tensor(array)?),
                SUBGRAFT_ARRAY_IN_PLACE => Input::InPlace { output: array.output, dims: array.dims.get() },
                _ if array.handle.is_null() => Input::Omitted,
                _ => Input::Array(opaque.next().ok_or(RunError::NeverWritten)?.view()?),
            });
        }
        let mut sinks: Few<_> = (0..outputs.len).map(|index| HostOutput { call, index }).collect();
        let workers = sinks.clone();
        let results = sinks.iter_mut().zip(&workers).zip(outputs.get()).map(|((sink, workers), array)| {
            let planned = (ElemType::from_code(array.elem.into()), array.dims.get());
            let may_be_private = is_1_1(host) && (host.may_be_private)(call, sink.index);
            let output = foreign_output(sink, (array.kind == SUBGRAFT_ARRAY_TENSOR).then_some(planned));
            let output = output.allowing_private(may_be_private);
            if array.has_workers { output.with_workers(workers) } else { output }
        });
        let mut results: Few<_> = results.collect();
        (*this.cast::<Box<dyn Kernel>>()).run(&operands, &mut results)?;

        // An output holds a private value itself, so its sink has not seen it.
        for (index, result) in results.iter_mut().enumerate() {
            if let Some(private) = result.take_private() {
                HostOutput { call, index }.set_opaque(private)?;
            }
        }
        Ok(())
    })
}
