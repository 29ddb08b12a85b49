// Takes Neg and Relu as one unit, whose kernel gives only the Relu's result.

#include "subgraft.h"

static bool supports(void *self, SubgraftCall *call, const SubgraftGraph *graph, uint32_t node) {
    return subgraft_is_op(graph, node, "Neg") || subgraft_is_op(graph, node, "Relu");
}

static void grouping(void *self, SubgraftCall *call) {
    SubgraftOp neg = {.name = subgraft_text("Neg")};
    SubgraftOp relu = {.name = subgraft_text("Relu")};
    SubgraftStep step = {subgraft_text("relu"), {&relu, 1}, false};
    SubgraftPattern pattern = {subgraft_text("relu"), {&step, 1}};
    SubgraftUnit unit = {.leading = {&neg, 1}, .core = pattern};
    SubgraftGrouping grouping = {
        SUBGRAFT_HEADER(SubgraftGrouping), SUBGRAFT_STYLE_PATTERNS, .patterns = {&pattern, 1}, .units = {&unit, 1}};
    call->host->set_grouping(call, &grouping);
}

static void run(void *self, SubgraftCall *call, SubgraftList_SubgraftArray inputs,
                SubgraftList_SubgraftArray outputs) {
    const SubgraftArray *input = &inputs.data[0];
    const float *x = (const float *)input->bytes.data;
    float *y = call->host->write_output(call, 0, input->elem, input->dims);
    for (size_t i = 0; y && i < input->bytes.len / sizeof *x; i++) y[i] = x[i] < 0 ? -x[i] : 0;
}

static void compile(void *self, SubgraftCall *call, const SubgraftSubgraph *subgraph,
                    const SubgraftFusedNode *node, SubgraftList_SubgraftOption options) {
    call->host->set_kernel(call, &(SubgraftKernel){SUBGRAFT_HEADER(SubgraftKernel), .run = run});
}

static void properties(void *self, SubgraftCall *call, SubgraftList_SubgraftOption options) {
    SubgraftProperty property = {SUBGRAFT_HEADER(SubgraftProperty), .supports = supports, .grouping = grouping};
    call->host->add_property(call, &property);
}

void subgraft_plugin(SubgraftCall *call) {
    SubgraftBackend backend = {
        SUBGRAFT_HEADER(SubgraftBackend), .name = subgraft_text("unit"), .properties = properties, .compile = compile};
    call->host->set_backend(call, &backend);
}
