//! `subgraft._native`: what the Python package cannot do itself. `_native.pyi` has its types.

mod answers;
mod arrays;
mod backend;
mod failure;
mod fit;
mod fx;
mod job;
mod kernel;
mod property;
mod results;
mod session;
mod snapshot;
mod subgraph;
mod views;

use std::ffi::OsString;

use pyo3::prelude::*;
// Linking it makes this library an execution provider too.
use subgraft_ort_provider as _;

/// Runs the command line `words`. `python` is the interpreter, through which the command can start again.
#[pyfunction]
fn command(py: Python<'_>, words: Vec<OsString>, python: OsString) -> u8 {
    py.detach(|| subgraft_cli::main(words.into_iter(), restart(python)))
}

/// The words that start the command through the interpreter `python`.
fn restart(python: OsString) -> Vec<OsString> {
    vec![python, "-P".into(), "-m".into(), "subgraft".into()]
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(fit::fit, module)?)?;
    module.add_class::<results::Saved>()?;
    module.add_class::<fx::Dependencies>()?;
    module.add_class::<job::Job>()?;
    module.add_class::<results::Partitioned>()?;
    module.add_class::<results::Report>()?;
    module.add_class::<backend::Options>()?;
    module.add_class::<session::Session>()?;
    module.add_class::<subgraph::KeptSubgraph>()?;
    module.add_class::<views::Graph>()?;
    module.add_class::<views::Node>()?;
    module.add_class::<views::Value>()
}
