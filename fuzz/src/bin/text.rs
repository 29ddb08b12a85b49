#![no_main]

use subgraft::Model;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(model) = text.parse::<Model>() {
        let printed = format!("{model:#}");
        let reread: Model = printed.parse().expect("the printed text is unreadable");
        assert_eq!(format!("{reread:#}"), printed);
        subgraft_fuzz::through_onnx(model);
    }
});
