//! Running a kernel on ONNX Runtime's buffers and threads.

use std::ffi::c_void;

use hashbrown::HashMap;
use ort_sys::{OrtKernelContext, OrtStatusPtr};
use smallvec::SmallVec;
use subgraft::adapter::{Sink, carry_panic, explain, foreign_output};
use subgraft::graph::ElemType;
use subgraft::runtime::{Array, ArrayView, Input, Output, RunError, Workers};

use crate::abi::{ComputeTable, Handle, VERSION};
use crate::api::{Api, Result};
use crate::claim::{Group, Operand, Port};

/// A kernel, bound to the inputs and outputs of its fused node.
#[repr(C)]
pub(crate) struct Computation {
    table: ComputeTable,
    api: Api,
    group: Group,
    /// For each operand that is a value, its position among the node's inputs.
    sources: Vec<usize>,
    /// For each port, its position among the node's outputs. None if nothing reads it.
    destinations: Vec<Option<usize>>,
    /// Whether it is the one that hands freed memory back, for all that were compiled with it.
    pub(crate) trims_heap: bool,
}

/// One run of a fused node.
#[derive(Clone, Copy)]
struct Run {
    api: Api,
    context: *mut OrtKernelContext,
}

enum Target<'a> {
    Buffer(Buffer, &'a Port),
    Unused(Array),
}

struct Buffer {
    run: Run,
    position: usize,
    is_written: bool,
}

impl Computation {
    pub(crate) fn new(api: Api, group: Group, inputs: &[&str], outputs: &[&str]) -> Result<Self> {
        let [inputs, mut outputs] =
            [inputs, outputs].map(|names| names.iter().copied().zip(0..).collect::<HashMap<_, usize>>());
        let mut sources = Vec::new();
        for operand in &group.operands {
            if let Operand::Value(name) = operand {
                sources.push(
                    *inputs.get(&**name).ok_or_else(|| format!("a fused node lacks the input {name:?}"))?,
                );
            }
        }
        let destinations = group.ports.iter().map(|port| outputs.remove(&*port.as_ref()?.name)).collect();
        if let Some(name) = outputs.keys().min() {
            return Err(format!("no port of a kernel carries {name:?}").into());
        }
        let table = ComputeTable { version: VERSION, create_state, compute, release_state };
        Ok(Self { table, api, group, sources, destinations, trims_heap: false })
    }

    unsafe fn run(&self, context: *mut OrtKernelContext) -> Result<()> {
        let (api, mut tensors) = (self.api, SmallVec::<[_; 8]>::new());
        for &position in &self.sources {
            // SAFETY: the context and its inputs outlive this call.
            tensors.push(unsafe {
                api.tensor(api.get(|out| (api.KernelContext_GetInput)(context, position, out))?)?
            });
        }
        let mut inputs = SmallVec::<[_; 8]>::new();
        let mut tensors = tensors.iter();
        for operand in &self.group.operands {
            inputs.push(match operand {
                Operand::Value(_) => {
                    let (elem, dims, bytes) = tensors.next().expect("each value has a source");
                    Input::Array(ArrayView::new(*elem, dims, bytes)?)
                }
                Operand::Constant(array) => Input::Array(array.view()?),
                Operand::Omitted => Input::Omitted,
            });
        }

        let run = Run { api, context };
        let target = |(port, &position)| match Option::as_ref(port).zip(position) {
            Some((port, position)) => Target::Buffer(Buffer { run, position, is_written: false }, port),
            None => Target::Unused(Array::default()),
        };
        let mut targets: SmallVec<[_; 4]> =
            self.group.ports.iter().zip(&self.destinations).map(target).collect();
        let mut outputs: SmallVec<[_; 4]> =
            targets.iter_mut().map(|it| it.output().with_workers(&run)).collect();
        self.group.kernel.run(&inputs, &mut outputs)?;
        drop(outputs);
        match targets.iter().position(|it| matches!(it, Target::Buffer(buffer, _) if !buffer.is_written)) {
            Some(port) => Err(format!("a kernel did not write its output {port}").into()),
            None => Ok(()),
        }
    }
}

impl Target<'_> {
    fn output(&mut self) -> Output<'_> {
        match self {
            Self::Buffer(buffer, to) => {
                foreign_output(buffer, to.static_type.as_ref().map(|(elem, dims)| (*elem, &dims[..])))
            }
            Self::Unused(array) => array.into(),
        }
    }
}

impl Buffer {
    fn bytes(&mut self, elem: ElemType, dims: &[i64]) -> Result<&mut [u8]> {
        let Run { api, context } = self.run;
        // SAFETY: the output is this buffer's alone for the run, and has the `len` bytes that it reports.
        unsafe {
            let value = api.get(|out| {
                (api.KernelContext_GetOutput)(context, self.position, dims.as_ptr(), dims.len(), out)
            })?;
            if value.is_null() {
                return Err("ONNX Runtime has no place for an output".into());
            }
            let (expected, len) = api.tensor(value).map(|(elem, _, bytes)| (elem, bytes.len()))?;
            if expected != elem {
                return Err(format!("the result is {expected}, not {elem}").into());
            }
            let data = api.get(|out| (api.GetTensorMutableData)(value, out))?;
            self.is_written = true;
            Ok(if len == 0 { &mut [] } else { std::slice::from_raw_parts_mut(data.cast(), len) })
        }
    }
}

impl Sink for Buffer {
    fn allocate(&mut self, elem: ElemType, dims: &[i64]) -> std::result::Result<&mut [u8], RunError> {
        self.bytes(elem, dims).map_err(|error| RunError::Layout(explain(&error)))
    }
}

/// The session's threads spin between nodes, so any others would wait for a processor.
impl Workers for Run {
    fn run(&self, threads: usize, job: &(dyn Fn() + Sync)) {
        let Self { api, context } = *self;
        let outcome = carry_panic(job, |job| {
            let data = (&raw const job).cast_mut().cast();
            // SAFETY: the call returns only when every use of `job` has ended.
            unsafe { api.check((api.KernelContext_ParallelFor)(context, work, threads.max(1), 0, data)) }
        });
        if let Err(error) = outcome {
            panic!("the session's threads did not run a job: {error}");
        }
    }
}

unsafe extern "C" fn work(job: *mut c_void, _: usize) {
    // SAFETY: it is the job of `Run::run`, which is waiting.
    unsafe { (*job.cast::<&(dyn Fn() + Sync)>())() }
}

unsafe extern "system" fn compute(this: Handle, _: Handle, context: *mut OrtKernelContext) -> OrtStatusPtr {
    // SAFETY: ONNX Runtime passes the computation, and the context of a run of its node.
    unsafe {
        let computation = &*this.cast::<Computation>();
        computation.api.answer(|| computation.run(context))
    }
}

unsafe extern "system" fn create_state(this: Handle, _: Handle, state: *mut Handle) -> OrtStatusPtr {
    // SAFETY: ONNX Runtime passes the computation, and a place for the result.
    unsafe {
        *state = std::ptr::null_mut();
        // By now both we and ONNX Runtime have freed the weights that kernels own, but glibc keeps the pages.
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        if (*this.cast::<Computation>()).trims_heap {
            libc::malloc_trim(0);
        }
    }
    OrtStatusPtr::default()
}

extern "system" fn release_state(_: Handle, _: Handle) {}
