//! The parent's handle on a child, which is replaced whenever it fails.

use std::process::Command;
use std::time::Duration;

use super::Check;
use super::protocol::{Reply, Symptom, Task};
use crate::Error;
use crate::child::{Child, Silence};

/// How long the child may take where the backend has no part, such as in loading ONNX Runtime.
const PATIENCE: Duration = Duration::from_secs(120);

/// How many timeouts a whole check may wait for.
const MOST_HANGS: usize = 60;

pub(super) struct Worker<'a> {
    check: &'a Check,
    command: Command,
    process: Option<Child<Reply>>,
    hangs: usize,
}

impl<'a> Worker<'a> {
    pub(super) fn new(check: &'a Check, command: Command) -> Self {
        Self { check, command, process: None, hangs: 0 }
    }

    /// Whether hangs have taken all the time that they may.
    pub(super) fn is_spent(&self) -> bool {
        self.hangs >= MOST_HANGS
    }

    /// Starts a new child, which loads the backend.
    pub(super) fn start(&mut self) -> Result<Reply, Error> {
        let mut process = Child::spawn(&mut self.command)
            .map_err(|cause| Error::worded(format!("cannot start a process for the backend: {cause}")))?;
        let backend = self.check.backend.display();
        match ask(&mut process, &Task::Load(self.check.clone()), self.check.timeout) {
            Reply::Unavailable { message, is_usage } => Err(Error::Worded { message, is_usage }),
            Reply::Failed(symptom) => {
                Err(Error::worded(format!("backend `{backend}` {symptom} while it was loaded")))
            }
            Reply::Rejected => Err(Error::worded("the process ended before it came to the backend")),
            loaded => {
                self.process = Some(process);
                Ok(loaded)
            }
        }
    }

    pub(super) fn ask(&mut self, task: &Task) -> Result<Reply, Error> {
        let Some(process) = &mut self.process else { return self.start().and_then(|_| self.ask(task)) };
        let reply = ask(process, task, self.check.timeout);
        self.hangs += usize::from(matches!(reply, Reply::Failed(Symptom::Hang)));
        // A backend that has failed may have damaged its process.
        if !process.is_running() || matches!(reply, Reply::Failed(_)) {
            self.process = None;
        }
        Ok(reply)
    }
}

/// A crash or a hang before the backend is entered is ONNX Runtime's way of rejecting the task.
fn ask(process: &mut Child<Reply>, task: &Task, timeout: Duration) -> Reply {
    process.tell(task, &[]);
    match process.wait(PATIENCE) {
        Ok((Reply::Entering, _)) => match process.wait(timeout) {
            Ok((reply, _)) => reply,
            Err(Silence::Crash(status)) => Reply::Failed(Symptom::Crash(status)),
            Err(Silence::Hang) => Reply::Failed(Symptom::Hang),
        },
        Ok((early, _)) => early,
        Err(_) => Reply::Rejected,
    }
}
