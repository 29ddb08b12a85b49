// Supports every node, with kernels that cannot run, and prints the option `threads` if it is given.
// With YIELDS, it leaves its host's fusions alone.

#include <stdio.h>

#include "subgraft.h"

static bool supports(void *self, SubgraftCall *call, const SubgraftGraph *graph, uint32_t node) { return true; }

static void run(void *self, SubgraftCall *call, SubgraftList_SubgraftArray inputs,
                SubgraftList_SubgraftArray outputs) {}

static void compile(void *self, SubgraftCall *call, const SubgraftSubgraph *subgraph,
                    const SubgraftFusedNode *node, SubgraftList_SubgraftOption options) {
    SubgraftText threads = subgraft_option(NULL, options, "threads");
    if (threads.len) fprintf(stderr, "threads=%.*s\n", (int)threads.len, (const char *)threads.data);
    call->host->set_kernel(call, &(SubgraftKernel){SUBGRAFT_HEADER(SubgraftKernel), .run = run});
}

static void properties(void *self, SubgraftCall *call, SubgraftList_SubgraftOption options) {
    subgraft_option(call, options, "threads");
    call->host->add_property(call, &(SubgraftProperty){SUBGRAFT_HEADER(SubgraftProperty), .supports = supports});
}

void subgraft_plugin(SubgraftCall *call) {
    SubgraftBackend backend = {
        SUBGRAFT_HEADER(SubgraftBackend), .name = subgraft_text("greedy"), .properties = properties, .compile = compile};
#ifdef YIELDS
    backend.yields_to_host = true;
#endif
    call->host->set_backend(call, &backend);
}
