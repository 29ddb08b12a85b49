//! Verifies a model with a backend for `Abs` whose kernel has a deliberate flaw, and saves the fault.
//!
//! Usage: `verify_faulty MODEL INPUTS.npz FOLDER FLAW`. The flaw shows only on elements below -100.

use std::error::Error;
use std::path::Path;

use subgraft::runtime::{Input, Kernel, Output};
use subgraft::{HookError, NodeView, Reason, Subgraph, SubgraphProperty, backend_with_kernels};
use subgraft_driver::{OnnxRuntime, Request, numpy};

#[derive(Clone)]
struct Faulty;

impl SubgraphProperty for Faulty {
    fn supports(&self, node: NodeView<'_>) -> Result<(), Reason> {
        if *node.op() == "Abs" { Ok(()) } else { Err(Reason::UNSUPPORTED_OPERATOR) }
    }
}

struct Abs {
    flaw: String,
}

impl Kernel for Abs {
    fn run(&self, inputs: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<(), HookError> {
        let (elements, is_in_place) = match inputs[0] {
            Input::InPlace { dims, .. } => (outputs[0].write::<f32>(dims)?, true),
            input => {
                outputs[0].copy_from(input.array()?)?;
                (outputs[0].write(input.array()?.dims())?, false)
            }
        };
        for x in elements {
            *x = match self.flaw.as_str() {
                _ if *x >= -100.0 => x.abs(),
                "slight" => *x * -1.001,
                "nan" => f32::NAN,
                "in-place" if is_in_place => *x,
                "run" => return Err("the device is on fire".into()),
                _ => x.abs(),
            };
        }
        Ok(())
    }

    fn in_place(&self) -> Vec<(usize, usize)> {
        vec![(0, 0)]
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let [model, inputs, folder, flaw] =
        Vec::from_iter(std::env::args().skip(1)).try_into().map_err(|_| "give four arguments")?;
    let mut job = Request::default().load(Path::new(&model))?;
    job.backends.push(backend_with_kernels("faulty", Faulty, move |_: &Subgraph<'_>| match flaw.as_str() {
        "compile" => Err("out of registers".into()),
        _ => Ok(Abs { flaw: flaw.clone() }),
    }));
    let verification = job.verify(&OnnxRuntime::default(), &numpy::read_npz(Path::new(&inputs))?, None)?;
    for finding in verification.calls.iter().filter(|finding| finding.outcome.is_wrong()) {
        println!("wrong: {}", finding.subject);
    }
    verification.notes.iter().for_each(|note| println!("note: {note}"));
    verification.fault.map(|fault| fault.save(Path::new(&folder))).transpose()?;
    Ok(())
}
