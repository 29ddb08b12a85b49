//! A graph together with the functions that it may call.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, Metadata};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::{Dialect, Dim, Expr, Function, Functions, Graph, Type, ValueId};

/// A graph, its functions, and whatever else its file held.
#[derive(Clone, Debug, Default)]
pub struct Model {
    pub(crate) graph: Graph,
    pub(crate) functions: Arc<Functions>,
    /// The model's record in its file, less its graphs and functions; empty for one that was made here.
    pub(crate) header: Bytes,
    /// The records of its training steps.
    pub(crate) training: Vec<Bytes>,
    /// The file that it was read from.
    pub(crate) file: Option<Arc<SourceFile>>,
    /// The other files that its record refers to, sorted by location.
    pub(crate) data_files: Vec<Arc<DataFile>>,

    // What was done to it since. A writer needs these, and is given only the model.
    /// If its dimensions were made static, the named ones, which its record may still mention.
    pub(crate) fixed_dims: Option<BTreeMap<String, i64>>,
    #[doc(hidden)]
    pub inner_shapes: InnerShapes,
    /// Whether it was cut out of another, so that its nodes may have a new order.
    pub(crate) is_extract: bool,
    /// The names of the backends that it was partitioned for, in priority order.
    pub(crate) backends: Vec<String>,
    /// Those of them that its saved cut names, and that were not given.
    pub(crate) absent_backends: BTreeSet<String>,
    /// Whether the calls that keep nodes from its backends have been inlined.
    pub(crate) has_opened_calls: bool,
    /// Whether its partitions are written as their own nodes, and not as functions.
    pub(crate) is_flat: bool,
}

/// What ONNX's writer declares of the shapes of values other than inputs and outputs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum InnerShapes {
    /// What the file did.
    AsRead,
    /// What the file did, with the lengths that follow from fixed dimensions.
    #[default]
    Updated,
    /// Also each other static shape in the main graph. Empty ones are left out, since providers fail on them.
    All,
}

/// A file in which a model keeps the data of tensors.
#[derive(Debug)]
pub(crate) struct DataFile {
    /// What the model calls it.
    pub(crate) location: String,
    pub(crate) source: Arc<SourceFile>,
    pub(crate) contents: Bytes,
}

/// A file as it was when it was read.
#[derive(derive_more::Debug)]
pub(crate) struct SourceFile {
    /// The path that it was opened by.
    pub(crate) given_path: PathBuf,
    /// Where it really was, past all links.
    pub(crate) path: PathBuf,
    pub(crate) metadata: Metadata,
    /// All of it, mapped for reading.
    #[debug(skip)]
    pub(crate) mapping: Bytes,
    /// A descriptor, which follows it through a rename, and what counts those.
    pub(crate) handle: Option<(File, Arc<()>)>,
}

/// What a writer must know to make sense of a tensor's record, whichever model the tensor is now in.
#[derive(Clone, Debug, Default)]
pub(crate) struct Origin {
    /// The files that the record refers to, sorted by location.
    pub(crate) files: Vec<Arc<DataFile>>,
    pub(crate) is_sparse: bool,
}

impl Model {
    /// A model of `graph`, which may call `functions`.
    pub fn new(graph: Graph, functions: Vec<Function>) -> Self {
        Self { graph, functions: Functions::new(functions, Vec::new()).into(), ..Self::default() }
    }

    /// Whether it was partitioned, or cut out of another.
    pub(crate) fn is_cut(&self) -> bool {
        self.is_extract || !self.backends.is_empty()
    }

    /// The length that a named dimension was fixed to.
    pub(crate) fn fixed_dim(&self, dim: &Dim) -> Option<Dim> {
        let Expr::Named(name) = dim.expr()? else { return None };
        self.fixed_dims.as_ref()?.get(name.as_str()).copied().map(Dim::Fixed)
    }

    /// Whose operators it holds.
    pub fn dialect(&self) -> Dialect {
        self.graph.opsets.dialect()
    }

    /// Whether its [dialect](Self::dialect) is ONNX's.
    pub fn is_onnx(&self) -> bool {
        self.dialect() == Dialect::Onnx
    }

    /// The main graph.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The real paths of the files that hold its external data.
    pub fn data_files(&self) -> impl Iterator<Item = &Path> {
        self.data_files.iter().map(|file| file.source.path.as_path())
    }

    /// Replaces the type of a value of the main graph. It is what a model that was not read from a file
    /// declares for an input or output.
    pub fn declare(&mut self, value: ValueId, ty: Type) {
        self.graph.set_fact(value, ty.into());
    }

    /// The functions that came with the model. Partitions are not among them: see
    /// [`NodeView::fusion`](super::NodeView::fusion).
    pub fn functions(&self) -> &[Function] {
        &self.functions.list
    }
}

impl From<Graph> for Model {
    fn from(graph: Graph) -> Self {
        Self::new(graph, Vec::new())
    }
}
