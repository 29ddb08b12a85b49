//! How long partitioning takes, as a multiple of one petgraph `toposort` of the same graph.
//!
//! `cargo bench -p subgraft-tests --bench scaling -- FILTER...` runs the rows that match every filter:
//! a family such as `chain`, a size such as `1000`, a mode such as `plain`, or several as `chain/1000`.
//!
//! Given the whole paths of models, such as those of `stack_exports.py`, it times those instead.

use std::path::Path;

use petgraph::algo::toposort;
use subgraft::graph::Id;
use subgraft::{Graph, Model, NodeView, Settings};
use subgraft_tests::modes::Mode;
use subgraft_tests::synthetic::Family;
use subgraft_tests::timing::best;

const SIZES: [usize; 4] = [1_000, 10_000, 100_000, 1_000_000];

const MODES: [Mode; 7] = [
    Mode::Plain,
    Mode::Default,
    Mode::Connected,
    Mode::Selector,
    Mode::Patterns,
    Mode::Limited,
    Mode::Bridged,
];

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let (files, arguments): (Vec<_>, Vec<_>) = arguments.into_iter().partition(|it| it.ends_with(".onnx"));
    let filters: Vec<_> = arguments.iter().flat_map(|argument| argument.split('/')).collect();
    let is_named = |mode: &Mode, filter: &str| format!("{mode:?}").eq_ignore_ascii_case(filter);
    let (named, filters): (Vec<_>, Vec<_>) =
        filters.into_iter().partition(|f| MODES.iter().any(|mode| is_named(mode, f)));
    let modes: Vec<_> = MODES
        .into_iter()
        .filter(|mode| named.is_empty() || named.iter().any(|f| is_named(mode, f)))
        .collect();

    println!(
        "| Graph | Nodes | toposort |{}",
        modes.iter().map(|mode| format!(" {mode:?} |")).collect::<String>()
    );
    println!("|---|--:|--:|{}", "--:|".repeat(modes.len()));
    for path in files.iter().map(Path::new) {
        // Each run reads the file anew, since a clone would share the constants that an earlier run has decoded.
        let read = || subgraft::format::onnx::read(path).expect("the file holds a model");
        row(&path.file_stem().unwrap_or_default().to_string_lossy(), read, &modes);
    }
    if !files.is_empty() {
        return;
    }
    for family in Family::ALL {
        for size in SIZES {
            if filters.iter().all(|&filter| filter == family.name() || filter == size.to_string()) {
                let model = Model::from(family.graph(size));
                row(&family.name(), || model.clone(), &modes);
            }
        }
    }
}

fn row(name: &str, make: impl Fn() -> Model, modes: &[Mode]) {
    let model = make();
    let size = model.graph().nodes().len();
    let yardstick = prebuilt(model.graph());
    let runs = (1_000_000 / size).clamp(3, 200);
    let floor =
        best(runs.max(10), || &yardstick, |graph| toposort(graph, None).expect("the graph is acyclic"));
    print!("| {name} | {size} | {floor:.1?} |");
    for &mode in modes {
        let (backends, mut settings) = ([subgraft::backend("npu", mode)], Settings::default());
        (settings.infer, settings.cheap_boundaries) = (mode != Mode::Plain, mode != Mode::Plain);
        settings.bridge = mode == Mode::Bridged;
        settings.max_nodes = (mode == Mode::Limited).then_some(16);
        let partition = |model| subgraft::partition(model, &backends, &settings).expect("the graph is valid");
        print!(" {:.0} |", best(runs, &make, partition).div_duration_f64(floor));
    }
    println!();
}

/// One vertex for each node, and one edge for each operand that a node computes.
fn prebuilt(graph: &Graph) -> petgraph::Graph<(), ()> {
    let vertex = |node: NodeView<'_>| node.id().index() as u32;
    petgraph::Graph::from_edges(
        graph.nodes().flat_map(|node| node.predecessors().map(move |p| (vertex(p), vertex(node)))),
    )
}
