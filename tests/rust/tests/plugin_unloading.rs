//! Alone in its process, since any other use of the library would keep it loaded.
#![cfg(target_os = "linux")]

use subgraft_tests::plugin::loaded;

#[test]
fn a_rust_plugin_stays_loaded_for_the_threads_that_it_may_have_started() {
    // A thread that has used the library's thread-locals would hold it too, until that thread ends.
    drop(std::thread::spawn(loaded).join().unwrap());
    assert!(std::fs::read_to_string("/proc/self/maps").unwrap().contains("libsubgraft_tests.so"));
}
