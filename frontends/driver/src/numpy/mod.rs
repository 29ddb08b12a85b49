//! Arrays in NumPy's `.npy` and `.npz` files.

mod npy;

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use subgraft::HookError;
use subgraft::format::{Access, write_atomically};
use subgraft::runtime::{Array, ArrayView, Strings, items};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::{Error, Named};

/// The array in a `.npy` file.
pub fn read_npy(path: &Path) -> Result<Array, Error> {
    let read = || npy::read(BufReader::new(File::open(path)?));
    read().map_err(|cause| Error::ReadArrays(path.into(), cause))
}

/// The arrays in a `.npz` file.
pub fn read_npz(path: &Path) -> Result<Vec<Named>, Error> {
    let read = || {
        let mut archive = ZipArchive::new(BufReader::new(File::open(path)?))
            .map_err(|cause| format!("it is not a .npz file ({cause}); give a .npy file as NAME=FILE.npy"))?;
        let count = archive.len();
        let entry = |index| -> Result<Named, HookError> {
            let mut file = archive.by_index(index)?;
            let name = str::from_utf8(file.name_raw())?;
            let name = name.strip_suffix(".npy").unwrap_or(name).to_owned();
            let array = npy::read(&mut file).map_err(|cause| format!("in `{name}`: {cause}"))?;
            // The checksum is compared at the end of an entry.
            io::copy(&mut file.take(1), &mut io::sink())?;
            Ok((name, array))
        };
        (0..count).map(entry).collect::<Result<_, HookError>>()
    };
    read().map_err(|cause| Error::ReadArrays(path.into(), cause))
}

/// Writes a `.npz` file, whole or not at all. The items of a sequence are named `NAME.0`, `NAME.1` and so on,
/// and one with no item is an empty array.
pub fn write_npz(path: &Path, arrays: &[Named]) -> Result<(), Error> {
    write_npz_with(path, arrays, Access::ANYONE)
}

pub(crate) fn write_npz_with(path: &Path, arrays: &[Named], access: Access) -> Result<(), Error> {
    let contents = |out: &mut dyn Write| -> Result<(), HookError> {
        let mut archive = ZipWriter::new_stream(out);
        let options =
            SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
        let mut add = |name: &str, array: ArrayView<'_>| {
            archive.start_file(format!("{name}.npy"), options)?;
            npy::write(&mut archive, array).map_err(|cause| format!("`{name}`: {cause}").into())
        };
        arrays.iter().try_for_each(|(name, array)| each_tensor(name, array.view()?, &mut add))?;
        archive.finish()?;
        Ok(())
    };
    let fill = |out: &mut dyn Write| contents(out).map_err(|cause| io::Error::other(cause.to_string()));
    write_atomically(path, access, fill).map_err(|cause| Error::WriteArrays(path.into(), cause))
}

fn each_tensor(
    name: &str,
    array: ArrayView<'_>,
    visit: &mut impl FnMut(&str, ArrayView<'_>) -> Result<(), HookError>,
) -> Result<(), HookError> {
    let Some(container) = array.opaque().filter(|opaque| !opaque.is::<Strings>()) else {
        return visit(name, array);
    };
    let items = items(container)?;
    if items.is_empty() {
        return visit(name, Array::new::<f32>(&[0], &[])?.view()?);
    }
    let mut items = items.into_iter().enumerate();
    items.try_for_each(|(index, item)| each_tensor(&format!("{name}.{index}"), item.view()?, visit))
}
