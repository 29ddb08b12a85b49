//! A cut that is written and read again is the same cut, whatever grouped it.

use std::collections::BTreeSet;
use std::sync::Arc;

use subgraft::adapter::hold_saved_cut;
use subgraft::format::onnx;
use subgraft::{
    Backend, FusedNode, Grouping, Model, NodeView, Partitioned, Pattern, Settings, SubgraphSelector, Unit,
};

use crate::random;
use crate::scripted::{Passes, takes};

struct Greedy;

impl SubgraphSelector for Greedy {
    fn select(&mut self, _: NodeView<'_>) -> bool {
        true
    }

    fn select_input(&mut self, _: NodeView<'_>, _: NodeView<'_>) -> bool {
        true
    }

    fn select_output(&mut self, _: NodeView<'_>, _: NodeView<'_>) -> bool {
        true
    }
}

fn reread(model: &Model) -> Model {
    onnx::from_bytes(onnx::to_bytes(model).unwrap(), None).unwrap()
}

fn held(saved: &Partitioned, mut backends: Vec<Arc<dyn Backend>>) -> Partitioned {
    let mut model = reread(saved.model());
    hold_saved_cut(&mut model, &mut backends).unwrap();
    subgraft::partition(model, &backends, &Settings::default()).unwrap()
}

/// Each partition's backend, with its operators and its number of ports.
fn cut(result: &Partitioned) -> Vec<(&str, BTreeSet<&str>, [usize; 3])> {
    let describe = |node| {
        let fusion = NodeView::fusion(node).unwrap();
        let ops = node.leaves().map(|leaf| leaf.op().name()).collect();
        let counts = [node.leaves().count(), fusion.inputs().len(), fusion.outputs().len()];
        (result.backends()[fusion.backend()].as_str(), ops, counts)
    };
    let mut partitions = Vec::from_iter(result.partitions().map(describe));
    partitions.sort();
    partitions
}

fn backends(kind: u64) -> Vec<Arc<dyn Backend>> {
    let pair = || Grouping::patterns([Pattern::new("pair").then("first", ["A"]).maybe("second", ["A", "B"])]);
    let captured = takes("A B").grouped(pair).create(|subgraph| {
        assert!(subgraph.capture("first").is_some());
        Ok(FusedNode::call())
    });
    let npu = match kind {
        0 => takes("A B If").named("npu"),
        1 => takes("A B").grouped(Grouping::connected).named("npu"),
        2 => takes("A B").grouped(|| Grouping::selector(|| Greedy)).named("npu"),
        3 => captured.named("npu"),
        _ => Arc::new(Passes(vec![captured, takes("subgraft.npu:Partition Copy")])),
    };
    vec![npu, takes("A C").named("dsp")]
}

#[test]
fn random_cuts_hold_in_both_forms_and_with_backends_in_any_order_or_absent() {
    for seed in 0..200 {
        // A file has no ordering edges.
        let model = reread(&random::graph(seed, 30).into());
        let mut settings = Settings::default();
        settings.max_nodes = (seed % 3 == 0).then_some(3);
        let mut saved = subgraft::partition(model, &backends(seed % 5), &settings).unwrap();
        if seed % 2 == 0 {
            saved.flatten();
        }
        let again = held(&saved, backends(seed % 5).into_iter().rev().collect());
        assert_eq!(again.saved_cut_notes(), [""; 0], "seed {seed}");
        assert_eq!(cut(&again), cut(&saved), "seed {seed}");
        assert_eq!(cut(&held(&saved, Vec::new())), cut(&saved), "seed {seed}");
    }
}

#[test]
fn units_keep_their_copies() {
    let text = "g (i8[2] x, f32 s) => (p, z) {
        d = DequantizeLinear(x, s) a = Relu(d) p = QuantizeLinear(a, s)
        h = Sin(p) b = Add(d, h) z = QuantizeLinear(b, s) }";
    let property = takes("DequantizeLinear Relu Add QuantizeLinear");
    let backends = vec![property.grouped(|| Grouping::merged().unit(Unit::quantized())).named("npu")];
    let saved = subgraft::partition(text.parse().unwrap(), &backends, &Settings::default()).unwrap();
    assert_eq!(Vec::from_iter(saved.partitions().map(|node| node.leaves().count())), [3, 3]);
    assert_eq!(cut(&held(&saved, backends)), cut(&saved));
}

#[test]
fn a_call_keeps_the_attributes_that_its_backend_does_not_set_again() {
    let first = takes("A").create(|_| Ok(FusedNode::call().with("tile", 4).with("handle", 1)));
    let second = takes("A").create(|_| Ok(FusedNode::call().with("handle", 2))).named("npu");
    let mut saved = first.on("g (x) => (y) { y = A(x) }").unwrap();
    for _ in 0..2 {
        let again = held(&saved, vec![second.clone()]);
        let call = again.partitions().next().unwrap();
        assert_eq!(["tile", "handle"].map(|name| call.attr(name).unwrap().int()), [Some(4), Some(2)]);
        saved.flatten();
    }
}
