//! Deciding where the data of each written tensor goes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use hashbrown::HashMap;

use super::external::{self, EXTERNAL};
use super::record::{Record, view};
use super::schema::field::tensor::{DATA_LOCATION, EXTERNAL_DATA, NAME, RAW_DATA};
use super::schema::{TensorView, field};
use super::{Result, tensor};
use crate::format::Sources;
use crate::format::segment::Segment;
use crate::graph::DataFile;

/// Smaller tensors stay in the model, where shape inference can read them.
const SMALLEST_WEIGHT: usize = 1024;
/// Runtimes map large tensors, and for that they must start on a page of any platform.
const PAGE: usize = 1 << 16;
pub(super) const LARGE: usize = 1 << 20;
const CACHE_LINE: usize = 64;
static PADDING: [u8; PAGE] = [0; PAGE];

/// Where the tensors of one output go, and the contents of its data file so far. By default, all are inlined.
#[derive(Default)]
pub(super) struct Placement {
    /// The data file's name. Without one, all data is inlined.
    location: Option<String>,
    /// The real paths of the files that tensors go on referring to.
    pub(super) shared: BTreeSet<PathBuf>,
    /// Whether even weights that are stored in the model go to the data file, and so need new records.
    pub(super) moves_weights: bool,
    /// Whether the model's own file gains tensors, which may be computed from external weights.
    pub(super) holds_new_tensors: bool,
    /// Whether either file may hold kernels, and so the weights of any source.
    pub(super) holds_kernels: bool,
    /// The contents of the data file.
    pub(super) segments: Vec<Segment>,
    size: usize,
    /// The offset of each range of memory that is stored, so that shared data stays shared.
    offsets: HashMap<(Option<*const u8>, usize), usize>,
    /// The data files that the tensors came from, by address.
    sources: HashMap<*const DataFile, Arc<DataFile>>,
}

impl Placement {
    pub(super) fn beside(location: String, shared: BTreeSet<PathBuf>) -> Self {
        Self { location: Some(location), shared, ..Self::default() }
    }

    /// Starts again with an empty data file called `location`.
    pub(super) fn restart(&mut self, location: String) {
        self.location = Some(location);
        self.segments.clear();
        self.offsets.clear();
        self.size = 0;
    }

    pub(super) fn data_sources(&self) -> Sources {
        self.sources.values().map(|file| &file.source).collect()
    }

    /// Whether `path`, in the output's folder, is the data file.
    pub(super) fn is_written_to(&self, path: &Path) -> bool {
        !self.segments.is_empty() && self.location.as_ref().is_some_and(|name| path.ends_with(name))
    }

    /// The record to write for a dense tensor that was read. If it is external, it is in one of `files`,
    /// which are sorted by location.
    pub(super) fn place(
        &mut self,
        carried: &Bytes,
        name: Option<&str>,
        files: &[Arc<DataFile>],
    ) -> Result<Record> {
        use field::elements::{DOUBLE_DATA, FLOAT_DATA, INT32_DATA, INT64_DATA, UINT64_DATA};
        let tensor: TensorView<'_> = view(carried)?;
        let location = external::location(&tensor);
        let moved = match location {
            Some(location) => {
                let file = files.binary_search_by(|file| file.location.as_str().cmp(location));
                let file =
                    &files[file.map_err(|_| external::fault(&tensor, "it belongs to another model"))?];
                self.sources.entry(Arc::as_ptr(file)).or_insert_with(|| file.clone());
                let is_copied = !self.shared.contains(&file.source.path);
                is_copied.then(|| external::data(&tensor, file)).transpose()?
            }
            None if self.moves_weights => {
                tensor::inline_data(carried).filter(|data| data.len() >= SMALLEST_WEIGHT)
            }
            None => None,
        };
        let name = name.filter(|&name| tensor.name != Some(name));
        let mut replaced = Vec::from_iter(name.map(|_| NAME));
        if moved.is_some() {
            replaced.extend([RAW_DATA, EXTERNAL_DATA, DATA_LOCATION]);
            replaced.extend([FLOAT_DATA, INT32_DATA, INT64_DATA, DOUBLE_DATA, UINT64_DATA]);
        } else if name.is_none() {
            return Ok(Record::of(carried));
        }
        let mut record = Record::without(carried, &replaced)?;
        if let Some(name) = name {
            record.text(NAME, name);
        }
        if let Some(data) = moved {
            self.store(&mut record, Segment::Bytes(data), location.is_some());
        }
        Ok(record)
    }

    /// Completes the record of a new tensor. A weight that is made of the data in `files` is external too.
    pub(super) fn store_new(&mut self, record: &mut Record, data: Segment, files: &[Arc<DataFile>]) {
        self.sources.extend(files.iter().map(|file| (Arc::as_ptr(file), file.clone())));
        let is_external = !files.is_empty() && data.len() >= SMALLEST_WEIGHT;
        self.store(record, data, is_external);
    }

    /// Completes the record of a tensor with its `data`, or with the place of that in the data file.
    fn store(&mut self, record: &mut Record, data: Segment, was_external: bool) {
        let is_empty = data.len() == 0;
        let goes_out =
            if was_external { !is_empty } else { self.moves_weights && data.len() >= SMALLEST_WEIGHT };
        let Some((location, offset)) = goes_out.then(|| self.append(&data)).flatten() else {
            self.holds_new_tensors |= !is_empty;
            return record.data(RAW_DATA, data);
        };
        record.entry(EXTERNAL_DATA, "location", location);
        record.entry(EXTERNAL_DATA, "offset", &offset.to_string());
        record.entry(EXTERNAL_DATA, "length", &data.len().to_string());
        record.int(DATA_LOCATION, EXTERNAL.into());
    }

    /// Puts `data` in the data file, if there is one. Returns that file's name, and the offset in it.
    pub(super) fn append(&mut self, data: &Segment) -> Option<(&str, usize)> {
        let location = self.location.as_ref()?;
        let offset = *self.offsets.entry(data.identity()).or_insert_with(|| {
            let offset = self.size.next_multiple_of(if data.len() < LARGE { CACHE_LINE } else { PAGE });
            let padding = Bytes::from_static(&PADDING[..offset - self.size]);
            self.segments.extend([Segment::Bytes(padding), data.clone()]);
            self.size = offset + data.len();
            offset
        });
        Some((location, offset))
    }
}
