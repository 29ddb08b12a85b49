//! Reading and writing ONNX models.
//!
//! The file is mapped, and every graph, node, attribute and tensor keeps its record there. The writer
//! copies a record that still holds, and replaces only the changed fields of one that does not. So it
//! loses nothing, not even fields that are newer than this crate.
//!
//! ```
//! use subgraft::format::onnx;
//! use subgraft::graph::{ElemType, GraphBuilder, Opsets, Type};
//!
//! let mut builder = GraphBuilder::new("rectify", Opsets::standard(20));
//! let x = builder.input("x", Type::tensor(ElemType::F32, [4]));
//! let y = builder.apply("Relu", &[x], "y");
//! builder.output(y);
//! let bytes = onnx::to_bytes(&builder.finish()?.into())?;
//! assert_eq!(onnx::from_bytes(bytes, None)?.graph().nodes().len(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod attribute;
mod error;
mod external;
mod function;
mod names;
mod node;
mod placement;
mod ports;
mod reader;
mod record;
mod splitter;
mod tensor;
#[cfg(test)]
mod tests;
mod types;
mod writer;

#[allow(clippy::all, dead_code, unreachable_pub, unused_imports)]
mod schema {
    include!(concat!(env!("OUT_DIR"), "/views.rs"));
    pub use onnx::*;

    pub mod field {
        include!(concat!(env!("OUT_DIR"), "/fields.rs"));
    }
}

use std::fs;
use std::path::Path;

use bytes::Bytes;

pub use error::Error;
pub use splitter::Splitter;

use super::atomic::{self, folder_of, is_special, write_segments};
use crate::graph::Model;
use external::DataFolder;
use placement::Placement;

/// How deep bodies may lie within bodies. Protobuf's own parsers stop at about half of this.
pub const MAX_NESTING: usize = 64;

/// The size of the largest message that protobuf's parsers accept.
const MAX_FILE_BYTES: usize = i32::MAX as usize;

/// Joins a function's name to its overload, so that each overload is an operator of its own.
const OVERLOAD_MARK: char = '#';

type Result<T, E = Error> = std::result::Result<T, E>;

/// Reads the model at `path`. Its weights stay on disk, so its files must not be changed in place while
/// the model or any of its tensors is alive. Replacing them, as [`write()`] does, is safe.
pub fn read(path: impl AsRef<Path>) -> Result<Model> {
    let path = path.as_ref();
    let _span = tracing::info_span!("read").entered();
    let contents = if is_special(path) { fs::read(path).map(Bytes::from) } else { external::map(path) };
    let model = contents.map_err(Error::from).and_then(|bytes| reader::read(bytes, DataFolder::beside(path)));
    model.map_err(|cause| Error::Read { path: path.into(), cause: cause.into() })
}

/// Reads a model from memory. Its external data, if it has any, must lie in `folder`.
pub fn from_bytes(bytes: Bytes, folder: Option<&Path>) -> Result<Model> {
    reader::read(bytes, DataFolder::at(folder))
}

/// Writes `model` to `path`, which may be the file that it was read from.
///
/// External data that is not in the same folder already is copied to a file beside `path`, and so are the
/// weights of a model that would pass 2 GB. No file but `path` is ever replaced.
pub fn write(model: &Model, path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    let _span = tracing::info_span!("write").entered();
    write_within(model, path, MAX_FILE_BYTES)
        .map_err(|cause| Error::Write { path: path.into(), cause: cause.into() })
}

/// The model as one message, with its external data inlined.
pub fn to_bytes(model: &Model) -> Result<Bytes> {
    let record = writer::write(model, &mut Placement::inline())?;
    if record.len() > MAX_FILE_BYTES {
        return Err(Error::TooLarge);
    }
    Ok(record.into_bytes())
}

fn write_within(model: &Model, path: &Path, limit: usize) -> Result<()> {
    let mut placement = if is_special(path) { Placement::inline() } else { Placement::beside(path)? };
    model.data_files.iter().try_for_each(|file| placement.protect(file))?;
    let mut record = writer::write(model, &mut placement)?;
    if record.len() > limit {
        placement.move_weights_out();
        record = writer::write(model, &mut placement)?;
    }
    if placement.avoid_other_files() {
        record = writer::write(model, &mut placement)?;
    }
    if record.len() > limit {
        return Err(Error::TooLarge);
    }
    // The data goes first, so that a model on disk always has its data.
    let created = placement.new_file().map(|(name, data)| (folder_of(path).join(name), data));
    if let Some((path, data)) = &created {
        atomic::create(path, |file| write_segments(file, data))?;
    }
    atomic::replace(path, |file| write_segments(file, &record.into_segments())).map_err(|error| {
        // The first failure is the one worth reporting.
        let _ = created.map(|(path, _)| fs::remove_file(path));
        error.into()
    })
}
