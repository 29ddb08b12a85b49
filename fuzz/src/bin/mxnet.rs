#![no_main]

use subgraft::format::mxnet;
use subgraft_fuzz::partition;

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    if let Ok(model) = mxnet::from_bytes(json)
        && let Some(Ok(written)) = partition(model).as_ref().map(mxnet::to_string)
    {
        mxnet::from_bytes(written.as_bytes()).expect("the output is unreadable");
    }
});
