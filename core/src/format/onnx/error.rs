//! Why a model cannot be read or written.

use std::io;
use std::path::PathBuf;

use super::MAX_NESTING;
use crate::graph::GraphError;

/// Why a model cannot be read or written. The message is complete: it includes its causes.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file cannot be read as a model.
    #[error("cannot read {path:?}: {cause}")]
    Read {
        /// The model's file.
        path: PathBuf,
        /// What is wrong.
        cause: Box<Error>,
    },
    /// A model cannot be written to a file.
    #[error("cannot write {path:?}: {cause}")]
    Write {
        /// The model's file.
        path: PathBuf,
        /// What is wrong.
        cause: Box<Error>,
    },
    /// The operating system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file only stands for the real one.
    #[error("it is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`")]
    LfsPointer,
    /// The bytes are not a whole ONNX model.
    #[error("it is not an ONNX model, or is truncated or damaged: {0}")]
    Malformed(String),
    /// The model does not fit in one protobuf message.
    #[error("the model passes protobuf's limit of 2 GB; its weights must be stored as external data")]
    TooLarge,
    /// Bodies lie deeper than [`MAX_NESTING`].
    #[error("graphs are nested more than {MAX_NESTING} deep")]
    TooDeep,
    /// A standard operator has no version, and so no meaning.
    #[error("it uses `{}`, but imports no version of that operator's domain; add one to `opset_import`", .0.escape_debug())]
    NotImported(String),
    /// A graph is not well formed.
    #[error(transparent)]
    Graph(#[from] GraphError),
    /// The body of one of the model's functions is not well formed.
    #[error("in function `{}`: {cause}", op.escape_debug())]
    Function {
        /// The operator that the function defines.
        op: String,
        /// What is wrong.
        cause: GraphError,
    },
    /// The marks that put a node in a flat partition are faulty.
    #[error("the marks of the partition of {0} cannot be read: {1}")]
    Marks(String, String),
    /// The file with the kernel of a compiled partition cannot be read.
    #[error("the kernel of {node} is in {location:?}, but {problem}")]
    Kernel {
        /// The node.
        node: String,
        /// What the node calls the file.
        location: String,
        /// What is wrong.
        problem: String,
    },
    /// A tensor's external data cannot be used.
    #[error("external data {location:?} of tensor `{}`: {problem}", tensor.escape_debug())]
    ExternalData {
        /// The tensor's name.
        tensor: String,
        /// The file, as the model names it.
        location: String,
        /// What is wrong with it.
        problem: String,
    },
    /// The output would replace one of the model's own data files.
    #[error("that file holds the model's external data; choose another name")]
    WouldReplaceData,
    /// The output is a descriptor of a file that the model is being read from.
    #[error("it leads to a file that the model is read from; choose another")]
    WouldOverwriteSource,
    /// Too little is known of a value for it to be an input or output of a piece.
    #[error(
        "{0} cannot be an input or output of a stage, since its element type is unknown\n\
         declare it in the model's value_info, or cut elsewhere"
    )]
    Untyped(String),
    /// The graph holds something that ONNX cannot express.
    #[error("ONNX cannot express {0}")]
    Inexpressible(String),
}

impl From<buffa::DecodeError> for Error {
    fn from(error: buffa::DecodeError) -> Self {
        Self::Malformed(error.to_string())
    }
}
