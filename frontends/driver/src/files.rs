//! The choice of a model's file format.

use std::path::Path;

use subgraft::format::{mxnet, onnx};
use subgraft::{Model, Partitioned};

use crate::{Error, WriteOptions};

/// Reads an MXNet symbol if the name ends in `.json`, and otherwise an ONNX model.
pub fn read_model(path: &Path) -> Result<Model, Error> {
    Ok(if has_extension(path, "json") { mxnet::read(path)? } else { onnx::read(path)? })
}

/// Writes the result in the format that its model was read from.
pub fn write_model(partitioned: &Partitioned, path: &Path) -> Result<(), Error> {
    write_model_with(partitioned, path, &WriteOptions::default())
}

/// [`write_model`] with `options`, which a symbol has no use for.
pub fn write_model_with(partitioned: &Partitioned, path: &Path, options: &WriteOptions) -> Result<(), Error> {
    if partitioned.model().is_onnx() {
        return write_onnx(partitioned.model(), path, options);
    }
    if has_extension(path, "onnx") {
        return Err(Error::OtherFormat(path.into()));
    }
    Ok(mxnet::write(partitioned, path)?)
}

/// Writes an ONNX model, but not under a symbol's name.
pub fn write_onnx(model: &Model, path: &Path, options: &WriteOptions) -> Result<(), Error> {
    if has_extension(path, "json") {
        return Err(Error::OtherFormat(path.into()));
    }
    Ok(onnx::write_with(model, path, options)?)
}

/// Refuses an MXNet model for `what`, which relies on the meaning of operators.
pub fn require_onnx(model: &Model, what: &str) -> Result<(), Error> {
    if model.is_onnx() { Ok(()) } else { Err(Error::NeedsOnnx(what.into())) }
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}
