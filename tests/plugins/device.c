// A device with memory of its own, which runs one Add, Mul, Neg or Relu on floats in each partition. Its kernels
// own their weights, save themselves, and leave a result on the device when they may.
//
// It prints "device: EVENT" for each compile, load, upload, download, allocate and free. The option `mode` binds a
// saved kernel, `library` does not, and `broken` names an operator that fails to compile.

#include <stdio.h>
#include <stdlib.h>

#include "subgraft.h"

#ifndef NAME
#define NAME "device"
#endif
#ifndef VERSION
#define VERSION "1"
#endif

#define LOG(event) fputs("device: " event "\n", stderr)

enum { FLOAT = 1, MAX_RANK = 8 };
enum { ADD, MUL, NEG, RELU, OP_COUNT };
static const char *const OPS[] = {"Add", "Mul", "Neg", "Relu"};

// A tensor on the device.
typedef struct {
    size_t rank, count;
    int64_t dims[MAX_RANK];
    float elements[];
} Buffer;

typedef struct {
    size_t op;
    // NULL for an operand that comes with each run.
    Buffer *weights[2];
} Kernel;

static size_t size_of(const Buffer *buffer) { return sizeof *buffer + buffer->count * sizeof(float); }

static Buffer *allocate(const int64_t *dims, size_t rank) {
    LOG("allocate");
    Buffer head = {rank, 1};
    for (size_t i = 0; i < rank; i++) head.count *= head.dims[i] = dims[i];
    return memcpy(calloc(1, size_of(&head)), &head, sizeof head);
}

static Buffer *filled(const int64_t *dims, size_t rank, const void *elements) {
    Buffer *buffer = allocate(dims, rank);
    memcpy(buffer->elements, elements, buffer->count * sizeof(float));
    return buffer;
}

static void release_buffer(void *buffer) {
    if (buffer) LOG("free");
    free(buffer);
}

static void release_kernel(void *self) {
    Kernel *kernel = self;
    for (size_t i = 0; i < 2; i++) release_buffer(kernel->weights[i]);
    free(kernel);
}

static size_t op_of(const SubgraftGraph *graph, uint32_t node) {
    size_t op = 0;
    while (op < OP_COUNT && !subgraft_is_op(graph, node, OPS[op])) op++;
    return op;
}

// The operands must have one shape, or one must lack the other's leading axes.
static bool supports(void *self, SubgraftCall *call, const SubgraftGraph *graph, uint32_t node) {
    if (op_of(graph, node) == OP_COUNT) return false;
    SubgraftList_u32 inputs = subgraft_slots(graph, graph->nodes.data[node].inputs);
    const SubgraftType *a = subgraft_type(graph, inputs.data[0]);
    const SubgraftType *b = subgraft_type(graph, inputs.data[inputs.len - 1]);
    if (a->kind != SUBGRAFT_TYPE_TENSOR || b->kind != SUBGRAFT_TYPE_TENSOR || a->elem != FLOAT) return false;
    for (size_t back = 1; back <= a->dims.len && back <= b->dims.len; back++) {
        SubgraftDim m = a->dims.data[a->dims.len - back], n = b->dims.data[b->dims.len - back];
        if (m.kind != n.kind || m.value != n.value) return false;
    }
    return a->dims.len <= MAX_RANK && b->dims.len <= MAX_RANK;
}

static void grouping(void *self, SubgraftCall *call) {
    SubgraftStep any = {subgraft_text("node")};
    SubgraftPattern pattern = {subgraft_text("one"), {&any, 1}};
    SubgraftGrouping grouping = {SUBGRAFT_HEADER(SubgraftGrouping), SUBGRAFT_STYLE_PATTERNS, {&pattern, 1}};
    call->host->set_grouping(call, &grouping);
}

static SubgraftList_u32 operands_of(const SubgraftSubgraph *subgraph) {
    return subgraft_slots(subgraph->graph, subgraph->graph->nodes.data[subgraph->nodes.data[0]].inputs);
}

static void connect_inputs(void *self, SubgraftCall *call, const SubgraftSubgraph *subgraph) {
    SubgraftList_u32 operands = operands_of(subgraph);
    for (size_t i = 0; i < operands.len; i++) call->host->push_input(call, operands.data[i]);
}

static Buffer *compute(size_t op, const Buffer *a, const Buffer *b) {
    const Buffer *larger = a->rank > b->rank ? a : b;
    Buffer *result = allocate(larger->dims, larger->rank);
    for (size_t i = 0; i < result->count; i++) {
        float x = a->elements[i % a->count], y = b->elements[i % b->count];
        result->elements[i] = op == ADD ? x + y : op == MUL ? x * y : op == NEG ? -x : x < 0 ? 0 : x;
    }
    return result;
}

static void run(void *self, SubgraftCall *call, SubgraftList_SubgraftArray inputs,
                SubgraftList_SubgraftArray outputs) {
    const Kernel *kernel = self;
    Buffer *operands[2] = {0}, *uploaded[2] = {0};
    for (size_t i = 0; i < inputs.len; i++) {
        const SubgraftArray *input = &inputs.data[i];
        if (input->kind == SUBGRAFT_ARRAY_TENSOR) {
            LOG("upload");
            operands[i] = uploaded[i] = filled(input->dims.data, input->dims.len, input->bytes.data);
        } else {
            operands[i] = input->kind == SUBGRAFT_ARRAY_PRIVATE ? input->private_data : kernel->weights[i];
        }
    }
    Buffer *result = compute(kernel->op, operands[0], operands[inputs.len - 1]);
    for (size_t i = 0; i < 2; i++) release_buffer(uploaded[i]);

    if (subgraft_may_be_private(call, 0)) {
        call->host->write_private(call, 0, (SubgraftState){result, release_buffer});
        return;
    }
    LOG("download");
    void *target = call->host->write_output(call, 0, FLOAT, (SubgraftList_i64){result->dims, result->rank});
    if (target) memcpy(target, result->elements, result->count * sizeof(float));
    release_buffer(result);
}

// A byte for the operator, one for whether each operand is a weight, and then the weights.
static void save(void *self, SubgraftCall *call) {
    const Kernel *kernel = self;
    uint8_t head[] = {kernel->op, kernel->weights[0] != NULL, kernel->weights[1] != NULL};
    call->host->write_saved(call, (SubgraftList_u8){head, sizeof head});
    for (size_t i = 0; i < 2; i++) {
        const Buffer *weight = kernel->weights[i];
        if (weight) call->host->write_saved(call, (SubgraftList_u8){(const uint8_t *)weight, size_of(weight)});
    }
}

static void hand_over(SubgraftCall *call, Kernel *kernel) {
    SubgraftKernel table = {
        SUBGRAFT_HEADER(SubgraftKernel), {kernel, release_kernel}, .run = run, .owns_weights = true, .save = save};
    call->host->set_kernel(call, &table);
}

static void load(void *self, SubgraftCall *call, SubgraftList_u8 saved, SubgraftList_SubgraftOption options) {
    LOG("load");
    Kernel *kernel = calloc(1, sizeof *kernel);
    kernel->op = saved.data[0];
    const uint8_t *next = saved.data + 3;
    for (size_t i = 0; i < 2; i++) {
        if (!saved.data[1 + i]) continue;
        Buffer head;
        memcpy(&head, next, sizeof head);
        kernel->weights[i] = filled(head.dims, head.rank, next + sizeof head);
        next += size_of(&head);
    }
    hand_over(call, kernel);
}

static void compile(void *self, SubgraftCall *call, const SubgraftSubgraph *subgraph,
                    const SubgraftFusedNode *node, SubgraftList_SubgraftOption options) {
    LOG("compile");
    size_t op = op_of(subgraph->graph, subgraph->nodes.data[0]);
    if (subgraft_is(subgraft_option(NULL, options, "broken"), OPS[op])) {
        call->host->fail(call, subgraft_text("the compiler is broken"));
        return;
    }
    Kernel *kernel = calloc(1, sizeof *kernel);
    kernel->op = op;
    SubgraftList_u32 operands = operands_of(subgraph);
    for (size_t i = 0; i < operands.len; i++) {
        SubgraftTensor weight;
        if (!subgraft_constant(subgraph->graph, operands.data[i], &weight)) continue;
        kernel->weights[i] = filled(weight.dims.data, weight.dims.len, subgraft_tensor_bytes(&weight).data);
    }
    hand_over(call, kernel);
}

static void compatibility(void *self, SubgraftCall *call, SubgraftList_SubgraftOption options) {
    SubgraftText library = subgraft_text("library");
    call->host->set_compatibility(call, subgraft_text(VERSION), (SubgraftList_SubgraftText){&library, 1});
}

static void properties(void *self, SubgraftCall *call, SubgraftList_SubgraftOption options) {
    subgraft_option(call, options, "mode");
    subgraft_option(call, options, "library");
    subgraft_option(call, options, "broken");
    SubgraftProperty property = {
        SUBGRAFT_HEADER(SubgraftProperty),
        .grouping = grouping,
        .supports = supports,
        .connect_subgraph_inputs = connect_inputs,
    };
    call->host->add_property(call, &property);
}

void subgraft_plugin(SubgraftCall *call) {
    SubgraftBackend backend = {
        SUBGRAFT_HEADER(SubgraftBackend),
        .name = subgraft_text(NAME),
        .properties = properties,
        .compile = compile,
        .load = load,
        .compatibility = compatibility,
    };
    call->host->set_backend(call, &backend);
}
