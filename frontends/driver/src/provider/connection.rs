//! The driver's handle on the provider's process, which is replaced whenever it dies.

use std::collections::HashMap;
use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use subgraft::format::{SignalHold, onnx};
use subgraft::{HookError, Model};
use subgraft_backends::onnxruntime::{Assignment, Stored, private_folder, with_stored};

use super::protocol::{Question, Reply, Start, Task};
use super::{Provider, SERVE};
use crate::Error;
use crate::child::{Blobs, Child, Silence};
use crate::words::line;

/// Enough of a provider's message to name the cause.
const MOST_CHARACTERS: usize = 400;

/// A provider that has loaded, and has accepted its options.
pub(crate) struct Connection {
    pub(crate) name: String,
    /// Whether it compiles groups of nodes. Otherwise it has a kernel for each, and tells of no partitions.
    pub(crate) compiles: bool,
    /// Whether it takes a node that stands alone, for each signature that was tried.
    pub(super) guesses: Mutex<HashMap<String, bool>>,
    provider: Provider,
    start: Start,
    process: Mutex<Option<Child<Reply>>>,
    /// Whether Ctrl-C ended the process. A parent such as Python outlives that, and should stop asking.
    is_interrupted: AtomicBool,
}

/// Why the provider gave no answer about a model.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("{0}")]
    Failed(String),
    /// With its exit status, and a clause that quotes its last words, if it had any.
    #[error("its process ended ({0}){1}")]
    Crashed(String, String),
    #[error("it gave no answer in {0} s")]
    Hung(f64),
    #[error("if it is registered under another name, {0}")]
    UnderAlias(Box<Refusal>),
}

impl Refusal {
    pub(crate) fn is_hang(&self) -> bool {
        match self {
            Self::UnderAlias(cause) => cause.is_hang(),
            other => matches!(other, Self::Hung(_)),
        }
    }
}

impl Connection {
    pub(crate) fn open(provider: &Provider, options: Vec<(String, String)>) -> Result<Self, Error> {
        let _span = tracing::info_span!("load the provider").entered();
        let onnxruntime = provider.onnxruntime.clone().map(Into::into);
        let mut connection = Self {
            name: provider.short_name(),
            compiles: true,
            guesses: Mutex::default(),
            provider: provider.clone(),
            start: Start { provider: provider.name.clone().into(), onnxruntime, options },
            process: Mutex::default(),
            is_interrupted: false.into(),
        };
        let unavailable = |cause: Refusal| Error::Provider(provider.name.clone(), cause.to_string());
        connection.compiles = connection.try_out().map_err(unavailable)?;
        Ok(connection)
    }

    /// Returns whether the provider compiles. Most only log a bad option, and then go on or take nothing.
    fn try_out(&self) -> Result<bool, Refusal> {
        let model = trial();
        let Reply::Assigned(assignment, log) = self.ask(&model, Question::Assign)? else { return Ok(true) };
        let is_complaint =
            |(message, is_error): &&(String, bool)| *is_error || self.is_about_an_option(message);
        if let Some((message, _)) = log.iter().find(is_complaint) {
            return Err(Refusal::Failed(plain(message)));
        }
        Ok(!assignment.host.is_empty() || matches!(self.ask(&model, Question::Glance)?, Reply::WouldCompile))
    }

    fn is_about_an_option(&self, warning: &str) -> bool {
        let words =
            || warning.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
        let is_named = |(key, value): &(String, String)| words().any(|word| word == key || word == value);
        let is_rebuke =
            |word: &str| ["invalid", "ignoring", "unknown", "unrecognized"].contains(&&*word.to_lowercase());
        words().any(is_rebuke) && self.start.options.iter().any(is_named)
    }

    /// Compiles `model`, whose nodes have names of their own, and tells where they went.
    pub(crate) fn assign(&self, model: &Model) -> Result<Assignment, Refusal> {
        match self.ask(model, Question::Assign)? {
            Reply::Assigned(assignment, _) => Ok(assignment),
            _ => Err(Refusal::Failed("it answered another question".into())),
        }
    }

    /// Whether a program can give the provider another name, by registering its library under that.
    pub(crate) fn has_alias(&self) -> bool {
        let answer = self.ask(&trial(), Question::GlanceUnderAlias);
        answer.inspect_err(|cause| tracing::info!("only its own name is tried: {cause}")).is_ok()
    }

    /// Has the provider claim the nodes of `model` under another name, and stops short of compiling them.
    /// ONNX Runtime's optimiser knows some providers by name, so each name has failures of its own.
    pub(crate) fn glance_under_alias(&self, model: &Model) -> Result<(), Refusal> {
        let answer = self.ask(model, Question::GlanceUnderAlias);
        answer.map(drop).map_err(|cause| Refusal::UnderAlias(cause.into()))
    }

    /// Whether ONNX Runtime loads `model` without the provider.
    pub(crate) fn load_on_host(&self, model: &Model) -> Result<(), Refusal> {
        self.ask(model, Question::LoadOnHost).map(drop)
    }

    /// The provider's own compiled form of `model`, if it compiles any of it.
    pub(super) fn save(&self, model: &Model) -> Result<Option<Model>, HookError> {
        let _hold = SignalHold::begin();
        let folder = private_folder()?;
        let path = folder.path().join("compiled.onnx");
        self.ask(model, Question::Save(path.clone().into()))?;
        if !path.exists() {
            return Ok(None);
        }
        let compiled = onnx::from_bytes(fs::read(path)?.into(), None)?;
        Ok(Some(compiled).filter(has_contexts))
    }

    pub(super) fn ask(&self, model: &Model, question: Question) -> Result<Reply, Refusal> {
        let send = |stored: Stored<'_>| match stored {
            Stored::Memory(bytes) => self.exchange(&Task::With(question, None), &[bytes]),
            Stored::File(path) => self.exchange(&Task::With(question, Some(path.into())), &[]),
        };
        let unwritten = |error: HookError| Refusal::Failed(error.to_string());
        let (answer, _folder) = with_stored(model, send).map_err(unwritten)?;
        Ok(answer?.0)
    }

    pub(super) fn exchange(&self, task: &Task, blobs: &[&[u8]]) -> Result<(Reply, Blobs), Refusal> {
        let mut slot = lock(&self.process);
        if self.is_interrupted.load(Ordering::Relaxed) {
            return Err(Refusal::Failed("it was interrupted".into()));
        }
        let mut process = slot.take().map_or_else(|| self.spawn(), Ok)?;
        let answer = self.exchange_with(&mut process, task, blobs);
        let is_interrupted = matches!(&answer, Err(Refusal::Crashed(status, _)) if status.contains("SIGINT"));
        self.is_interrupted.store(is_interrupted, Ordering::Relaxed);
        *slot = process.is_running().then_some(process);
        answer
    }

    fn spawn(&self) -> Result<Child<Reply>, Refusal> {
        let (program, arguments) = self.provider.command.split_first().unzip();
        let mut command = Command::new(program.cloned().unwrap_or_default());
        let mut process = Child::spawn(command.args(arguments.unwrap_or_default()).arg(SERVE))
            .map_err(|cause| Refusal::Failed(format!("cannot start {:?}: {cause}", command.get_program())))?;
        self.exchange_with(&mut process, &Task::Start(self.start.clone()), &[])?;
        Ok(process)
    }

    fn exchange_with(
        &self,
        process: &mut Child<Reply>,
        task: &Task,
        blobs: &[&[u8]],
    ) -> Result<(Reply, Blobs), Refusal> {
        process.tell(task, blobs);
        match process.wait(self.provider.timeout) {
            Ok((Reply::Failed(message), _)) => Err(Refusal::Failed(plain(&message))),
            Ok(answer) => Ok(answer),
            Err(Silence::Crash(status)) => {
                let quote = process.last_words().map(|words| format!(" after printing: {}", plain(&words)));
                Err(Refusal::Crashed(status, quote.unwrap_or_default()))
            }
            Err(Silence::Hang) => Err(Refusal::Hung(self.provider.timeout.as_secs_f64())),
        }
    }
}

/// A model that any provider takes, or leaves alone, without complaint.
fn trial() -> Model {
    "g (f32[4, 4] x) => (f32[4, 4] y) { y = Relu(x) }".parse().expect("the text is well formed")
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A message without the places in ONNX Runtime's source that it was passed through.
fn plain(message: &str) -> String {
    let innermost =
        message.rsplit_once("[ONNXRuntimeError] : ").and_then(|(_, rest)| rest.splitn(3, " : ").nth(2));
    let lines = innermost.unwrap_or(message).trim().lines();
    lines.take(3).map(|text| line(without_place(text), MOST_CHARACTERS)).collect::<Vec<_>>().join("\n")
}

/// An exception's text starts with a file, a line, and the signature of a function.
fn without_place(text: &str) -> &str {
    let Some((place, rest)) = text.split_once(' ') else { return text };
    let is_place = place.rsplit_once(':').is_some_and(|(file, number)| {
        (file.ends_with(".cc") || file.ends_with(".h")) && number.parse::<u32>().is_ok()
    });
    let ends = [") const ", ") ", ")> "].into_iter().filter_map(|end| Some((rest.find(end)?, end.len())));
    match ends.min_by_key(|&(start, _)| start) {
        Some((start, length)) if is_place => &rest[start + length..],
        _ => text,
    }
}

/// Whether any of `model` is compiled.
pub(super) fn has_contexts(model: &Model) -> bool {
    model.graph().nodes().any(|node| node.is_context())
}

#[cfg(test)]
mod tests {
    use super::plain;

    #[test]
    fn a_message_loses_only_its_place() {
        for place in [
            "",
            "[ONNXRuntimeError] : 1 : FAIL : ",
            "/src/factory.cc:60 Config ort::{anonymous}::Parse(const Options&) ",
            "/src/factory.h:232 ort::Parse(const Options&, Info*)::<lambda()> ",
            "/src/factory.cc:7 int ort::Info::Size() const ",
        ] {
            assert_eq!(plain(&format!("{place}Invalid key (of 2) banana")), "Invalid key (of 2) banana");
        }
    }
}
