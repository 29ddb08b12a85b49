#![no_main]

use subgraft::format::mxnet;
use subgraft_fuzz::partition;

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    if let Ok(model) = mxnet::from_bytes(json)
        && let Ok(written) = mxnet::to_string(&partition(model))
    {
        mxnet::from_bytes(written.as_bytes()).expect("the output is unreadable");
    }
});
