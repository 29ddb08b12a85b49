//! Matching chains of operators.

use super::Regions;
use super::contraction::Contraction;
use crate::graph::{Graph, NodeView};
use crate::levels::{Claims, Dag};
use crate::property::{Match, Pattern, Step};

/// Each matched node with its step.
pub(in crate::partition) type Chain<'p, 'g> = Vec<(&'p Step, NodeView<'g>)>;

pub(super) fn regions(graph: &Graph, dag: &Dag, claims: &Claims, patterns: &[Pattern]) -> Regions {
    let mut contraction = Contraction::new(&dag.predecessors);
    let mut free = claims.clone();
    let mut regions = Regions::default();
    let mut chain = Chain::new();
    let mut atoms = Vec::new();
    for seed in graph.nodes() {
        for pattern in patterns {
            let is_free = |node| free[dag.atom(node)] && NodeView::home(node) == seed.home();
            if !match_chain(pattern, seed, &is_free, &mut chain) {
                continue;
            }
            atoms.clear();
            atoms.extend(chain.iter().map(|&(_, node)| dag.atom(node)));
            atoms.dedup();
            // Units and ordering edges can lead out of a chain and back in.
            if !contraction.merge_all(&atoms) {
                continue;
            }
            free.set_each(atoms.iter().copied(), false);
            regions.atoms.push(atoms.iter().copied());
            let captures =
                chain.iter().map(|&(step, node)| (step.capture.as_str().into(), node.id())).collect();
            regions.matches.push(Match { pattern: Some(pattern.name.as_str().into()), captures, token: 0 });
        }
    }
    regions
}

/// Fills `chain` with a match of `pattern` that starts at `seed`, if there is one among the free nodes.
pub(in crate::partition) fn match_chain<'p, 'g>(
    pattern: &'p Pattern,
    seed: NodeView<'g>,
    is_free: &impl Fn(NodeView<'g>) -> bool,
    chain: &mut Chain<'p, 'g>,
) -> bool {
    chain.clear();
    extend(&pattern.steps, Some(seed), is_free, chain, &mut Vec::new())
}

/// `dead_ends` holds the states that failed, so that many optional steps cannot take exponential time.
fn extend<'p, 'g>(
    steps: &'p [Step],
    next: Option<NodeView<'g>>,
    is_free: &impl Fn(NodeView<'g>) -> bool,
    chain: &mut Chain<'p, 'g>,
    dead_ends: &mut Vec<(usize, usize)>,
) -> bool {
    let Some((step, rest)) = steps.split_first() else { return !chain.is_empty() };
    let state = (steps.len(), chain.len());
    let fits = |node: &NodeView<'g>| is_free(*node) && (step.ops.is_empty() || step.ops.contains(node.op()));
    if let Some(node) = next.filter(fits).filter(|_| !dead_ends.contains(&state)) {
        chain.push((step, node));
        if extend(rest, only_reader(node), is_free, chain, dead_ends) {
            return true;
        }
        chain.pop();
        dead_ends.extend(step.optional.then_some(state));
    }
    step.optional && extend(rest, next, is_free, chain, dead_ends)
}

/// The node that reads the results of `node`, if nothing else uses them.
pub(in crate::partition) fn only_reader(node: NodeView<'_>) -> Option<NodeView<'_>> {
    let mut readers = node.results().flat_map(|value| value.readers());
    let first = readers.next()?;
    (readers.all(|reader| reader == first) && !node.results().any(|value| value.is_output())).then_some(first)
}
