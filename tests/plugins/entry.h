// The entry point of a plugin with one property. Include it last, after NAME, PROPERTY and `compile`.

static void properties(void *self, SubgraftCall *call, SubgraftList_SubgraftOption options) {
    call->host->add_property(call, &PROPERTY);
}

void subgraft_plugin(SubgraftCall *call) {
    SubgraftBackend backend = {
        SUBGRAFT_HEADER(SubgraftBackend), .name = subgraft_text(NAME), .properties = properties, .compile = compile};
    call->host->set_backend(call, &backend);
}
