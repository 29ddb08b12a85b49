//! Verifies and runs many small models in one process, which starts ONNX Runtime only once.
//!
//! Each line of standard input is the path of a `NAME.onnx`, beside `NAME.inputs.npz`. The outputs go to
//! `NAME.outputs.npz`, and each failure to standard output. The arguments are the backends.

use std::error::Error;
use std::num::NonZeroUsize;
use std::path::Path;

use subgraft_driver::{BackendChoice, OnnxRuntime, Request, numpy, run};

fn check(request: &Request, model: &Path) -> Result<(), Box<dyn Error>> {
    let host = OnnxRuntime { optimize: false, threads: Some(NonZeroUsize::MIN), ..OnnxRuntime::default() };
    let (job, inputs) = (request.load(model)?, numpy::read_npz(&model.with_extension("inputs.npz"))?);
    match job.clone().verify(&host, &inputs, None) {
        // A `Dropout` that trains may be random. The case's expected outputs still judge the run.
        Err(subgraft_driver::Error::Random { .. }) => {}
        Err(error) => return Err(error.into()),
        Ok(verification) if verification.fault.is_some() => return Err(format!("{verification:?}").into()),
        Ok(_) => {}
    }
    let outputs = run(&job.lower()?.load(&host)?, &inputs, NonZeroUsize::MIN)?.outputs;
    Ok(numpy::write_npz(&model.with_extension("outputs.npz"), &outputs)?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let backends = std::env::args_os().skip(1).map(|name| BackendChoice::Named(name.into())).collect();
    let request = Request { backends, ..Request::default() };
    for model in std::io::stdin().lines() {
        let model = model?;
        if let Err(error) = check(&request, Path::new(&model)) {
            println!("{model}: {error}");
        }
    }
    Ok(())
}
