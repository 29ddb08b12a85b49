//! The files that a model was read from, and whether they are still as they were.
//!
//! A mapping follows its file: a rewrite in place changes the weights, and a truncation makes reading them
//! fatal. Removing or replacing the file does neither.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Duration;

use bytes::Bytes;

use super::{Access, FileId};
use crate::graph::{Model, SourceFile};

/// A model may have a file for each tensor, and a process only a thousand descriptors.
const MOST_OPEN: usize = 128;
/// Each file that is kept open holds a clone.
static OPEN: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

/// The longest that the kernel's clock for files stands still.
const TICK: Duration = Duration::from_millis(10);

/// Maps the file at `path`. A pipe or a device is read, and has no [`SourceFile`].
pub(super) fn open(path: &Path) -> io::Result<(Bytes, Option<Arc<SourceFile>>)> {
    let mut file = File::open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        let mut contents = Vec::new();
        file.read_to_end(&mut contents)?;
        return Ok((contents.into(), None));
    }
    // A rewrite within the tick of the last one would leave no trace.
    if let Some(age) = metadata.modified().ok().and_then(|time| time.elapsed().ok()) {
        thread::sleep(TICK.saturating_sub(age));
    }
    let contents = map(&file)?;
    let source = SourceFile {
        given_path: path.into(),
        // A descriptor's file may have no name.
        path: fs::canonicalize(path).unwrap_or_else(|_| path.into()),
        metadata,
        mapping: contents.clone(),
        handle: (Arc::strong_count(&OPEN) <= MOST_OPEN).then(|| (file, OPEN.clone())),
    };
    Ok((contents, Some(source.into())))
}

pub(super) fn map(file: &File) -> io::Result<Bytes> {
    // SAFETY: the mapping is only read, and what reads it long after it was made checks its `Sources` first.
    Ok(Bytes::from_owner(unsafe { memmap2::Mmap::map(file) }?))
}

/// Files that a model depends on.
#[derive(Clone, Debug, Default)]
pub struct Sources(Vec<Arc<SourceFile>>);

impl Sources {
    /// The file of `model`, and those of its external data.
    pub fn of(model: &Model) -> Self {
        model.file.iter().chain(model.data_files.iter().map(|file| &file.source)).collect()
    }

    /// Fails if one of them was changed in place, after which the model must not be used.
    pub fn check(&self) -> io::Result<()> {
        match self.0.iter().find(|file| file.has_changed()) {
            Some(file) => Err(file.changed()),
            None => Ok(()),
        }
    }

    /// Gives back the pages that have been read, which count as resident even after a kernel has copied them.
    pub(crate) fn release_pages(&self) {
        #[cfg(unix)]
        for SourceFile { mapping, .. } in self.0.iter().map(Arc::as_ref) {
            // SAFETY: the mapping is shared and never written, so a later read finds the same bytes in the file.
            unsafe { libc::madvise(mapping.as_ptr().cast_mut().cast(), mapping.len(), libc::MADV_DONTNEED) };
        }
    }

    /// What a file may allow that holds parts of them all.
    pub fn access(&self) -> Access {
        self.0.iter().fold(Access::ANYONE, |access, file| access & Access::of(&file.metadata))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<SourceFile>> {
        self.0.iter()
    }
}

impl<'a> FromIterator<&'a Arc<SourceFile>> for Sources {
    fn from_iter<I: IntoIterator<Item = &'a Arc<SourceFile>>>(files: I) -> Self {
        Self(files.into_iter().cloned().collect())
    }
}

impl SourceFile {
    pub(super) fn id(&self) -> FileId {
        FileId::of(&self.metadata, &self.path)
    }

    /// Whether its path still leads to it.
    pub(super) fn is_in_place(&self) -> bool {
        self.is_at(&self.path)
    }

    pub(super) fn is_at(&self, path: &Path) -> bool {
        self.id() == FileId::at(path)
    }

    pub(super) fn changed(&self) -> io::Error {
        io::Error::other(format!("`{}` has changed since it was read; read it again", self.path.display()))
    }

    fn has_changed(&self) -> bool {
        let now = match &self.handle {
            Some((file, _)) => file.metadata().ok(),
            None => fs::metadata(&self.path).ok().filter(|now| FileId::of(now, &self.path) == self.id()),
        };
        let contents = |file: &Metadata| (file.len(), file.modified().ok());
        now.is_some_and(|now| contents(&now) != contents(&self.metadata) || self.was_backdated(&now))
    }

    /// A writer can set the time of its change back, but not that of the file's status. A new name, owner or
    /// mode explains a new status too.
    #[cfg(unix)]
    fn was_backdated(&self, now: &Metadata) -> bool {
        use std::os::unix::fs::MetadataExt;
        let time = |file: &Metadata| (file.ctime(), file.ctime_nsec());
        let status = |file: &Metadata| (file.nlink(), file.uid(), file.gid(), file.mode());
        time(now) != time(&self.metadata) && status(now) == status(&self.metadata) && self.is_in_place()
    }

    #[cfg(not(unix))]
    fn was_backdated(&self, _: &Metadata) -> bool {
        false
    }
}
