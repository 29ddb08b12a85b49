//! The first step of every command: load the model, find the backends, apply the settings.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use subgraft::adapter::{has_saved_cut, hold_saved_cut, open_calls};
use subgraft::infer::{Sizes, fix_dims};
use subgraft::{Backend, Model, Partitioned, Settings};

use crate::backends::load_all;
use crate::files::{read_model, require_onnx};
use crate::{BackendChoice, Error, Named};

/// What a user asks for, whatever the command and the front end.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The backends, in priority order.
    pub backends: Vec<BackendChoice>,
    /// What holds alike for all of them.
    pub settings: Settings,
    /// Whether [`Settings::sizes`] become part of the model, and do not only guide planning.
    pub fix_dims: bool,
    /// Whether a model that was saved with partitions is cut again. Otherwise they hold.
    pub recut: bool,
}

/// A model with its backends, ready to be partitioned.
#[derive(Clone)]
#[non_exhaustive]
pub struct Job {
    /// The model, with its dimensions fixed if that was asked for.
    pub model: Model,
    /// The backends, in priority order.
    pub backends: Vec<Arc<dyn Backend>>,
    /// The settings, which suit the model.
    pub settings: Settings,
}

impl Request {
    /// Reads the model at `path`, and [prepares](Self::prepare) it.
    pub fn load(&self, path: &Path) -> Result<Job, Error> {
        self.prepare(read_model(path)?)
    }

    /// Finds the backends, and checks the request against `model`.
    pub fn prepare(&self, mut model: Model) -> Result<Job, Error> {
        let mut settings = self.settings.clone();
        if let Some((min, max)) = settings.min_nodes.zip(settings.max_nodes).filter(|(min, max)| min > max) {
            return Err(Error::NodeRange { min, max });
        }
        if settings.bridge {
            require_onnx(&model, "bridging")?;
        }
        // A pipeline has no backends, and its stages keep their functions.
        let keeps_cut = !self.recut && !self.backends.is_empty() && has_saved_cut(&model);
        // Providers want static shapes.
        let fixes_dims = self.fix_dims || self.backends.iter().any(BackendChoice::is_provider);
        bind_sizes(&mut settings.sizes, &model, fixes_dims)?;
        // A provider sees no functions, but another backend may take their calls.
        if !keeps_cut && !self.backends.is_empty() && self.backends.iter().all(BackendChoice::is_provider) {
            subgraft::adapter::inline_functions(&mut model)?;
        }
        if fixes_dims {
            fix_dims(&mut model, &settings.sizes);
        }
        let mut backends = load_all(&self.backends, &model, &settings.options)?;
        if keeps_cut {
            hold_saved_cut(&mut model, &mut backends)?;
        }
        // Partitioning would do this, but `verify` needs the same nodes in the original.
        open_calls(&mut model, &backends, &settings);
        Ok(Job { model, backends, settings })
    }
}

/// Lets the shapes of `inputs` size a model's dimensions.
pub fn add_samples(sizes: &mut Sizes, inputs: &[Named]) -> Result<(), Error> {
    for (name, array) in crate::run::views(inputs)? {
        if array.opaque().is_none() {
            sizes.insert_sample(name, array.ty());
        }
    }
    Ok(())
}

/// Checks `sizes` against `model`, and completes them from their samples.
pub(crate) fn bind_sizes(sizes: &mut Sizes, model: &Model, will_be_fixed: bool) -> Result<(), Error> {
    // So the same request can be made of its own result.
    let is_fixed_already = will_be_fixed && model.graph().inputs().all(|input| input.ty().is_static());
    if !is_fixed_already {
        sizes.check(model)?;
    }
    subgraft::adapter::check_samples(sizes, model)?;
    sizes.bind(model);
    Ok(())
}

impl Job {
    /// Like [`partition`](Self::partition), with the number of partitions that bridging would give, if it is
    /// off and the model is small enough to try.
    #[doc(hidden)]
    pub fn partition_with_hint(self) -> Result<(Partitioned, Option<usize>), Error> {
        Ok(subgraft::report::partition_with_hint(self.model, &self.backends, &self.settings)?)
    }

    /// Tells the backends the session's number of threads, unless the user has set their option `threads`.
    pub fn set_threads(&mut self, threads: Option<NonZeroUsize>) {
        if let (Some(threads), None) = (threads, self.settings.options.get("threads")) {
            self.settings.options.insert("threads".into(), threads.to_string());
        }
    }

    /// Cuts the model into the parts that the backends take.
    pub fn partition(self) -> Result<Partitioned, Error> {
        Ok(subgraft::partition(self.model, &self.backends, &self.settings)?)
    }

    /// What users should know before they trust the result: each [caveat](Backend::caveat), with its source.
    pub fn caveats(&self) -> Vec<String> {
        let caveat = |backend: &Arc<dyn Backend>| Some(format!("{}: {}", backend.name(), backend.caveat()?));
        self.backends.iter().filter_map(caveat).collect()
    }
}
