//! What a path leads to.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

/// The same for all names of one file, whether they are links of either kind or descriptors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FileId {
    /// A device and an inode.
    Inode(u64, u64),
    /// Where the file would be made, or where it is on a system without inodes.
    Place(PathBuf),
}

impl FileId {
    /// The file at `path`, which need not exist.
    pub fn at(path: &Path) -> Self {
        match fs::metadata(path) {
            Ok(file) => Self::of(&file, path),
            Err(_) => Self::Place(in_real_folder(path).unwrap_or_else(|_| path.into())),
        }
    }

    /// The `file` that was opened at `path`.
    pub(super) fn of(file: &Metadata, path: &Path) -> Self {
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;
            let _ = path;
            Self::Inode(file.dev(), file.ino())
        }
        #[cfg(not(unix))]
        {
            let _ = file;
            Self::Place(fs::canonicalize(path).unwrap_or_else(|_| path.into()))
        }
    }
}

/// A standard stream, to which an output's path may lead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Standard output.
    Output,
    /// Standard error.
    Error,
}

impl Stream {
    /// Whether this stream goes to the file, pipe or socket at `path`. A terminal or `/dev/null` is none.
    pub fn goes_to(self, path: &Path) -> bool {
        self.open_at(path).is_some()
    }

    #[cfg(unix)]
    fn open_at(self, path: &Path) -> Option<File> {
        use std::os::fd::AsFd;
        use std::os::unix::fs::FileTypeExt;
        let copy = match self {
            Self::Output => io::stdout().as_fd().try_clone_to_owned(),
            Self::Error => io::stderr().as_fd().try_clone_to_owned(),
        };
        let file = File::from(copy.ok()?);
        let metadata = file.metadata().ok()?;
        let is_same = FileId::of(&metadata, path) == FileId::at(path);
        (is_same && !metadata.file_type().is_char_device()).then_some(file)
    }

    #[cfg(not(unix))]
    fn open_at(self, _: &Path) -> Option<File> {
        None
    }
}

/// Whether `path` leads to something that a rename must not replace: a device, a pipe or a descriptor.
pub(super) fn is_special(path: &Path) -> bool {
    const MOST_LINKS: usize = 40;
    let follow = |link: &PathBuf| in_real_folder(&folder_of(link).join(fs::read_link(link).ok()?)).ok();
    let mut chain = std::iter::successors(in_real_folder(path).ok(), follow).take(MOST_LINKS);
    // A descriptor, such as `/dev/stdout`, can lead to a plain file.
    let is_descriptor =
        |folder: &Path| folder.ends_with("fd") && (folder.starts_with("/proc") || folder.starts_with("/dev"));
    fs::metadata(path).is_ok_and(|target| !target.is_file())
        || chain.any(|step| folder_of(&step) == Path::new("/dev") || is_descriptor(folder_of(&step)))
}

/// Opens a [special](is_special) path for writing.
pub(super) fn open_special(path: &Path) -> io::Result<File> {
    // Opening a standard stream by name would empty a file that the shell appends to, and fails for a socket.
    let stream = Stream::Output.open_at(path).or_else(|| Stream::Error.open_at(path));
    stream.map_or_else(|| File::create(path), Ok)
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// `path` past all links but its last part, which is what a rename replaces.
pub(super) fn in_real_folder(path: &Path) -> io::Result<PathBuf> {
    let name = path.file_name().ok_or(io::ErrorKind::InvalidFilename)?;
    Ok(fs::canonicalize(folder_of(path))?.join(name))
}

/// Whether `path` is a file's only name. ONNX's checker refuses data behind a link, symbolic or hard.
pub(super) fn is_plain_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|file| {
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::nlink(&file) > 1 {
            return false;
        }
        file.is_file()
    })
}
