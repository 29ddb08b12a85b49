//! Compiling a model once, for many runs.

use subgraft::Model;

use crate::files::require_onnx;
use crate::notes::{compile_failures, control_flow_note};
use crate::run::views;
use crate::summary::summary_lines;
use crate::words::count;
use crate::{Error, Job, Named, OnnxRuntime};

/// A model whose partitions hold their kernels.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Compiled {
    /// The model, for [`subgraft::format::onnx::write`].
    pub model: Model,
    /// What each backend took, and then the notes.
    pub summary: Vec<String>,
    /// What is not as the user may expect.
    pub notes: Vec<String>,
}

impl Job {
    /// Partitions the model, and puts the saved kernel of each partition in its place.
    pub fn compile(self) -> Result<Compiled, Error> {
        require_onnx(&self.model, "compiling")?;
        let caveats = self.caveats();
        let subgraft::Compiled { model, mut partitioned, unsaved, .. } =
            subgraft::compile_ahead(self.model, &self.backends, &self.settings)?;

        if unsaved.iter().all(|&count| count == 0) {
            // No function is written, so the summary need not say why some could not be.
            partitioned.flatten();
        }
        let mut notes = Vec::new();
        for (backend, unsaved) in partitioned.backends().iter().zip(unsaved).filter(|&(_, count)| count > 0) {
            let partitions = count(unsaved, "partition");
            notes.push(format!(
                "{backend} saved no kernel for {partitions}, so only the cut is written there"
            ));
        }
        notes.extend(compile_failures(&partitioned));
        notes.extend(control_flow_note(model.graph()));
        notes.extend(caveats);
        let summary = summary_lines(&partitioned, &notes);
        notes.extend_from_slice(partitioned.saved_cut_notes());
        Ok(Compiled { model, summary, notes })
    }

    /// Fails if the model has compiled partitions, once it has shown whether they load and run on `inputs`.
    pub(crate) fn require_original_nodes(&self, host: &OnnxRuntime, inputs: &[Named]) -> Result<(), Error> {
        let compiled = self.model.graph().nodes().filter(|node| node.is_context()).count();
        if compiled == 0 {
            return Ok(());
        }
        self.clone().lower()?.load(host)?.run(&views(inputs)?)?;
        let message = format!(
            "the model loads and runs, but there is nothing to compare with: it lacks the original nodes of {}\n  \
             verify the model that it was compiled from",
            count(compiled, "compiled partition")
        );
        Err(Error::Worded { message, is_usage: false })
    }
}
