// Takes all but Softmax, and prints what a compiler is told of each subgraph. It writes each one's ONNX model to
// HOOK-INDEX.onnx: in `review` as it gets it, and in `compile` from a handle that it has kept.

#include <inttypes.h>
#include <stdio.h>

#include "subgraft.h"

#define NAME "compiler"

static bool supports(void *self, SubgraftCall *call, const SubgraftGraph *graph, uint32_t node) {
    const SubgraftAttribute *alpha = subgraft_attribute_or_default(call, graph, node, "alpha");
    const SubgraftAttribute *axis = subgraft_attribute_or_default(call, graph, node, "axis");
    if (alpha) fprintf(stderr, "alpha %g\n", alpha->floats.data[0]);
    if (axis) fprintf(stderr, "axis %" PRId64 "\n", axis->ints.data[0]);
    return !subgraft_is_op(graph, node, "Softmax");
}

static void write_file(const char *hook, size_t index, SubgraftList_u8 bytes) {
    char path[64];
    sprintf(path, "%s-%zu.onnx", hook, index);
    FILE *file = fopen(path, "wb");
    fwrite(bytes.data, 1, bytes.len, file);
    fclose(file);
}

static void write_now(void *index, const SubgraftOnnx *model) { write_file("review", *(size_t *)index, model->bytes); }

static void review(void *self, SubgraftCall *call, const SubgraftSubgraph *subgraph) {
    size_t index = subgraph->index;
    call->host->read_onnx(call, write_now, &index);
}

typedef struct {
    const SubgraftHost *host;
    SubgraftOnnx model;
} Keeper;

static void keep(void *data, const SubgraftOnnx *model) {
    Keeper *keeper = data;
    keeper->model = (SubgraftOnnx){model->bytes, keeper->host->keep_handle(model->handle)};
}

static void compile(void *self, SubgraftCall *call, const SubgraftSubgraph *subgraph,
                    const SubgraftFusedNode *node, SubgraftList_SubgraftOption options) {
    Keeper keeper = {call->host};
    call->host->read_onnx(call, keep, &keeper);
    SubgraftFingerprint key = call->host->fingerprint(call);
    write_file("compile", subgraph->index, keeper.model.bytes);
    call->host->release_handle(keeper.model.handle);

    const SubgraftGraph *graph = subgraph->graph;
    fprintf(stderr, "fingerprint %016" PRIx64 "%016" PRIx64 "\n", key.high, key.low);
    for (size_t i = 0; i < subgraph->sizes.len; i++) {
        SubgraftSize size = subgraph->sizes.data[i];
        fprintf(stderr, "size %.*s=%" PRIu64 "\n", (int)size.name.len, size.name.data, size.length);
    }
    const SubgraftDim *first_axis = subgraft_type(graph, subgraph->outputs.data[0])->dims.data;
    fprintf(stderr, "length %" PRIu64 "\n", call->host->planned_length(call, first_axis));
    for (size_t i = 0; i < subgraph->private_outputs.len; i++) {
        SubgraftText name = subgraft_name(graph, graph->values.data[subgraph->private_outputs.data[i]].name);
        fprintf(stderr, "private %.*s\n", (int)name.len, name.data);
    }
}

static const SubgraftProperty PROPERTY = {SUBGRAFT_HEADER(SubgraftProperty), .supports = supports, .review = review};

#include "entry.h"
