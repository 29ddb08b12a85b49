//! What a plugin implements.

use std::ffi::c_void;

use super::{
    SubgraftCall, SubgraftFusedNode, SubgraftGraph, SubgraftHeader, SubgraftList, SubgraftState,
    SubgraftSubgraph, SubgraftText,
};

/// A skipped operand, or an output whose type and shape are not planned.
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

/// An input and an output that may share memory.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftInPlace {
    pub input: usize,
    pub output: usize,
}

/// Something that can take parts of a graph.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftBackend {
    pub header: SubgraftHeader,
    pub state: SubgraftState,
    /// ASCII letters, digits, `_`, `-` and `.`.
    pub name: SubgraftText,
    /// What users should know before they trust a result. The data may be NULL.
    pub caveat: SubgraftText,
    /// Whether the library must never be unloaded, as when threads that it starts outlive the backend.
    pub stays_loaded: bool,
    /// Required. Calls `add_property` for each pass of one run, and `subgraft_option` for each option that
    /// the plugin knows, even one that it needs only later.
    pub properties: Option<
        unsafe extern "C" fn(
            self_: *mut c_void,
            call: *mut SubgraftCall,
            options: SubgraftList<SubgraftOption>,
        ),
    >,
    /// Calls `set_kernel` for a partition that is to be run. With no kernel, the host stands in.
    pub compile: Option<
        unsafe extern "C" fn(
            self_: *mut c_void,
            call: *mut SubgraftCall,
            subgraph: *const SubgraftSubgraph,
            node: *const SubgraftFusedNode,
            options: SubgraftList<SubgraftOption>,
        ),
    >,
}

/// One pass of a backend. Only `supports` is required.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftProperty {
    pub header: SubgraftHeader,
    pub state: SubgraftState,
    /// Called first, for the main graph and again for each body that is partitioned.
    pub pre_partition: Option<
        unsafe extern "C" fn(self_: *mut c_void, call: *mut SubgraftCall, graph: *const SubgraftGraph),
    >,
    /// May call `set_grouping`. The default is merged.
    pub grouping: Option<unsafe extern "C" fn(self_: *mut c_void, call: *mut SubgraftCall)>,
    /// May call `set_limits`.
    pub limits: Option<unsafe extern "C" fn(self_: *mut c_void, call: *mut SubgraftCall)>,
    /// Whether the backend can run the node; `refuse` adds a reason. For a node that a rewrite proposes,
    /// the graph holds only that node and producers of its operands, under ids of their own.
    pub supports: Option<
        unsafe extern "C" fn(
            self_: *mut c_void,
            call: *mut SubgraftCall,
            graph: *const SubgraftGraph,
            node: u32,
        ) -> bool,
    >,
    /// May call `set_lowering` with a replacement for a node that is not supported. The graph may be as
    /// small as that of `supports`.
    pub lowering: Option<
        unsafe extern "C" fn(
            self_: *mut c_void,
            call: *mut SubgraftCall,
            graph: *const SubgraftGraph,
            node: u32,
        ),
    >,
    /// Calls `set_selector`, once for each seed.
    pub new_selector: Option<unsafe extern "C" fn(self_: *mut c_void, call: *mut SubgraftCall)>,
    /// Accepts the subgraph, unless it calls `refuse`, `trim` or `adjust`.
    pub review: Option<
        unsafe extern "C" fn(self_: *mut c_void, call: *mut SubgraftCall, subgraph: *const SubgraftSubgraph),
    >,
    /// May call `set_node` or `refuse`. The default is a call of the subgraph.
    pub create_subgraph_node: Option<
        unsafe extern "C" fn(self_: *mut c_void, call: *mut SubgraftCall, subgraph: *const SubgraftSubgraph),
    >,
    /// Calls `connect` or `forward` once for each output. If NULL, output i is port i.
    pub connect_subgraph_outputs: Option<
        unsafe extern "C" fn(self_: *mut c_void, call: *mut SubgraftCall, subgraph: *const SubgraftSubgraph),
    >,
    /// Calls `push_input` or `push_constant` for each operand. If NULL, operand i is input i.
    pub connect_subgraph_inputs: Option<
        unsafe extern "C" fn(self_: *mut c_void, call: *mut SubgraftCall, subgraph: *const SubgraftSubgraph),
    >,
    /// Called last. The host's `fetch_result` gives the graph as this property leaves it.
    pub post_partition: Option<unsafe extern "C" fn(self_: *mut c_void, call: *mut SubgraftCall)>,
}

/// Grows one subgraph from a seed. Only `select` is required.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftSelector {
    pub header: SubgraftHeader,
    pub state: SubgraftState,
    /// Whether to start at `seed`.
    pub select: Option<
        unsafe extern "C" fn(
            self_: *mut c_void,
            call: *mut SubgraftCall,
            graph: *const SubgraftGraph,
            seed: u32,
        ) -> bool,
    >,
    /// Whether to add `producer`, which feeds `member`.
    pub select_input: Option<
        unsafe extern "C" fn(
            self_: *mut c_void,
            call: *mut SubgraftCall,
            graph: *const SubgraftGraph,
            member: u32,
            producer: u32,
        ) -> bool,
    >,
    /// Whether to add `reader`, which `member` feeds.
    pub select_output: Option<
        unsafe extern "C" fn(
            self_: *mut c_void,
            call: *mut SubgraftCall,
            graph: *const SubgraftGraph,
            member: u32,
            reader: u32,
        ) -> bool,
    >,
    /// May `trim` the grown subgraph.
    pub filter: Option<
        unsafe extern "C" fn(
            self_: *mut c_void,
            call: *mut SubgraftCall,
            graph: *const SubgraftGraph,
            members: SubgraftList<u32>,
        ),
    >,
    /// Returns to the state just after `select`.
    pub reset: Option<unsafe extern "C" fn(self_: *mut c_void, call: *mut SubgraftCall)>,
    /// A number that later hooks find in the subgraph.
    pub token: Option<unsafe extern "C" fn(self_: *mut c_void, call: *mut SubgraftCall) -> u64>,
}

/// A compiled partition.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftKernel {
    pub header: SubgraftHeader,
    pub state: SubgraftState,
    pub in_place: SubgraftList<SubgraftInPlace>,
    /// Required. Gives every output with one of the host's `write_` functions.
    pub run: Option<
        unsafe extern "C" fn(
            self_: *mut c_void,
            call: *mut SubgraftCall,
            inputs: SubgraftList<SubgraftArray>,
            outputs: SubgraftList<SubgraftArray>,
        ),
    >,
}
