#![no_main]

use subgraft::format::onnx;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(model) = onnx::from_bytes(bytes.to_vec().into(), None) {
        subgraft_fuzz::through_onnx(model);
    }
});
