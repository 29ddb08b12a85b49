//! The tables of functions: the hooks that a plugin implements, and the host's functions that answer them.

use std::ffi::c_void;

use super::*;

/// A hook that is shown nothing.
pub type SubgraftHook = Option<unsafe extern "C" fn(self_: *mut c_void, call: *mut SubgraftCall)>;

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
    pub properties: Option<
        unsafe extern "C" fn(
            self_: *mut c_void,
            call: *mut SubgraftCall,
            options: SubgraftList<SubgraftOption>,
        ),
    >,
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
}

/// One call of a hook. The hook answers by passing it to the host's functions.
#[repr(C)]
pub struct SubgraftCall {
    pub host: *const SubgraftHost,
}

/// The host's functions. One that names hooks is an error in any other. The table outlives the plugin.
#[repr(C)]
pub struct SubgraftHost {
    pub header: SubgraftHeader,
    /// Any hook: reports an error. The first one counts.
    pub fail: unsafe extern "C" fn(call: *mut SubgraftCall, message: SubgraftText),
    /// subgraft_plugin: hands over the backend. The fields up to here are the same in every major version.
    pub set_backend: unsafe extern "C" fn(call: *mut SubgraftCall, backend: *const SubgraftBackend),
    /// properties: appends a pass.
    pub add_property: unsafe extern "C" fn(call: *mut SubgraftCall, property: *const SubgraftProperty),
    /// grouping.
    pub set_grouping: unsafe extern "C" fn(call: *mut SubgraftCall, grouping: *const SubgraftGrouping),
    /// limits.
    pub set_limits: unsafe extern "C" fn(call: *mut SubgraftCall, limits: *const SubgraftLimits),
    /// new_selector.
    pub set_selector: unsafe extern "C" fn(call: *mut SubgraftCall, selector: *const SubgraftSelector),
    /// supports, review, create_subgraph_node: says no, and why. NULL data means an unsupported operator.
    pub refuse: unsafe extern "C" fn(call: *mut SubgraftCall, reason: SubgraftText),
    /// lowering: gives the replacement, as a graph in Subgraft's text form.
    pub set_lowering: unsafe extern "C" fn(call: *mut SubgraftCall, graph: SubgraftText),
    /// filter: removes these nodes. review: gives only these back, for the reason given to `refuse`.
    pub trim: unsafe extern "C" fn(call: *mut SubgraftCall, nodes: SubgraftList<u32>),
    /// review: fuses nothing, and sets each attribute on the node at the same position.
    pub adjust: unsafe extern "C" fn(
        call: *mut SubgraftCall,
        nodes: SubgraftList<u32>,
        attributes: SubgraftList<SubgraftAttribute>,
    ),
    /// create_subgraph_node.
    pub set_node: unsafe extern "C" fn(call: *mut SubgraftCall, node: *const SubgraftFusedNode),
    /// connect_subgraph_outputs: says that `port` of the fused node carries `value`.
    pub connect: unsafe extern "C" fn(call: *mut SubgraftCall, value: u32, port: usize),
    /// connect_subgraph_outputs: says that `value` always equals `outer`.
    pub forward: unsafe extern "C" fn(call: *mut SubgraftCall, value: u32, outer: u32),
    /// connect_subgraph_inputs: appends an input of the subgraph, or SUBGRAFT_NONE to skip an operand.
    pub push_input: unsafe extern "C" fn(call: *mut SubgraftCall, value: u32),
    /// connect_subgraph_inputs: appends a new constant.
    pub push_constant:
        unsafe extern "C" fn(call: *mut SubgraftCall, name: SubgraftText, tensor: *const SubgraftTensor),
    /// post_partition: the partitioned graph, which lasts until the hook returns. It is flattened only if
    /// this is called. NULL means that an error has been reported.
    pub fetch_result: unsafe extern "C" fn(call: *mut SubgraftCall) -> *const SubgraftGraph,
    /// compile.
    pub set_kernel: unsafe extern "C" fn(call: *mut SubgraftCall, kernel: *const SubgraftKernel),
    /// run: gives an output its type and shape, and returns its aligned elements to fill. They last until
    /// `run` returns or writes that output again. NULL means that an error has been reported.
    pub write_output: unsafe extern "C" fn(
        call: *mut SubgraftCall,
        output: usize,
        elem: i32,
        dims: SubgraftList<i64>,
    ) -> *mut c_void,
    /// run: makes an output a tensor of strings. Here and below, false means that an error has been reported.
    pub write_strings: unsafe extern "C" fn(
        call: *mut SubgraftCall,
        output: usize,
        dims: SubgraftList<i64>,
        strings: SubgraftList<SubgraftText>,
    ) -> bool,
    /// run: makes an output the value that `handle` stands for, with no copy.
    pub write_handle:
        unsafe extern "C" fn(call: *mut SubgraftCall, output: usize, handle: *const c_void) -> bool,
    /// run: makes an output a value that only this backend's kernels can read. The host releases it, even
    /// after an error.
    pub write_private:
        unsafe extern "C" fn(call: *mut SubgraftCall, output: usize, value: SubgraftState) -> bool,
    /// run: calls `job` at least once, on up to `threads` threads at a time, and waits for every call. So one
    /// call must be able to do all the work. If `output` has no workers, there is one call, on this thread.
    pub run_job: unsafe extern "C" fn(
        call: *mut SubgraftCall,
        output: usize,
        threads: usize,
        job: Option<unsafe extern "C" fn(data: *mut c_void)>,
        data: *mut c_void,
    ) -> bool,
    /// Calls `receive` once, on this thread, with the items of a sequence or the keys and values of a map.
    /// An empty optional has none. If they cannot be read, the data of `error` is not NULL.
    pub read_items: unsafe extern "C" fn(
        handle: *const c_void,
        receive: Option<
            unsafe extern "C" fn(data: *mut c_void, items: SubgraftList<SubgraftArray>, error: SubgraftText),
        >,
        data: *mut c_void,
    ),
    /// A new handle for the same value, which lasts until it is given to `release_handle`.
    pub keep_handle: unsafe extern "C" fn(handle: *const c_void) -> *const c_void,
    pub release_handle: unsafe extern "C" fn(kept: *const c_void),
    /// properties, since 1.1: names options that the plugin reads, in any hook, whether they are set or not.
    /// A key that no backend reads is the user's mistake. `subgraft_option` calls this for you.
    pub declare_options:
        Option<unsafe extern "C" fn(call: *mut SubgraftCall, keys: SubgraftList<SubgraftText>)>,
}
