//! A wrong partition, cut out so that it can be studied alone.

use std::path::{Path, PathBuf};
use std::{fs, io};

use subgraft::Model;
use subgraft::format::{Access, onnx};

use crate::{Error, Named, numpy};

/// A model that reproduces a fault, when it is verified with the same backends on these inputs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fault {
    /// The name of the call that is wrong, or words for the rewrite or the output.
    pub call: String,
    /// The backend whose partition the call is.
    pub backend: Option<String>,
    /// Which of the partition's nodes are wrong, in words. It is there if `model` was seen to be wrong by itself,
    /// pinned to that backend, with the same options and no other setting.
    pub narrowed: Option<String>,
    /// The nodes of the original that the call stands for, or the few of them that show the fault.
    pub model: Model,
    /// What they get in the reference run.
    pub inputs: Vec<Named>,
}

impl Fault {
    pub(crate) fn new(call: String, model: Model, inputs: Vec<Named>) -> Self {
        Self { call, backend: None, narrowed: None, model, inputs }
    }

    /// Writes the model and its inputs to a new folder within `parent`, and gives their paths.
    pub fn save(&self, parent: &Path) -> Result<[PathBuf; 2], Error> {
        let folder = new_folder(parent)?;
        let [model, inputs] = ["partition.onnx", "partition.inputs.npz"].map(|name| folder.join(name));
        onnx::write(&self.model, &model)?;
        // They come from the user's inputs and weights, either of which may be private.
        numpy::write_npz_with(&inputs, &self.inputs, Access::OWNER)?;
        Ok([model, inputs])
    }
}

/// Makes the first free `fault-N` within `parent`.
pub(crate) fn new_folder(parent: &Path) -> Result<PathBuf, Error> {
    let unwritten = |cause| Error::WriteArrays(parent.into(), cause);
    fs::create_dir_all(parent).map_err(unwritten)?;
    let mut number = 1;
    loop {
        let folder = parent.join(format!("fault-{number}"));
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            made => return made.map(|()| folder).map_err(unwritten),
        }
    }
}
