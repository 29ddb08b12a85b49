// A plugin whose partitions have several outputs: it runs Neg on inputs of the graph.
// With -DCROSSED=1, its kernel writes the outputs in reverse order.

#include "subgraft.h"

static uint32_t operand(const SubgraftGraph *graph, uint32_t node) {
    return subgraft_slots(graph, graph->nodes.data[node].inputs).data[0];
}

static bool supports(void *self, SubgraftCall *call, const SubgraftGraph *graph, uint32_t node) {
    return subgraft_is_op(graph, node, "Neg") && graph->values.data[operand(graph, node)].producer == SUBGRAFT_NONE;
}

// Binds the operand of each output's producer at that output's position.
static void connect_inputs(void *self, SubgraftCall *call, const SubgraftSubgraph *subgraph) {
    const SubgraftGraph *graph = subgraph->graph;
    for (size_t i = 0; i < subgraph->outputs.len; i++) {
        uint32_t producer = graph->values.data[subgraph->outputs.data[i]].producer;
        call->host->push_input(call, operand(graph, producer));
    }
}

static void run(void *self, SubgraftCall *call, SubgraftList_SubgraftArray inputs,
                SubgraftList_SubgraftArray outputs) {
    for (size_t i = 0; i < inputs.len; i++) {
        const SubgraftArray *x = &inputs.data[i];
        float *y = call->host->write_output(call, CROSSED ? inputs.len - 1 - i : i, x->elem, x->dims);
        for (size_t j = 0; y && j < x->bytes.len / sizeof *y; j++) y[j] = -((const float *)x->bytes.data)[j];
    }
}

static void compile(void *self, SubgraftCall *call, const SubgraftSubgraph *subgraph,
                    const SubgraftFusedNode *node, SubgraftList_SubgraftOption options) {
    SubgraftKernel kernel = {.header = SUBGRAFT_HEADER(SubgraftKernel), .run = run};
    call->host->set_kernel(call, &kernel);
}

static const char NAME[] = "neg";
static const SubgraftProperty PROPERTY = {
    SUBGRAFT_HEADER(SubgraftProperty), .supports = supports, .connect_subgraph_inputs = connect_inputs};

#include "entry.h"
