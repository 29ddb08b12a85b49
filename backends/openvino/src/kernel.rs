//! Runs a compiled model on the caller's own memory.

use std::sync::Mutex;

use subgraft::runtime::{Input, Kernel, Output};

use crate::Result;
use crate::ffi::{Model, Request, Tensor};

pub(crate) struct Compiled {
    /// A request serves one thread at a time, so there are as many as have ever run at once.
    idle: Mutex<Vec<Idle>>,
    model: Model,
}

struct Idle {
    request: Request,
    /// Which outputs were written in place. A request keeps their addresses until they are set again.
    planned: Vec<bool>,
}

impl Compiled {
    pub(crate) fn new(model: Model) -> Self {
        Self { idle: Mutex::default(), model }
    }
}

impl Kernel for Compiled {
    fn run(&self, inputs: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<()> {
        let planned = Vec::from_iter(outputs.iter().map(|output| output.planned_type().is_some()));
        let idle = self.idle.lock().unwrap().pop().filter(|idle| idle.planned == planned);
        let mut request = idle.map_or_else(|| self.model.request(), |idle| Ok(idle.request))?;

        // The weights are omitted, which leaves the inputs of the ONNX model, in order.
        let arrays = inputs.iter().filter_map(|input| input.array().ok());
        for (index, array) in arrays.clone().enumerate() {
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
        if let Err(cause) = unsafe { request.infer() } {
            // Most operators take a length that is zero only in this run, so it is not declined untried.
            let has_empty = arrays.clone().any(|array| array.dims().contains(&0));
            return Err(if has_empty { format!("an input is empty, and {cause}").into() } else { cause });
        }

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
        self.model.export().map(Some)
    }
}
