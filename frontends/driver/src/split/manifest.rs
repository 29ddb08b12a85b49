//! `manifest.json`, which says how the stages of a split fit together.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use serde::{Deserialize, Serialize};
use subgraft::format::SignalHold;

/// The stages of a split model. Running them in order, passing values by name, gives its outputs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    /// The version of this format: [`Manifest::VERSION`].
    pub version: u32,
    /// The model's inputs, in order.
    pub inputs: Vec<String>,
    /// Those of the inputs that may be left out: each stage that reads one holds its default.
    pub optional_inputs: Vec<String>,
    /// The model's outputs, in order, with any repeats.
    pub outputs: Vec<String>,
    /// The stages, in running order.
    pub stages: Vec<StageEntry>,
    /// Each stage's file and each file of external data, by name.
    pub files: BTreeMap<String, Fingerprint>,
    /// The data files of earlier splits that stay, because another model in the folder refers to them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub kept: BTreeMap<String, Fingerprint>,
}

/// One model among those of a split.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StageEntry {
    /// The name of its file, which lies beside the manifest.
    pub file: String,
    /// The backend whose partition it is; none for the host and in a pipeline.
    pub backend: Option<String>,
    /// Its inputs: those of the whole model, and outputs of earlier stages.
    pub inputs: Vec<String>,
    /// Its outputs: those of the whole model, and inputs of later stages.
    pub outputs: Vec<String>,
}

/// What tells a file from one that was changed or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fingerprint {
    /// Its size.
    pub bytes: u64,
    /// Its CRC-32, as zlib computes it.
    pub crc32: u32,
}

impl Manifest {
    /// The version of the format that is written.
    pub const VERSION: u32 = 1;
    /// The name of its file.
    pub const FILE: &str = "manifest.json";
}

impl Fingerprint {
    pub(super) fn of(path: &Path) -> io::Result<Self> {
        let mut file = BufReader::with_capacity(1 << 18, File::open(path)?);
        let (mut hasher, mut bytes) = (crc32fast::Hasher::new(), 0);
        while let block @ [_, ..] = file.fill_buf()? {
            SignalHold::check()?;
            let length = block.len();
            hasher.update(block);
            file.consume(length);
            bytes += length as u64;
        }
        Ok(Self { bytes, crc32: hasher.finalize() })
    }
}
