//! Why a job fails.

use std::error::Error as _;
use std::path::PathBuf;

use subgraft::format::{mxnet, onnx};
use subgraft::infer::UnknownDim;
use subgraft_backends::BUILTINS;
use subgraft_backends::capability::{FileError, SpellingError};

/// Why a job failed. The message is complete: it includes its causes.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// What was given as a backend names none.
    #[error("unknown backend `{}`; give {}a capability file, whose name ends in .json or .toml, or a plugin, whose name ends in .{}", .0.display(), builtins(), std::env::consts::DLL_EXTENSION)]
    UnknownBackend(PathBuf),
    /// A list of operators is misspelled.
    #[error(transparent)]
    Ops(SpellingError),
    /// A capability file cannot be read, or has a mistake.
    #[error("in the capability file `{}`: {}", .0.display(), .1)]
    File(PathBuf, Box<FileError>),
    /// A capability file's operators are misspelled.
    #[error("in the capability file `{}`: {}", .0.display(), .1)]
    FileOps(PathBuf, SpellingError),
    /// A plugin cannot be loaded.
    #[error(transparent)]
    Plugin(#[from] subgraft_plugin::LoadError),
    /// A provider cannot be loaded, or does not work with its options.
    #[error("cannot use the provider `{}`: {}", .0.display(), .1)]
    Provider(PathBuf, String),
    /// ONNX Runtime refuses the model, so no provider can be asked about it.
    #[error("ONNX Runtime does not load the model, even without a provider: {0}")]
    Unloadable(String),
    /// A size is given to a dimension that the model does not have.
    #[error(transparent)]
    Dim(#[from] UnknownDim),
    /// An option is given that no backend reads.
    #[error("none of the chosen backends has an option `{}`", .0.escape_debug())]
    UnknownOption(String),
    /// No partition could have an allowed number of nodes.
    #[error("a partition cannot have at least {min} nodes and at most {max}")]
    NodeRange {
        /// The fewest nodes.
        min: usize,
        /// The most nodes.
        max: usize,
    },
    /// A model cannot be read or written.
    #[error(transparent)]
    Onnx(#[from] onnx::Error),
    /// An MXNet symbol cannot be read or written.
    #[error(transparent)]
    Mxnet(#[from] mxnet::Error),
    /// Something that only ONNX allows is asked of an MXNet symbol.
    #[error("{0} needs an ONNX model, and this is an MXNet symbol")]
    NeedsOnnx(String),
    /// The result's name suggests another format than the model's.
    #[error("cannot write `{}`: a model keeps its format, and .json is for MXNet, .onnx for ONNX", .0.display())]
    OtherFormat(PathBuf),
    /// A file of arrays cannot be read.
    #[error("cannot read `{}`: {}", .0.display(), .1)]
    ReadArrays(PathBuf, subgraft::HookError),
    /// A file of arrays cannot be written.
    #[error("cannot write `{}`: {}", .0.display(), .1)]
    WriteArrays(PathBuf, std::io::Error),
    /// A report cannot be written.
    #[error("cannot write `{}`: {}", .0.display(), .1)]
    WriteReport(PathBuf, std::io::Error),
    /// An output would replace a file that the job reads, or another that it writes.
    #[error("the output would replace `{}`, which this job also uses; give it a file of its own", .0.display())]
    WouldReplace(PathBuf),
    /// The node to explain is not in the report.
    #[error(
        "the report has no node `{name}`; {}",
        hint(
            similar,
            "it lists all but constants, and the bodies of control flow that a backend takes whole"
        )
    )]
    UnknownNode {
        /// The name that was asked for.
        name: String,
        /// The nearest names in the report.
        similar: Vec<String>,
    },
    /// A split cannot be written to a folder.
    #[error("cannot write to `{}`: {}", .0.display(), .1)]
    WriteSplit(PathBuf, std::io::Error),
    /// A model cannot be cut into the pipeline that is wanted.
    #[error(transparent)]
    Pipeline(#[from] subgraft::PipelineError),
    /// A model cannot be cut at the values that are given.
    #[error(transparent)]
    Cut(#[from] subgraft::CutError),
    /// Two arrays are given for one input.
    #[error("the input `{0}` is given twice")]
    RepeatedInput(String),
    /// A program could not be made, loaded or run.
    #[error("{0}{cause}", cause = .0.source().map(|cause| format!(": {cause}")).unwrap_or_default())]
    Run(#[from] subgraft::runtime::RunError),
    /// No value can be generated for an input.
    #[error("cannot generate the input {0}: {1}; give the model's inputs with --inputs")]
    Generate(String, subgraft::HookError),
    /// The original model does not run, so there is nothing to compare with.
    #[error("the original model does not run on these inputs: {0}")]
    Reference(subgraft::HookError),
    /// A call cannot be compared with the reference.
    #[error(
        "{call} cannot be verified: its results depend on {node}, which draws random numbers\nonly partitions without such a node can be; --exclude keeps it out of them"
    )]
    Random {
        /// The call's name.
        call: String,
        /// The random node.
        node: String,
    },
    /// A failure that a front end or a check of a backend has put into words.
    #[error("{message}")]
    #[doc(hidden)]
    Worded { message: String, is_usage: bool },
    /// Partitioning failed.
    #[error("{0}{cause}", cause = .0.source().map(|cause| format!(": {cause}")).unwrap_or_default())]
    Partition(#[from] subgraft::Error),
}

fn builtins() -> String {
    BUILTINS.iter().map(|builtin| format!("`{}` or ", builtin.name)).collect()
}

pub(crate) fn hint(similar: &[String], otherwise: &str) -> String {
    match similar {
        [] => otherwise.into(),
        _ => format!("did you mean `{}`?", similar.join("` or `")),
    }
}

impl Error {
    /// A failure that is not the request's fault.
    #[doc(hidden)]
    pub fn worded(message: impl Into<String>) -> Self {
        Self::Worded { message: message.into(), is_usage: false }
    }

    /// Whether the request itself is at fault, and not a file or a backend.
    pub fn is_usage(&self) -> bool {
        use subgraft::Error::{NoSuchBackend, NoSuchNode};
        matches!(
            self,
            Self::UnknownBackend(_)
                | Self::Ops(_)
                | Self::NeedsOnnx(_)
                | Self::OtherFormat(_)
                | Self::Dim(_)
                | Self::WouldReplace(_)
                | Self::UnknownNode { .. }
                | Self::Cut(_)
                | Self::Worded { is_usage: true, .. }
                | Self::UnknownOption(_)
                | Self::NodeRange { .. }
                | Self::Partition(NoSuchBackend { .. } | NoSuchNode(_))
        )
    }
}
