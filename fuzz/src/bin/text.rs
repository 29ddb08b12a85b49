#![no_main]

use subgraft::Model;
use subgraft_fuzz::{partition, write_and_reread};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(model) = text.parse::<Model>() {
        let printed = format!("{model:#}");
        let reread: Model = printed.parse().expect("the printed text is unreadable");
        assert_eq!(format!("{reread:#}"), printed);
        write_and_reread(partition(model).model());
    }
});
