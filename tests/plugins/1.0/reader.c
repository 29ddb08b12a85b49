// Refuses every node, and gives as its reason what it has read of the graph.

#include <stdio.h>

#include "subgraft.h"

static bool supports(void *self, SubgraftCall *call, const SubgraftGraph *graph, uint32_t id) {
    const SubgraftNode *node = &graph->nodes.data[id];
    uint32_t last = graph->slots.data[node->inputs.end - 1];
    SubgraftText name = subgraft_name(graph, graph->values.data[last].name);
    char text[200], *end = text;
    end += sprintf(end, "%.*s of rank %zu", (int)name.len, name.data, subgraft_type(graph, last)->dims.len);

    SubgraftTensor weight;
    if (subgraft_constant(graph, last, &weight)) {
        const void *kept = weight.access->retain(weight.owner);
        float first;
        memcpy(&first, weight.access->read(kept).data, sizeof first);
        weight.access->release(kept);
        end += sprintf(end, ", %zu bytes from %g", subgraft_tensor_bytes(&weight).len, first);
    }
    const SubgraftAttribute *alpha = subgraft_attribute(graph, id, "alpha");
    if (alpha) end += sprintf(end, ", alpha %g", alpha->floats.data[0]);
    const SubgraftAttribute *branch = subgraft_attribute(graph, id, "then_branch");
    if (branch) {
        name = subgraft_name(graph, graph->values.data[graph->slots.data[node->inputs.end]].name);
        sprintf(end, ", %zu nodes that capture %.*s", branch->graphs[0]->nodes.len, (int)name.len, name.data);
    }
    call->host->refuse(call, subgraft_text(text));
    return false;
}

static void properties(void *self, SubgraftCall *call, SubgraftList_SubgraftOption options) {
    call->host->add_property(call, &(SubgraftProperty){SUBGRAFT_HEADER(SubgraftProperty), .supports = supports});
}

void subgraft_plugin(SubgraftCall *call) {
    SubgraftBackend backend = {SUBGRAFT_HEADER(SubgraftBackend), .name = {"reader", 6}, .properties = properties};
    call->host->set_backend(call, &backend);
}
