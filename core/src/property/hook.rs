//! The names of hooks, and how one fails.

use std::error::Error;
use std::fmt;

/// A method that a backend implements, for naming it in errors.
pub type Hook = &'static str;

/// A failure in a hook, which ends the run. Any error or message converts to it.
#[derive(Debug)]
pub struct HookError {
    pub(crate) source: Box<dyn Error + Send + Sync>,
    pub(crate) hook: Option<Hook>,
}

impl HookError {
    /// Blames `hook`, and not the one that returns the error. An adapter for another language needs this
    /// to report a failure in a hook that returns no `Result`.
    #[doc(hidden)]
    pub fn during(self, hook: Hook) -> Self {
        Self { hook: Some(hook), ..self }
    }
}

impl<E: Into<Box<dyn Error + Send + Sync>>> From<E> for HookError {
    fn from(source: E) -> Self {
        Self { source: source.into(), hook: None }
    }
}

impl fmt::Display for HookError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}
