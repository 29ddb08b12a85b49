//! Splitting a model into stages that each stand alone, with a manifest that chains them.

mod folder;
mod manifest;
mod names;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub use manifest::{Fingerprint, Manifest, StageEntry};
use subgraft::adapter::inline_functions;
use subgraft::format::onnx::{self, Splitter};
use subgraft::graph::{Dim, Graph, Shape, Type, ValueId, ValueView};
use subgraft::infer::{Sizes, infer};
use subgraft::report::open_lengths;
use subgraft::{Balance, Model, Pipeline, Stage};

use crate::files::require_onnx;
use crate::notes::control_flow_note;
use crate::shapes::assumptions;
use crate::words::{and_more, at_most, line};
use crate::{Error, Job};
use folder::Folder;
use names::Names;

const MOST_LISTED: usize = 8;

/// Where a model is cut.
///
/// Values are given by name, and one text may list several with commas between.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Cut {
    /// Around each of the backends' partitions, and each stretch of host nodes.
    Partitions,
    /// Into balanced stages. The backends play no part.
    Pipeline(Pipeline),
    /// After each of these sets of values, in running order. The backends play no part.
    At(Vec<Vec<String>>),
    /// Around one piece, and the rest is dropped. The backends play no part.
    Between {
        /// The piece's inputs; if there are none, those of the model that it needs.
        inputs: Vec<String>,
        /// Its outputs; if there are none, those of the model.
        outputs: Vec<String>,
    },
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
        let mut notes = Vec::new();
        let sizes = self.settings.sizes.clone();
        let splitter = if let Cut::Partitions = cut {
            self.settings.bodies = false;
            notes = self.caveats();
            let partitioned = self.partition()?;
            notes.extend_from_slice(partitioned.saved_cut_notes());
            let model = partitioned.into_model();
            notes.extend(control_flow_note(model.graph()));
            Splitter::new(model)?
        } else {
            if let Cut::Pipeline(Pipeline { balance: Balance::Arithmetic, .. }) = cut {
                // A call does not show how much work it is.
                inline_functions(&mut self.model)?;
            }
            infer(&mut self.model);
            Splitter::new(self.model)?
        };
        let graph = splitter.model().graph();
        let stages = cut.stages(splitter.model(), &sizes)?;
        let yielded = stages.iter().flat_map(|stage| &stage.outputs).map(|&output| graph.value(output));
        notes.extend(unranked_note(yielded.clone()));
        match cut {
            // Sizes decide where these cuts fall.
            Cut::Partitions | Cut::Pipeline(_) => notes.extend(assumptions(&open_lengths(graph, &sizes))),
            Cut::At(_) => notes.extend(shapes_note(yielded)),
            Cut::Between { .. } => {}
        }
        let (inputs, outputs) = match cut {
            Cut::Between { .. } => (stages[0].inputs.clone(), stages[0].outputs.clone()),
            _ => (graph.inputs().map(ValueId::from).collect(), graph.outputs().map(ValueId::from).collect()),
        };
        let inputs = inputs.iter().map(|&input| graph.value(input));
        let mut manifest = Manifest {
            version: Manifest::VERSION,
            inputs: names_of(inputs.clone()),
            optional_inputs: names_of(inputs.filter(|input| input.stored().is_some())),
            outputs: names_of(outputs.iter().map(|&output| graph.value(output))),
            stages: Vec::new(),
            files: Default::default(),
            kept: Default::default(),
        };

        let _span = tracing::info_span!("split", steps = stages.len()).entered();
        let unwritable = |cause| Error::WriteSplit(folder.into(), cause);
        let target = Folder::open(folder, &kept).map_err(unwritable)?;
        let digits = stages.len().saturating_sub(1).to_string().len();
        for (position, (stage, model)) in stages.iter().zip(splitter.pieces(&stages)).enumerate() {
            let model = model?;
            let backend = stage.backend.map(|backend| names[backend].clone());
            let mut name = format!("{position:0digits$}");
            if let Cut::Partitions = cut {
                // With no dot in a name, that of its external data is the name and `.data`.
                name = format!("{name}_{}", backend.as_deref().unwrap_or("host").replace('.', "_"));
            }
            let (file, path) = target.draft(&name);
            onnx::write_new(&model, &path, Default::default())?;
            if matches!(cut, Cut::At(_) | Cut::Between { .. }) {
                notes.extend(axes_note(&file, onnx::read(&path)?.graph(), graph));
            }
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

impl Cut {
    fn stages(&self, model: &Model, sizes: &Sizes) -> Result<Vec<Stage>, Error> {
        let graph = model.graph();
        let stages = match self {
            Self::Partitions => without_dead_outputs(graph, subgraft::stages(graph)),
            Self::Pipeline(pipeline) => pipeline.cut(model, sizes)?,
            Self::At(cuts) => {
                let names = Names::of(graph);
                let cuts = cuts.iter().map(|cut| names.find(cut)).collect::<Result<Vec<_>, _>>()?;
                subgraft::stages_at(graph, &cuts)?
            }
            Self::Between { inputs, outputs } => {
                let names = Names::of(graph);
                let mut outputs = names.find(outputs)?;
                if outputs.is_empty() {
                    outputs = names.find(&names_of(graph.outputs()))?;
                }
                return Ok(vec![subgraft::stage_between(graph, &names.find(inputs)?, &outputs)?]);
            }
        };
        Ok(with_stored_outputs(graph, stages))
    }
}

/// Drops the outputs that only dead nodes read.
fn without_dead_outputs(graph: &Graph, mut stages: Vec<Stage>) -> Vec<Stage> {
    let read = stages.iter().flat_map(|stage| stage.inputs.iter().copied());
    let wanted: HashSet<_> = read.chain(graph.outputs().map(ValueId::from)).collect();
    for stage in &mut stages {
        stage.outputs.retain(|output| wanted.contains(output));
    }
    stages
}

/// Has a last host stage yield the outputs that no node computes.
fn with_stored_outputs(graph: &Graph, mut stages: Vec<Stage>) -> Vec<Stage> {
    let mut seen = HashSet::new();
    let is_stored = |value: &ValueView<'_>| {
        value.stored().is_some() || value.producer().is_some_and(|node| node.is_constant())
    };
    let stored = graph.outputs().filter(is_stored).map(ValueId::from);
    let stored: Vec<_> = stored.filter(|&output| seen.insert(output)).collect();
    if !stored.is_empty() && stages.last().is_none_or(|last| last.backend.is_some()) {
        stages.push(Stage::default());
    }
    if let Some(last) = stages.last_mut() {
        last.outputs.extend(stored);
    }
    stages
}

fn unranked_note<'g>(ports: impl Iterator<Item = ValueView<'g>>) -> Option<String> {
    let mut unranked = ports.filter(|value| matches!(value.ty(), Type::Tensor(_, Shape::Unranked)));
    let first = unranked.next()?;
    let others = and_more(unranked.count());
    Some(format!(
        "the stages run, but ONNX's checker wants a rank for {first}{others}; value_info can give it"
    ))
}

/// A shape that crosses a cut is mere data to the stage that reads it.
fn shapes_note<'g>(mut ports: impl Iterator<Item = ValueView<'g>>) -> Option<String> {
    let is_dynamic = |length: &Dim| matches!(length, Dim::Symbolic(_));
    let shape =
        ports.find(|port| !port.is_output() && port.elements().unwrap_or(&[]).iter().any(is_dynamic))?;
    Some(format!("{shape} passes on a shape, which --dim cannot fix; with --from, a piece computes its own"))
}

/// Shows the dynamic axes at which a stage starts, as its `file` declares them.
fn axes_note(file: &str, stage: &Graph, whole: &Graph) -> Option<String> {
    let given: HashSet<_> = whole.inputs().map(ValueView::name).collect();
    let is_dynamic = |input: &ValueView<'_>| input.ty().rank().is_some() && !input.ty().is_static();
    let dynamic = stage.inputs().filter(|input| is_dynamic(input) && !given.contains(input.name()));
    let lines: Vec<_> = dynamic.map(|input| line(&format!("  {input}"), usize::MAX)).collect();
    let lines = at_most(MOST_LISTED, lines.into_iter());
    (!lines.is_empty())
        .then(|| format!("{file} has dynamic axes, which --dim can fix:\n{}", lines.join("\n")))
}

fn names_of<'g>(values: impl Iterator<Item = ValueView<'g>>) -> Vec<String> {
    values.map(|value| value.name().into()).collect()
}
