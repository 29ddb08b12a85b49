//! Handing a model to ONNX Runtime.

use std::path::Path;

use ort::session::Session;
use ort::session::builder::SessionBuilder;
use subgraft::format::{Access, SignalHold, onnx};
use subgraft::{HookError, Model};
use tempfile::TempDir;

/// A model in a form that ONNX Runtime reads.
#[derive(Clone, Copy)]
pub enum Stored<'a> {
    /// One message.
    Memory(&'a [u8]),
    /// A file with its data beside it, for a model that is too large for one message.
    File(&'a Path),
}

/// Stores `model` while `read` runs. Also returns a folder that must outlive any session that `read` has made.
pub fn with_stored<T>(
    model: &Model,
    read: impl FnOnce(Stored<'_>) -> T,
) -> Result<(T, Option<TempDir>), HookError> {
    match onnx::to_bytes(model) {
        Err(onnx::Error::TooLarge) => {
            let _hold = SignalHold::begin();
            let folder = private_folder()?;
            let path = folder.path().join("model.onnx");
            onnx::write_new(model, &path, Access::OWNER)?;
            let result = read(Stored::File(&path));
            // A session has read or mapped its weights, and only Windows cannot remove a mapped file.
            Ok((result, cfg!(windows).then_some(folder)))
        }
        bytes => Ok((read(Stored::Memory(&bytes?)), None)),
    }
}

impl Stored<'_> {
    pub(super) fn open(self, mut builder: SessionBuilder) -> ort::Result<Session> {
        match self {
            Self::Memory(bytes) => builder.commit_from_memory(bytes),
            Self::File(path) => builder.commit_from_file(path),
        }
    }
}

/// A temporary folder that only this user can read.
pub fn private_folder() -> std::io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".subgraft-");
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.tempdir()
}
