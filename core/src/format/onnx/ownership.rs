//! Which data files Subgraft may remove: those that it wrote, and that no model in their folder refers to.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::record::{Record, fields, view};
use super::schema::field::model::{FUNCTIONS, GRAPH, TRAINING_INFO};
use super::tensor::Holder;
use super::{MAX_FILE_BYTES, Result, external};
use crate::format::paths::folder_of;
use crate::format::source;

const EXTENSION: &str = ".data";

/// The names that a model's data file may have: `STEM.data`, or else `STEM.1.data`, and so on.
pub(super) struct DataNames {
    stem: String,
}

impl DataNames {
    pub(super) fn of(model: &Path) -> Self {
        // ONNX's checker takes any `..` in a location for a step out of the folder.
        let name = model.file_name().unwrap_or_default().to_string_lossy().replace("..", "__");
        Self { stem: name.trim_end_matches('.').into() }
    }

    /// Those under which Subgraft wrote the file at `path`, if it did. A file that was renamed, rewritten,
    /// appended to or made read-only since is its user's.
    fn that_wrote(path: &Path) -> Option<Self> {
        let stem = path.file_name()?.to_str()?.strip_suffix(EXTENSION)?;
        path.symlink_metadata().ok().filter(|file| file.is_file() && !file.permissions().readonly())?;
        let numbered = stem.rsplit_once('.').filter(|(_, number)| number.parse::<usize>().is_ok());
        let readings = [stem].into_iter().chain(numbered.map(|(stem, _)| stem));
        let mut readings = readings.map(|stem| Self { stem: stem.into() });
        readings.find(|names| ends_with(path, &names.mark()).unwrap_or(false))
    }

    pub(super) fn name(&self, number: usize) -> String {
        match number {
            0 => format!("{}{EXTENSION}", self.stem),
            _ => format!("{}.{number}{EXTENSION}", self.stem),
        }
    }

    /// The number of the first name that nothing in `folder` has.
    pub(super) fn first_free(&self, folder: &Path) -> usize {
        (0..).take_while(|&number| folder.join(self.name(number)).symlink_metadata().is_ok()).count()
    }

    /// What a data file ends with, after its last tensor, so that a later run knows it.
    pub(super) fn mark(&self) -> Bytes {
        format!("\nWritten by Subgraft for {}\n", self.stem).into()
    }
}

fn ends_with(path: &Path, mark: &[u8]) -> io::Result<bool> {
    let mut file = File::open(path)?;
    let mut tail = vec![0; mark.len()];
    file.seek(SeekFrom::End(-(mark.len() as i64)))?;
    file.read_exact(&mut tail)?;
    Ok(tail == mark)
}

/// The data files of Subgraft's that no model needs once the one at the real path `output` is replaced: those
/// written for that name, and those that only the old model refers to.
pub(super) fn freed_by_replacing(output: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let own = DataNames::of(output);
    let mut named_for_it = BTreeSet::new();
    let mut named_for_others = BTreeSet::new();
    for path in entries(folder_of(output))? {
        match DataNames::that_wrote(&path) {
            Some(names) if names.stem == own.stem => named_for_it.insert(path),
            Some(_) => named_for_others.insert(path),
            None => continue,
        };
    }
    named_for_it.extend(referred_to_by(output, &named_for_others));
    without_readers(named_for_it, folder_of(output), |model| model == output)
}

/// Those of the `data` files that no model in `folder` refers to, apart from models that are about to go.
/// All paths are real ones. A model counts whatever its name is, since a backup may have any.
pub fn without_readers(
    mut data: BTreeSet<PathBuf>,
    folder: &Path,
    is_going: impl Fn(&Path) -> bool,
) -> io::Result<BTreeSet<PathBuf>> {
    if data.is_empty() {
        return Ok(data);
    }
    for path in entries(folder)? {
        let leads_to_one_that_goes = || fs::canonicalize(&path).is_ok_and(|real| is_going(&real));
        if !is_going(&path) && !leads_to_one_that_goes() {
            for needed in referred_to_by(&path, &data) {
                data.remove(&needed);
            }
        }
    }
    Ok(data)
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

/// Those of the `data` files that the file at `path` refers to, if it is a model.
fn referred_to_by(path: &Path, data: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let could_be_model = |file: fs::Metadata| file.is_file() && file.len() <= MAX_FILE_BYTES as u64;
    if data.is_empty() || data.contains(path) || !fs::metadata(path).is_ok_and(could_be_model) {
        return Vec::new();
    }
    let extension = path.extension().unwrap_or_default();
    let contents = match File::open(path).and_then(|file| source::map(&file)) {
        Ok(contents) => contents,
        // A model that cannot be read may need any of them.
        Err(_) if extension == "onnx" => return data.iter().cloned().collect(),
        Err(_) => return Vec::new(),
    };
    let mut locations = BTreeSet::new();
    // What is found before a fault still counts, and a file of another kind is at fault at once.
    let _ = find_locations(&contents, &mut locations);
    if TEXT_EXTENSIONS.iter().any(|&text| extension == text) {
        find_locations_in_text(&contents, &mut locations);
    }
    let files = locations.iter().filter_map(|location| folder_of(path).join(location).canonicalize().ok());
    files.filter(|file| data.contains(file)).collect()
}

fn find_locations(model: &Bytes, locations: &mut BTreeSet<String>) -> Result<()> {
    /// More than any model has. A file of weights may read as an endless list of fields.
    const MOST_FIELDS: usize = 1 << 22;
    for field in fields(model).take(MOST_FIELDS) {
        let field = field?;
        let holder = match field.number {
            GRAPH => Holder::Graph,
            FUNCTIONS => Holder::Function,
            TRAINING_INFO => Holder::Training,
            _ => continue,
        };
        let record = model.slice_ref(field.payload.unwrap_or_default());
        holder.map_tensors(0, &record, &mut |tensor: &Bytes| {
            locations.extend(external::location(&view(tensor)?).map(String::from));
            Ok(Record::new())
        })?;
        if field.number == GRAPH {
            super::context::find_locations(&record, locations)?;
        }
    }
    Ok(())
}

/// Those by which ONNX's own loader chooses a text format.
const TEXT_EXTENSIONS: [&str; 8] =
    ["json", "onnxjson", "onnxtext", "onnxtxt", "pbtxt", "prototxt", "textproto", "txtpb"];

/// In each of those formats, the key `"location"` is followed by its value, after `"value"` in JSON.
fn find_locations_in_text(model: &[u8], locations: &mut BTreeSet<String>) {
    for rest in str::from_utf8(model).unwrap_or_default().split("\"location\"").skip(1) {
        let quoted = rest.split('"').skip(1).step_by(2).take(2);
        locations.extend(quoted.filter(|text| text.ends_with(EXTENSION)).map(String::from));
    }
}
