// A plugin as it was written for version 1.0. Neither it nor the header beside it ever changes.

#include <stdlib.h>

#include "subgraft.h"

enum { FLOAT = 1, MAX_RANK = 8 };

static bool supports(void *self, SubgraftCall *call, const SubgraftGraph *graph, uint32_t id) {
    const SubgraftNode *node = &graph->nodes.data[id];
    SubgraftList_u32 inputs = subgraft_slots(graph, node->inputs);
    size_t arity = subgraft_is_op(graph, id, "Add") ? 2 : subgraft_is_op(graph, id, "Relu") ? 1 : 0;
    // Before opset 7, attributes gave Add another way to broadcast.
    if (arity == 0 || inputs.len != arity || subgraft_attribute(graph, id, "broadcast")) return false;
    for (size_t i = 0; i < arity; i++) {
        if (inputs.data[i] == SUBGRAFT_NONE) return false;
        const SubgraftType *type = subgraft_type(graph, inputs.data[i]);
        if (type->kind != SUBGRAFT_TYPE_TENSOR || type->elem != FLOAT || type->dims.len > MAX_RANK) {
            call->host->refuse(call, subgraft_text("needs float tensors of a known rank, at most 8"));
            return false;
        }
    }
    return true;
}

static void grouping(void *self, SubgraftCall *call) {
    SubgraftOp add = {.name = subgraft_text("Add")}, relu = {.name = subgraft_text("Relu")};
    SubgraftStep steps[] = {{subgraft_text("add"), {&add, 1}, true}, {subgraft_text("relu"), {&relu, 1}, true}};
    SubgraftPattern pattern = {subgraft_text("add_relu"), {steps, 2}};
    SubgraftGrouping grouping = {
        .header = SUBGRAFT_HEADER(SubgraftGrouping),
        .style = SUBGRAFT_STYLE_PATTERNS,
        .patterns = {&pattern, 1},
    };
    call->host->set_grouping(call, &grouping);
}

// Add(x, x) has one input port. Binding it twice gives the kernel its operands at fixed positions.
static void connect_inputs(void *self, SubgraftCall *call, const SubgraftSubgraph *subgraph) {
    const SubgraftGraph *graph = subgraph->graph;
    SubgraftList_u32 inputs = subgraft_slots(graph, graph->nodes.data[subgraph->nodes.data[0]].inputs);
    for (size_t i = 0; i < inputs.len; i++) call->host->push_input(call, inputs.data[i]);
}

// The length of an axis, counted from the last. Broadcasting adds axes of length 1.
static int64_t length(const SubgraftArray *array, size_t back) {
    return back < array->dims.len ? array->dims.data[array->dims.len - 1 - back] : 1;
}

// The element of `array` that is broadcast to position `index` of a result of shape `dims`.
static float element(const SubgraftArray *array, const int64_t *dims, size_t rank, int64_t index) {
    int64_t offset = 0, stride = 1;
    for (size_t back = 0; back < rank; back++) {
        offset += index % length(array, back) * stride;
        stride *= length(array, back);
        index /= dims[rank - 1 - back];
    }
    return ((const float *)array->bytes.data)[offset];
}

static void run(void *self, SubgraftCall *call, SubgraftList_SubgraftArray inputs,
                SubgraftList_SubgraftArray outputs) {
    const bool *has_relu = self;
    const SubgraftArray *a = &inputs.data[0], *b = &inputs.data[inputs.len - 1];
    size_t rank = a->dims.len > b->dims.len ? a->dims.len : b->dims.len;
    bool fits = rank <= MAX_RANK && a->elem == FLOAT && b->elem == FLOAT;
    int64_t dims[MAX_RANK], count = 1;
    for (size_t back = 0; fits && back < rank; back++) {
        int64_t m = length(a, back), n = length(b, back);
        fits = m == n || m == 1 || n == 1;
        count *= dims[rank - 1 - back] = m == 1 ? n : m;
    }
    if (!fits) {
        call->host->fail(call, subgraft_text("the operands are not floats that broadcast"));
        return;
    }
    float *result = call->host->write_output(call, 0, FLOAT, (SubgraftList_i64){dims, rank});
    for (int64_t i = 0; result && i < count; i++) {
        float x = element(a, dims, rank, i);
        if (inputs.len == 2) x += element(b, dims, rank, i);
        result[i] = *has_relu && x < 0 ? 0 : x;
    }
}

static void compile(void *self, SubgraftCall *call, const SubgraftSubgraph *subgraph,
                    const SubgraftFusedNode *node, SubgraftList_SubgraftOption options) {
    bool *has_relu = malloc(sizeof *has_relu);
    if (!has_relu) {
        call->host->fail(call, subgraft_text("out of memory"));
        return;
    }
    *has_relu = subgraft_is_op(subgraph->graph, subgraph->nodes.data[subgraph->nodes.len - 1], "Relu");
    SubgraftKernel kernel = {.header = SUBGRAFT_HEADER(SubgraftKernel), .state = {has_relu, free}, .run = run};
    call->host->set_kernel(call, &kernel);
}

static void properties(void *self, SubgraftCall *call, SubgraftList_SubgraftOption options) {
    SubgraftProperty property = {
        .header = SUBGRAFT_HEADER(SubgraftProperty),
        .grouping = grouping,
        .supports = supports,
        .connect_subgraph_inputs = connect_inputs,
    };
    call->host->add_property(call, &property);
}

void subgraft_plugin(SubgraftCall *call) {
    SubgraftBackend backend = {
        .header = SUBGRAFT_HEADER(SubgraftBackend),
        .name = subgraft_text("add_relu"),
        .properties = properties,
        .compile = compile,
    };
    call->host->set_backend(call, &backend);
}
