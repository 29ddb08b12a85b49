//! Advice for a model whose shapes are dynamic: the sizes to fix, and where to cut.

use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashSet;

use super::{CutAdvice, ShapeAdvice, ShapeTrial, is_small};
use crate::backend::Planner;
use crate::contract::Backend;
use crate::graph::{Dim, Graph, Model, NodeView, Symbolic, Table, ValueId, ValueView};
use crate::infer::{Sizes, draws_random_numbers, fix_dims, has_formula};
use crate::partition::{Settings, Workload};

/// The operators whose results have a shape that depends on the contents of an operand of any shape.
const FILTERS: [&str; 4] = ["NonZero", "NonMaxSuppression", "Unique", "Compress"];

/// So many hundredths of the arithmetic are worth no cut, and a cut may leave them behind to cross fewer values.
const MOST_PERCENT_LEFT: u64 = 2;

/// Fixes the inputs of `model` at the planning sizes, plans again, and looks at what is still dynamic.
pub(super) fn advise(model: &Model, backends: &[Arc<dyn Backend>], settings: &Settings) -> ShapeAdvice {
    let mut advice = ShapeAdvice::default();
    let sampled: HashSet<_> = settings.sizes.samples().iter().map(|(name, _)| name.as_str()).collect();
    let mut settings = settings.clone();
    let mut named = HashSet::new();
    for input in model.graph().inputs().filter(|input| !input.ty().is_static()) {
        let sizes = &mut settings.sizes;
        for dim in input.ty().lengths() {
            let Dim::Symbolic(symbol) = dim else { continue };
            match symbol.name() {
                Some(name) if named.insert(name) => advice.dims.push((name.into(), sizes.dim(dim))),
                Some(_) => {}
                None => advice.needs_inputs = true,
            }
        }
        if !sampled.contains(input.name()) {
            let sample = input.ty().map_dims(&mut |dim| Dim::Fixed(sizes.dim(dim) as i64));
            sizes.insert_sample(input.name(), sample);
        }
    }
    if advice.dims.is_empty() && !advice.needs_inputs {
        return ShapeAdvice { cut: find_cut(model.graph(), &settings.sizes), ..advice };
    }

    let mut fixed = model.clone();
    fix_dims(&mut fixed, &settings.sizes);
    advice.cut = find_cut(fixed.graph(), &settings.sizes);
    // A provider's verdicts say nothing of another model.
    if is_small(model) && !backends.iter().any(|backend| backend.gives_only_verdicts()) {
        advice.trials.extend(trial(&fixed, backends, &settings, false));
        if !settings.bridge {
            settings.bridge = true;
            advice.trials.extend(trial(&fixed, backends, &settings, true));
        }
        advice.trials.dedup_by_key(|trial| (trial.partitions, trial.offloaded));
    }
    advice
}

fn trial(
    model: &Model,
    backends: &[Arc<dyn Backend>],
    settings: &Settings,
    adds_bridge: bool,
) -> Option<ShapeTrial> {
    let planner = Planner::new(model.clone(), backends, settings).ok()?;
    let result = planner.rehearse(&mut planner.best_plan().ok()?, settings).ok()?;
    let (offloaded, on_host) = result.arithmetic();
    let arithmetic = offloaded.saturating_add(on_host);
    Some(ShapeTrial { adds_bridge, partitions: result.partitions().count(), offloaded, arithmetic })
}

/// In a graph with static inputs, the first node whose result's shape depends on data, and a cut after it.
///
/// Such nodes divide the running order into spans, and so do random ones, which devices seldom take. Within a
/// span, every shape follows from those of the values that enter it. The cut is early in the heaviest span.
#[doc(hidden)]
pub fn find_cut(graph: &Graph, sizes: &Sizes) -> Option<CutAdvice> {
    let live = graph.live_nodes();
    let nodes: Vec<_> = graph.nodes().filter(|node| live[node.id()]).collect();
    let is_origin = origins(graph, &nodes);
    let first = is_origin.iter().position(|&is_origin| is_origin)?;

    let workload = Workload::of(graph, sizes);
    let mut before = vec![0u64];
    for (position, &node) in nodes.iter().enumerate() {
        before.push(before[position].saturating_add(workload.sum([node])));
    }
    let work = |span: &Range<usize>| before[span.end] - before[span.start];

    let is_barrier = |&position: &usize| is_origin[position] || draws_random_numbers(nodes[position]);
    let barriers: Vec<_> = (first..nodes.len()).filter(is_barrier).chain([nodes.len()]).collect();
    let span = barriers.windows(2).map(|pair| pair[0] + 1..pair[1]).max_by_key(work)?;

    let lives = lives(graph, &nodes, &is_origin);
    let widths = widths(&lives, nodes.len());
    let may_leave = work(&span) / 100 * MOST_PERCENT_LEFT;
    let early = span.clone().take_while(|&position| work(&(span.start..position)) <= may_leave);
    let cut = early.min_by_key(|&position| widths[position]).unwrap_or(span.end);
    let after = work(&(cut..span.end));
    let arithmetic = before[nodes.len()];
    let crossing = lives.iter().filter(|(_, life)| life.contains(&cut)).map(|(value, _)| value);
    let can_be_fixed = crossing.clone().all(|value| value.ty().rank().is_some());
    let helps = can_be_fixed && after > arithmetic / 100 * MOST_PERCENT_LEFT;
    Some(CutAdvice {
        node: nodes[first].label().into(),
        op: nodes[first].op().to_string(),
        is_unknown_operator: !has_formula(nodes[first].op()) && !nodes[first].has_bodies(),
        values: if helps { crossing.map(|value| value.name().into()).collect() } else { Vec::new() },
        until: nodes.get(span.end).map(|node| node.label().into()),
        before: before[first],
        after,
        arithmetic,
    })
}

/// For each of `nodes`, whether it makes a length from data.
///
/// Inference also makes a symbol where it cannot follow a dynamic length. Fixing that length settles those.
fn origins(graph: &Graph, nodes: &[NodeView<'_>]) -> Vec<bool> {
    let mut is_data = graph.value_table(false);
    is_data.set_each(graph.inputs(), true);
    let mut known: HashSet<Symbolic> = HashSet::new();
    let mut is_origin = Vec::new();
    for &node in nodes {
        let op = node.op().standard().unwrap_or_default();
        let mut data = node.reads().filter(|value| is_data[value.id()]);
        let reads_data = data.clone().next().is_some() && !matches!(op, "Shape" | "Size");
        let may_be_origin = FILTERS.contains(&op) || data.any(|value| value.ty().is_static());
        let reads_ranked = node.reads().all(|value| value.ty().rank().is_some());
        let mut is_new = false;
        for value in node.results().filter(|value| value.is_output() || value.readers().len() > 0) {
            is_new |= reads_ranked && value.ty().innermost().rank().is_none();
            for dim in value.ty().lengths() {
                dim.any_symbol(&mut |symbol| {
                    is_new |= known.insert(symbol.clone()) && symbol.scaling().is_none();
                    false
                });
            }
        }
        is_origin.push(is_new && may_be_origin);
        is_data.set_each(node.results(), reads_data || draws_random_numbers(node));
    }
    is_origin
}

/// Each value that follows from an origin, with the positions of the nodes before which a cut crosses it.
fn lives<'g>(
    graph: &Graph,
    nodes: &[NodeView<'g>],
    is_origin: &[bool],
) -> Vec<(ValueView<'g>, Range<usize>)> {
    let mut lives: Vec<(ValueView<'g>, Range<usize>)> = Vec::new();
    let mut entries: Table<ValueId, Option<usize>> = graph.value_table(None);
    for (position, node) in nodes.iter().enumerate() {
        let next = position + 1;
        let mut follows = is_origin[position];
        for entry in node.reads().filter_map(|value| entries[value.id()]) {
            let (_, life) = &mut lives[entry];
            life.end = life.end.max(next);
            follows = true;
        }
        for value in node.results().filter(|_| follows) {
            entries[value.id()] = Some(lives.len());
            lives.push((value, next..if value.is_output() { nodes.len() + 1 } else { next }));
        }
    }
    lives
}

/// For each position, what a cut there costs. A value that holds lengths would be data to the later stage, and
/// one of unknown rank could not be fixed there, so these cost more than any number of others.
fn widths(lives: &[(ValueView<'_>, Range<usize>)], nodes: usize) -> Vec<i64> {
    let mut widths = vec![0; nodes + 2];
    for (value, life) in lives {
        let is_awkward = value.elements().is_some() || value.ty().rank().is_none();
        let cost = if is_awkward { lives.len() as i64 + 1 } else { 1 };
        widths[life.start] += cost;
        widths[life.end] -= cost;
    }
    for position in 1..widths.len() {
        widths[position] += widths[position - 1];
    }
    widths
}
