//! The plain data that hooks get and give, besides the graph.

use std::ffi::c_void;

use super::{SubgraftAttribute, SubgraftHeader, SubgraftList, SubgraftOp, SubgraftText};

pub const SUBGRAFT_STYLE_MERGED: u32 = 0;
pub const SUBGRAFT_STYLE_CONNECTED: u32 = 1;
pub const SUBGRAFT_STYLE_PATTERNS: u32 = 2;
/// The property must have `new_selector`.
pub const SUBGRAFT_STYLE_SELECTOR: u32 = 3;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftStep {
    pub capture: SubgraftText,
    /// An empty list matches any operator.
    pub ops: SubgraftList<SubgraftOp>,
    pub optional: bool,
}

/// A chain of nodes, from producer to reader.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftPattern {
    pub name: SubgraftText,
    pub steps: SubgraftList<SubgraftStep>,
}

/// Nodes that are never cut apart.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftUnit {
    pub leading: SubgraftList<SubgraftOp>,
    pub core: SubgraftPattern,
    pub trailing: SubgraftList<SubgraftOp>,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftGrouping {
    pub header: SubgraftHeader,
    /// A SUBGRAFT_STYLE_*.
    pub style: u32,
    pub patterns: SubgraftList<SubgraftPattern>,
    pub units: SubgraftList<SubgraftUnit>,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftLimit {
    pub is_set: bool,
    pub value: u64,
}

/// The rates by which a partition must save more time than it costs.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftGain {
    pub host_ops_per_second: f64,
    pub backend_ops_per_second: f64,
    pub launch_seconds: f64,
    pub transfer_bytes_per_second: f64,
}

/// What every partition must satisfy. A zeroed field asks nothing.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftLimits {
    pub header: SubgraftHeader,
    pub min_nodes: SubgraftLimit,
    pub max_nodes: SubgraftLimit,
    pub max_inputs: SubgraftLimit,
    pub max_outputs: SubgraftLimit,
    pub max_memory: SubgraftLimit,
    pub max_partitions: SubgraftLimit,
    /// The element types that may cross a boundary; any, if the data is NULL.
    pub boundary_types: SubgraftList<i32>,
    pub static_boundary: bool,
    /// Operators that do no work, so that a partition of nothing else is given up.
    pub no_ops: SubgraftList<SubgraftOp>,
    pub gain: *const SubgraftGain,
}

/// The node that replaces a subgraph.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftFusedNode {
    pub header: SubgraftHeader,
    /// NULL for a call of the subgraph, which needs no `opset` and no `ports`.
    pub op: *const SubgraftOp,
    pub opset: i64,
    pub ports: usize,
    pub attributes: SubgraftList<SubgraftAttribute>,
}

/// A skipped operand, a weight that the kernel owns, or an output whose type and shape are not planned.
pub const SUBGRAFT_ARRAY_NONE: u32 = 0;
pub const SUBGRAFT_ARRAY_TENSOR: u32 = 1;
/// An operand whose contents are what writing `output` starts with.
pub const SUBGRAFT_ARRAY_IN_PLACE: u32 = 2;
/// A tensor of `dims`, whose elements are `strings`.
pub const SUBGRAFT_ARRAY_STRINGS: u32 = 3;
/// A sequence, a map or an empty optional, for `read_items`.
pub const SUBGRAFT_ARRAY_CONTAINER: u32 = 4;
/// What a kernel of this backend gave to `write_private`, as `private_data`.
pub const SUBGRAFT_ARRAY_PRIVATE: u32 = 5;
/// A value that is private to another backend, and can only be passed on.
pub const SUBGRAFT_ARRAY_FOREIGN: u32 = 6;

/// One of the user's KEY=VALUE settings.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftOption {
    pub key: SubgraftText,
    pub value: SubgraftText,
}

/// An operand of a kernel: dense, row-major and aligned. For an output, only the planned type and shape,
/// and `has_workers`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftArray {
    /// A SUBGRAFT_ARRAY_*.
    pub kind: u32,
    pub elem: i32,
    pub dims: SubgraftList<i64>,
    pub bytes: SubgraftList<u8>,
    pub strings: SubgraftList<SubgraftText>,
    pub private_data: *mut c_void,
    /// Stands for the value, if it is of kind STRINGS or a later one. Otherwise NULL.
    pub handle: *const c_void,
    pub output: usize,
    /// Whether the host lends threads for this output, through `run_job`. Others would compete with them.
    pub has_workers: bool,
}

/// A subgraph as a serialized ONNX model of at most 2 GB, with its weights.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftOnnx {
    pub bytes: SubgraftList<u8>,
    /// For `keep_handle`, which makes the bytes last until `release_handle`.
    pub handle: *const c_void,
    /// Unless its data is NULL, why there is no model. That does not fail the hook.
    pub error: SubgraftText,
}

/// A hash of 128 bits, which is not cryptographic.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct SubgraftFingerprint {
    pub low: u64,
    pub high: u64,
}

/// An input and an output that may share memory.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftInPlace {
    pub input: usize,
    pub output: usize,
}
