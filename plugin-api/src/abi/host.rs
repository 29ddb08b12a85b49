//! The host's functions, with which a hook answers.

use std::ffi::c_void;

use super::*;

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
    /// compile, load.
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
    /// run: makes an output a value that only this backend's kernels can read. It may stand for a tensor only
    /// if `may_be_private` says so. The host releases it, even after an error.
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
    pub declare_options: unsafe extern "C" fn(call: *mut SubgraftCall, keys: SubgraftList<SubgraftText>),
    /// compatibility, since 1.1: a kernel loads only in the `version` that saved it, and with the same value of
    /// each option that the plugin reads, except `threads` and the `free_options`.
    pub set_compatibility: unsafe extern "C" fn(
        call: *mut SubgraftCall,
        version: SubgraftText,
        free_options: SubgraftList<SubgraftText>,
    ),
    /// save, since 1.1: appends `bytes` to what is saved.
    pub write_saved: unsafe extern "C" fn(call: *mut SubgraftCall, bytes: SubgraftList<u8>),
    /// run, since 1.1: whether only this backend's kernels will read the output, so that a tensor may stay on
    /// the device, through `write_private`.
    pub may_be_private: unsafe extern "C" fn(call: *mut SubgraftCall, output: usize) -> bool,
    /// A hook with a subgraph, since 1.1: calls `receive` once, on this thread, with the subgraph as an ONNX
    /// model. Its inputs are those of the subgraph that are not constants, and its outputs are the subgraph's,
    /// both in order.
    pub read_onnx: unsafe extern "C" fn(
        call: *mut SubgraftCall,
        receive: Option<unsafe extern "C" fn(data: *mut c_void, model: *const SubgraftOnnx)>,
        data: *mut c_void,
    ),
    /// A hook with a subgraph, since 1.1: a key for caches, which is the same in every process. It hashes the
    /// operators, attributes, wiring, types and weights, but no name. Zero means that an error has been reported.
    pub fingerprint: unsafe extern "C" fn(call: *mut SubgraftCall) -> SubgraftFingerprint,
    /// A hook with a subgraph, since 1.1: the length that planning assumes for an axis. A run may have another.
    pub planned_length: unsafe extern "C" fn(call: *mut SubgraftCall, dim: *const SubgraftDim) -> u64,
    /// Any hook, since 1.1: ONNX's default for an attribute, which lasts until the hook returns, or NULL.
    /// `subgraft_attribute_or_default` calls this for you.
    pub default_attribute: unsafe extern "C" fn(
        call: *mut SubgraftCall,
        op: SubgraftOp,
        opset: i64,
        name: SubgraftText,
    ) -> *const SubgraftAttribute,
}
