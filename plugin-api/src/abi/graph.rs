//! A graph as flat, borrowed arrays.

use std::ffi::c_void;

use super::{SubgraftHeader, SubgraftList, SubgraftState, SubgraftText};

pub const SUBGRAFT_DIM_UNKNOWN: u32 = 0;
/// `value` is the length.
pub const SUBGRAFT_DIM_FIXED: u32 = 1;
/// A symbol that the model calls `name`. Two of one name are the same length only if `value` agrees too.
pub const SUBGRAFT_DIM_NAMED: u32 = 2;
/// A symbol that inference made, numbered `value`.
pub const SUBGRAFT_DIM_FRESH: u32 = 3;
/// This and the kinds after it fold `operands` from the left.
pub const SUBGRAFT_DIM_ADD: u32 = 4;
pub const SUBGRAFT_DIM_MUL: u32 = 5;
pub const SUBGRAFT_DIM_FLOOR_DIV: u32 = 6;
pub const SUBGRAFT_DIM_MIN: u32 = 7;
pub const SUBGRAFT_DIM_MAX: u32 = 8;
/// a == 1 ? b : a
pub const SUBGRAFT_DIM_BROADCAST: u32 = 9;
/// a == 0 ? b : a
pub const SUBGRAFT_DIM_OR: u32 = 10;

pub const SUBGRAFT_TYPE_UNKNOWN: u32 = 0;
/// A tensor of `elem` and `dims`.
pub const SUBGRAFT_TYPE_TENSOR: u32 = 1;
/// A tensor of `elem`, whose rank is not known.
pub const SUBGRAFT_TYPE_UNRANKED: u32 = 2;
/// Any number of `item`.
pub const SUBGRAFT_TYPE_SEQUENCE: u32 = 3;
/// One `item`, or none.
pub const SUBGRAFT_TYPE_OPTIONAL: u32 = 4;
pub const SUBGRAFT_TYPE_OPAQUE: u32 = 5;

pub const SUBGRAFT_ATTR_OPAQUE: u32 = 0;
pub const SUBGRAFT_ATTR_INT: u32 = 1;
pub const SUBGRAFT_ATTR_INTS: u32 = 2;
pub const SUBGRAFT_ATTR_FLOAT: u32 = 3;
pub const SUBGRAFT_ATTR_FLOATS: u32 = 4;
pub const SUBGRAFT_ATTR_STRING: u32 = 5;
pub const SUBGRAFT_ATTR_STRINGS: u32 = 6;
pub const SUBGRAFT_ATTR_GRAPH: u32 = 7;
pub const SUBGRAFT_ATTR_GRAPHS: u32 = 8;
pub const SUBGRAFT_ATTR_TENSOR: u32 = 9;
pub const SUBGRAFT_ATTR_TYPE: u32 = 10;
/// In a function, the caller's attribute that `strings` names.
pub const SUBGRAFT_ATTR_REFERENCE: u32 = 11;

/// The caller gives the value, or may override what is stored.
pub const SUBGRAFT_SOURCE_INPUT: u8 = 0;
pub const SUBGRAFT_SOURCE_INITIALIZER: u8 = 1;
/// The value belongs to an enclosing graph.
pub const SUBGRAFT_SOURCE_CAPTURE: u8 = 2;
pub const SUBGRAFT_SOURCE_NODE: u8 = 3;

/// The length of an axis.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftDim {
    /// A SUBGRAFT_DIM_*.
    pub kind: u32,
    pub value: i64,
    pub name: SubgraftText,
    pub operands: *const SubgraftDim,
    pub operand_count: usize,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftType {
    /// A SUBGRAFT_TYPE_*.
    pub kind: u32,
    /// Here and everywhere, a code of ONNX's TensorProto.DataType: 1 is float, and 0 is not known.
    pub elem: i32,
    pub dims: SubgraftList<SubgraftDim>,
    pub item: *const SubgraftType,
}

/// Reaches the data of a tensor through its `owner`, from any thread.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftTensorAccess {
    /// The data, which lives as long as the owner. It is NULL for strings, sparse tensors and broken data.
    pub read: unsafe extern "C" fn(owner: *const c_void) -> SubgraftList<u8>,
    /// A new owner of the same data and dims, which lives until it is given to `release`.
    pub retain: unsafe extern "C" fn(owner: *const c_void) -> *const c_void,
    pub release: unsafe extern "C" fn(owner: *const c_void),
}

/// A constant: row-major, little-endian, at any alignment. Read it with subgraft_tensor_bytes.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftTensor {
    pub elem: i32,
    pub dims: SubgraftList<i64>,
    /// The data, where `access` is NULL, as in a tensor that a plugin makes.
    pub bytes: SubgraftList<u8>,
    /// Lives as long as the process.
    pub access: *const SubgraftTensorAccess,
    pub owner: *const c_void,
}

/// A parameter of a node. A single number, string or graph is a list of one.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftAttribute {
    pub name: SubgraftText,
    /// A SUBGRAFT_ATTR_*, which tells the field that is set.
    pub kind: u32,
    pub ints: SubgraftList<i64>,
    pub floats: SubgraftList<f32>,
    pub strings: SubgraftList<SubgraftText>,
    pub tensor: *const SubgraftTensor,
    pub ty: *const SubgraftType,
    pub graphs: *const *const SubgraftGraph,
    pub graph_count: usize,
}

/// An operator. The standard domain is empty.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftOp {
    pub domain: SubgraftText,
    pub name: SubgraftText,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftOpset {
    pub domain: SubgraftText,
    pub version: i64,
}

/// The items of one of a graph's pools from `start` up to, but without, `end`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftSpan {
    pub start: u32,
    pub end: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftValue {
    /// In the graph's `names`.
    pub name: SubgraftSpan,
    /// In `types`.
    pub ty: u32,
    /// In `tensors`: the contents of a constant, the default of an input, or SUBGRAFT_NONE.
    pub stored: u32,
    /// In `elements`: what inference knows of a small tensor of whole numbers, or SUBGRAFT_NONE.
    pub elements: u32,
    /// The node that computes it, or SUBGRAFT_NONE.
    pub producer: u32,
    /// A SUBGRAFT_SOURCE_*.
    pub source: u8,
    /// Whether the name is only a hint, and may be shared.
    pub has_generated_name: bool,
}

/// What a fused node stands for.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftFusion {
    /// The position of its backend, in priority order.
    pub backend: u32,
    pub is_call: bool,
    pub members: SubgraftList<u32>,
    pub inputs: SubgraftList<u32>,
    pub outputs: SubgraftList<u32>,
}

/// What few nodes have: ordering edges, and members.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftLinks {
    pub node: u32,
    /// Nodes that must run first, although this one reads nothing of theirs.
    pub after: SubgraftList<u32>,
    /// NULL unless partitioning made the node.
    pub fusion: *const SubgraftFusion,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftNode {
    /// In the graph's `ops`.
    pub op: u32,
    /// In `names`.
    pub name: SubgraftSpan,
    /// In `slots`. Between the inputs and the outputs is the outer value behind each capture of each body.
    pub inputs: SubgraftSpan,
    pub outputs: SubgraftSpan,
    /// In `attributes`.
    pub attributes: SubgraftSpan,
    /// The fused node that took this one, or SUBGRAFT_NONE.
    pub owner: u32,
    /// The node of which this one is a copy, or SUBGRAFT_NONE.
    pub original: u32,
}

/// The constants of a graph. Most hooks read few of them, so each is described only on request.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftTensors {
    pub data: *const c_void,
    pub len: usize,
    /// The result lasts as long as the graph.
    pub get: unsafe extern "C" fn(data: *const c_void, index: usize) -> SubgraftTensor,
}

/// A graph. An id is a position in `nodes` or `values`, which refer to the pools by position. The functions
/// at the end of this file look those up.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftGraph {
    pub header: SubgraftHeader,
    pub name: SubgraftText,
    pub opsets: SubgraftList<SubgraftOpset>,
    pub nodes: SubgraftList<SubgraftNode>,
    pub values: SubgraftList<SubgraftValue>,
    /// The nodes that run, in order. Members of fused nodes are not listed.
    pub schedule: SubgraftList<u32>,
    pub inputs: SubgraftList<u32>,
    pub outputs: SubgraftList<u32>,
    pub initializers: SubgraftList<u32>,
    pub captures: SubgraftList<u32>,
    /// For the nodes that have any, in order of their ids.
    pub links: SubgraftList<SubgraftLinks>,
    /// This and the lists after it are the pools. They may hold items that nothing refers to.
    pub names: SubgraftText,
    /// Value ids. An omitted optional slot is SUBGRAFT_NONE.
    pub slots: SubgraftList<u32>,
    pub ops: SubgraftList<SubgraftOp>,
    pub attributes: SubgraftList<SubgraftAttribute>,
    pub types: SubgraftList<SubgraftType>,
    pub elements: SubgraftList<SubgraftList<SubgraftDim>>,
    pub tensors: SubgraftTensors,
    /// Starts zeroed, for whatever the plugin derives from this graph, and is released just before the
    /// graph is. It is NULL in a graph that an attribute holds.
    pub cache: *mut SubgraftState,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftCapture {
    pub name: SubgraftText,
    pub node: u32,
}

/// The length that planning assumes for every axis called `name`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftSize {
    pub name: SubgraftText,
    pub length: u64,
}

/// A group of nodes, with exactly one port for each value that crosses its boundary.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftSubgraph {
    pub header: SubgraftHeader,
    pub graph: *const SubgraftGraph,
    pub index: usize,
    /// In running order.
    pub nodes: SubgraftList<u32>,
    /// Distinct outside values, constants too, in order of first use.
    pub inputs: SubgraftList<u32>,
    /// Distinct escaping values, in order of definition.
    pub outputs: SubgraftList<u32>,
    /// The name of the pattern that matched; its data is NULL if none did.
    pub pattern: SubgraftText,
    pub captures: SubgraftList<SubgraftCapture>,
    /// The token of the selector that grew it, or 0.
    pub token: u64,
    /// Since 1.1. In `compile`, the outputs that only partitions of this backend read. It is a forecast, since
    /// one of those may yet fail to compile: `may_be_private` tells the truth.
    pub private_outputs: SubgraftList<u32>,
    /// Since 1.1. The named dimensions that were given a size. `planned_length` also estimates the others.
    pub sizes: SubgraftList<SubgraftSize>,
}
