//! This library as a plugin, of whichever backend the variable `TEST_PLUGIN_BACKEND` names.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::sync::Arc;

use subgraft::Backend;
use subgraft_backends::BUILTINS;
use subgraft_backends::capability::Capability;

use crate::device::Device;
use crate::probe::Probe;
use crate::tally::Tally;

/// Holds `tally`, `device`, the name of a built-in backend, or a capability file's text in JSON. Unset, it means the probe.
pub const CHOICE: &str = "TEST_PLUGIN_BACKEND";

subgraft_plugin::export!(chosen(Probe { is_plugin: true }));

/// The chosen backend itself.
pub fn linked() -> Arc<dyn Backend> {
    chosen(Probe { is_plugin: false })
}

fn chosen(default: Probe) -> Arc<dyn Backend> {
    let Ok(choice) = std::env::var(CHOICE) else { return Arc::new(default) };
    match BUILTINS.iter().find(|builtin| builtin.name == choice) {
        Some(builtin) => (builtin.make)(),
        None if choice == "device" => Arc::new(Device),
        None if choice == "tally" => Arc::new(Tally),
        None => Capability::from_json(&choice).expect("the choice is a backend").backend(),
    }
}

/// The chosen backend, from the shared library that Cargo builds beside each test and benchmark.
pub fn loaded() -> Arc<dyn Backend> {
    let program = std::env::current_exe().expect("the program has a path");
    let library = program.with_file_name(format!("{DLL_PREFIX}subgraft_tests{DLL_SUFFIX}"));
    // SAFETY: the library is this crate.
    unsafe { subgraft_plugin::load(library) }.expect("the library is a plugin")
}
