//! Runs a compiled model on the caller's own memory.

use std::sync::Mutex;

use subgraft::graph::ElemType;
use subgraft::runtime::{ArrayView, Input, Kernel, Output};

use crate::Result;
use crate::ffi::{Model, Request, Tensor};

pub(crate) struct Compiled {
    /// A request serves one thread at a time, so there are as many as have ever run at once.
    idle: Mutex<Vec<Idle>>,
    model: Model,
    /// Pooling crashes on a tensor that is empty only in some runs. Other operators take one.
    has_pooling: bool,
}

struct Idle {
    request: Request,
    /// Which outputs were written in place. A request keeps their addresses until they are set again.
    planned: Vec<bool>,
}

impl Compiled {
    pub(crate) fn new(model: Model, has_pooling: bool) -> Self {
        Self { idle: Mutex::default(), model, has_pooling }
    }
}

/// Exporters write the extremes of `i64` for "to the end", and those keep their meaning.
fn has_wide_integer(array: ArrayView<'_>) -> bool {
    let is_wide = |&number: &i64| i32::try_from(number).is_err() && number.unsigned_abs() < i64::MAX as u64;
    array.elem() == ElemType::I64 && array.elements().is_ok_and(|numbers| numbers.iter().any(is_wide))
}

impl Kernel for Compiled {
    fn run(&self, inputs: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<()> {
        // The weights are omitted, which leaves the inputs of the ONNX model, in order.
        let arrays = inputs.iter().filter_map(|input| input.array().ok());
        if self.has_pooling && arrays.clone().any(|array| array.dims().contains(&0)) {
            return Err("an input is empty, which OpenVINO's pooling cannot take".into());
        }
        if arrays.clone().any(has_wide_integer) {
            return Err("an input has an integer beyond 32 bits, which OpenVINO would cut short".into());
        }
        let planned = Vec::from_iter(outputs.iter().map(|output| output.planned_type().is_some()));
        let idle = self.idle.lock().unwrap().pop().filter(|idle| idle.planned == planned);
        let mut request = idle.map_or_else(|| self.model.request(), |idle| Ok(idle.request))?;

        for (index, array) in arrays.enumerate() {
            let data = array.bytes().as_ptr().cast_mut();
            request.set_input(index, &Tensor::over(array.elem(), array.dims(), data)?)?;
        }
        for (index, output) in outputs.iter_mut().enumerate() {
            if let Some((elem, dims)) = output.planned_type() {
                let data = output.write_bytes(elem, dims)?.as_mut_ptr();
                request.set_output(index, &Tensor::over(elem, dims, data)?)?;
            }
        }
        // SAFETY: each tensor that an earlier run set has just been replaced by one of this run.
        unsafe { request.infer() }?;

        // The C API takes no allocator, so a result whose shape was not known has to be copied.
        for (index, output) in outputs.iter_mut().enumerate().filter(|(index, _)| !planned[*index]) {
            request.read_output(index, |elem, dims, bytes| {
                output.write_bytes(elem, dims)?.copy_from_slice(bytes);
                Ok(())
            })?;
        }
        self.idle.lock().unwrap().push(Idle { request, planned });
        Ok(())
    }

    fn owns_weights(&self) -> bool {
        true
    }

    fn save(&self) -> Result<Option<Vec<u8>>> {
        let mut saved = self.model.export()?;
        saved.push(self.has_pooling.into());
        Ok(Some(saved))
    }
}
