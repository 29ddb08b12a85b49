//! Reading and writing MXNet's symbol JSON.
//!
//! Operators keep MXNet's names, and variables are inputs. The model's [dialect](Model::dialect) keeps
//! inference from taking an operator for the ONNX one of the same name.
//!
//! ```
//! use subgraft::format::mxnet;
//!
//! let model = mxnet::from_bytes(br#"{"arg_nodes": [0], "heads": [[1, 0]], "nodes": [
//!     {"op": "null", "name": "x", "inputs": []},
//!     {"op": "exp", "name": "y", "inputs": [[0, 0]]}]}"#)?;
//! let partitioned = subgraft::partition(model, &[], &Default::default())?;
//! assert!(mxnet::to_string(&partitioned)?.contains("exp"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod attribute;
mod control;
mod layout;
mod legacy;
mod mutation;
mod reader;
mod symbol;
mod writer;

use std::io;
use std::path::{Path, PathBuf};

use super::{Sources, source, write_atomically};
use crate::Partitioned;
use crate::graph::{Dialect, GraphError, Model};
use symbol::Symbol;

/// How deep subgraphs may lie within subgraphs.
pub const MAX_NESTING: usize = 16;

/// Why a symbol cannot be read or written. The message is complete: it includes its causes.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file cannot be read.
    #[error("cannot read `{}`: {}", .0.display(), .1)]
    Read(PathBuf, Box<Error>),
    /// A file cannot be written.
    #[error("cannot write `{}`: {}", .0.display(), .1)]
    Write(PathBuf, Box<Error>),
    /// The file system failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The text is not JSON, or not a symbol's.
    #[error("it is not an MXNet symbol: {}", .0.to_string().replace(char::is_control, " "))]
    Json(#[from] serde_json::Error),
    /// The symbol contradicts itself, or passes a limit.
    #[error("{0}")]
    Invalid(String),
    /// The nodes do not form a graph.
    #[error(transparent)]
    Graph(#[from] GraphError),
    /// A backend made something that a symbol cannot hold.
    #[error("backend `{backend}` {problem}")]
    Backend {
        /// The backend's name.
        backend: String,
        /// What it did.
        problem: String,
    },
    /// The model was not read from a symbol.
    #[error("only a model that was read from an MXNet symbol can be written as one")]
    Foreign,
}

type Result<T, E = Error> = std::result::Result<T, E>;

/// Reads the symbol at `path`. Its `.params` file is not needed.
pub fn read(path: impl AsRef<Path>) -> Result<Model> {
    let path = path.as_ref();
    let _span = tracing::info_span!("read").entered();
    let read = || -> Result<Model> {
        let (json, file) = source::open(path)?;
        Ok(Model { file, ..from_bytes(&json)? })
    };
    read().map_err(|cause| Error::Read(path.into(), cause.into()))
}

/// Reads a symbol from memory.
pub fn from_bytes(json: &[u8]) -> Result<Model> {
    let mut symbol: Symbol =
        serde_json::from_slice(json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json))?;
    symbol.check(0)?;
    legacy::upgrade(&mut symbol);
    Ok(reader::read(symbol, 0, &mut 0)?.into())
}

/// Writes a partitioned symbol to `path`, which may be the file that it was read from.
pub fn write(partitioned: &Partitioned, path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    let _span = tracing::info_span!("write").entered();
    let written = symbol(partitioned).and_then(|symbol| {
        Ok(write_atomically(path, Sources::of(partitioned.model()).access(), |out| {
            serde_json::to_writer_pretty(&mut *out, &symbol)?;
            writeln!(out)
        })?)
    });
    written.map_err(|cause| Error::Write(path.into(), cause.into()))
}

/// A partitioned symbol as JSON, with a `_CachedOp` for each partition.
pub fn to_string(partitioned: &Partitioned) -> Result<String> {
    Ok(serde_json::to_string_pretty(&symbol(partitioned)?)?)
}

fn symbol(partitioned: &Partitioned) -> Result<Symbol> {
    if partitioned.model().dialect() != Dialect::Mxnet {
        return Err(Error::Foreign);
    }
    let (symbol, _) = writer::write(partitioned.model().graph(), partitioned.backends())?;
    Ok(symbol)
}
