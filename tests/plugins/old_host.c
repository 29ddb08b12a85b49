// Shows the plugin at the path INNER a host of version 1.0. Build it with that version's header, so that every
// table which passes through is cut to its old size. Reading past the end of the host's table or a subgraph crashes.

#define _DEFAULT_SOURCE
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include "subgraft.h"

static const SubgraftHost *real;
static SubgraftHost *old;
static SubgraftSubgraph *old_subgraph;
static SubgraftBackend inner;
// All kernels of a test plugin have the same `run`.
static SubgraftKernel inner_kernel;

// Room that ends where an unreadable page starts.
static void *fenced(size_t size) {
    size_t page = sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + page, page, PROT_NONE);
    return pages + page - size;
}

static void run(void *self, SubgraftCall *call, SubgraftList_SubgraftArray inputs,
                SubgraftList_SubgraftArray outputs) {
    call->host = old;
    inner_kernel.run(self, call, inputs, outputs);
}

static void set_kernel(SubgraftCall *call, const SubgraftKernel *kernel) {
    inner_kernel = *kernel;
    real->set_kernel(call, &(SubgraftKernel){SUBGRAFT_HEADER(SubgraftKernel), kernel->state, kernel->in_place, run});
}

static void compile(void *self, SubgraftCall *call, const SubgraftSubgraph *subgraph,
                    const SubgraftFusedNode *node, SubgraftList_SubgraftOption options) {
    *old_subgraph = *subgraph;
    old_subgraph->header = (SubgraftHeader)SUBGRAFT_HEADER(SubgraftSubgraph);
    call->host = old;
    inner.compile(self, call, old_subgraph, node, options);
}

static void properties(void *self, SubgraftCall *call, SubgraftList_SubgraftOption options) {
    call->host = old;
    inner.properties(self, call, options);
}

static void set_backend(SubgraftCall *call, const SubgraftBackend *backend) {
    SubgraftBackend outer = inner = *backend;
    outer.header = (SubgraftHeader)SUBGRAFT_HEADER(SubgraftBackend);
    outer.properties = properties;
    outer.compile = compile;
    real->set_backend(call, &outer);
}

void subgraft_plugin(SubgraftCall *call) {
    real = call->host;
    old_subgraph = fenced(sizeof *old_subgraph);
    old = fenced(sizeof *old);
    *old = *real;
    old->header = (SubgraftHeader)SUBGRAFT_HEADER(SubgraftHost);
    old->set_backend = set_backend;
    old->set_kernel = set_kernel;
    call->host = old;
    void (*entry)(SubgraftCall *) = (void (*)(SubgraftCall *))dlsym(dlopen(INNER, RTLD_NOW), "subgraft_plugin");
    entry(call);
}
