// A plugin that takes Relu, and makes the one mistake that the macro FAULT names.

#include "subgraft.h"

#define IS(fault) (strcmp(FAULT, fault) == 0)

static bool supports(void *self, SubgraftCall *call, const SubgraftGraph *graph, uint32_t node) {
    if (IS("error")) call->host->fail(call, subgraft_text("the device is busy"));
    if (IS("misplaced")) call->host->push_input(call, 0);
    if (IS("no_subgraph")) call->host->fingerprint(call);
    return subgraft_is_op(graph, node, "Relu");
}

static void grouping(void *self, SubgraftCall *call) {
    uint32_t style = IS("style") ? 99 : IS("no_selector") ? SUBGRAFT_STYLE_SELECTOR : SUBGRAFT_STYLE_MERGED;
    call->host->set_grouping(call, &(SubgraftGrouping){SUBGRAFT_HEADER(SubgraftGrouping), style});
}

static void lowering(void *self, SubgraftCall *call, const SubgraftGraph *graph, uint32_t node) {
    if (IS("lowering")) call->host->fail(call, subgraft_text("no lowering today"));
}

static void review(void *self, SubgraftCall *call, const SubgraftSubgraph *subgraph) {
    if (IS("null_dim")) call->host->planned_length(call, NULL);
    if (IS("onnx_receive")) call->host->read_onnx(call, NULL, NULL);
    if (IS("node")) call->host->trim(call, (SubgraftList_u32){&(uint32_t){1}, 1});
}

static void connect_outputs(void *self, SubgraftCall *call, const SubgraftSubgraph *subgraph) {
    call->host->connect(call, IS("value") ? SUBGRAFT_NONE : subgraph->outputs.data[0], 0);
}

static void connect_inputs(void *self, SubgraftCall *call, const SubgraftSubgraph *subgraph) {
    call->host->push_input(call, subgraph->inputs.data[0]);
    SubgraftTensor tensor = {.elem = 1, .bytes = {(const uint8_t *)"abc", 3}};
    if (IS("tensor")) call->host->push_constant(call, subgraft_text("short"), &tensor);
}

static void read_blindly(void *host) { ((const SubgraftHost *)host)->read_items(NULL, NULL, NULL); }

static void run(void *self, SubgraftCall *call, SubgraftList_SubgraftArray inputs,
                SubgraftList_SubgraftArray outputs) {
    SubgraftText text = subgraft_text("\xff");
    SubgraftList_SubgraftText one = {&text, 1};
    if (IS("few_strings")) call->host->write_strings(call, 0, inputs.data[0].dims, one);
    if (IS("encoding")) call->host->write_strings(call, 0, (SubgraftList_i64){0}, one);
    if (IS("handle")) call->host->write_handle(call, 0, inputs.data[0].handle);
    if (IS("null_job")) call->host->run_job(call, 0, 1, NULL, NULL);
    if (IS("private_output")) subgraft_may_be_private(call, 1);
    if (IS("private")) call->host->write_private(call, 0, (SubgraftState){0});
    if (IS("receive")) read_blindly((void *)call->host);
    if (IS("receive_in_job")) call->host->run_job(call, 0, 1, read_blindly, (void *)call->host);
    call->host->write_output(call, IS("output") ? outputs.len : 0, 1, inputs.data[0].dims);
}

static void save(void *self, SubgraftCall *call) {
    if (IS("save")) call->host->fail(call, subgraft_text("the disk is full"));
    call->host->write_saved(call, (SubgraftList_u8){NULL, IS("null_saved")});
}

static void load(void *self, SubgraftCall *call, SubgraftList_u8 saved, SubgraftList_SubgraftOption options) {
    if (IS("loaded_subgraph")) call->host->read_onnx(call, NULL, NULL);
}

static void compile(void *self, SubgraftCall *call, const SubgraftSubgraph *subgraph,
                    const SubgraftFusedNode *node, SubgraftList_SubgraftOption options) {
    SubgraftInPlace pair = {0, 1};
    SubgraftKernel kernel = {SUBGRAFT_HEADER(SubgraftKernel), .run = IS("null_run") ? NULL : run, .save = save};
    if (IS("in_place")) kernel.in_place = (SubgraftList_SubgraftInPlace){&pair, 1};
    call->host->set_kernel(call, &kernel);
}

static void properties(void *self, SubgraftCall *call, SubgraftList_SubgraftOption options) {
    SubgraftProperty property = {
        SUBGRAFT_HEADER(SubgraftProperty),
        .grouping = grouping,
        .supports = IS("null_supports") ? NULL : supports,
        .lowering = lowering,
        .review = review,
        .connect_subgraph_outputs = connect_outputs,
        .connect_subgraph_inputs = connect_inputs,
    };
    if (IS("short_property")) property.header.size -= sizeof(void *);
    call->host->add_property(call, &property);
}

void subgraft_plugin(SubgraftCall *call) {
    struct {
        SubgraftBackend backend;
        void *later_hook;
    } grown = {{
        SUBGRAFT_HEADER(SubgraftBackend),
        .name = subgraft_text(IS("name") ? "no good" : "bad"),
        .properties = IS("null_properties") ? NULL : properties,
        .compile = compile,
        .load = IS("null_load") ? NULL : load,
    }};
    SubgraftHeader *header = &grown.backend.header;
    if (IS("major")) header->major++;
    if (IS("minor")) *header = (SubgraftHeader){sizeof grown, SUBGRAFT_MAJOR, SUBGRAFT_MINOR + 1};
    if (IS("short_backend")) header->size = sizeof *header;
    if (!IS("silent")) call->host->set_backend(call, &grown.backend);
}
