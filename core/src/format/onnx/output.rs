//! Putting a model and its data file on disk.
//!
//! At every moment the model at the target is whole, and the data file that it names is its own. So new data
//! first takes a free name, and gets the old data's name only after the old model is gone.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use bytes::Bytes;

use super::ownership::{self, DataNames};
use super::placement::Placement;
use super::record::Record;
use super::{Error, Result, WriteOptions, writer};
use crate::format::atomic::{Draft, require_writable, write_segments};
use crate::format::paths::{folder_of, in_real_folder, is_plain_file, is_special, open_special};
use crate::format::segment::Segment;
use crate::format::{Access, FileId, FolderLock, Sources};
use crate::graph::Model;

/// Writes `model` to `path`, in a file of at most `limit` bytes.
pub(super) fn write(model: &Model, path: &Path, options: &WriteOptions, limit: usize) -> Result<()> {
    let target = FileId::at(path);
    if is_special(path) {
        if Sources::of(model).iter().any(|source| source.id() == target) {
            return Err(Error::WouldOverwriteSource);
        }
        return inline(model, limit, |record| {
            write_segments(&mut open_special(path)?, &record.into_segments())
        });
    }
    let path = in_real_folder(path)?;
    // Another run must not remove or rename a file between the choice to share it and the commit.
    let may_share = options.share_data || replaces_original(model, &path);
    let lock = may_share.then(|| FolderLock::take(folder_of(&path))).transpose()?;
    let output = Output::new(model, &path, shared_files(model, &path, options), options.access, limit)?;
    if output.data_sources().iter().any(|source| source.id() == target) {
        return Err(Error::WouldReplaceData);
    }
    require_writable(&path)?;
    let data = output.draft_data(output.names.mark())?;
    output.commit(data, lock)
}

/// Writes `model` and its data to names that are free, in a folder that nobody else uses.
pub(super) fn write_new(model: &Model, path: &Path, access: Access, limit: usize) -> Result<()> {
    let mut output = Output::new(model, path, BTreeSet::new(), access, limit)?;
    if let Some(data) = output.draft_data(Bytes::new())? {
        data.create(&output.data_path(0))?;
    }
    Ok(output.draft_model(0)?.create(path)?)
}

/// Hands `copy` the model with all its data in it.
pub(super) fn inline<T>(
    model: &Model,
    limit: usize,
    copy: impl FnOnce(Record) -> io::Result<T>,
) -> Result<T> {
    let mut placement = Placement::default();
    let record = within(limit, encode(model, &mut placement)?)?;
    let copied = copy(record)?;
    require_unchanged(model, &placement)?;
    Ok(copied)
}

/// The model's record. It refers to the weights, which are known to be safe to read.
fn encode(model: &Model, placement: &mut Placement) -> Result<Record> {
    own_file(model).check()?;
    let record = writer::write(model, placement)?;
    placement.data_sources().check()?;
    Ok(record)
}

fn within(limit: usize, record: Record) -> Result<Record> {
    if record.len() > limit { Err(Error::TooLarge) } else { Ok(record) }
}

/// A source that changed while it was copied has left a mix of old and new weights.
fn require_unchanged(model: &Model, placement: &Placement) -> io::Result<()> {
    own_file(model).check()?;
    placement.data_sources().check()
}

fn own_file(model: &Model) -> Sources {
    model.file.iter().collect()
}

/// The real paths of the data files that the output refers to as they are, with no copy.
fn shared_files(model: &Model, output: &Path, options: &WriteOptions) -> BTreeSet<PathBuf> {
    let reachable = model.data_files.iter().filter(|file| {
        let path = &file.source.path;
        output.with_file_name(&file.location) == *path && is_plain_file(path) && file.source.is_in_place()
    });
    let reachable = reachable.map(|file| file.source.path.clone()).collect();
    if options.share_data {
        reachable
    } else if replaces_original(model, output) {
        // The original hands on the data that was its alone.
        ownership::without_readers(reachable, folder_of(output), |model| model == output).unwrap_or_default()
    } else {
        BTreeSet::new()
    }
}

fn replaces_original(model: &Model, output: &Path) -> bool {
    model.file.as_ref().is_some_and(|file| file.path == output)
}

/// A model that is encoded for one path.
struct Output<'a> {
    model: &'a Model,
    path: &'a Path,
    names: DataNames,
    access: Access,
    limit: usize,
    placement: Placement,
    /// The model's record with the first name for its data, until it is used.
    first_record: Option<Record>,
}

impl<'a> Output<'a> {
    fn new(
        model: &'a Model,
        path: &'a Path,
        shared: BTreeSet<PathBuf>,
        access: Access,
        limit: usize,
    ) -> Result<Self> {
        let names = DataNames::of(path);
        let mut placement = Placement::beside(names.name(0), shared);
        let mut record = encode(model, &mut placement)?;
        if record.len() > limit {
            placement.moves_weights = true;
            placement.restart(names.name(0));
            record = within(limit, encode(model, &mut placement)?)?;
        }
        Ok(Self { model, path, names, access, limit, placement, first_record: Some(record) })
    }

    fn folder(&self) -> &'a Path {
        folder_of(self.path)
    }

    fn data_path(&self, number: usize) -> PathBuf {
        self.folder().join(self.names.name(number))
    }

    /// The model's data files, and those of any tensor that it borrows from another model.
    fn data_sources(&self) -> Sources {
        let own = self.model.data_files.iter().map(|file| &file.source);
        own.chain(self.placement.data_sources().iter()).collect()
    }

    /// The data file, which ends with `mark`, if the model needs one.
    fn draft_data(&self, mark: Bytes) -> Result<Option<Draft>> {
        if self.placement.segments.is_empty() {
            return Ok(None);
        }
        let mut access = self.access & self.data_sources().access();
        if self.placement.moves_weights || self.placement.holds_kernels {
            access = access & own_file(self.model).access();
        }
        // An output that its user has made private stays so.
        for old in [self.path, &self.data_path(0)].into_iter().flat_map(fs::metadata) {
            access = access & Access::of(&old);
        }
        let mut draft = Draft::new(self.folder(), access)?;
        draft.fill(&[&self.placement.segments[..], &[Segment::Bytes(mark)]].concat())?;
        Ok(Some(draft))
    }

    /// The model's file, which finds its data under the name with this `number`.
    fn draft_model(&mut self, number: usize) -> Result<Draft> {
        let record = match self.first_record.take_if(|_| number == 0) {
            Some(record) => record,
            None => {
                self.placement.restart(self.names.name(number));
                within(self.limit, encode(self.model, &mut self.placement)?)?
            }
        };
        let mut access = self.access & own_file(self.model).access();
        if self.placement.holds_new_tensors || self.placement.holds_kernels {
            access = access & self.data_sources().access();
        }
        let mut draft = Draft::new(self.folder(), access)?;
        draft.inherit(self.path)?;
        draft.fill(&record.into_segments())?;
        require_unchanged(self.model, &self.placement)?;
        Ok(draft)
    }

    /// Replaces the model at the target, and removes the data that this frees.
    fn commit(mut self, data: Option<Draft>, lock: Option<FolderLock>) -> Result<()> {
        let folder = self.folder();
        let take_turn = || lock.map_or_else(|| FolderLock::take(folder), Ok);
        let Some(data) = data else {
            let model = self.draft_model(0)?;
            let _lock = take_turn()?;
            return self.replace_model(model);
        };
        let _lock = take_turn()?;
        let spare = self.names.first_free(self.folder());
        let model = self.draft_model(spare)?;
        data.create(&self.data_path(spare))?;
        if let Err(error) = self.replace_model(model) {
            // The first failure is the one worth reporting.
            let _ = fs::remove_file(self.data_path(spare));
            return Err(error);
        }
        let first = self.names.first_free(self.folder());
        if first < spare {
            self.rename_data(spare, first);
        }
        Ok(())
    }

    fn replace_model(&self, model: Draft) -> Result<()> {
        // In a folder that cannot be listed, nothing is known to be free.
        let mut freed = ownership::freed_by_replacing(self.path).unwrap_or_default();
        freed.retain(|path| !self.placement.is_written_to(path));
        for source in self.data_sources().iter() {
            let is_shared = self.placement.shared.contains(&source.path);
            if is_shared && !source.is_in_place() {
                return Err(source.changed().into());
            }
            // The original needs its data, even if it lies in another folder.
            if is_shared || (source.is_in_place() && !replaces_original(self.model, self.path)) {
                freed.remove(&source.path);
            }
        }
        model.replace(self.path)?;
        for path in freed {
            // The output is complete, and the next run tries again.
            let _ = fs::remove_file(path);
        }
        Ok(())
    }

    /// Moves the data to a better name, having both names while the model changes over. If that fails, as it
    /// does without hard links, the output is as good under the name that it has.
    fn rename_data(&mut self, from: usize, to: usize) {
        let Ok(model) = self.draft_model(to) else { return };
        if fs::hard_link(self.data_path(from), self.data_path(to)).is_ok() {
            let unused = if model.replace(self.path).is_ok() { from } else { to };
            let _ = fs::remove_file(self.data_path(unused));
        }
    }
}
