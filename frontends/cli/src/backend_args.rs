//! `--backend` and `--ops`, which every command that partitions takes.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::{ArgMatches, Args};
use subgraft_driver::BackendChoice;

/// The id of the group of both flags, of which one is required.
pub(crate) const GROUP: &str = "backends";

#[derive(Args)]
#[group(id = GROUP, required = true)]
pub(crate) struct BackendFlags {
    /// A built-in backend, a capability file in JSON or TOML, or a plugin. Repeat it for several backends, in priority order
    #[arg(long, value_name = "NAME|FILE")]
    backend: Vec<PathBuf>,

    /// A backend named `ops` that supports these operators, such as Conv,Relu,com.microsoft:Gelu
    #[arg(long, value_name = "OP,...", value_delimiter = ',')]
    ops: Vec<String>,
}

impl BackendFlags {
    /// The backends in priority order, which is their order on the command line.
    pub(crate) fn choices(self, matches: &ArgMatches) -> Result<Vec<BackendChoice>, clap::Error> {
        let Self { backend, mut ops } = self;
        let mut choices: Vec<_> = backend.into_iter().map(BackendChoice::Named).collect();
        if let Some(position) = matches.index_of("ops") {
            ops.retain(|op| !op.trim().is_empty());
            if ops.is_empty() {
                return Err(clap::Error::raw(ErrorKind::InvalidValue, "--ops names no operator"));
            }
            let files = matches.indices_of("backend").into_iter().flatten();
            choices.insert(files.filter(|&file| file < position).count(), BackendChoice::Ops(ops));
        }
        Ok(choices)
    }
}

/// Undoes the shell's splitting of an unquoted `--ops Conv, Relu`.
pub(crate) fn rejoin_ops(words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut joined: Vec<OsString> = Vec::new();
    for word in words {
        let continues_list = match joined.as_slice() {
            [.., flag, last] if last.as_encoded_bytes().ends_with(b",") => {
                flag == "--ops" || last.as_encoded_bytes().starts_with(b"--ops=")
            }
            _ => false,
        };
        let is_operator = || !word.as_encoded_bytes().starts_with(b"-") && !Path::new(&word).is_file();
        match joined.last_mut() {
            Some(list) if continues_list && is_operator() => list.push(word),
            _ => joined.push(word),
        }
    }
    joined
}
