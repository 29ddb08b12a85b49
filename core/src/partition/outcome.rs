//! The result of partitioning.

use std::collections::BTreeMap;

use super::rules::Rulings;
use super::{Refused, Workload};
use crate::graph::{Graph, Model, NodeId, NodeView};
use crate::infer::Sizes;
use crate::property::{Reason, ReasonKind};

/// A partitioned model, with the reason for every node that a backend did not take.
#[derive(Clone, Debug)]
pub struct Partitioned {
    model: Model,
    decisions: Decisions,
    pub(crate) unbridged: Option<usize>,
    pub(crate) notes: Vec<String>,
    sizes: Sizes,
}

/// What the passes decided in one graph.
#[derive(Clone, Debug, Default)]
pub(crate) struct Decisions {
    /// For each pass, its backend and what it refused.
    refused: Vec<(usize, Refused)>,
    rewrites: Vec<Rewrite>,
    /// For each control-flow node whose bodies were partitioned, what was decided in each.
    pub(crate) bodies: Vec<(NodeId, Vec<Decisions>)>,
    /// For each pinned node that stays on the host, its backend's last "no".
    missed_pins: BTreeMap<NodeId, (usize, Reason)>,
}

/// A graph that was partitioned: the main graph, or a body of a node on the host.
#[derive(Clone, Copy)]
pub struct Scope<'p> {
    graph: &'p Graph,
    decisions: &'p Decisions,
}

/// One backend's "no" to one node.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Refusal<'p> {
    /// The node.
    pub node: NodeView<'p>,
    /// The position of the backend, in priority order.
    pub backend: usize,
    /// Why it did not take the node.
    pub reason: &'p Reason,
}

/// A node that bridging replaced.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rewrite {
    /// The node, which no longer runs. Its results keep their ids and names.
    pub node: NodeId,
    /// What became of it.
    pub kind: RewriteKind,
    /// The new nodes that compute its results from values that were there before, in running order.
    /// Rewrites may share some.
    pub replacements: Vec<NodeId>,
}

/// The sort of a [`Rewrite`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RewriteKind {
    /// It became operators that the backend takes.
    Lowered,
    /// Its results are computed on the host, from lengths that are known earlier.
    Hoisted,
    /// Its results became constants.
    Folded,
}

/// The counts that describe a result.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The nodes on offer, constants aside. Control flow that went whole counts as one.
    pub nodes: usize,
    /// What each backend took, in priority order.
    pub backends: Vec<BackendSummary>,
}

/// What one backend took.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BackendSummary {
    /// The backend's name.
    pub name: String,
    /// Its fused nodes.
    pub partitions: usize,
    /// The nodes that they stand for.
    pub nodes: usize,
    /// Their input ports, those of constants too.
    pub inputs: usize,
    /// Their output ports.
    pub outputs: usize,
    /// The estimated size of the values that cross their boundaries, constants aside.
    pub boundary_bytes: u64,
}

impl Decisions {
    pub(crate) fn record(&mut self, backend: usize, rewrites: Vec<Rewrite>, refused: Refused) {
        self.rewrites.extend(rewrites);
        self.refused.push((backend, refused));
    }

    /// The live nodes with bodies that the last pass left on the host.
    pub(crate) fn declined_control_flow(&self, graph: &Graph) -> Vec<NodeId> {
        let refusals = self.refused.last().into_iter().flat_map(|(_, refused)| refused);
        let live = refusals.filter(|(_, reason)| reason.kind() != ReasonKind::Dead).map(|&(node, _)| node);
        live.filter(|&node| graph.node(node).has_bodies()).collect()
    }

    pub(crate) fn note_missed_pins(&mut self, graph: &Graph, rulings: &Rulings) {
        for (backend, refused) in &self.refused {
            for (node, reason) in refused {
                let node = graph.node(*node);
                if node.owner().is_none() && rulings.pin(node) == Some(*backend) {
                    self.missed_pins.insert(node.id(), (*backend, reason.clone()));
                }
            }
        }
    }
}

impl Partitioned {
    pub(crate) fn new(model: Model, decisions: Decisions, sizes: Sizes) -> Self {
        Self { model, decisions, sizes, unbridged: None, notes: Vec::new() }
    }

    /// The model, with one node for each partition.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Has ONNX's writer give each partition as its own nodes, which name it in their `metadata_props`, and
    /// not as a function. Most tools other than ONNX Runtime need that.
    pub fn flatten(&mut self) {
        self.model.is_flat = true;
    }

    /// Takes the model.
    pub fn into_model(self) -> Model {
        self.model
    }

    /// The model with the main graph's partitions dissolved: the original, as bridging rewrote it. Ids are
    /// kept.
    #[doc(hidden)]
    pub fn unfused(&self) -> Model {
        let mut model = self.model.clone();
        model.graph.dissolve_fusions();
        model
    }

    /// The backends' names, in priority order.
    pub fn backends(&self) -> &[String] {
        &self.model.backends
    }

    /// The main graph, and then every body that was partitioned.
    pub fn scopes(&self) -> impl Iterator<Item = Scope<'_>> {
        let mut stack = vec![Scope { graph: self.model.graph(), decisions: &self.decisions }];
        std::iter::from_fn(move || {
            let scope = stack.pop()?;
            let start = stack.len();
            for (node, decisions) in &scope.decisions.bodies {
                let bodies = scope.graph.node(*node).bodies().zip(decisions);
                stack.extend(bodies.map(|(body, decisions)| Scope { graph: body.graph, decisions }));
            }
            stack[start..].reverse();
            Some(scope)
        })
    }

    /// The fused nodes of every scope, in running order within each.
    pub fn partitions(&self) -> impl Iterator<Item = NodeView<'_>> {
        self.scopes().flat_map(|scope| scope.graph.nodes()).filter(|node| node.fusion().is_some())
    }

    /// For a model that was saved with partitions, what became of them, unless they all hold.
    pub fn saved_cut_notes(&self) -> &[String] {
        &self.notes
    }

    /// If bridging was asked for, how many partitions there are without it.
    pub fn unbridged_count(&self) -> Option<usize> {
        self.unbridged
    }

    /// Estimates of the [arithmetic](super::arithmetic) in partitions, and of that on the host.
    #[doc(hidden)]
    pub fn arithmetic(&self) -> (u64, u64) {
        let mut offloaded = 0u64;
        let mut on_host = 0u64;
        for scope in self.scopes() {
            // The nodes of a body that was partitioned count in its own scope.
            let is_whole = |node: &NodeView<'_>| {
                node.fusion().is_some() || !node.has_bodies() || scope.decisions.bodies.is_empty()
            };
            let workload = Workload::of(scope.graph, &self.sizes);
            for node in scope.graph.nodes().filter(is_whole) {
                let sum = if node.fusion().is_some() { &mut offloaded } else { &mut on_host };
                *sum = sum.saturating_add(workload.sum([node]));
            }
        }
        (offloaded, on_host)
    }

    /// The sizes that its estimates are made at.
    #[doc(hidden)]
    pub fn sizes(&self) -> &Sizes {
        &self.sizes
    }

    /// Counts partitions, nodes and ports.
    pub fn summary(&self) -> Summary {
        let named = |name: &String| BackendSummary { name: name.clone(), ..BackendSummary::default() };
        let mut summary = Summary { nodes: 0, backends: self.backends().iter().map(named).collect() };
        for node in self.scopes().flat_map(|scope| scope.graph.nodes()).filter(|node| !node.is_constant()) {
            let nodes = node.leaves().filter(|&leaf| leaf.original() == leaf).count();
            summary.nodes += nodes;
            if let Some(fusion) = node.fusion() {
                let backend = &mut summary.backends[fusion.backend()];
                backend.partitions += 1;
                backend.nodes += nodes;
                backend.inputs += node.reads().count();
                backend.outputs += node.results().count();
                let crossing = fusion.inputs().chain(fusion.outputs()).filter(|it| it.constant().is_none());
                let bytes = crossing.map(|value| self.sizes.bytes(value.ty()));
                backend.boundary_bytes = bytes.fold(backend.boundary_bytes, u64::saturating_add);
            }
        }
        summary
    }
}

impl<'p> Scope<'p> {
    /// The graph.
    pub fn graph(self) -> &'p Graph {
        self.graph
    }

    /// The nodes that stay on the host because the backend that they are pinned to did not take them.
    pub fn missed_pins(self) -> impl Iterator<Item = Refusal<'p>> {
        let missed = self.decisions.missed_pins.iter();
        missed.map(move |(&node, (backend, reason))| self.refusal(node, *backend, reason))
    }

    /// What bridging rewrote in this graph, in running order for each pass.
    pub fn rewrites(self) -> &'p [Rewrite] {
        &self.decisions.rewrites
    }

    /// Every "no" in this graph, pass by pass. A later pass may have taken the node after all.
    pub fn refusals(self) -> impl Iterator<Item = Refusal<'p>> {
        self.decisions.refused.iter().flat_map(move |&(backend, ref refused)| {
            refused.iter().map(move |(node, reason)| self.refusal(*node, backend, reason))
        })
    }

    fn refusal(self, node: NodeId, backend: usize, reason: &'p Reason) -> Refusal<'p> {
        Refusal { node: self.graph.node(node), backend, reason }
    }
}
