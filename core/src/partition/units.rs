//! Units: sets of nodes that become one atom, so that nothing can cut them.
//!
//! A leading node that others also read is first copied for each unit. Once the partitions are known,
//! copies that ended up in the same place become one node again. A backend counts on a unit's leading nodes
//! being the unit's own, so where one is shared and cannot be copied, the unit is refused.

use std::collections::BTreeSet;

use hashbrown::{HashMap, HashSet};

use super::group::{Chain, Contraction, match_chain, only_reader};
use super::ports::Subgraphs;
use super::select::Selection;
use super::{Refused, Settings};
use crate::graph::{Graph, GraphError, NodeId, NodeView, Op, Table, ValueId, ValueView};
use crate::infer;
use crate::levels::{Atom, Dag};
use crate::property::{Reason, ReasonKind, Step, Unit};

struct Found {
    leading: Vec<NodeId>,
    /// The core, and then the trailing nodes.
    rest: Vec<NodeId>,
}

/// Makes the atoms of `graph`. A unit with a node that is not supported loses the support of all.
pub(super) fn atoms(
    graph: &mut Graph,
    units: &[Unit],
    settings: &Settings,
    selection: &mut Selection,
) -> Dag {
    if units.is_empty() {
        return Dag::new(graph);
    }
    let _span = tracing::info_span!("units").entered();
    let mut dead = graph.node_table(false);
    for (node, reason) in &selection.refused {
        dead[*node] = reason.kind() == ReasonKind::Dead;
    }
    let mut found = find(graph, units, &dead);
    copy_shared(graph, &mut found, &dead, settings, selection);
    let dag = Dag::new(graph);
    let mut contraction = Contraction::new(&dag.predecessors);
    for Found { leading, rest } in found {
        let nodes = [leading, rest].concat();
        let mut atoms: Vec<Atom> = nodes.iter().map(|&node| dag.atom(node)).collect();
        atoms.sort_unstable();
        // A unit that a path leaves and re-enters, as when a scale is computed from the core, is none.
        if contraction.merge_all(&atoms)
            && let Some(&culprit) = nodes.iter().find(|&&node| !selection.supported[node])
        {
            let text = format!("it is in one unit with {}, which is not taken", graph.node(culprit));
            refuse(&nodes, text, selection);
        }
    }
    dag.contracted(&contraction.groups())
}

/// Makes an atom of each unit without its leading nodes, which stay as they are.
pub(crate) fn cores(graph: &Graph, units: &[Unit]) -> Dag {
    let dead = graph.live_nodes().values().map(|is_live| !is_live).collect();
    let dag = Dag::new(graph);
    let mut contraction = Contraction::new(&dag.predecessors);
    for Found { rest, .. } in find(graph, units, &dead) {
        let mut atoms: Vec<Atom> = rest.iter().map(|&node| dag.atom(node)).collect();
        atoms.sort_unstable();
        contraction.merge_all(&atoms);
    }
    dag.contracted(&contraction.groups())
}

/// Takes the support from those of `nodes` that still have it.
fn refuse(nodes: &[NodeId], text: String, Selection { supported, refused }: &mut Selection) {
    let reason = Reason::detailed(ReasonKind::Unit, text);
    let lost = nodes.iter().filter(|&&node| std::mem::take(&mut supported[node]));
    refused.extend(lost.map(|&node| (node, reason.clone())));
}

fn find(graph: &Graph, units: &[Unit], dead: &Table<NodeId, bool>) -> Vec<Found> {
    // Most models have no quantizers, and trying a unit at every node is dear.
    let may_occur = |ops: &[Op]| ops.is_empty() || graph.distinct_ops().any(|op| ops.contains(op));
    let units =
        Vec::from_iter(units.iter().filter(|unit| may_occur(&unit.leading) && may_occur(&unit.trailing)));
    // A dead node stays on the host, and would keep its unit there.
    let mut taken = dead.clone();
    let mut leads = graph.node_table(false);
    let mut found = Vec::new();
    let mut chain = Chain::new();
    for seed in graph.nodes() {
        for &unit in &units {
            let is_free = |node: NodeView<'_>| {
                !taken[node.id()]
                    && node.fusion().is_none()
                    && !node.is_constant()
                    && node.home() == seed.home()
            };
            if !match_unit(unit, seed, &is_free, &mut chain) {
                continue;
            }
            let leading = distinct(leading_nodes(unit, &chain, &is_free));
            let trailing = distinct(trailing_nodes(unit, &chain, &is_free));
            let rest: Vec<_> = chain.iter().map(|&(_, node)| node.id()).chain(trailing).collect();
            if !rest.iter().any(|&node| leads[node]) {
                leads.set_each(leading.iter().copied(), true);
                taken.set_each(rest.iter().copied(), true);
                found.push(Found { leading, rest });
            }
        }
    }
    found
}

/// Whether the free nodes hold a match of `unit` whose core starts at `seed`. If so, that core is in `core`.
fn match_unit<'u, 'g>(
    unit: &'u Unit,
    seed: NodeView<'g>,
    is_free: &impl Fn(NodeView<'g>) -> bool,
    core: &mut Chain<'u, 'g>,
) -> bool {
    let may_be_core =
        |node| is_free(node) && !unit.leading.iter().chain(&unit.trailing).any(|op| op == node.op());
    match_chain(&unit.core, seed, &may_be_core, core)
        && (unit.trailing.is_empty() || trailing_nodes(unit, core, is_free).next().is_some())
        && (unit.leading.is_empty() || leading_nodes(unit, core, is_free).next().is_some())
}

fn leading_nodes<'g>(
    unit: &Unit,
    core: &Chain<'_, 'g>,
    is_free: &impl Fn(NodeView<'g>) -> bool,
) -> impl Iterator<Item = NodeView<'g>> {
    let producers = core.iter().flat_map(|&(_, node)| node.reads()).filter_map(ValueView::producer);
    producers.filter(move |&node| is_free(node) && !node.has_bodies() && unit.leading.contains(node.op()))
}

fn trailing_nodes<'g>(
    unit: &Unit,
    core: &Chain<'_, 'g>,
    is_free: &impl Fn(NodeView<'g>) -> bool,
) -> impl Iterator<Item = NodeView<'g>> {
    let results = core.last().into_iter().flat_map(|&(_, node)| node.results());
    let readers =
        results.flat_map(|value| value.readers().filter(move |reader| reader.input(0) == Some(value)));
    readers.filter(move |&node| is_free(node) && unit.trailing.contains(node.op()))
}

/// Whether `node` is in a match of `unit`. A leading node is, if nothing but such matches uses it.
///
/// Only the nodes around it are looked at, so the match may overlap another that comes first.
pub fn is_in_unit(unit: &Unit, node: NodeView<'_>) -> bool {
    let is_read_only_inside = |value: ValueView<'_>| {
        let mut readers = value.readers();
        !value.is_output() && readers.len() > 0 && readers.all(|reader| is_core_or_trailing(unit, reader))
    };
    is_core_or_trailing(unit, node)
        || (unit.leading.contains(node.op()) && node.results().all(is_read_only_inside))
}

/// Walks back from `node`, and tries each node at which a core that reaches it could start.
fn is_core_or_trailing(unit: &Unit, node: NodeView<'_>) -> bool {
    let is_free = |node: NodeView<'_>| node.fusion().is_none() && !node.is_constant();
    let is_trailing = unit.trailing.contains(node.op());
    // The node that the core must hold.
    let member = if is_trailing { node.input(0).and_then(ValueView::producer) } else { Some(node) };
    let Some(member) = member.filter(|_| is_free(node)) else { return false };
    let fits = |step: &Step| step.ops.is_empty() || step.ops.contains(member.op());
    let Some(most_steps_before) = unit.core.steps.iter().rposition(fits) else { return false };

    let mut core = Chain::new();
    let mut starts_a_match = |seed| {
        if !match_unit(unit, seed, &is_free, &mut core) {
            return false;
        }
        let places = if is_trailing { &core[core.len() - 1..] } else { &core[..] };
        places.iter().any(|&(_, node)| node == member)
    };
    if starts_a_match(member) {
        return true;
    }
    let mut seeds = vec![member];
    (0..most_steps_before).any(|_| {
        let links = seeds.iter().flat_map(|&seed| {
            let producers = seed.reads().filter_map(ValueView::producer);
            producers.filter(move |&producer| only_reader(producer) == Some(seed))
        });
        seeds = distinct(links).into_iter().map(|id| node.graph().node(id)).collect();
        seeds.iter().any(|&seed| starts_a_match(seed))
    })
}

fn distinct<'g>(nodes: impl Iterator<Item = NodeView<'g>>) -> Vec<NodeId> {
    Vec::from_iter(BTreeSet::from_iter(nodes.map(NodeId::from)))
}

/// Gives each unit leading nodes that no other live node uses, or else refuses it.
fn copy_shared(
    graph: &mut Graph,
    found: &mut Vec<Found>,
    dead: &Table<NodeId, bool>,
    settings: &Settings,
    selection: &mut Selection,
) {
    let mut uses = graph.use_counts();
    for value in graph.nodes().filter(|node| dead[node.id()]).flat_map(NodeView::reads) {
        uses[value.id()] -= 1;
    }
    found.retain(|unit| !refuse_if_stuck(graph, unit, &uses, settings, selection));

    let mut copies: HashMap<NodeId, Vec<NodeId>> = HashMap::new();
    for Found { leading, rest } in found {
        for leader in leading {
            let Some(own_reads) = reads_if_shared(graph, *leader, rest, &uses) else { continue };
            for &value in own_reads.iter() {
                uses[value] -= 1;
            }
            let results: Vec<_> = graph.node(*leader).results().map(ValueId::from).collect();
            let copy = graph.copy_node(*leader);
            let copied: Vec<_> = graph.node(copy).results().map(ValueId::from).collect();
            let replace =
                |value| results.iter().position(|&result| result == value).map_or(value, |slot| copied[slot]);
            for &node in rest.iter() {
                graph.repoint(node, replace);
            }
            selection.supported.push(selection.supported[*leader]);
            copies.entry(std::mem::replace(leader, copy)).or_default().push(copy);
        }
    }
    let copies_of = |node: NodeId| copies.get(&node).into_iter().flatten().copied();
    graph.order_copies(copies_of);
    let Selection { refused, .. } = selection;
    let inherited =
        refused.iter().flat_map(|(node, reason)| copies_of(*node).map(|copy| (copy, reason.clone())));
    refused.extend(inherited.collect::<Vec<_>>());
    graph.set_schedule(
        graph.schedule().iter().flat_map(|&node| [node].into_iter().chain(copies_of(node))).collect(),
    );
}

/// Refuses `unit` if it shares a leader that cannot be copied, and tells whether it did.
fn refuse_if_stuck(
    graph: &Graph,
    unit: &Found,
    uses: &Table<ValueId, u32>,
    settings: &Settings,
    selection: &mut Selection,
) -> bool {
    let is_shared = |leader| reads_if_shared(graph, leader, &unit.rest, uses).is_some();
    let may_copy = |leader| settings.copies && is_known_to_be_pure(graph.node(leader));
    let Some(&stuck) = unit.leading.iter().find(|&&leader| !may_copy(leader) && is_shared(leader)) else {
        return false;
    };
    // A leader that would have been copied is left to serve its other readers.
    let leading = unit.leading.iter().filter(|&&leader| !(may_copy(leader) && is_shared(leader)));
    let nodes: Vec<_> = leading.chain(&unit.rest).copied().collect();
    let text = format!("its unit shares {}, which cannot be copied", graph.node(stuck));
    refuse(&nodes, text, selection);
    true
}

/// Each read of `leader`'s results by `readers`, unless those are all of their `uses`.
fn reads_if_shared(
    graph: &Graph,
    leader: NodeId,
    readers: &[NodeId],
    uses: &Table<ValueId, u32>,
) -> Option<Vec<ValueId>> {
    let leader = graph.node(leader);
    let reads = graph.node_views(readers).flat_map(NodeView::reads);
    let own_reads: Vec<_> =
        reads.filter(|value| value.producer() == Some(leader)).map(ValueId::from).collect();
    let all_uses: usize = leader.results().map(|value| uses[value.id()] as usize).sum();
    (own_reads.len() < all_uses).then_some(own_reads)
}

/// Whether a copy of `node` is sure to give the same results. Nothing is sure of control flow, a model's
/// function, a custom operator or one of MXNet's.
fn is_known_to_be_pure(node: NodeView<'_>) -> bool {
    node.opset().is_some() && infer::has_formula(node.op()) && !infer::draws_random_numbers(node)
}

/// Makes one node of the copies within each subgraph.
pub(super) fn reunite_in_subgraphs(graph: &mut Graph, subgraphs: &mut Subgraphs) {
    let positions = graph.positions();
    let mut regions: Vec<_> = subgraphs.iter(graph).map(|subgraph| subgraph.nodes.to_vec()).collect();
    for region in regions.iter_mut() {
        region.sort_by_key(|&node| positions[node]);
    }
    let needless = reunite(graph, &regions);
    for region in regions.iter_mut() {
        region.retain(|node| !needless.contains(node));
    }
    subgraphs.replace_nodes(graph, &regions);
}

/// Makes one node of the copies that no subgraph took.
pub(super) fn reunite_on_host(graph: &mut Graph, refused: &mut Refused) -> Result<(), GraphError> {
    let needless = reunite(graph, &[graph.schedule().to_vec()]);
    refused.retain(|(node, _)| !needless.contains(node));
    let schedule = graph.schedule().to_vec();
    graph.reschedule(&schedule)
}

/// In each of `places`, keeps the first of each node's copies, and returns the others.
fn reunite(graph: &mut Graph, places: &[Vec<NodeId>]) -> HashSet<NodeId> {
    let mut replacements = graph.value_table(None);
    let mut needless = HashSet::new();
    for place in places {
        let mut kept = HashMap::new();
        // Fusing may have moved a copy ahead of its original, whose values keep their names and must stay.
        let (originals, copies): (Vec<_>, Vec<_>) =
            graph.node_views(place).partition(|node| node.original() == *node);
        for node in originals.into_iter().chain(copies) {
            let first = *kept.entry(node.original().id()).or_insert(node);
            if first != node {
                for (old, new) in node.results().zip(first.results()) {
                    replacements[old.id()] = Some(new.id());
                }
                needless.insert(node.id());
            }
        }
    }
    if !needless.is_empty() {
        graph.substitute(|value| replacements[value].unwrap_or(value));
        graph.unschedule(|node| needless.contains(&node));
    }
    needless
}
