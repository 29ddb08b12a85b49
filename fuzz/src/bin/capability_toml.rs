#![no_main]

use subgraft_backends::capability::Capability;

libfuzzer_sys::fuzz_target!(|text: &str| subgraft_fuzz::apply(Capability::from_toml(text)));
