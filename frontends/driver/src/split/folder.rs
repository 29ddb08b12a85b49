//! Replacing one split by another, in a folder that may hold anything else too.
//!
//! New files are drafted in a hidden subfolder. Then the old manifest moves there, the old files go, the new
//! ones come, and the new manifest comes last. So the folder never holds files of two splits, a manifest
//! in it is always whole, and whatever a kill leaves is listed by a manifest among the drafts.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use subgraft::format::{Access, FolderLock, onnx, write_atomically};

use super::{Fingerprint, Manifest};

const STAGE_PREFIX: &str = "stage_";
const DRAFTS: &str = ".subgraft-split";
const OLD_MANIFEST: &str = "old.json";

/// A folder that a split is being written to. Until [`commit`](Self::commit), the old split is intact.
pub(super) struct Folder {
    path: PathBuf,
    drafts: PathBuf,
    old: OldFiles,
    is_committing: bool,
    _lock: FolderLock,
}

/// The files that earlier splits wrote, and that are still as they wrote them.
#[derive(Default)]
struct OldFiles {
    /// Those that the new split replaces.
    stale: BTreeSet<String>,
    /// The data that a model which stays refers to.
    needed: BTreeMap<String, Fingerprint>,
}

impl Folder {
    /// Opens or makes the folder at `path`. The files at the real paths `kept` are never removed.
    pub(super) fn open(path: &Path, kept: &[PathBuf]) -> io::Result<Self> {
        fs::create_dir_all(path)?;
        let path = path.canonicalize()?;
        let lock = FolderLock::take(&path)?;
        let (manifest, drafts) = (path.join(Manifest::FILE), path.join(DRAFTS));
        let has_manifest = manifest.symlink_metadata().is_ok();
        let mut old = if has_manifest { old_files(&manifest, &path, kept)? } else { OldFiles::default() };
        if drafts.symlink_metadata().is_ok_and(|drafts| drafts.is_dir()) {
            let interrupted = [OLD_MANIFEST, Manifest::FILE].map(|name| drafts.join(name));
            for manifest in interrupted.iter().filter(|manifest| !has_manifest && manifest.exists()) {
                let left = old_files(manifest, &path, kept)?;
                remove(&path, &left.stale)?;
                old.needed.extend(left.needed);
            }
            clear(&drafts, kept)?;
        }
        fs::create_dir(&drafts)
            .map_err(|cause| io::Error::new(cause.kind(), format!("{DRAFTS}: {cause}")))?;
        Ok(Self { path, drafts, old, is_committing: false, _lock: lock })
    }

    /// A name for a stage's file that is free, as is that of its external data, and where to write it.
    pub(super) fn draft(&self, label: &str) -> (String, PathBuf) {
        let is_free =
            |name: &str| self.old.stale.contains(name) || self.path.join(name).symlink_metadata().is_err();
        let (mut name, mut attempt) = (format!("{STAGE_PREFIX}{label}.onnx"), 0);
        while !(is_free(&name) && is_free(&format!("{name}.data"))) {
            attempt += 1;
            name = format!("{STAGE_PREFIX}{label}.{attempt}.onnx");
        }
        let path = self.drafts.join(&name);
        (name, path)
    }

    /// Lists the drafts in `manifest`, and puts them in the place of the old split. Returns the other files
    /// that are named like stages.
    pub(super) fn commit(mut self, manifest: &mut Manifest) -> io::Result<Vec<String>> {
        for name in names_in(&self.drafts)? {
            let fingerprint = Fingerprint::of(&self.drafts.join(&name))?;
            manifest.files.insert(name, fingerprint);
        }
        manifest.kept = self.old.needed.clone();
        let (draft, target) = (self.drafts.join(Manifest::FILE), self.path.join(Manifest::FILE));
        let json = serde_json::to_string_pretty(manifest)?;
        write_atomically(&draft, Access::ANYONE, |out| writeln!(out, "{json}"))?;
        self.is_committing = true;
        if target.exists() {
            fs::rename(&target, self.drafts.join(OLD_MANIFEST))?;
        }
        remove(&self.path, &self.old.stale)?;
        for name in manifest.files.keys() {
            if self.path.join(name).symlink_metadata().is_ok() {
                return Err(io::Error::other(format!("another program made `{name}` in the meantime")));
            }
            fs::rename(self.drafts.join(name), self.path.join(name))?;
        }
        fs::rename(draft, target)?;
        self.is_committing = false;
        let is_stranger = |name: &String| is_stage_file(name) && !manifest.files.contains_key(name);
        Ok(names_in(&self.path)?.into_iter().filter(is_stranger).collect())
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Half a commit leaves the manifests for the next split, which also reports what cannot be removed.
        if !self.is_committing {
            let _ = clear(&self.drafts, &[]);
        }
    }
}

/// Sorts the files in `folder` that `manifest` lists.
fn old_files(manifest: &Path, folder: &Path, kept: &[PathBuf]) -> io::Result<OldFiles> {
    let (data, stages): (BTreeMap<_, _>, _) =
        intact_files(manifest, folder)?.into_iter().partition(|(name, _)| name.ends_with(".data"));
    let removable = |files: &BTreeMap<String, Fingerprint>| -> BTreeSet<PathBuf> {
        files.keys().map(|name| folder.join(name)).filter(|path| !kept.contains(path)).collect()
    };
    let mut going = removable(&stages);
    let unread = onnx::without_readers(removable(&data), folder, |model| going.contains(model))?;
    going.extend(unread);

    let goes = |name: &String| going.contains(&folder.join(name));
    let stale = stages.keys().chain(data.keys()).filter(|name| goes(name)).cloned().collect();
    let needed = data.into_iter().filter(|(name, _)| !goes(name)).collect();
    Ok(OldFiles { stale, needed })
}

/// The files in `folder` that a split wrote, going by `manifest`, and that are still as it wrote them.
fn intact_files(manifest: &Path, folder: &Path) -> io::Result<BTreeMap<String, Fingerprint>> {
    let foreign =
        || io::Error::other("its manifest.json is not that of a split; move it, or choose another folder");
    if !manifest.symlink_metadata()?.is_file() {
        return Err(foreign());
    }
    let old = serde_json::from_reader::<_, Manifest>(BufReader::new(File::open(manifest)?));
    let old = old.ok().filter(|old| old.version == Manifest::VERSION).ok_or_else(foreign)?;
    let mut intact = BTreeMap::new();
    // Names come from the folder, so that no path in a manifest is ever followed.
    for name in names_in(folder)?.into_iter().filter(|name| is_stage_file(name)) {
        let path = folder.join(&name);
        if let Some(&written) = old.files.get(&name).or_else(|| old.kept.get(&name))
            && path.symlink_metadata().is_ok_and(|file| file.is_file() && file.len() == written.bytes)
            && Fingerprint::of(&path)? == written
        {
            intact.insert(name, written);
        }
    }
    Ok(intact)
}

/// Removes the folder of drafts, unless it holds something else.
fn clear(drafts: &Path, kept: &[PathBuf]) -> io::Result<()> {
    let mut names = names_in(drafts)?;
    names.retain(|name| {
        let is_draft = is_stage_file(name) || name.starts_with(".subgraft-");
        (is_draft || name == OLD_MANIFEST || name == Manifest::FILE) && !kept.contains(&drafts.join(name))
    });
    remove(drafts, &names)?;
    fs::remove_dir(drafts).map_err(|cause| io::Error::new(cause.kind(), format!("{DRAFTS}: {cause}")))
}

fn is_stage_file(name: &str) -> bool {
    let is_numbered = name.strip_prefix(STAGE_PREFIX).is_some_and(|rest| rest.starts_with(char::is_numeric));
    is_numbered && (name.ends_with(".onnx") || name.ends_with(".onnx.data"))
}

fn names_in(folder: &Path) -> io::Result<BTreeSet<String>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
}

fn remove(folder: &Path, names: &BTreeSet<String>) -> io::Result<()> {
    names.iter().try_for_each(|name| fs::remove_file(folder.join(name)))
}
