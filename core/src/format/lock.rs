//! Taking turns at changing the files of a folder.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{io, thread};

use super::{FileId, SignalHold};

/// The folder itself is not locked: NFS cannot do that, and the script that runs Subgraft may hold that lock.
const NAME: &str = ".subgraft-lock";
const RETRY: Duration = Duration::from_millis(2);

/// Keeps other runs from changing a folder, and puts signals off, until it is dropped.
#[derive(Debug)]
pub struct FolderLock {
    path: PathBuf,
    _file: Option<File>,
    _hold: SignalHold,
}

impl FolderLock {
    /// Waits for its turn. Where the file system has no locks, the work goes on without one.
    pub fn take(folder: &Path) -> io::Result<Self> {
        let hold = SignalHold::begin();
        let path = folder.join(NAME);
        let file = loop {
            SignalHold::check()?;
            let Ok(file) = open(&path) else { break None };
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => thread::sleep(RETRY),
                Err(TryLockError::Error(_)) => break None,
                Ok(()) if FileId::of(&file.metadata()?, &path) == FileId::at(&path) => break Some(file),
                // The last holder has removed this file since it was opened.
                Ok(()) => {}
            }
        };
        Ok(Self { path, _file: file, _hold: hold })
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        // A file that stays does no harm: the next run locks it.
        let _ = fs::remove_file(&self.path);
    }
}

fn open(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NOFOLLOW | libc::O_NONBLOCK);
    // Another user's file can be locked too, but opens only for reading.
    let reading = options.read(true).clone();
    options.write(true).create(true).open(path).or_else(|_| reading.open(path))
}
