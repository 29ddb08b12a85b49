//! What the parent and the child say to each other.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Check;
use super::case::Case;
use super::generate::Link;

#[derive(Serialize, Deserialize)]
pub(super) enum Task {
    /// Load ONNX Runtime, and then the backend. This is the first task of each child.
    Load(Check),
    /// Ask whether the backend supports the only node.
    Probe(Case),
    Judge(Case),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    /// From here to the next reply, a crash or a hang is the backend's.
    Entering,
    Loaded {
        name: String,
        chains: Vec<Vec<Link>>,
    },
    /// The backend or ONNX Runtime cannot be had.
    Unavailable {
        message: String,
        is_usage: bool,
    },
    Supports(bool),
    /// ONNX Runtime does not run the original graph.
    Rejected,
    Passed(Coverage),
    Failed(Symptom),
}

/// What the backend was seen to get right.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Coverage {
    /// The number of its partitions that ran.
    pub partitions: usize,
    /// How many of them had a kernel. ONNX Runtime stood in for the others.
    pub kernels: usize,
    /// The operators in them.
    pub operators: BTreeSet<String>,
    /// The number of runs that it declined, with an error, for an empty tensor.
    pub declined: usize,
}

/// How a backend fails.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
pub enum Symptom {
    /// A result differs from ONNX Runtime's, in this way.
    #[error("gave a wrong result: {0}")]
    Wrong(String),
    /// A hook or a kernel gave this error.
    #[error("failed: {0}")]
    Error(String),
    /// Its process ended, with this status.
    #[error("crashed ({0})")]
    Crash(String),
    /// It gave no answer in time.
    #[error("hung")]
    Hang,
}
