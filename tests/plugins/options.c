// Takes Relu if the option `precision` is `low`. With DECLARES it asks for that, and else searches the list.

#include "subgraft.h"

static bool supports(void *is_low, SubgraftCall *call, const SubgraftGraph *graph, uint32_t node) {
    return is_low && subgraft_is_op(graph, node, "Relu");
}

static SubgraftText precision(SubgraftCall *call, SubgraftList_SubgraftOption options) {
#ifdef DECLARES
    return subgraft_option(call, options, "precision");
#else
    for (size_t i = 0; i < options.len; i++) {
        if (subgraft_is(options.data[i].key, "precision")) return options.data[i].value;
    }
    return subgraft_text("");
#endif
}

static void properties(void *self, SubgraftCall *call, SubgraftList_SubgraftOption options) {
    static char yes;
    SubgraftState is_low = {subgraft_is(precision(call, options), "low") ? &yes : NULL};
    call->host->add_property(call, &(SubgraftProperty){SUBGRAFT_HEADER(SubgraftProperty), is_low, .supports = supports});
}

void subgraft_plugin(SubgraftCall *call) {
    SubgraftBackend backend = {SUBGRAFT_HEADER(SubgraftBackend), .name = subgraft_text("npu"), .properties = properties};
    call->host->set_backend(call, &backend);
}
