// A compiler of whole partitions of Abs, Identity, Neg, Relu and Softsign, which prints a line for each.
//
// Flaws name an operator by its first letter: -DWRONG='A', -DFAILS, -DHANGS or -DCRASHES_IF_EMPTY. With -DPAIR, a Relu
// is wrong when it is fused with a Neg before it. -DDECLINES_BELOW=N declines fewer elements with the words DECLINE.
// -DFEWEST=N refuses smaller partitions.

#include <stdio.h>
#include <stdlib.h>

#include "subgraft.h"

#ifndef DECLINE
#define DECLINE "an input is an empty tensor"
#endif
#ifndef FEWEST
#define FEWEST 0
#endif

enum { MOST = 600 };

// For each output, the letters of the operators that make it, from the last to the first.
typedef char Chain[MOST];

static char letter(const SubgraftGraph *graph, uint32_t node) {
    const char *ops[] = {"Abs", "Identity", "Neg", "Relu", "Softsign"};
    for (size_t i = 0; i < 5; i++) {
        if (subgraft_is_op(graph, node, ops[i])) return ops[i][0];
    }
    return 0;
}

static bool supports(void *self, SubgraftCall *call, const SubgraftGraph *graph, uint32_t node) {
    return letter(graph, node);
}

static bool is_input(const SubgraftSubgraph *subgraph, uint32_t value) {
    for (size_t i = 0; i < subgraph->inputs.len; i++) {
        if (subgraph->inputs.data[i] == value) return true;
    }
    return false;
}

// Fills `chain`, and gives the input at which it starts.
static uint32_t trace(const SubgraftSubgraph *subgraph, uint32_t value, char *chain) {
    const SubgraftGraph *graph = subgraph->graph;
    while (!is_input(subgraph, value)) {
        uint32_t node = graph->values.data[value].producer;
        *chain++ = letter(graph, node);
        value = subgraft_slots(graph, graph->nodes.data[node].inputs).data[0];
    }
    return value;
}

static void connect_inputs(void *self, SubgraftCall *call, const SubgraftSubgraph *subgraph) {
    Chain unused;
    for (size_t i = 0; i < subgraph->outputs.len; i++) {
        call->host->push_input(call, trace(subgraph, subgraph->outputs.data[i], unused));
    }
}

static float apply(const char *op, float x) {
    if (!*op) return x;
    x = apply(op + 1, x);
    float size = x < 0 ? -x : x;
    float y = *op == 'A' ? size : *op == 'N' ? -x : *op == 'R' ? (x + size) / 2 : *op == 'S' ? x / (1 + size) : x;
#ifdef WRONG
    if (*op == WRONG) y *= 1.01f;
#endif
#ifdef PAIR
    if (op[0] == 'R' && op[1] == 'N') y += 1;
#endif
    return y;
}

// The error that running `chain` on `count` elements gives, if any.
static const char *trouble(const char *chain, size_t count) {
#ifdef DECLINES_BELOW
    if (count < DECLINES_BELOW) return DECLINE;
#endif
    for (const volatile char *op = chain; *op; op++) {
#ifdef FAILS
        if (*op == FAILS) return "the device is on fire";
#endif
#ifdef HANGS
        while (*op == HANGS) {}
#endif
#ifdef CRASHES_IF_EMPTY
        if (*op == CRASHES_IF_EMPTY && !count) abort();
#endif
    }
    return NULL;
}

static void run(void *self, SubgraftCall *call, SubgraftList_SubgraftArray inputs,
                SubgraftList_SubgraftArray outputs) {
    Chain *chains = self;
    for (size_t i = 0; i < inputs.len; i++) {
        const SubgraftArray *x = &inputs.data[i];
        size_t count = x->bytes.len / sizeof(float);
        const char *error = trouble(chains[i], count);
        if (error) {
            call->host->fail(call, subgraft_text(error));
            return;
        }
        float *y = call->host->write_output(call, i, x->elem, x->dims);
        for (size_t j = 0; y && j < count; j++) y[j] = apply(chains[i], ((const float *)x->bytes.data)[j]);
    }
}

static void compile(void *self, SubgraftCall *call, const SubgraftSubgraph *subgraph,
                    const SubgraftFusedNode *node, SubgraftList_SubgraftOption options) {
    fputs("compiling\n", stderr);
    if (subgraph->nodes.len + 1 <= FEWEST) {
        call->host->fail(call, subgraft_text("too few nodes"));
        return;
    }
    Chain *chains = calloc(subgraph->outputs.len, sizeof(Chain));
    for (size_t i = 0; i < subgraph->outputs.len; i++) trace(subgraph, subgraph->outputs.data[i], chains[i]);
    SubgraftKernel kernel = {.header = SUBGRAFT_HEADER(SubgraftKernel), .state = {chains, free}, .run = run};
    call->host->set_kernel(call, &kernel);
}

static const char NAME[] = "chains";
static const SubgraftProperty PROPERTY = {
    SUBGRAFT_HEADER(SubgraftProperty), .supports = supports, .connect_subgraph_inputs = connect_inputs};

#include "entry.h"
