//! The `elementwise` backend on its own.
//! `tests/backends/test_elementwise.py` holds it against ONNX Runtime.

mod functions;
mod refusals;
mod regions;
mod saving;

use std::sync::Arc;

use subgraft::runtime::{Array, Executable, Host, Kernel};
use subgraft::{Backend, HookError, Model, Settings};
use subgraft_backends::elementwise::Elementwise;

struct NoHost;

impl Host for NoHost {
    fn compile(&self, model: Model) -> Result<Box<dyn Kernel>, HookError> {
        Err(format!("left to the host: {model}").into())
    }
}

fn backends() -> [Arc<dyn Backend>; 1] {
    [Arc::new(Elementwise)]
}

fn with_threads(threads: &str) -> Settings {
    let mut settings = Settings::default();
    settings.options.insert("threads".into(), threads.into());
    settings
}

fn load(text: &str, settings: &Settings) -> Executable {
    subgraft::lower(text.parse().unwrap(), &backends(), settings).unwrap().load(&NoHost).unwrap()
}

/// Each output's shape and elements.
fn run(executable: &Executable, inputs: &[Array]) -> Vec<(Vec<i64>, Vec<f32>)> {
    let mut runner = executable.runner().unwrap();
    runner.run(&Vec::from_iter(inputs.iter().map(|input| input.view().ok()))).unwrap();
    let outputs = (0..).map_while(|position| runner.output(position).ok());
    outputs.map(|output| (output.dims().to_vec(), output.elements().unwrap().to_vec())).collect()
}
