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
mod axes;
mod context;
mod error;
mod external;
mod flat;
mod function;
mod guards;
mod loadable;
mod names;
mod node;
mod output;
mod ownership;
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

use std::io;
use std::path::Path;

use bytes::Bytes;

pub(crate) use context::mark_compiled;
#[doc(hidden)]
pub use context::{COMPILED_KEY, embedded, in_file, read_kernel};
pub use error::Error;
pub use flat::why_flat;
pub(crate) use guards::GUARD;
#[doc(hidden)]
pub use ownership::without_readers;
pub use splitter::Splitter;

use super::{Access, source};
use crate::graph::Model;
use external::DataFolder;

/// How deep bodies may lie within bodies. Protobuf's own parsers stop at about half of this.
pub const MAX_NESTING: usize = 64;

/// The size of the largest message that protobuf's parsers accept.
const MAX_FILE_BYTES: usize = i32::MAX as usize;

/// Joins a function's name to its overload, so that each overload is an operator of its own.
const OVERLOAD_MARK: char = '#';

type Result<T, E = Error> = std::result::Result<T, E>;

/// How a model is written.
#[derive(Clone, Debug, Default)]
pub struct WriteOptions {
    /// Whether external data that lies in the output's folder already is referred to, and not copied. The
    /// output then changes whenever those files do.
    pub share_data: bool,
    /// A limit on permissions, besides those of the model's own files.
    #[doc(hidden)]
    pub access: Access,
}

/// Reads the model at `path`. Its weights stay on disk, so its files must not be changed in place while
/// the model or any of its tensors is in use; writing the model after that is an error. Replacing the files,
/// as [`write()`] does, is safe.
pub fn read(path: impl AsRef<Path>) -> Result<Model> {
    let path = path.as_ref();
    let _span = tracing::info_span!("read").entered();
    read_with_its_data(path).map_err(|cause| Error::Read { path: path.into(), cause: cause.into() })
}

/// A run that replaces the model meanwhile may remove its data, or give that name to other data. Then the
/// new model is read.
fn read_with_its_data(path: &Path) -> Result<Model> {
    const MOST_ATTEMPTS: usize = 64;
    for _ in 0..MOST_ATTEMPTS {
        let (contents, file) = source::open(path)?;
        // While `contents` is mapped, no new file can take this one's identity.
        let model = reader::read(contents.clone(), DataFolder::beside(path));
        let stands_alone = model.as_ref().is_ok_and(|model| model.data_files.is_empty());
        if stands_alone || file.as_ref().is_none_or(|file| file.is_at(path)) {
            return Ok(Model { file, ..model? });
        }
    }
    Err(io::Error::other("another program keeps replacing it").into())
}

/// Reads a model from memory. Its external data, if it has any, must lie in `folder`.
pub fn from_bytes(bytes: Bytes, folder: Option<&Path>) -> Result<Model> {
    reader::read(bytes, DataFolder::at(folder))
}

/// Writes `model` to `path`, which may be the file that it was read from.
///
/// External data is copied to a file beside `path`, and so are the weights of a model that would pass 2 GB.
/// The data file of an earlier output there goes, unless another model in the folder refers to it. The new
/// files are no more readable than those that the model was read from.
pub fn write(model: &Model, path: impl AsRef<Path>) -> Result<()> {
    write_with(model, path, &WriteOptions::default())
}

/// [`write()`] with `options`.
pub fn write_with(model: &Model, path: impl AsRef<Path>, options: &WriteOptions) -> Result<()> {
    let path = path.as_ref();
    writing(path, || output::write(model, path, options, MAX_FILE_BYTES))
}

/// Writes `path`, and `path.data` if it is needed, in a folder of the caller's own. The caller removes both.
#[doc(hidden)]
pub fn write_new(model: &Model, path: impl AsRef<Path>, access: Access) -> Result<()> {
    let path = path.as_ref();
    writing(path, || output::write_new(model, path, access, MAX_FILE_BYTES))
}

/// The model as one message, with its external data inlined.
pub fn to_bytes(model: &Model) -> Result<Bytes> {
    output::inline(model, MAX_FILE_BYTES, |record| Ok(record.into_bytes()))
}

fn writing(path: &Path, write: impl FnOnce() -> Result<()>) -> Result<()> {
    let _span = tracing::info_span!("write").entered();
    write().map_err(|cause| Error::Write { path: path.into(), cause: cause.into() })
}
