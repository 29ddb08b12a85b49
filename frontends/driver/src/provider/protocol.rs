//! What the driver and the provider's process say to each other.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};
use subgraft::HookError;
use subgraft::graph::ElemType;
use subgraft::runtime::{ArrayView, RunError};
use subgraft_backends::onnxruntime::Assignment;

#[derive(Serialize, Deserialize)]
pub(super) enum Task {
    /// Load ONNX Runtime, and then the provider. This is the first task of each process.
    Start(Start),
    /// Work on the model in this file, or else in the only blob.
    With(Question, Option<OsString>),
    /// Run a model that was kept, on one array for each blob.
    Run { key: u64, inputs: Vec<Layout>, outputs: usize },
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Start {
    pub(super) provider: OsString,
    pub(super) onnxruntime: Option<OsString>,
    pub(super) options: Vec<(String, String)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Question {
    /// Compile it, and tell where its nodes went.
    Assign,
    /// The same, but stop short of compiling.
    Glance,
    /// Glance at it with the provider under another name.
    GlanceUnderAlias,
    /// Compile it, and keep it under this key.
    Keep(u64),
    /// Compile it, and write the provider's own compiled model to this path.
    Save(OsString),
    /// Load it without the provider.
    LoadOnHost,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    /// With what the provider logged, and whether each line is an error.
    Assigned(Assignment, Vec<(String, bool)>),
    WouldCompile,
    Done,
    Outputs(Vec<Layout>),
    /// No model has that key, since an earlier process kept it.
    NotKept,
    Failed(String),
}

/// The type of the array in a blob.
#[derive(Serialize, Deserialize)]
pub(super) struct Layout {
    elem: i64,
    dims: Vec<i64>,
}

impl Layout {
    /// The layouts of `arrays`, and their blobs.
    pub(super) fn pack<'a>(arrays: &[ArrayView<'a>]) -> Result<(Vec<Self>, Vec<&'a [u8]>), HookError> {
        if arrays.iter().any(|array| array.opaque().is_some()) {
            return Err("only tensors of numbers pass to and from a provider".into());
        }
        let layout = |array: &ArrayView<'_>| Self { elem: array.elem() as i64, dims: array.dims().into() };
        Ok(arrays.iter().map(|array| (layout(array), array.bytes())).unzip())
    }

    /// Fills the memory that `write` gives for this layout.
    pub(super) fn unpack<'a>(
        &self,
        blob: &[u8],
        write: impl FnOnce(ElemType, &[i64]) -> Result<&'a mut [u8], RunError>,
    ) -> Result<(), RunError> {
        write(ElemType::from_code(self.elem), &self.dims)?.copy_from_slice(blob);
        Ok(())
    }
}
