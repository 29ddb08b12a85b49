//! A kernel that does all that can be done with a value that is no plain tensor, and with lent threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use subgraft::HookError;
use subgraft::runtime::{Array, ArrayView, Input, Kernel, Output, Strings, items};

/// Its results are its operand, a string that describes it, a private value that holds it, and a description
/// of the operand of its previous run. With no operand, it counts the calls of a job on three lent threads.
pub(crate) struct Relay {
    previous: Mutex<Option<Array>>,
    job_panics: bool,
}

struct Parcel(Array);

impl Relay {
    pub(crate) fn new(job_panics: bool) -> Self {
        Self { previous: Mutex::default(), job_panics }
    }

    fn count_calls(&self, output: &mut Output<'_>) -> Result<(), HookError> {
        let calls = AtomicUsize::new(0);
        if let Some(workers) = output.workers() {
            workers.run(3, &|| {
                assert!(!self.job_panics, "as asked");
                calls.fetch_add(1, Ordering::Relaxed);
            });
        }
        output.write::<u64>(&[])?[0] = calls.into_inner() as u64;
        Ok(())
    }
}

impl Kernel for Relay {
    fn run(&self, inputs: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<(), HookError> {
        let Some(input) = inputs.first() else { return self.count_calls(&mut outputs[0]) };
        let input = input.array()?;
        let previous = self.previous.lock().expect("no run panics").replace(input.to_array()?);
        let text = |text| Arc::new(Strings { dims: vec![], elements: vec![text] });
        outputs[0].copy_from(input)?;
        outputs[1].write_opaque(text(describe(input)?))?;
        outputs[2].write_opaque(Arc::new(Parcel(input.to_array()?)))?;
        let previous = previous.map(|array| describe(array.view()?)).transpose()?;
        Ok(outputs[3].write_opaque(text(previous.unwrap_or_default()))?)
    }
}

fn describe(array: ArrayView<'_>) -> Result<String, HookError> {
    let Some(opaque) = array.opaque() else { return Ok(format!("{} {:?}", array.ty(), array.bytes())) };
    if let Some(Strings { dims, elements }) = opaque.downcast_ref() {
        return Ok(format!("{dims:?} {}", elements.join("|")));
    }
    if let Some(Parcel(inner)) = opaque.downcast_ref() {
        return Ok(format!("parcel of {}", describe(inner.view()?)?));
    }
    Ok(match items(opaque) {
        Ok(items) => {
            let items = items.iter().map(|item| describe(item.view()?));
            format!("({})", items.collect::<Result<Vec<_>, _>>()?.join(", "))
        }
        Err(error) => error.to_string(),
    })
}
