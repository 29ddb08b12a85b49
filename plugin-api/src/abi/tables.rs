//! The tables of the hooks that a plugin implements.

use std::ffi::c_void;

use super::*;

/// A hook that is shown nothing.
pub type SubgraftHook = Option<unsafe extern "C" fn(self_: *mut c_void, call: *mut SubgraftCall)>;

/// A hook that is shown the user's options.
pub type SubgraftOptionsHook = Option<
    unsafe extern "C" fn(self_: *mut c_void, call: *mut SubgraftCall, options: SubgraftList<SubgraftOption>),
>;

/// A hook that is shown a subgraph.
pub type SubgraftSubgraphHook = Option<
    unsafe extern "C" fn(self_: *mut c_void, call: *mut SubgraftCall, subgraph: *const SubgraftSubgraph),
>;

/// A hook that says yes or no to a node.
pub type SubgraftNodeHook = Option<
    unsafe extern "C" fn(
        self_: *mut c_void,
        call: *mut SubgraftCall,
        graph: *const SubgraftGraph,
        node: u32,
    ) -> bool,
>;

/// A hook that says yes or no to a neighbour of a subgraph's member.
pub type SubgraftNeighbourHook = Option<
    unsafe extern "C" fn(
        self_: *mut c_void,
        call: *mut SubgraftCall,
        graph: *const SubgraftGraph,
        member: u32,
        neighbour: u32,
    ) -> bool,
>;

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
    /// Required. Calls `add_property` for each pass of one plan, and `subgraft_option` for each option that
    /// the plugin knows, even one that it needs only later. It may be asked again.
    pub properties: SubgraftOptionsHook,
    /// Calls `set_kernel` for a partition that is to be run, and is asked once for each. With no kernel, the
    /// host stands in.
    pub compile: Option<
        unsafe extern "C" fn(
            self_: *mut c_void,
            call: *mut SubgraftCall,
            subgraph: *const SubgraftSubgraph,
            node: *const SubgraftFusedNode,
            options: SubgraftList<SubgraftOption>,
        ),
    >,
    /// Since 1.1. Calls `set_kernel` with the kernel that wrote `saved`, in place of `compile`. The bytes are
    /// whole, at any alignment, and from a compatible backend. They last as long as the kernel. There is no
    /// subgraph.
    pub load: Option<
        unsafe extern "C" fn(
            self_: *mut c_void,
            call: *mut SubgraftCall,
            saved: SubgraftList<u8>,
            options: SubgraftList<SubgraftOption>,
        ),
    >,
    /// Since 1.1. May call `set_compatibility`. The default is no version, and no free option.
    pub compatibility: SubgraftOptionsHook,
    /// Since 1.1. Whether its kernels gain only by fusing. Inside ONNX Runtime, it then leaves the nodes that
    /// ONNX Runtime fuses itself, or runs as fast alone.
    pub yields_to_host: bool,
}

/// One pass of a backend. Only `supports` is required.
///
/// The hooks up to `review` may be asked again, of a fresh property, for a plan that is compared and dropped.
/// The others are asked once, for the plan that is committed, so side effects belong in them.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftProperty {
    pub header: SubgraftHeader,
    pub state: SubgraftState,
    /// Called first, for the main graph and again for each body that is partitioned. If bridging then
    /// rewrites that graph, it is called once more.
    pub pre_partition: Option<
        unsafe extern "C" fn(self_: *mut c_void, call: *mut SubgraftCall, graph: *const SubgraftGraph),
    >,
    /// May call `set_grouping`. The default is merged.
    pub grouping: SubgraftHook,
    /// May call `set_limits`.
    pub limits: SubgraftHook,
    /// Whether the backend can run the node; `refuse` adds a reason. For a node that a rewrite proposes,
    /// the graph holds only that node and producers of its operands, under ids of their own.
    pub supports: SubgraftNodeHook,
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
    pub new_selector: SubgraftHook,
    /// Accepts the subgraph, unless it calls `refuse`, `trim` or `adjust`.
    pub review: SubgraftSubgraphHook,
    /// May call `set_node` or `refuse`. The default is a call of the subgraph.
    pub create_subgraph_node: SubgraftSubgraphHook,
    /// Calls `connect` or `forward` once for each output. If NULL, output i is port i.
    pub connect_subgraph_outputs: SubgraftSubgraphHook,
    /// Calls `push_input` or `push_constant` for each operand. If NULL, operand i is input i.
    pub connect_subgraph_inputs: SubgraftSubgraphHook,
    /// Called last. The host's `fetch_result` gives the graph as this property leaves it.
    pub post_partition: SubgraftHook,
}

/// Grows one subgraph from a seed. Only `select` is required.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SubgraftSelector {
    pub header: SubgraftHeader,
    pub state: SubgraftState,
    /// Whether to start at the node.
    pub select: SubgraftNodeHook,
    /// Whether to add a neighbour that feeds the member.
    pub select_input: SubgraftNeighbourHook,
    /// Whether to add a neighbour that the member feeds.
    pub select_output: SubgraftNeighbourHook,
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
    pub reset: SubgraftHook,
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
    /// Since 1.1. Whether it has taken in all its constant operands. They are then of kind NONE in `run`, and
    /// a compiled model leaves them out.
    pub owns_weights: bool,
    /// Since 1.1. Calls `write_saved` with what the backend's `load` needs, unless it cannot be saved.
    pub save: SubgraftHook,
}
