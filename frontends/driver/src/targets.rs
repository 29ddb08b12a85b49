//! Keeping outputs off the files that matter more.

use std::fs;
use std::path::{Path, PathBuf};

use subgraft::Model;

use crate::{BackendChoice, Error, Request};

impl Request {
    /// The files that this request read for the `model` at `path`: that one, its data, and the backends'.
    #[doc(hidden)]
    pub fn sources<'a>(&'a self, path: &'a Path, model: &'a Model) -> impl Iterator<Item = &'a Path> {
        [path].into_iter().chain(model.data_files()).chain(self.backend_files())
    }

    /// The capability files and plugins. A partitioned model may replace its original, but none of these.
    #[doc(hidden)]
    pub fn backend_files(&self) -> impl Iterator<Item = &Path> {
        self.backends.iter().filter_map(|choice| match choice {
            BackendChoice::Named(path) if path.extension().is_some() => Some(path.as_path()),
            _ => None,
        })
    }
}

/// Refuses `targets` if writing them would replace one of the `spared` files, or each other.
pub fn check_targets<'a>(
    targets: impl IntoIterator<Item = &'a Path>,
    spared: impl IntoIterator<Item = &'a Path>,
) -> Result<(), Error> {
    let mut taken: Vec<_> = spared.into_iter().map(resolve).collect();
    for target in targets {
        let place = resolve(target);
        if taken.contains(&place) {
            return Err(Error::WouldReplace(target.into()));
        }
        taken.push(place);
    }
    Ok(())
}

/// Where a file is, or would be, past all links.
fn resolve(path: &Path) -> PathBuf {
    let unborn = || Some(fs::canonicalize(Path::new(".").join(path.parent()?)).ok()?.join(path.file_name()?));
    fs::canonicalize(path).ok().or_else(unborn).unwrap_or_else(|| path.into())
}
