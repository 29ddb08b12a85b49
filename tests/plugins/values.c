// A plugin whose kernels take and give strings, sequences and a private value.

#include <stdlib.h>

#include "subgraft.h"

enum { INT64 = 7 };

typedef SubgraftList_SubgraftArray Arrays;

// StringConcat, of operands of one shape.
static void concat(void *self, SubgraftCall *call, Arrays inputs, Arrays outputs) {
    const SubgraftArray *a = &inputs.data[0], *b = &inputs.data[1];
    SubgraftText *joined = calloc(a->strings.len, sizeof *joined);
    for (size_t i = 0; i < a->strings.len; i++) {
        SubgraftText left = a->strings.data[i], right = b->strings.data[i];
        char *text = malloc(left.len + right.len + 1);
        memcpy(text, left.data, left.len);
        memcpy(text + left.len, right.data, right.len);
        joined[i] = (SubgraftText){text, left.len + right.len};
    }
    call->host->write_strings(call, 0, a->dims, (SubgraftList_SubgraftText){joined, a->strings.len});
    for (size_t i = 0; i < a->strings.len; i++) free((char *)joined[i].data);
    free(joined);
}

// Identity, of anything but a plain tensor.
static void identity(void *self, SubgraftCall *call, Arrays inputs, Arrays outputs) {
    call->host->write_handle(call, 0, inputs.data[0].handle);
}

// SequenceConstruct, of a sequence that only `length` reads.
static void construct(void *self, SubgraftCall *call, Arrays inputs, Arrays outputs) {
    int64_t *count = malloc(sizeof *count);
    *count = inputs.len;
    call->host->write_private(call, 0, (SubgraftState){count, free});
}

typedef struct {
    const SubgraftHost *host;
    const SubgraftArray *sequence;
    int64_t *length;
} Job;

static void count_items(void *length, Arrays items, SubgraftText error) {
    *(int64_t *)length = error.data ? -1 : (int64_t)items.len;
}

static void measure(void *data) {
    const Job *job = data;
    if (job->sequence->kind == SUBGRAFT_ARRAY_PRIVATE) {
        *job->length = *(const int64_t *)job->sequence->private_data;
    } else {
        job->host->read_items(job->sequence->handle, count_items, job->length);
    }
}

// SequenceLength.
static void length(void *self, SubgraftCall *call, Arrays inputs, Arrays outputs) {
    Job job = {call->host, &inputs.data[0], call->host->write_output(call, 0, INT64, (SubgraftList_i64){0})};
    if (job.length) call->host->run_job(call, 0, 1, measure, &job);
}

typedef void Run(void *, SubgraftCall *, Arrays, Arrays);

static Run *kernel_of(const SubgraftGraph *graph, uint32_t node) {
    if (subgraft_is_op(graph, node, "StringConcat")) return concat;
    if (subgraft_is_op(graph, node, "Identity")) return identity;
    if (subgraft_is_op(graph, node, "SequenceConstruct")) return construct;
    return subgraft_is_op(graph, node, "SequenceLength") ? length : NULL;
}

static bool supports(void *self, SubgraftCall *call, const SubgraftGraph *graph, uint32_t node) {
    return kernel_of(graph, node);
}

static void limits(void *self, SubgraftCall *call) {
    call->host->set_limits(call, &(SubgraftLimits){SUBGRAFT_HEADER(SubgraftLimits), .max_nodes = {true, 1}});
}

static void compile(void *self, SubgraftCall *call, const SubgraftSubgraph *subgraph,
                    const SubgraftFusedNode *node, SubgraftList_SubgraftOption options) {
    Run *run = kernel_of(subgraph->graph, subgraph->nodes.data[0]);
    call->host->set_kernel(call, &(SubgraftKernel){SUBGRAFT_HEADER(SubgraftKernel), .run = run});
}

static const char NAME[] = "values";
static const SubgraftProperty PROPERTY = {
    SUBGRAFT_HEADER(SubgraftProperty), .limits = limits, .supports = supports};

#include "entry.h"
