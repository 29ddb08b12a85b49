// Takes all but Neg, and prints the name of each hook that must be asked only once. A lone Relu has a kernel.

#include <stdio.h>

#include "subgraft.h"

#define TALLY() fprintf(stderr, "asked %s\n", __func__)

static bool supports(void *self, SubgraftCall *call, const SubgraftGraph *graph, uint32_t node) {
    return !subgraft_is_op(graph, node, "Neg");
}

static void create_subgraph_node(void *self, SubgraftCall *call, const SubgraftSubgraph *subgraph) {
    TALLY();
}

static void connect_subgraph_outputs(void *self, SubgraftCall *call, const SubgraftSubgraph *subgraph) {
    TALLY();
    for (size_t i = 0; i < subgraph->outputs.len; i++) call->host->connect(call, subgraph->outputs.data[i], i);
}

static void connect_subgraph_inputs(void *self, SubgraftCall *call, const SubgraftSubgraph *subgraph) {
    TALLY();
    for (size_t i = 0; i < subgraph->inputs.len; i++) call->host->push_input(call, subgraph->inputs.data[i]);
}

static void post_partition(void *self, SubgraftCall *call) {
    TALLY();
}

static void run(void *self, SubgraftCall *call, SubgraftList_SubgraftArray inputs,
                SubgraftList_SubgraftArray outputs) {
    const SubgraftArray *input = &inputs.data[0];
    const float *x = (const float *)input->bytes.data;
    float *y = call->host->write_output(call, 0, input->elem, input->dims);
    for (size_t i = 0; y && i < input->bytes.len / sizeof *x; i++) y[i] = x[i] < 0 ? 0 : x[i];
}

static void compile(void *self, SubgraftCall *call, const SubgraftSubgraph *subgraph,
                    const SubgraftFusedNode *node, SubgraftList_SubgraftOption options) {
    TALLY();
    if (subgraph->nodes.len == 1 && subgraft_is_op(subgraph->graph, subgraph->nodes.data[0], "Relu")) {
        call->host->set_kernel(call, &(SubgraftKernel){SUBGRAFT_HEADER(SubgraftKernel), .run = run});
    }
}

static void properties(void *self, SubgraftCall *call, SubgraftList_SubgraftOption options) {
    SubgraftProperty property = {
        SUBGRAFT_HEADER(SubgraftProperty),
        .supports = supports,
        .create_subgraph_node = create_subgraph_node,
        .connect_subgraph_outputs = connect_subgraph_outputs,
        .connect_subgraph_inputs = connect_subgraph_inputs,
        .post_partition = post_partition,
    };
    subgraft_option(call, options, "mode");
    call->host->add_property(call, &property);
}

void subgraft_plugin(SubgraftCall *call) {
    SubgraftBackend backend = {
        SUBGRAFT_HEADER(SubgraftBackend), .name = subgraft_text("tally"), .properties = properties, .compile = compile};
    call->host->set_backend(call, &backend);
}
