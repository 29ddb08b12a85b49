#![no_main]

use subgraft::format::onnx;
use subgraft_fuzz::{partition, write_and_reread};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(model) = onnx::from_bytes(bytes.to_vec().into(), None) {
        write_and_reread(partition(model).model());
    }
});
