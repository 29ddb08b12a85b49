//! Finding the data that tensors keep in other files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use bytes::Bytes;

use super::schema::TensorView;
use super::{Error, Result, tensor};
use crate::format::paths::folder_of;
use crate::format::source;
use crate::graph::DataFile;

/// The `data_location` of a tensor whose data is in another file.
pub(super) const EXTERNAL: i32 = 1;

pub(super) fn is_lfs_pointer(contents: &[u8]) -> bool {
    contents.starts_with(b"version https://git-lfs")
}

/// Where a model's external data may lie, and the files opened so far.
pub(super) struct DataFolder {
    folder: Option<PathBuf>,
    /// The folder of the file that the model links to. A download cache keeps all its blobs there.
    linked_folder: Option<PathBuf>,
    opened: BTreeMap<String, Arc<DataFile>>,
}

impl DataFolder {
    pub(super) fn at(folder: Option<&Path>) -> Self {
        let folder = folder.map(|folder| Path::new(".").join(folder));
        Self { folder, linked_folder: None, opened: BTreeMap::new() }
    }

    pub(super) fn beside(model: &Path) -> Self {
        let linked_folder = fs::canonicalize(model).ok().map(|real| folder_of(&real).into());
        Self { linked_folder, ..Self::at(Some(folder_of(model))) }
    }

    /// The file that holds the data of `tensor`, if it is external.
    pub(super) fn file_of(&mut self, tensor: &TensorView<'_>) -> Result<Option<Arc<DataFile>>> {
        let Some(location) = location(tensor) else { return Ok(None) };
        let file = self.file(location).map_err(|problem| fault(tensor, problem))?;
        data(tensor, file)?;
        Ok(Some(file.clone()))
    }

    /// The file that the model calls `location`.
    pub(super) fn file(&mut self, location: &str) -> io::Result<&Arc<DataFile>> {
        if !self.opened.contains_key(location) {
            self.opened.insert(location.into(), self.open(location)?.into());
        }
        Ok(&self.opened[location])
    }

    /// The opened files, sorted by location.
    pub(super) fn into_files(self) -> Vec<Arc<DataFile>> {
        self.opened.into_values().collect()
    }

    fn open(&self, location: &str) -> io::Result<DataFile> {
        let refuse = |problem: &str| Err(io::Error::other(problem));
        let Some(folder) = &self.folder else {
            return refuse("the model was read from memory, with no directory to look in");
        };
        if !stays_inside(Path::new(location)) {
            return refuse("it is outside the model's directory");
        }
        let path = match fs::canonicalize(folder.join(location)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return refuse("the file is missing; it belongs in the model's directory");
            }
            path => path?,
        };
        if !path.starts_with(fs::canonicalize(folder)?) && path.parent() != self.linked_folder.as_deref() {
            return refuse("it is a link that leads outside the model's directory");
        }
        if !path.is_file() {
            return refuse("it is not a file");
        }
        let (contents, Some(source)) = source::open(&path)? else { return refuse("it is not a file") };
        if is_lfs_pointer(&contents) {
            return refuse(&Error::LfsPointer.to_string());
        }
        Ok(DataFile { location: location.into(), source, contents })
    }
}

fn stays_inside(location: &Path) -> bool {
    use std::path::Component::{CurDir, Normal, ParentDir};
    let descend = |depth: usize, component| match component {
        Normal(_) => Some(depth + 1),
        CurDir => Some(depth),
        ParentDir => depth.checked_sub(1),
        _ => None,
    };
    location.components().try_fold(0, descend).is_some()
}

/// The file that `tensor` names, if it is external.
pub(super) fn location<'a>(tensor: &TensorView<'a>) -> Option<&'a str> {
    (tensor.data_location == Some(EXTERNAL)).then(|| entry(tensor, "location").unwrap_or(""))
}

/// The part of `file` that belongs to `tensor`.
pub(super) fn data(tensor: &TensorView<'_>, file: &DataFile) -> Result<Bytes> {
    let number = |key| {
        let text = entry(tensor, key).unwrap_or("0");
        text.parse::<u64>().map_err(|_| fault(tensor, format!("its {key} {text:?} is not a number of bytes")))
    };
    let offset = number("offset")?;
    let size = file.contents.len() as u64;
    let length = match (number("length")?, tensor::byte_len(tensor)) {
        (0, needed) => needed.unwrap_or(size.saturating_sub(offset)),
        (length, Some(needed)) if length < needed => {
            let problem = format!("its length of {length} bytes is too short: {needed} are needed");
            return Err(fault(tensor, problem));
        }
        (length, _) => length,
    };
    match offset.saturating_add(length) {
        end if end <= size => Ok(file.contents.slice(offset as usize..end as usize)),
        end => {
            Err(fault(tensor, format!("the file is too short: it has {size} bytes, and {end} are needed")))
        }
    }
}

pub(super) fn fault(tensor: &TensorView<'_>, problem: impl ToString) -> Error {
    Error::ExternalData {
        tensor: tensor.name.unwrap_or("").into(),
        location: location(tensor).unwrap_or("").into(),
        problem: problem.to_string(),
    }
}

fn entry<'a>(tensor: &TensorView<'a>, key: &str) -> Option<&'a str> {
    tensor.external_data.iter().rfind(|entry| entry.key == Some(key))?.value
}
