//! Splitting a model into stages that each stand alone, with a manifest that chains them.

mod folder;
mod manifest;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub use manifest::{Fingerprint, Manifest, StageEntry};
use subgraft::format::onnx::{self, Splitter};
use subgraft::graph::{Graph, Shape, Type, ValueId, ValueView};
use subgraft::infer::infer;
use subgraft::{Pipeline, Stage};

use crate::files::require_onnx;
use crate::notes::control_flow_note;
use crate::words::and_more;
use crate::{Error, Job};
use folder::Folder;

/// Where a model is cut.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Cut {
    /// Around each of the backends' partitions, and each stretch of host nodes.
    Partitions,
    /// Into balanced stages. The backends play no part.
    Pipeline(Pipeline),
}

/// What splitting a model gave.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Split {
    /// The manifest, as it was written.
    pub manifest: Manifest,
    /// What may not be as the user expects.
    pub notes: Vec<String>,
}

impl Job {
    /// Writes the stages and their manifest to `folder`, in place of any earlier split there.
    ///
    /// `source` is the file that the model was read from, if any. It stays even if it is an earlier stage.
    pub fn split(mut self, cut: Cut, folder: &Path, source: Option<&Path>) -> Result<Split, Error> {
        require_onnx(&self.model, "splitting")?;
        let source = source.and_then(|path| path.canonicalize().ok());
        let kept: Vec<_> = self.model.data_files().map(PathBuf::from).chain(source).collect();
        let names: Vec<_> = self.backends.iter().map(|backend| backend.name().to_owned()).collect();
        let (splitter, stages, mut notes) = match cut {
            Cut::Partitions => {
                self.settings.bodies = false;
                let mut notes = self.caveats();
                let partitioned = self.partition()?;
                notes.extend_from_slice(partitioned.saved_cut_notes());
                let splitter = Splitter::new(partitioned.into_model())?;
                notes.extend(control_flow_note(splitter.model().graph()));
                let stages = subgraft::stages(splitter.model().graph());
                (splitter, stages, notes)
            }
            Cut::Pipeline(pipeline) => {
                infer(&mut self.model);
                let splitter = Splitter::new(self.model)?;
                let stages = pipeline.cut(splitter.model(), &self.settings.sizes)?;
                (splitter, stages, Vec::new())
            }
        };
        let graph = splitter.model().graph();
        let pieces = pieces(graph, stages);
        notes.extend(unranked_note(graph, &pieces));
        let mut manifest = Manifest {
            version: Manifest::VERSION,
            inputs: names_of(graph.inputs()),
            optional_inputs: names_of(graph.inputs().filter(|input| input.stored().is_some())),
            outputs: names_of(graph.outputs()),
            stages: Vec::new(),
            files: Default::default(),
            kept: Default::default(),
        };

        let _span = tracing::info_span!("split", steps = pieces.len()).entered();
        let unwritable = |cause| Error::WriteSplit(folder.into(), cause);
        let target = Folder::open(folder, &kept).map_err(unwritable)?;
        let digits = pieces.len().saturating_sub(1).to_string().len();
        for (position, piece) in pieces.iter().enumerate() {
            let backend = piece.backend.map(|backend| names[backend].clone());
            // With no dot in a name, that of its external data is the name and `.data`.
            let (file, path) = target.draft(&match cut {
                Cut::Partitions => {
                    format!("{position:0digits$}_{}", backend.as_deref().unwrap_or("host").replace('.', "_"))
                }
                Cut::Pipeline(_) => format!("{position:0digits$}"),
            });
            let model = splitter.piece(&piece.nodes, &piece.outputs)?;
            onnx::write_new(&model, path, Default::default())?;
            let inputs = names_of(model.graph().inputs());
            let outputs = names_of(model.graph().outputs());
            manifest.stages.push(StageEntry { file, backend, inputs, outputs });
        }
        if let [first, others @ ..] = &target.commit(&mut manifest).map_err(unwritable)?[..] {
            notes.push(format!("left alone, and no part of this split: {first}{}", and_more(others.len())));
        }
        Ok(Split { manifest, notes })
    }
}

/// Drops the outputs that only dead nodes read, and has a last host stage yield the stored outputs.
fn pieces(graph: &Graph, mut stages: Vec<Stage>) -> Vec<Stage> {
    let nodes = stages.iter().flat_map(|stage| &stage.nodes).map(|&node| graph.node(node));
    let mut wanted: HashSet<_> =
        nodes.flat_map(|node| node.reads()).chain(graph.outputs()).map(ValueId::from).collect();
    for stage in &mut stages {
        stage.outputs.retain(|output| wanted.contains(output));
    }
    let is_stored = |value: &ValueView<'_>| {
        value.stored().is_some() || value.producer().is_some_and(|node| node.is_constant())
    };
    let stored = graph.outputs().filter(is_stored).map(ValueId::from);
    let stored: Vec<_> = stored.filter(|output| wanted.remove(output)).collect();
    if !stored.is_empty() && stages.last().is_none_or(|last| last.backend.is_some()) {
        stages.push(Stage::default());
    }
    if let Some(last) = stages.last_mut() {
        last.outputs.extend(stored);
    }
    stages
}

fn unranked_note(graph: &Graph, pieces: &[Stage]) -> Option<String> {
    let ports = pieces.iter().flat_map(|piece| &piece.outputs).map(|&value| graph.value(value));
    let mut unranked = ports.filter(|value| matches!(value.ty(), Type::Tensor(_, Shape::Unranked)));
    let first = unranked.next()?;
    let others = and_more(unranked.count());
    Some(format!(
        "the stages run, but ONNX's checker wants a rank for {first}{others}; value_info can give it"
    ))
}

fn names_of<'g>(values: impl Iterator<Item = ValueView<'g>>) -> Vec<String> {
    values.map(|value| value.name().into()).collect()
}
