//! How long partitioning takes with a backend loaded as a plugin, as a multiple of the same one linked.

use subgraft::{Model, Settings};
use subgraft_tests::plugin::{CHOICE, linked, loaded};
use subgraft_tests::synthetic::{Family, SUPPORTED};
use subgraft_tests::timing::best;

const NODES: usize = 100_000;
const RUNS: usize = 15;

fn main() {
    let capability = format!(r#"{{"name": "capability", "ops": {SUPPORTED:?}}}"#);
    println!("| Graph | Backend | Linked | Loaded | Ratio |\n|---|---|--:|--:|--:|");
    for family in Family::ALL {
        let model = Model::from(family.graph(NODES));
        for choice in [&capability, "conv_fusion", "elementwise"] {
            // SAFETY: there is no other thread.
            unsafe { std::env::set_var(CHOICE, choice) };
            let backends = [linked(), loaded()];
            let [linked, loaded] = [&backends[..1], &backends[1..]].map(|backends| {
                let partition = |model| subgraft::partition(model, backends, &Settings::default());
                best(RUNS, || model.clone(), |model| partition(model).expect("the graph is valid"))
            });
            let (name, ratio) = (backends[0].name(), loaded.div_duration_f64(linked));
            println!("| {} | {name} | {linked:.1?} | {loaded:.1?} | {ratio:.2} |", family.name());
        }
    }
}
