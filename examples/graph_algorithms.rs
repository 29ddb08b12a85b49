//! petgraph's algorithms run on a `&Graph`. This backend uses one to take only the nodes on the network's trunk:
//! those that every path from the first node to the last goes through, which are the last one's dominators.
//!
//! Run it with `cargo run --example graph_algorithms`.

use std::collections::HashSet;
use std::error::Error;

use petgraph::algo::dominators;
use subgraft::format::onnx;
use subgraft::graph::NodeId;
use subgraft::{Graph, HookError, NodeView, Reason, Settings, SubgraphProperty};

#[derive(Clone, Default)]
struct Trunk {
    nodes: HashSet<NodeId>,
}

impl SubgraphProperty for Trunk {
    fn pre_partition(&mut self, graph: &Graph) -> Result<(), HookError> {
        // Ids belong to one graph, and this hook runs again for each body.
        self.nodes.clear();
        if let Some((first, last)) = graph.nodes().next().zip(graph.nodes().next_back()) {
            let tree = dominators::simple_fast(graph, first.id());
            self.nodes.extend(tree.dominators(last.id()).into_iter().flatten());
        }
        Ok(())
    }

    fn supports(&self, node: NodeView<'_>) -> Result<(), Reason> {
        match node.op().standard() {
            Some("Conv" | "BatchNormalization" | "Add" | "Relu") if self.nodes.contains(&node.id()) => Ok(()),
            Some("Conv" | "BatchNormalization" | "Add" | "Relu") => Err(Reason::new("it is on a branch")),
            _ => Err(Reason::UNSUPPORTED_OPERATOR),
        }
    }
}

fn cut() -> Result<String, Box<dyn Error>> {
    let model = onnx::read(concat!(env!("CARGO_MANIFEST_DIR"), "/residual.onnx"))?;
    let backends = [subgraft::backend("trunk", Trunk::default())];
    let partitioned = subgraft::partition(model, &backends, &Settings::default())?;
    let line = |fused: NodeView<'_>| fused.leaves().map(NodeView::name).collect::<Vec<_>>().join(" ") + "\n";
    Ok(partitioned.partitions().map(line).collect())
}

fn main() -> Result<(), Box<dyn Error>> {
    cut().map(|text| print!("{text}"))
}

#[test]
fn output() {
    insta::assert_snapshot!(cut().unwrap());
}
