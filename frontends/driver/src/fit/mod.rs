//! Rewriting a model until a real provider takes as much of it as it can.
//!
//! The provider is asked about the whole model, what it refused is bridged, and it is asked again. Only its
//! answer decides whether a change is kept.

mod remains;
mod repair;
mod search;
mod shrink;
mod standing;

use std::path::PathBuf;

use subgraft::adapter::{InnerShapes, inline_functions};
use subgraft::infer::{Sizes, fix_dims};
use subgraft::report::{Length, open_lengths};
use subgraft::{Model, Options, Settings};
use subgraft_backends::onnxruntime::full_provider_name;

pub use remains::Remnant;
pub use standing::Standing;

use crate::files::require_onnx;
use crate::job::{add_samples, bind_sizes};
use crate::provider::{Beliefs, Connection};
use crate::shapes::assumptions;
use crate::verify::{Finding, Outcome, check_rewritten, generate_inputs, require_inputs};
use crate::words::{at_most, count};
use crate::{Error, Named, OnnxRuntime, Provider};
use search::Search;

/// Enough to see a pattern, and few enough to read.
const MOST_LISTED: usize = 30;

/// What a user asks of [`Fit::run`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fit {
    /// The provider.
    pub provider: Provider,
    /// Its options.
    pub options: Options,
    /// Sizes for the symbolic dimensions, which become part of the model.
    pub sizes: Sizes,
    /// The inputs on which the result is checked, and which size the other dimensions. By default they are
    /// generated.
    pub inputs: Option<Vec<Named>>,
    /// Replaces the [default](crate::verify::TOLERANCE) of that check.
    pub tolerance: Option<f64>,
    /// Where to make a new folder for a small model that shows a failure.
    pub faults: Option<PathBuf>,
}

/// A model that the provider compiles, and that computes what the original does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fitted {
    /// The model, with no partition marked.
    pub model: Model,
    /// The provider's short name.
    pub provider: String,
    /// What the provider made of the original, or why that does not compile.
    pub before: Result<Standing, String>,
    /// What it makes of the result.
    pub after: Standing,
    /// For each operator, how many of its nodes were rewritten, most first.
    pub rewritten: Vec<(String, usize)>,
    /// How each output compares with the original's. There is none if nothing was rewritten.
    pub outputs: Vec<Finding>,
    /// The nodes that are left on the host, in running order.
    pub remains: Vec<Remnant>,
    /// Where static shapes end, if they do and nodes are left.
    pub first_dynamic: Option<String>,
    /// The lengths that are still open, on which the shares of arithmetic rest.
    pub lengths: Vec<Length>,
    /// A failure that a rewrite cured, and that shows only if the provider's library is registered under another name.
    pub cured_under_alias: Option<String>,
    /// How the provider still fails on the result under such a name, if it does.
    pub under_alias: Option<String>,
}

impl Fit {
    /// A request with the defaults.
    pub fn new(provider: Provider) -> Self {
        let (options, sizes) = Default::default();
        Self { provider, options, sizes, inputs: None, tolerance: None, faults: None }
    }

    /// Fits `model` to the provider. The result is never worse than an original that compiles under every name.
    pub fn run(&self, mut model: Model) -> Result<Fitted, Error> {
        require_onnx(&model, "fitting")?;
        let mut settings = Settings::default();
        settings.sizes = self.sizes.clone();
        add_samples(&mut settings.sizes, self.inputs.as_deref().unwrap_or_default())?;
        bind_sizes(&mut settings.sizes, &model, true)?;
        inline_functions(&mut model)?;
        fix_dims(&mut model, &settings.sizes);
        model.name_nodes();
        // The first answer must be about the user's own model.
        model.inner_shapes = InnerShapes::AsRead;
        if let Some(inputs) = &self.inputs {
            require_inputs(&model, inputs)?;
        }

        let options = self.options.iter().map(|(key, value)| (key.clone(), value.clone())).collect();
        let connection = Connection::open(&self.provider, options)?;
        let provider = connection.name.clone();
        let beliefs = Beliefs::new(connection.into(), &model);
        let search =
            Search { beliefs, settings: &settings, faults: self.faults.as_deref(), minds_alias: false };
        let found = search.run(&model)?;

        let mut outputs = Vec::new();
        if found.steps.iter().any(|step| !step.rewrites.is_empty()) {
            let generate = || generate_inputs(&model, &settings.sizes, 0);
            let inputs = self.inputs.clone().map_or_else(generate, Ok)?;
            let host =
                OnnxRuntime { library: self.provider.onnxruntime.clone(), threads: None, optimize: false };
            outputs = check_rewritten(&model, &found.steps, &host, &inputs, self.tolerance)?;
        }
        let best = found.best;
        let remains = remains::list(&best);
        Ok(Fitted {
            provider,
            before: found.before,
            after: best.standing,
            rewritten: remains::tally(&found.steps),
            outputs,
            first_dynamic: remains::first_dynamic(best.model.graph(), &settings.sizes)
                .filter(|_| !remains.is_empty()),
            remains,
            lengths: open_lengths(best.model.graph(), &settings.sizes),
            cured_under_alias: found.cured_under_alias,
            under_alias: found.under_alias,
            model: best.model,
        })
    }
}

impl Fitted {
    /// What a user is told.
    pub fn lines(&self) -> Vec<String> {
        let provider = &self.provider;
        let mut lines = vec![match &self.before {
            Ok(standing) => format!("before: {provider} compiles it: {standing}"),
            Err(cause) => format!("before: {provider} does not compile it: {cause}"),
        }];
        lines.push(format!("after:  {provider} compiles it: {}", self.after));
        if self.rewritten.is_empty() {
            lines.push("rewrote nothing".into());
        } else {
            let total: usize = self.rewritten.iter().map(|(_, nodes)| nodes).sum();
            let ops: Vec<_> = self.rewritten.iter().map(|(op, nodes)| format!("{nodes} {op}")).collect();
            lines.push(format!("rewrote {}: {}", count(total, "node"), ops.join(", ")));
            lines.push(self.agreement());
        }
        lines.extend(self.cured_under_alias.iter().map(|cause| format!("cured a failure: {cause}")));
        if self.model.inner_shapes == InnerShapes::All {
            lines.push("declared the static shapes inside the model".into());
        }
        if !self.remains.is_empty() {
            lines.push("left on the host:".into());
            lines.extend(at_most(MOST_LISTED, self.remains.iter().map(|remnant| format!("  {remnant}"))));
        }
        lines.extend(self.first_dynamic.clone());
        let own_name = full_provider_name(provider);
        let advice = |cause| format!("note: register {provider}'s library as {own_name}: {cause}");
        lines.extend(self.under_alias.iter().map(advice));
        lines.extend(assumptions(&self.lengths).iter().map(|note| format!("note: {note}")));
        lines
    }

    fn agreement(&self) -> String {
        let outcomes = || self.outputs.iter().map(|output| &output.outcome);
        let error = |outcome: &Outcome| match outcome {
            Outcome::Agrees(error) => *error,
            Outcome::Differs(_, difference) => difference.error,
            _ => 0.0,
        };
        let largest = outcomes().map(error).fold(0.0, f64::max);
        if outcomes().any(|outcome| matches!(outcome, Outcome::Random(_))) {
            "an output is random, so each rewrite was checked against the original, and agrees".into()
        } else if outcomes().any(|outcome| matches!(outcome, Outcome::Differs(..))) {
            format!("the outputs move by {largest:.1e}, as the original's do if the inputs' last bits change")
        } else {
            format!("the outputs agree with the original's (largest error {largest:.1e})")
        }
    }
}
