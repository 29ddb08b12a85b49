//! Random selectors, patterns, units, verdicts and limits, all at once.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use fastrand::Rng;
use subgraft::format::onnx;
use subgraft::graph::ElemType;
use subgraft::infer::Sizes;
use subgraft::{
    FusedNode, Gain, Grouping, Limits, NodeView, Partitioned, Pattern, Reason, Style, SubgraphSelector, Unit,
    ValueView, Verdict,
};

use crate::interpreter::Interpreter;
use crate::optimality::is_connected;
use crate::properties::keeps_order;
use crate::random;
use crate::scripted::{Passes, Scripted, run, takes};

const SEEDS: u64 = 500;

/// Answers at random, and with a limit on how much it accepts.
struct Moody {
    rng: Rng,
    accepted: usize,
}

impl Moody {
    fn wants(&mut self, node: NodeView<'_>) -> bool {
        let is_wanted = self.accepted < 12 && !one_in(5, (self.rng.u8(..), node.label()));
        self.accepted += usize::from(is_wanted);
        is_wanted
    }
}

impl SubgraphSelector for Moody {
    fn select(&mut self, seed: NodeView<'_>) -> bool {
        self.wants(seed)
    }

    fn select_input(&mut self, _: NodeView<'_>, producer: NodeView<'_>) -> bool {
        self.wants(producer)
    }

    fn select_output(&mut self, _: NodeView<'_>, reader: NodeView<'_>) -> bool {
        self.wants(reader)
    }

    fn filter(&mut self, members: &mut Vec<NodeView<'_>>) {
        members.retain(|node| !one_in(8, (self.rng.u8(..), node.label())));
    }

    fn reset(&mut self) {
        self.accepted = 1;
    }
}

fn one_in(times: u64, key: impl Hash) -> bool {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(key).is_multiple_of(times)
}

fn grouping(seed: u64) -> Grouping {
    let mut rng = Rng::with_seed(seed);
    let grouping = match rng.u8(..4) {
        0 => Grouping::merged(),
        1 => Grouping::connected(),
        2 => Grouping::selector(move || Moody { rng: Rng::with_seed(seed), accepted: 0 }),
        _ => Grouping::patterns([
            Pattern::new("long").then("a", ["A", "B"]).maybe("b", ["B", "Copy"]).any("c"),
            Pattern::new("short").maybe("a", ["C"]).maybe("b", ["A"]),
        ]),
    };
    let unit = |leading: &[&str], trailing: &[&str]| Unit {
        leading: leading.iter().map(|&op| op.into()).collect(),
        core: Pattern::new("unit").any("op").maybe("more", ["A"]),
        trailing: trailing.iter().map(|&op| op.into()).collect(),
    };
    match rng.u8(..6) {
        // Of these leaders only `Identity` is known to be pure, and so may be copied.
        0 => grouping.unit(unit(&["B", "Identity"], &[])),
        1 => grouping.unit(unit(&["Identity"], &["C", "Copy"])),
        2 => grouping.unit(unit(&["Identity", "Copy"], &["B"])).unit(unit(&["A"], &[])),
        _ => grouping,
    }
}

fn limits(seed: u64) -> Limits {
    let mut rng = Rng::with_seed(!seed);
    let mut maybe = |range| (rng.u8(..5) == 0).then(|| rng.usize(range));
    Limits {
        min_nodes: maybe(2..4),
        max_nodes: maybe(1..8),
        max_inputs: maybe(1..4),
        max_outputs: maybe(1..4),
        max_memory: maybe(300..2000).map(|bytes| bytes as u64),
        max_partitions: maybe(0..4),
        boundary_types: maybe(0..1).map(|_| vec![ElemType::F32]),
        static_boundary: maybe(0..1).is_some(),
        no_ops: Vec::from_iter(maybe(0..1).map(|_| "Copy".into())),
        gain: maybe(1..30).map(|launch| Gain {
            host_ops_per_second: 1.0,
            backend_ops_per_second: 2.0,
            launch_seconds: launch as f64,
            transfer_bytes_per_second: 100.0,
        }),
    }
}

fn is_unwanted(seed: u64, node: NodeView<'_>) -> bool {
    seed.is_multiple_of(3) && one_in(6, (seed, node.original().id()))
}

fn property(seed: u64, ops: &'static str) -> Scripted {
    takes(ops)
        .grouped(move || grouping(seed))
        .within(limits(seed))
        .reviewed(move |subgraph| match subgraph.nodes().find(|&node| is_unwanted(seed, node)) {
            Some(node) => Verdict::Trim(vec![node.id()], Reason::new("unwanted")),
            None if one_in(12, (seed, subgraph.nodes().len())) => Verdict::Refuse(Reason::new("unlucky")),
            None => Verdict::Accept,
        })
        .create(move |subgraph| match one_in(12, (seed, subgraph.inputs().len())) {
            true => Err(Reason::new("declined")),
            false => Ok(FusedNode::call()),
        })
}

/// Inputs and weights, plus the most bytes of results that are needed at once.
fn memory(partition: NodeView<'_>) -> u64 {
    let bytes = |value: ValueView<'_>| Sizes::default().bytes(value.ty());
    let nodes: Vec<_> = partition.leaves().collect();
    let live_at = |step: usize| {
        let is_needed = |value: &ValueView<'_>| {
            let later = nodes[step..].iter().flat_map(|node| node.reads());
            later.chain(partition.results()).chain(nodes[step].results()).any(|other| other == *value)
        };
        nodes[..=step].iter().flat_map(|node| node.results()).filter(is_needed).map(bytes).sum::<u64>()
    };
    partition.reads().map(bytes).sum::<u64>() + (0..nodes.len()).map(live_at).max().unwrap()
}

/// The first rule that a partition of `property(seed, ops)` breaks.
fn broken_rule(partition: NodeView<'_>, seed: u64, ops: &str) -> Option<&'static str> {
    let limits = limits(seed);
    let variables = || partition.reads().filter(|value| value.constant().is_none());
    let ports = || variables().chain(partition.results());
    let nodes = partition.leaves().count();
    let originals: HashSet<_> = partition.leaves().map(|node| node.original().id()).collect();
    let rules = [
        ("support", partition.leaves().all(|node| ops.split(' ').any(|op| *node.op() == op))),
        ("trim", !partition.leaves().any(|node| is_unwanted(seed, node))),
        ("one copy", originals.len() == nodes),
        ("connected", matches!(grouping(seed).style, Style::Merged) || is_connected(partition)),
        ("min_nodes", limits.min_nodes.is_none_or(|min| nodes >= min)),
        ("max_nodes", limits.max_nodes.is_none_or(|max| nodes <= max)),
        ("max_inputs", limits.max_inputs.is_none_or(|max| variables().count() <= max)),
        ("max_outputs", limits.max_outputs.is_none_or(|max| partition.results().count() <= max)),
        ("an output", partition.results().count() > 0),
        ("max_memory", limits.max_memory.is_none_or(|max| memory(partition) <= max)),
        ("types", limits.boundary_types.is_none() || ports().all(|v| v.ty().elem() == ElemType::F32)),
        ("static", !limits.static_boundary || ports().all(|value| value.ty().is_static())),
        ("no_ops", partition.leaves().any(|node| !limits.no_ops.contains(node.op()))),
    ];
    rules.into_iter().find(|(_, holds)| !holds).map(|(rule, _)| rule)
}

fn assert_explained(result: &Partitioned, seed: u64) {
    for scope in result.scopes() {
        let refused: HashSet<_> = scope.refusals().map(|no| (no.node.original().id(), no.backend)).collect();
        let host = || scope.graph().nodes().filter(|node| node.fusion().is_none() && !node.is_constant());
        let originals: HashSet<_> = host().map(|node| node.original().id()).collect();
        assert_eq!(originals.len(), host().count(), "seed {seed}: the host has copies\n{}", scope.graph());
        for (node, backend) in host().flat_map(|node| (0..result.backends().len()).map(move |b| (node, b))) {
            assert!(refused.contains(&(node.original().id(), backend)), "seed {seed}: no reason for {node}");
        }
    }
}

#[test]
fn every_rule_holds_whatever_the_backends_ask() {
    let mut partitions = 0;
    for seed in 0..SEEDS {
        let before = random::typed_graph(seed, 1 + seed as usize % 40);
        let terms = [(seed, "A B Copy If"), (seed + SEEDS, "A B C Copy Identity")];
        let backends = terms.map(|(seed, ops)| property(seed, ops).named(&format!("b{seed}")));
        let partition =
            || run(before.clone(), &backends).unwrap_or_else(|e| panic!("seed {seed}: {e}\n{before}"));
        let result = partition();
        let after = result.model().graph();
        let mut interpreter = Interpreter::default();
        assert_eq!(interpreter.outputs(after), interpreter.outputs(&before), "seed {seed}\n{after}");
        assert!(keeps_order(&before, after), "seed {seed}\n{before}\n{after}");
        assert_eq!(partition().model().to_string(), after.to_string(), "seed {seed}");
        assert_explained(&result, seed);
        for node in result.partitions() {
            let (own_seed, ops) = terms[node.fusion().unwrap().backend()];
            assert_eq!(broken_rule(node, own_seed, ops), None, "seed {seed}: {node}\n{before}\n{after}");
            partitions += 1;
        }
        for (backend, (own_seed, _)) in result.summary().backends.iter().zip(terms) {
            assert!(
                limits(own_seed).max_partitions.is_none_or(|max| backend.partitions <= max),
                "seed {seed}"
            );
        }
    }
    assert!(partitions > 2 * SEEDS, "the graphs hardly exercise these backends");
}

#[test]
fn copies_and_nested_partitions_survive_writing() {
    let through_onnx = |model: &_| onnx::from_bytes(onnx::to_bytes(model).unwrap(), None);
    for seed in 0..SEEDS / 2 {
        let before = random::typed_graph(seed, 1 + seed as usize % 40);
        let passes = vec![property(seed, "A B Copy"), property(!seed, "A B C If subgraft.npu:Partition")];
        let read = through_onnx(&before.clone().into()).unwrap();
        let result = subgraft::partition(read, &[std::sync::Arc::new(Passes(passes))], &Default::default());
        let result = result.unwrap_or_else(|error| panic!("seed {seed}: {error}\n{before}"));
        let after = through_onnx(result.model()).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let mut interpreter = Interpreter::default();
        interpreter.functions = after.functions();
        assert_eq!(interpreter.outputs(after.graph()), interpreter.outputs(&before), "seed {seed}\n{after}");
    }
}
