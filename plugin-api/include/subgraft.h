// Subgraft's plugin ABI. Generated from plugin-api/src/abi: do not edit.
//
// A plugin is a shared library that defines subgraft_plugin, which is declared at the end.
//
// Versions
//   A struct that starts with a SubgraftHeader grows only at its end, and a zeroed new field keeps the old
//   behaviour. Other structs never change. A host loads any plugin of its own major version. Before you use
//   a field that is newer than 1.0, check the header's size. Treat a kind that you do not know as unknown.
//   A host of 1.0 never calls a newer hook, and passes weights even to a kernel that owns them.
//
// Lifetimes
//   - A hook's arguments, and all that they point to, last until the hook returns. A graph stays
//     where it is, unchanged, until its `cache` is released.
//   - To keep a weight longer, get an owner of your own from access->retain, and give it to
//     access->release when done. The weight's bytes and dims last until then.
//   - What read_items and read_onnx give, handles too, lasts until `receive` returns.
//   - To keep a kernel's operand, an item or a model longer, call keep_handle. Release the new handle no later than
//     the kernel or private value that holds it.
//   - A private value may outlive every kernel. The backend and the library stay until it is released.
//   - The host copies what is passed to its functions, tables too, so all of it may be on the stack.
//   - The host releases each SubgraftState once: a selector before its property, and properties, kernels
//     and graph caches before the backend. Then it unloads the library, unless the backend has set
//     `stays_loaded`. The state of a table whose header it refuses is never released.
//   - A library that is loaded twice gets two calls of subgraft_plugin, and shares its globals.
//
// Threads
//   - The hooks of a backend or a kernel may be called from several threads at once.
//   - The hooks of a property and its selectors are called on the thread that called `properties`. Any
//     thread may read their arguments until they return.
//   - A backend or a kernel may be released on any thread.
//   - A private value may be read by several runs at once, and released on any thread.
//   - Any thread may use a handle, and several at once: read_items, keep_handle and release_handle need
//     no hook to be running.
//   - Use a SubgraftCall only on the thread of its hook, and never in a job of run_job.
//   - Never unwind or longjmp out of a hook, a job or any other function that the host calls.

#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct SubgraftCall;
struct SubgraftGraph;

// Changes when old plugins stop working.
#define SUBGRAFT_MAJOR 1

// Changes when a table grows.
#define SUBGRAFT_MINOR 1

// No node or value.
#define SUBGRAFT_NONE 4294967295

#define SUBGRAFT_STYLE_MERGED 0

#define SUBGRAFT_STYLE_CONNECTED 1

#define SUBGRAFT_STYLE_PATTERNS 2

// The property must have `new_selector`.
#define SUBGRAFT_STYLE_SELECTOR 3

// A skipped operand, a weight that the kernel owns, or an output whose type and shape are not planned.
#define SUBGRAFT_ARRAY_NONE 0

#define SUBGRAFT_ARRAY_TENSOR 1

// An operand whose contents are what writing `output` starts with.
#define SUBGRAFT_ARRAY_IN_PLACE 2

// A tensor of `dims`, whose elements are `strings`.
#define SUBGRAFT_ARRAY_STRINGS 3

// A sequence, a map or an empty optional, for `read_items`.
#define SUBGRAFT_ARRAY_CONTAINER 4

// What a kernel of this backend gave to `write_private`, as `private_data`.
#define SUBGRAFT_ARRAY_PRIVATE 5

// A value that is private to another backend, and can only be passed on.
#define SUBGRAFT_ARRAY_FOREIGN 6

#define SUBGRAFT_DIM_UNKNOWN 0

// `value` is the length.
#define SUBGRAFT_DIM_FIXED 1

// A symbol that the model calls `name`. Two of one name are the same length only if `value` agrees too.
#define SUBGRAFT_DIM_NAMED 2

// A symbol that inference made, numbered `value`.
#define SUBGRAFT_DIM_FRESH 3

// This and the kinds after it fold `operands` from the left.
#define SUBGRAFT_DIM_ADD 4

#define SUBGRAFT_DIM_MUL 5

#define SUBGRAFT_DIM_FLOOR_DIV 6

#define SUBGRAFT_DIM_MIN 7

#define SUBGRAFT_DIM_MAX 8

// a == 1 ? b : a
#define SUBGRAFT_DIM_BROADCAST 9

// a == 0 ? b : a
#define SUBGRAFT_DIM_OR 10

#define SUBGRAFT_TYPE_UNKNOWN 0

// A tensor of `elem` and `dims`.
#define SUBGRAFT_TYPE_TENSOR 1

// A tensor of `elem`, whose rank is not known.
#define SUBGRAFT_TYPE_UNRANKED 2

// Any number of `item`.
#define SUBGRAFT_TYPE_SEQUENCE 3

// One `item`, or none.
#define SUBGRAFT_TYPE_OPTIONAL 4

#define SUBGRAFT_TYPE_OPAQUE 5

#define SUBGRAFT_ATTR_OPAQUE 0

#define SUBGRAFT_ATTR_INT 1

#define SUBGRAFT_ATTR_INTS 2

#define SUBGRAFT_ATTR_FLOAT 3

#define SUBGRAFT_ATTR_FLOATS 4

#define SUBGRAFT_ATTR_STRING 5

#define SUBGRAFT_ATTR_STRINGS 6

#define SUBGRAFT_ATTR_GRAPH 7

#define SUBGRAFT_ATTR_GRAPHS 8

#define SUBGRAFT_ATTR_TENSOR 9

#define SUBGRAFT_ATTR_TYPE 10

// In a function, the caller's attribute that `strings` names.
#define SUBGRAFT_ATTR_REFERENCE 11

// The caller gives the value, or may override what is stored.
#define SUBGRAFT_SOURCE_INPUT 0

#define SUBGRAFT_SOURCE_INITIALIZER 1

// The value belongs to an enclosing graph.
#define SUBGRAFT_SOURCE_CAPTURE 2

#define SUBGRAFT_SOURCE_NODE 3

// Heads each struct that may grow. Fill it with SUBGRAFT_HEADER(the struct's type).
typedef struct SubgraftHeader {
    uint32_t size;
    uint16_t major;
    uint16_t minor;
} SubgraftHeader;

// Borrowed UTF-8 with no terminator. A string attribute may hold any bytes.
typedef struct SubgraftText {
    const char *data;
    size_t len;
} SubgraftText;

// Something of the plugin's own, which its hooks get as `self`.
typedef struct SubgraftState {
    void *data;
    // Called once, after the last use of `data`. May be NULL.
    void (*release)(void *data);
} SubgraftState;

// One of the user's KEY=VALUE settings.
typedef struct SubgraftOption {
    struct SubgraftText key;
    struct SubgraftText value;
} SubgraftOption;

// A borrowed array.
typedef struct SubgraftList_SubgraftOption {
    const struct SubgraftOption *data;
    size_t len;
} SubgraftList_SubgraftOption;

// A hook that is shown the user's options.
typedef void (*SubgraftOptionsHook)(void *self_,
                                    struct SubgraftCall *call,
                                    struct SubgraftList_SubgraftOption options);

typedef struct SubgraftOpset {
    struct SubgraftText domain;
    int64_t version;
} SubgraftOpset;

// A borrowed array.
typedef struct SubgraftList_SubgraftOpset {
    const struct SubgraftOpset *data;
    size_t len;
} SubgraftList_SubgraftOpset;

// The items of one of a graph's pools from `start` up to, but without, `end`.
typedef struct SubgraftSpan {
    uint32_t start;
    uint32_t end;
} SubgraftSpan;

typedef struct SubgraftNode {
    // In the graph's `ops`.
    uint32_t op;
    // In `names`.
    struct SubgraftSpan name;
    // In `slots`. Between the inputs and the outputs is the outer value behind each capture of each body.
    struct SubgraftSpan inputs;
    struct SubgraftSpan outputs;
    // In `attributes`.
    struct SubgraftSpan attributes;
    // The fused node that took this one, or SUBGRAFT_NONE.
    uint32_t owner;
    // The node of which this one is a copy, or SUBGRAFT_NONE.
    uint32_t original;
} SubgraftNode;

// A borrowed array.
typedef struct SubgraftList_SubgraftNode {
    const struct SubgraftNode *data;
    size_t len;
} SubgraftList_SubgraftNode;

typedef struct SubgraftValue {
    // In the graph's `names`.
    struct SubgraftSpan name;
    // In `types`.
    uint32_t ty;
    // In `tensors`: the contents of a constant, the default of an input, or SUBGRAFT_NONE.
    uint32_t stored;
    // In `elements`: what inference knows of a small tensor of whole numbers, or SUBGRAFT_NONE.
    uint32_t elements;
    // The node that computes it, or SUBGRAFT_NONE.
    uint32_t producer;
    // A SUBGRAFT_SOURCE_*.
    uint8_t source;
    // Whether the name is only a hint, and may be shared.
    bool has_generated_name;
} SubgraftValue;

// A borrowed array.
typedef struct SubgraftList_SubgraftValue {
    const struct SubgraftValue *data;
    size_t len;
} SubgraftList_SubgraftValue;

// A borrowed array.
typedef struct SubgraftList_u32 {
    const uint32_t *data;
    size_t len;
} SubgraftList_u32;

// What a fused node stands for.
typedef struct SubgraftFusion {
    // The position of its backend, in priority order.
    uint32_t backend;
    bool is_call;
    struct SubgraftList_u32 members;
    struct SubgraftList_u32 inputs;
    struct SubgraftList_u32 outputs;
} SubgraftFusion;

// What few nodes have: ordering edges, and members.
typedef struct SubgraftLinks {
    uint32_t node;
    // Nodes that must run first, although this one reads nothing of theirs.
    struct SubgraftList_u32 after;
    // NULL unless partitioning made the node.
    const struct SubgraftFusion *fusion;
} SubgraftLinks;

// A borrowed array.
typedef struct SubgraftList_SubgraftLinks {
    const struct SubgraftLinks *data;
    size_t len;
} SubgraftList_SubgraftLinks;

// An operator. The standard domain is empty.
typedef struct SubgraftOp {
    struct SubgraftText domain;
    struct SubgraftText name;
} SubgraftOp;

// A borrowed array.
typedef struct SubgraftList_SubgraftOp {
    const struct SubgraftOp *data;
    size_t len;
} SubgraftList_SubgraftOp;

// A borrowed array.
typedef struct SubgraftList_i64 {
    const int64_t *data;
    size_t len;
} SubgraftList_i64;

// A borrowed array.
typedef struct SubgraftList_f32 {
    const float *data;
    size_t len;
} SubgraftList_f32;

// A borrowed array.
typedef struct SubgraftList_SubgraftText {
    const struct SubgraftText *data;
    size_t len;
} SubgraftList_SubgraftText;

// A borrowed array.
typedef struct SubgraftList_u8 {
    const uint8_t *data;
    size_t len;
} SubgraftList_u8;

// Reaches the data of a tensor through its `owner`, from any thread.
typedef struct SubgraftTensorAccess {
    // The data, which lives as long as the owner. It is NULL for strings, sparse tensors and broken data.
    struct SubgraftList_u8 (*read)(const void *owner);
    // A new owner of the same data and dims, which lives until it is given to `release`.
    const void *(*retain)(const void *owner);
    void (*release)(const void *owner);
} SubgraftTensorAccess;

// A constant: row-major, little-endian, at any alignment. Read it with subgraft_tensor_bytes.
typedef struct SubgraftTensor {
    int32_t elem;
    struct SubgraftList_i64 dims;
    // The data, where `access` is NULL, as in a tensor that a plugin makes.
    struct SubgraftList_u8 bytes;
    // Lives as long as the process.
    const struct SubgraftTensorAccess *access;
    const void *owner;
} SubgraftTensor;

// The length of an axis.
typedef struct SubgraftDim {
    // A SUBGRAFT_DIM_*.
    uint32_t kind;
    int64_t value;
    struct SubgraftText name;
    const struct SubgraftDim *operands;
    size_t operand_count;
} SubgraftDim;

// A borrowed array.
typedef struct SubgraftList_SubgraftDim {
    const struct SubgraftDim *data;
    size_t len;
} SubgraftList_SubgraftDim;

typedef struct SubgraftType {
    // A SUBGRAFT_TYPE_*.
    uint32_t kind;
    // Here and everywhere, a code of ONNX's TensorProto.DataType: 1 is float, and 0 is not known.
    int32_t elem;
    struct SubgraftList_SubgraftDim dims;
    const struct SubgraftType *item;
} SubgraftType;

// A parameter of a node. A single number, string or graph is a list of one.
typedef struct SubgraftAttribute {
    struct SubgraftText name;
    // A SUBGRAFT_ATTR_*, which tells the field that is set.
    uint32_t kind;
    struct SubgraftList_i64 ints;
    struct SubgraftList_f32 floats;
    struct SubgraftList_SubgraftText strings;
    const struct SubgraftTensor *tensor;
    const struct SubgraftType *ty;
    const struct SubgraftGraph *const *graphs;
    size_t graph_count;
} SubgraftAttribute;

// A borrowed array.
typedef struct SubgraftList_SubgraftAttribute {
    const struct SubgraftAttribute *data;
    size_t len;
} SubgraftList_SubgraftAttribute;

// A borrowed array.
typedef struct SubgraftList_SubgraftType {
    const struct SubgraftType *data;
    size_t len;
} SubgraftList_SubgraftType;

// A borrowed array.
typedef struct SubgraftList_SubgraftList_SubgraftDim {
    const struct SubgraftList_SubgraftDim *data;
    size_t len;
} SubgraftList_SubgraftList_SubgraftDim;

// The constants of a graph. Most hooks read few of them, so each is described only on request.
typedef struct SubgraftTensors {
    const void *data;
    size_t len;
    // The result lasts as long as the graph.
    struct SubgraftTensor (*get)(const void *data, size_t index);
} SubgraftTensors;

// A graph. An id is a position in `nodes` or `values`, which refer to the pools by position. The functions
// at the end of this file look those up.
typedef struct SubgraftGraph {
    struct SubgraftHeader header;
    struct SubgraftText name;
    struct SubgraftList_SubgraftOpset opsets;
    struct SubgraftList_SubgraftNode nodes;
    struct SubgraftList_SubgraftValue values;
    // The nodes that run, in order. Members of fused nodes are not listed.
    struct SubgraftList_u32 schedule;
    struct SubgraftList_u32 inputs;
    struct SubgraftList_u32 outputs;
    struct SubgraftList_u32 initializers;
    struct SubgraftList_u32 captures;
    // For the nodes that have any, in order of their ids.
    struct SubgraftList_SubgraftLinks links;
    // This and the lists after it are the pools. They may hold items that nothing refers to.
    struct SubgraftText names;
    // Value ids. An omitted optional slot is SUBGRAFT_NONE.
    struct SubgraftList_u32 slots;
    struct SubgraftList_SubgraftOp ops;
    struct SubgraftList_SubgraftAttribute attributes;
    struct SubgraftList_SubgraftType types;
    struct SubgraftList_SubgraftList_SubgraftDim elements;
    struct SubgraftTensors tensors;
    // Starts zeroed, for whatever the plugin derives from this graph, and is released just before the
    // graph is. It is NULL in a graph that an attribute holds.
    struct SubgraftState *cache;
} SubgraftGraph;

typedef struct SubgraftCapture {
    struct SubgraftText name;
    uint32_t node;
} SubgraftCapture;

// A borrowed array.
typedef struct SubgraftList_SubgraftCapture {
    const struct SubgraftCapture *data;
    size_t len;
} SubgraftList_SubgraftCapture;

// The length that planning assumes for every axis called `name`.
typedef struct SubgraftSize {
    struct SubgraftText name;
    uint64_t length;
} SubgraftSize;

// A borrowed array.
typedef struct SubgraftList_SubgraftSize {
    const struct SubgraftSize *data;
    size_t len;
} SubgraftList_SubgraftSize;

// A group of nodes, with exactly one port for each value that crosses its boundary.
typedef struct SubgraftSubgraph {
    struct SubgraftHeader header;
    const struct SubgraftGraph *graph;
    size_t index;
    // In running order.
    struct SubgraftList_u32 nodes;
    // Distinct outside values, constants too, in order of first use.
    struct SubgraftList_u32 inputs;
    // Distinct escaping values, in order of definition.
    struct SubgraftList_u32 outputs;
    // The name of the pattern that matched; its data is NULL if none did.
    struct SubgraftText pattern;
    struct SubgraftList_SubgraftCapture captures;
    // The token of the selector that grew it, or 0.
    uint64_t token;
    // Since 1.1. In `compile`, the outputs that only partitions of this backend read. It is a forecast, since
    // one of those may yet fail to compile: `may_be_private` tells the truth.
    struct SubgraftList_u32 private_outputs;
    // Since 1.1. The named dimensions that were given a size. `planned_length` also estimates the others.
    struct SubgraftList_SubgraftSize sizes;
} SubgraftSubgraph;

// The node that replaces a subgraph.
typedef struct SubgraftFusedNode {
    struct SubgraftHeader header;
    // NULL for a call of the subgraph, which needs no `opset` and no `ports`.
    const struct SubgraftOp *op;
    int64_t opset;
    size_t ports;
    struct SubgraftList_SubgraftAttribute attributes;
} SubgraftFusedNode;

// Something that can take parts of a graph.
typedef struct SubgraftBackend {
    struct SubgraftHeader header;
    struct SubgraftState state;
    // ASCII letters, digits, `_`, `-` and `.`.
    struct SubgraftText name;
    // What users should know before they trust a result. The data may be NULL.
    struct SubgraftText caveat;
    // Whether the library must never be unloaded, as when threads that it starts outlive the backend.
    bool stays_loaded;
    // Required. Calls `add_property` for each pass of one plan, and `subgraft_option` for each option that
    // the plugin knows, even one that it needs only later. It may be asked again.
    SubgraftOptionsHook properties;
    // Calls `set_kernel` for a partition that is to be run, and is asked once for each. With no kernel, the
    // host stands in.
    void (*compile)(void *self_,
                    struct SubgraftCall *call,
                    const struct SubgraftSubgraph *subgraph,
                    const struct SubgraftFusedNode *node,
                    struct SubgraftList_SubgraftOption options);
    // Since 1.1. Calls `set_kernel` with the kernel that wrote `saved`, in place of `compile`. The bytes are
    // whole, at any alignment, and from a compatible backend. They last as long as the kernel. There is no
    // subgraph.
    void (*load)(void *self_,
                 struct SubgraftCall *call,
                 struct SubgraftList_u8 saved,
                 struct SubgraftList_SubgraftOption options);
    // Since 1.1. May call `set_compatibility`. The default is no version, and no free option.
    SubgraftOptionsHook compatibility;
    // Since 1.1. Whether its kernels gain only by fusing. Inside ONNX Runtime, it then leaves the nodes that
    // ONNX Runtime fuses itself, or runs as fast alone.
    bool yields_to_host;
} SubgraftBackend;

// A hook that is shown nothing.
typedef void (*SubgraftHook)(void *self_, struct SubgraftCall *call);

// A hook that says yes or no to a node.
typedef bool (*SubgraftNodeHook)(void *self_,
                                 struct SubgraftCall *call,
                                 const struct SubgraftGraph *graph,
                                 uint32_t node);

// A hook that is shown a subgraph.
typedef void (*SubgraftSubgraphHook)(void *self_,
                                     struct SubgraftCall *call,
                                     const struct SubgraftSubgraph *subgraph);

// One pass of a backend. Only `supports` is required.
//
// The hooks up to `review` may be asked again, of a fresh property, for a plan that is compared and dropped.
// The others are asked once, for the plan that is committed, so side effects belong in them.
typedef struct SubgraftProperty {
    struct SubgraftHeader header;
    struct SubgraftState state;
    // Called first, for the main graph and again for each body that is partitioned. If bridging then
    // rewrites that graph, it is called once more.
    void (*pre_partition)(void *self_, struct SubgraftCall *call, const struct SubgraftGraph *graph);
    // May call `set_grouping`. The default is merged.
    SubgraftHook grouping;
    // May call `set_limits`.
    SubgraftHook limits;
    // Whether the backend can run the node; `refuse` adds a reason. For a node that a rewrite proposes,
    // the graph holds only that node and producers of its operands, under ids of their own.
    SubgraftNodeHook supports;
    // May call `set_lowering` with a replacement for a node that is not supported. The graph may be as
    // small as that of `supports`.
    void (*lowering)(void *self_, struct SubgraftCall *call, const struct SubgraftGraph *graph, uint32_t node);
    // Calls `set_selector`, once for each seed.
    SubgraftHook new_selector;
    // Accepts the subgraph, unless it calls `refuse`, `trim` or `adjust`.
    SubgraftSubgraphHook review;
    // May call `set_node` or `refuse`. The default is a call of the subgraph.
    SubgraftSubgraphHook create_subgraph_node;
    // Calls `connect` or `forward` once for each output. If NULL, output i is port i.
    SubgraftSubgraphHook connect_subgraph_outputs;
    // Calls `push_input` or `push_constant` for each operand. If NULL, operand i is input i.
    SubgraftSubgraphHook connect_subgraph_inputs;
    // Called last. The host's `fetch_result` gives the graph as this property leaves it.
    SubgraftHook post_partition;
} SubgraftProperty;

typedef struct SubgraftStep {
    struct SubgraftText capture;
    // An empty list matches any operator.
    struct SubgraftList_SubgraftOp ops;
    bool optional;
} SubgraftStep;

// A borrowed array.
typedef struct SubgraftList_SubgraftStep {
    const struct SubgraftStep *data;
    size_t len;
} SubgraftList_SubgraftStep;

// A chain of nodes, from producer to reader.
typedef struct SubgraftPattern {
    struct SubgraftText name;
    struct SubgraftList_SubgraftStep steps;
} SubgraftPattern;

// A borrowed array.
typedef struct SubgraftList_SubgraftPattern {
    const struct SubgraftPattern *data;
    size_t len;
} SubgraftList_SubgraftPattern;

// Nodes that are never cut apart.
typedef struct SubgraftUnit {
    struct SubgraftList_SubgraftOp leading;
    struct SubgraftPattern core;
    struct SubgraftList_SubgraftOp trailing;
} SubgraftUnit;

// A borrowed array.
typedef struct SubgraftList_SubgraftUnit {
    const struct SubgraftUnit *data;
    size_t len;
} SubgraftList_SubgraftUnit;

typedef struct SubgraftGrouping {
    struct SubgraftHeader header;
    // A SUBGRAFT_STYLE_*.
    uint32_t style;
    struct SubgraftList_SubgraftPattern patterns;
    struct SubgraftList_SubgraftUnit units;
} SubgraftGrouping;

typedef struct SubgraftLimit {
    bool is_set;
    uint64_t value;
} SubgraftLimit;

// A borrowed array.
typedef struct SubgraftList_i32 {
    const int32_t *data;
    size_t len;
} SubgraftList_i32;

// The rates by which a partition must save more time than it costs.
typedef struct SubgraftGain {
    double host_ops_per_second;
    double backend_ops_per_second;
    double launch_seconds;
    double transfer_bytes_per_second;
} SubgraftGain;

// What every partition must satisfy. A zeroed field asks nothing.
typedef struct SubgraftLimits {
    struct SubgraftHeader header;
    struct SubgraftLimit min_nodes;
    struct SubgraftLimit max_nodes;
    struct SubgraftLimit max_inputs;
    struct SubgraftLimit max_outputs;
    struct SubgraftLimit max_memory;
    struct SubgraftLimit max_partitions;
    // The element types that may cross a boundary; any, if the data is NULL.
    struct SubgraftList_i32 boundary_types;
    bool static_boundary;
    // Operators that do no work, so that a partition of nothing else is given up.
    struct SubgraftList_SubgraftOp no_ops;
    const struct SubgraftGain *gain;
} SubgraftLimits;

// A hook that says yes or no to a neighbour of a subgraph's member.
typedef bool (*SubgraftNeighbourHook)(void *self_,
                                      struct SubgraftCall *call,
                                      const struct SubgraftGraph *graph,
                                      uint32_t member,
                                      uint32_t neighbour);

// Grows one subgraph from a seed. Only `select` is required.
typedef struct SubgraftSelector {
    struct SubgraftHeader header;
    struct SubgraftState state;
    // Whether to start at the node.
    SubgraftNodeHook select;
    // Whether to add a neighbour that feeds the member.
    SubgraftNeighbourHook select_input;
    // Whether to add a neighbour that the member feeds.
    SubgraftNeighbourHook select_output;
    // May `trim` the grown subgraph.
    void (*filter)(void *self_,
                   struct SubgraftCall *call,
                   const struct SubgraftGraph *graph,
                   struct SubgraftList_u32 members);
    // Returns to the state just after `select`.
    SubgraftHook reset;
    // A number that later hooks find in the subgraph.
    uint64_t (*token)(void *self_, struct SubgraftCall *call);
} SubgraftSelector;

// An input and an output that may share memory.
typedef struct SubgraftInPlace {
    size_t input;
    size_t output;
} SubgraftInPlace;

// A borrowed array.
typedef struct SubgraftList_SubgraftInPlace {
    const struct SubgraftInPlace *data;
    size_t len;
} SubgraftList_SubgraftInPlace;

// An operand of a kernel: dense, row-major and aligned. For an output, only the planned type and shape,
// and `has_workers`.
typedef struct SubgraftArray {
    // A SUBGRAFT_ARRAY_*.
    uint32_t kind;
    int32_t elem;
    struct SubgraftList_i64 dims;
    struct SubgraftList_u8 bytes;
    struct SubgraftList_SubgraftText strings;
    void *private_data;
    // Stands for the value, if it is of kind STRINGS or a later one. Otherwise NULL.
    const void *handle;
    size_t output;
    // Whether the host lends threads for this output, through `run_job`. Others would compete with them.
    bool has_workers;
} SubgraftArray;

// A borrowed array.
typedef struct SubgraftList_SubgraftArray {
    const struct SubgraftArray *data;
    size_t len;
} SubgraftList_SubgraftArray;

// A compiled partition.
typedef struct SubgraftKernel {
    struct SubgraftHeader header;
    struct SubgraftState state;
    struct SubgraftList_SubgraftInPlace in_place;
    // Required. Gives every output with one of the host's `write_` functions.
    void (*run)(void *self_,
                struct SubgraftCall *call,
                struct SubgraftList_SubgraftArray inputs,
                struct SubgraftList_SubgraftArray outputs);
    // Since 1.1. Whether it has taken in all its constant operands. They are then of kind NONE in `run`, and
    // a compiled model leaves them out.
    bool owns_weights;
    // Since 1.1. Calls `write_saved` with what the backend's `load` needs, unless it cannot be saved.
    SubgraftHook save;
} SubgraftKernel;

// A subgraph as a serialized ONNX model of at most 2 GB, with its weights.
typedef struct SubgraftOnnx {
    struct SubgraftList_u8 bytes;
    // For `keep_handle`, which makes the bytes last until `release_handle`.
    const void *handle;
    // Unless its data is NULL, why there is no model. That does not fail the hook.
    struct SubgraftText error;
} SubgraftOnnx;

// A hash of 128 bits, which is not cryptographic.
typedef struct SubgraftFingerprint {
    uint64_t low;
    uint64_t high;
} SubgraftFingerprint;

// The host's functions. One that names hooks is an error in any other. The table outlives the plugin.
typedef struct SubgraftHost {
    struct SubgraftHeader header;
    // Any hook: reports an error. The first one counts.
    void (*fail)(struct SubgraftCall *call, struct SubgraftText message);
    // subgraft_plugin: hands over the backend. The fields up to here are the same in every major version.
    void (*set_backend)(struct SubgraftCall *call, const struct SubgraftBackend *backend);
    // properties: appends a pass.
    void (*add_property)(struct SubgraftCall *call, const struct SubgraftProperty *property);
    // grouping.
    void (*set_grouping)(struct SubgraftCall *call, const struct SubgraftGrouping *grouping);
    // limits.
    void (*set_limits)(struct SubgraftCall *call, const struct SubgraftLimits *limits);
    // new_selector.
    void (*set_selector)(struct SubgraftCall *call, const struct SubgraftSelector *selector);
    // supports, review, create_subgraph_node: says no, and why. NULL data means an unsupported operator.
    void (*refuse)(struct SubgraftCall *call, struct SubgraftText reason);
    // lowering: gives the replacement, as a graph in Subgraft's text form.
    void (*set_lowering)(struct SubgraftCall *call, struct SubgraftText graph);
    // filter: removes these nodes. review: gives only these back, for the reason given to `refuse`.
    void (*trim)(struct SubgraftCall *call, struct SubgraftList_u32 nodes);
    // review: fuses nothing, and sets each attribute on the node at the same position.
    void (*adjust)(struct SubgraftCall *call,
                   struct SubgraftList_u32 nodes,
                   struct SubgraftList_SubgraftAttribute attributes);
    // create_subgraph_node.
    void (*set_node)(struct SubgraftCall *call, const struct SubgraftFusedNode *node);
    // connect_subgraph_outputs: says that `port` of the fused node carries `value`.
    void (*connect)(struct SubgraftCall *call, uint32_t value, size_t port);
    // connect_subgraph_outputs: says that `value` always equals `outer`.
    void (*forward)(struct SubgraftCall *call, uint32_t value, uint32_t outer);
    // connect_subgraph_inputs: appends an input of the subgraph, or SUBGRAFT_NONE to skip an operand.
    void (*push_input)(struct SubgraftCall *call, uint32_t value);
    // connect_subgraph_inputs: appends a new constant.
    void (*push_constant)(struct SubgraftCall *call,
                          struct SubgraftText name,
                          const struct SubgraftTensor *tensor);
    // post_partition: the partitioned graph, which lasts until the hook returns. It is flattened only if
    // this is called. NULL means that an error has been reported.
    const struct SubgraftGraph *(*fetch_result)(struct SubgraftCall *call);
    // compile, load.
    void (*set_kernel)(struct SubgraftCall *call, const struct SubgraftKernel *kernel);
    // run: gives an output its type and shape, and returns its aligned elements to fill. They last until
    // `run` returns or writes that output again. NULL means that an error has been reported.
    void *(*write_output)(struct SubgraftCall *call, size_t output, int32_t elem, struct SubgraftList_i64 dims);
    // run: makes an output a tensor of strings. Here and below, false means that an error has been reported.
    bool (*write_strings)(struct SubgraftCall *call,
                          size_t output,
                          struct SubgraftList_i64 dims,
                          struct SubgraftList_SubgraftText strings);
    // run: makes an output the value that `handle` stands for, with no copy.
    bool (*write_handle)(struct SubgraftCall *call, size_t output, const void *handle);
    // run: makes an output a value that only this backend's kernels can read. It may stand for a tensor only
    // if `may_be_private` says so. The host releases it, even after an error.
    bool (*write_private)(struct SubgraftCall *call, size_t output, struct SubgraftState value);
    // run: calls `job` at least once, on up to `threads` threads at a time, and waits for every call. So one
    // call must be able to do all the work. If `output` has no workers, there is one call, on this thread.
    bool (*run_job)(struct SubgraftCall *call,
                    size_t output,
                    size_t threads,
                    void (*job)(void *data),
                    void *data);
    // Calls `receive` once, on this thread, with the items of a sequence or the keys and values of a map.
    // An empty optional has none. If they cannot be read, the data of `error` is not NULL.
    void (*read_items)(const void *handle, void (*receive)(void *data,
                                                           struct SubgraftList_SubgraftArray items,
                                                           struct SubgraftText error), void *data);
    // A new handle for the same value, which lasts until it is given to `release_handle`.
    const void *(*keep_handle)(const void *handle);
    void (*release_handle)(const void *kept);
    // properties, since 1.1: names options that the plugin reads, in any hook, whether they are set or not.
    // A key that no backend reads is the user's mistake. `subgraft_option` calls this for you.
    void (*declare_options)(struct SubgraftCall *call, struct SubgraftList_SubgraftText keys);
    // compatibility, since 1.1: a kernel loads only in the `version` that saved it, and with the same value of
    // each option that the plugin reads, except `threads` and the `free_options`.
    void (*set_compatibility)(struct SubgraftCall *call,
                              struct SubgraftText version,
                              struct SubgraftList_SubgraftText free_options);
    // save, since 1.1: appends `bytes` to what is saved.
    void (*write_saved)(struct SubgraftCall *call, struct SubgraftList_u8 bytes);
    // run, since 1.1: whether only this backend's kernels will read the output, so that a tensor may stay on
    // the device, through `write_private`.
    bool (*may_be_private)(struct SubgraftCall *call, size_t output);
    // A hook with a subgraph, since 1.1: calls `receive` once, on this thread, with the subgraph as an ONNX
    // model. Its inputs are those of the subgraph that are not constants, and its outputs are the subgraph's,
    // both in order.
    void (*read_onnx)(struct SubgraftCall *call,
                      void (*receive)(void *data, const struct SubgraftOnnx *model),
                      void *data);
    // A hook with a subgraph, since 1.1: a key for caches, which is the same in every process. It hashes the
    // operators, attributes, wiring, types and weights, but no name. Zero means that an error has been reported.
    struct SubgraftFingerprint (*fingerprint)(struct SubgraftCall *call);
    // A hook with a subgraph, since 1.1: the length that planning assumes for an axis. A run may have another.
    uint64_t (*planned_length)(struct SubgraftCall *call, const struct SubgraftDim *dim);
    // Any hook, since 1.1: ONNX's default for an attribute, which lasts until the hook returns, or NULL.
    // `subgraft_attribute_or_default` calls this for you.
    const struct SubgraftAttribute *(*default_attribute)(struct SubgraftCall *call,
                                                         struct SubgraftOp op,
                                                         int64_t opset,
                                                         struct SubgraftText name);
} SubgraftHost;

// One call of a hook. The hook answers by passing it to the host's functions.
typedef struct SubgraftCall {
    const struct SubgraftHost *host;
} SubgraftCall;

#define SUBGRAFT_HEADER(type) {sizeof(type), SUBGRAFT_MAJOR, SUBGRAFT_MINOR}

static inline SubgraftText subgraft_text(const char *string) {
    SubgraftText text = {string, strlen(string)};
    return text;
}

static inline bool subgraft_is(SubgraftText text, const char *string) {
    // The host looks for the keys of options in the library's file, so the optimiser must leave them whole.
    const char *volatile whole = string;
    return text.len == strlen(string) && (text.len == 0 || memcmp(text.data, whole, text.len) == 0);
}

// In `properties`: declares that the plugin reads the option `key`, and gives its value. The data is NULL if
// it is not set. Any other hook passes NULL for `call`, and only gets the value.
static inline SubgraftText subgraft_option(SubgraftCall *call, SubgraftList_SubgraftOption options,
                                           const char *key) {
    SubgraftText text = subgraft_text(key), unset = {NULL, 0};
    SubgraftList_SubgraftText keys = {&text, 1};
    if (call && call->host->header.minor >= 1) call->host->declare_options(call, keys);
    for (size_t i = 0; i < options.len; i++) {
        if (subgraft_is(options.data[i].key, key)) return options.data[i].value;
    }
    return unset;
}

static inline SubgraftText subgraft_name(const SubgraftGraph *graph, SubgraftSpan name) {
    SubgraftText text = {graph->names.data + name.start, name.end - name.start};
    return text;
}

// The value ids in a node's `inputs` or `outputs`.
static inline SubgraftList_u32 subgraft_slots(const SubgraftGraph *graph, SubgraftSpan slots) {
    SubgraftList_u32 ids = {graph->slots.data + slots.start, slots.end - slots.start};
    return ids;
}

// Whether a node is the standard operator `name`.
static inline bool subgraft_is_op(const SubgraftGraph *graph, uint32_t node, const char *name) {
    const SubgraftOp *op = &graph->ops.data[graph->nodes.data[node].op];
    return op->domain.len == 0 && subgraft_is(op->name, name);
}

// NULL if the node does not set it.
static inline const SubgraftAttribute *subgraft_attribute(const SubgraftGraph *graph, uint32_t node,
                                                          const char *name) {
    SubgraftSpan span = graph->nodes.data[node].attributes;
    for (uint32_t i = span.start; i < span.end; i++) {
        if (subgraft_is(graph->attributes.data[i].name, name)) return &graph->attributes.data[i];
    }
    return NULL;
}

// Like subgraft_attribute, but gives ONNX's default if the node does not set it. There is none that depends on
// the operands, as that of `strides` does, and none in a host of 1.0.
static inline const SubgraftAttribute *subgraft_attribute_or_default(
    SubgraftCall *call, const SubgraftGraph *graph, uint32_t node, const char *name) {
    const SubgraftAttribute *set = subgraft_attribute(graph, node, name);
    if (set || call->host->header.minor < 1) return set;
    SubgraftOp op = graph->ops.data[graph->nodes.data[node].op];
    for (size_t i = 0; i < graph->opsets.len; i++) {
        SubgraftOpset opset = graph->opsets.data[i];
        if (opset.domain.len != op.domain.len) continue;
        if (op.domain.len > 0 && memcmp(opset.domain.data, op.domain.data, op.domain.len) != 0) continue;
        return call->host->default_attribute(call, op, opset.version, subgraft_text(name));
    }
    return NULL;
}

// Whether the tensor of an output may stay on the device, through write_private. Never in a host of 1.0.
static inline bool subgraft_may_be_private(SubgraftCall *call, size_t output) {
    return call->host->header.minor >= 1 && call->host->may_be_private(call, output);
}

static inline const SubgraftType *subgraft_type(const SubgraftGraph *graph, uint32_t value) {
    return &graph->types.data[graph->values.data[value].ty];
}

// Fills `tensor` and returns true if the value is a constant, which the default of an input is not.
static inline bool subgraft_constant(const SubgraftGraph *graph, uint32_t value, SubgraftTensor *tensor) {
    const SubgraftValue *data = &graph->values.data[value];
    if (data->stored == SUBGRAFT_NONE || data->source == SUBGRAFT_SOURCE_INPUT) return false;
    *tensor = graph->tensors.get(graph->tensors.data, data->stored);
    return true;
}

// The data of a constant, which is NULL if it has no dense data. It may be decoded now, but is not copied.
static inline SubgraftList_u8 subgraft_tensor_bytes(const SubgraftTensor *tensor) {
    return tensor->access ? tensor->access->read(tensor->owner) : tensor->bytes;
}

// The one symbol that a plugin defines. It calls set_backend.
#ifdef __cplusplus
extern "C"
#endif
#ifdef _WIN32
__declspec(dllexport)
#else
__attribute__((visibility("default")))
#endif
void subgraft_plugin(SubgraftCall *call);
