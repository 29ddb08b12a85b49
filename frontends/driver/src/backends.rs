//! From what a user names to the backends themselves.

use std::env::consts::DLL_EXTENSION;
use std::path::PathBuf;
use std::sync::Arc;

use subgraft::Backend;
use subgraft::graph::Model;
use subgraft_backends::BUILTINS;
use subgraft_backends::capability::{Capability, FileError};

use crate::Error;
use crate::files::require_onnx;

/// One backend, as a user names it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum BackendChoice {
    /// A backend named `ops`, which supports these operators.
    Ops(Vec<String>),
    /// A built-in backend, or else a file, whose extension tells its kind.
    Named(PathBuf),
    /// A backend that the front end has made itself.
    Made(Arc<dyn Backend>),
}

impl BackendChoice {
    /// The backend, ready to partition `model`.
    pub fn load(&self, model: &Model) -> Result<Arc<dyn Backend>, Error> {
        let capability = match self {
            Self::Made(backend) => return Ok(backend.clone()),
            Self::Ops(ops) => {
                let capability = Capability::new("ops", ops);
                capability.check_spelling(model).map_err(Error::Ops)?;
                capability
            }
            Self::Named(path) => {
                if let Some(builtin) = BUILTINS.iter().find(|builtin| path.as_os_str() == builtin.name) {
                    require_onnx(model, &format!("the backend `{}`", builtin.name))?;
                    return Ok((builtin.make)());
                }
                if path.extension().is_some_and(|extension| extension == DLL_EXTENSION) {
                    // SAFETY: the user has named the library, and so vouches for it.
                    return Ok(unsafe { subgraft_plugin::load(path) }?);
                }
                let capability = Capability::read(path).map_err(|cause| match cause {
                    FileError::Extension => Error::UnknownBackend(path.clone()),
                    cause => Error::File(path.clone(), Box::new(cause)),
                })?;
                capability.check_spelling(model).map_err(|cause| Error::FileOps(path.clone(), cause))?;
                capability
            }
        };
        Ok(capability.backend())
    }
}
