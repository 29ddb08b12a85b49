//! Judging each partition on the inputs that it gets in a reference run of the original model.
//!
//! That locates a fault. The model's outputs are judged too, since a cut can be wrong with every part right.

mod compare;
mod fault;
mod generate;
mod judge;
mod narrow;
mod outputs;
mod random;
mod reference;
mod rewrites;
mod rewritten;
mod sensitivity;

use std::fmt;

use subgraft::infer::infer;
use subgraft::runtime::{Program, RunError};

pub(crate) use compare::compare;
pub use compare::{Difference, TOLERANCE};
pub use fault::Fault;
pub(crate) use fault::new_folder;
pub use generate::generate_inputs;
pub(crate) use rewritten::{check_rewritten, require_inputs};

use crate::files::require_onnx;
use crate::run::views;
use crate::{Error, Job, Named, OnnxRuntime, program_notes};
use narrow::Narrowing;
use reference::Setup;

/// What [`Job::verify`] found.
#[derive(Debug)]
#[non_exhaustive]
pub struct Verification {
    /// A finding for each partition and each stretch of host nodes, in running order. Its subject is the
    /// name of the [call](subgraft::runtime::Call).
    pub calls: Vec<Finding>,
    /// A finding for each rewrite that bridging made. The calls are then judged against the rewritten model.
    pub rewrites: Vec<Finding>,
    /// A finding for each output of the model, after a whole run, against the uncut original.
    pub outputs: Vec<Finding>,
    /// The first rewrite or call that is wrong, or else the whole model if an output is.
    pub fault: Option<Fault>,
    /// See [`program_notes`].
    pub notes: Vec<String>,
}

/// How the results of one thing compare with the reference.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    /// The call, or the model's output.
    pub subject: String,
    /// The worst that holds of any of its results.
    pub outcome: Outcome,
}

/// The result of a comparison.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// It is within the tolerance, with this as its largest [error](Difference::error).
    Agrees(f64),
    /// It depends on this random operator, so it cannot be compared.
    Random(String),
    /// The result with this name is beyond the tolerance.
    Differs(String, Difference),
    /// It gave no result, for this reason.
    Failed(String),
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = self.subject.escape_debug();
        match &self.outcome {
            Outcome::Agrees(error) => write!(f, "{subject} agrees (error {error:.1e})"),
            Outcome::Random(node) => write!(f, "{subject} is random, through {node}"),
            Outcome::Differs(_, Difference { error, sensitivity: Some(moved), .. }) => write!(
                f,
                "{subject} is sensitive (error {error:.1e}): the last bit of the inputs moves the original by {moved:.1e}"
            ),
            Outcome::Differs(value, Difference { error, detail, .. }) => {
                write!(f, "{subject} differs (error {error:.1e}): in `{}`, {detail}", value.escape_debug())
            }
            Outcome::Failed(cause) => write!(f, "{subject} gave no result: {cause}"),
        }
    }
}

impl Outcome {
    /// Whether it failed, or differs by more than the model's [sensitivity](Difference::sensitivity) explains.
    pub fn is_wrong(&self) -> bool {
        match self {
            Self::Agrees(_) | Self::Random(_) => false,
            Self::Differs(_, difference) => difference.sensitivity.is_none(),
            Self::Failed(_) => true,
        }
    }

    fn worse(self, other: Self) -> Self {
        match (&self, &other) {
            (Self::Agrees(first), Self::Agrees(second)) => Self::Agrees(first.max(*second)),
            (Self::Agrees(_), _) | (Self::Random(_), Self::Differs(..) | Self::Failed(_)) => other,
            _ => self,
        }
    }
}

impl Job {
    /// Judges each partition against ONNX Runtime, on `inputs`, such as [`generate_inputs`] makes.
    ///
    /// `tolerance` replaces the [default](TOLERANCE). ONNX Runtime's optimiser is off on both sides, since
    /// its rounding is no backend's fault. It is an error if nothing is found wrong, but a partition cannot be
    /// judged because it draws random numbers.
    ///
    /// The first wrong partition is [narrowed](Fault::narrowed), for which its backend compiles pieces of it.
    pub fn verify(
        mut self,
        host: &OnnxRuntime,
        inputs: &[Named],
        tolerance: Option<f64>,
    ) -> Result<Verification, Error> {
        // Lowering would do this, but the original needs the same nodes.
        subgraft::adapter::hold_saved_cut(&mut self.model, &mut self.backends)?;
        self.require_original_nodes(host, inputs)?;
        let host = &OnnxRuntime { optimize: false, ..host.clone() };
        let mut found = self.judge(host, inputs, tolerance)?;
        if let Some(whole) = found.fault.as_ref().filter(|fault| fault.backend.is_some()) {
            let narrowed = Narrowing { job: &self, host, tolerance, whole }.run();
            found.fault = narrowed.or(found.fault);
        }
        Ok(found)
    }

    /// [`verify`](Self::verify) without narrowing, on a `host` that does not optimise.
    pub(crate) fn judge(
        &self,
        host: &OnnxRuntime,
        inputs: &[Named],
        tolerance: Option<f64>,
    ) -> Result<Verification, Error> {
        require_onnx(&self.model, "verifying")?;
        let mut original = self.model.clone();
        let executable = self.clone().lower()?.load(host)?;
        infer(&mut original);
        let whole_run = match executable.run(&views(inputs)?) {
            Err(error @ RunError::Kernel { .. }) => Err(Error::from(error)),
            outputs => Ok(outputs?),
        };

        let setup = Setup { host, inputs, tolerance };
        let program = executable.program();
        let made = program.partitioned().scopes().next().map_or(&[][..], |scope| scope.rewrites());
        let bridged = (!made.is_empty()).then(|| program.partitioned().unfused());
        let (rewrites, wrong_rewrite) = match &bridged {
            Some(bridged) => rewrites::judge(&original, bridged, made, setup)?,
            None => Default::default(),
        };

        let _span = tracing::info_span!("verify", steps = program.calls().len()).entered();
        let (calls, wrong_call) = judge::calls(bridged.as_ref().unwrap_or(&original), &executable, setup)?;
        let fault = wrong_rewrite.or(wrong_call);

        let (outputs, wrong_output) = match whole_run {
            Ok(results) => {
                let setup = rewrites::for_outputs(program.partitioned().model(), made, setup);
                outputs::judge(&original, &results, setup)?
            }
            // A wrong partition explains the failure.
            Err(_) if fault.is_some() => Default::default(),
            Err(error) => return Err(error),
        };
        let fault = fault.or(wrong_output);
        if fault.is_none() {
            require_compared(program, &calls)?;
        }
        Ok(Verification { calls, rewrites, outputs, fault, notes: program_notes(program) })
    }
}

/// A random node on the host costs nothing, since later calls get the reference's draw. One in a partition
/// hides the work of its backend.
fn require_compared(program: &Program, calls: &[Finding]) -> Result<(), Error> {
    let any_agrees = calls.iter().any(|finding| matches!(finding.outcome, Outcome::Agrees(_)));
    for (call, finding) in program.calls().iter().zip(calls) {
        if let Outcome::Random(node) = &finding.outcome
            && (call.backend.is_some() || !any_agrees)
        {
            return Err(Error::Random { call: call.name.clone(), node: node.clone() });
        }
    }
    Ok(())
}
