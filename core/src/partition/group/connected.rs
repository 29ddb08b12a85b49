//! Connected grouping: regions along edges, until no two adjacent ones can merge within the bound on work.
//!
//! It starts from *seeds*, which are regions already, and contracts the edges between them greedily.

use super::contraction::Contraction;
use crate::graph::{Lists, Table};
use crate::levels::{self, Atom, Claims, Dag, Edges, contract_edges};

pub(super) fn regions(dag: &Dag, claims: &Claims, max_nodes: Option<usize>) -> Lists<Atom> {
    // The connected parts of the levels are acyclic for free, and few. Under a cap they may be too large.
    let seeds = match max_nodes {
        None => {
            levels::components(&dag.predecessors, &levels::earliest(&dag.predecessors, |atom| claims[atom]))
        }
        Some(_) => Lists::singletons(dag.all().collect()),
    };
    let is_claimed = |seed: Atom| claims[seeds[seed][0]];
    let predecessors = contract_edges(&dag.predecessors, &seeds);
    let mut edges = claimed_edges(&predecessors, is_claimed);

    let mut contraction = Contraction::new(&predecessors).bounded();
    let mut sizes: Table<Atom, _> = seeds.iter().map(|atoms| dag.nodes(atoms).count()).collect();
    // One merge can remove the path that forbade another, so the edges that are left are tried again.
    let mut has_merged = true;
    while has_merged {
        has_merged = false;
        edges.retain(|&(from, to)| {
            let from = contraction.leader(from);
            let to = contraction.leader(to);
            let size = sizes[from] + sizes[to];
            if from == to || max_nodes.is_some_and(|max| size > max) {
                return false;
            }
            let is_merged = contraction.merge(from, to);
            if is_merged {
                sizes[contraction.leader(from)] = size;
                has_merged = true;
            }
            !is_merged
        });
    }

    let mut regions = Lists::default();
    let mut atoms = Vec::new();
    for cluster in contraction.groups().iter().filter(|cluster| is_claimed(cluster[0])) {
        atoms.extend(cluster.iter().flat_map(|&seed| &seeds[seed]));
        atoms.sort();
        regions.push(atoms.drain(..));
    }
    regions
}

/// The edges that join two claimed seeds, in the order in which to try them.
fn claimed_edges(predecessors: &Edges, is_claimed: impl Fn(Atom) -> bool) -> Vec<(Atom, Atom)> {
    let mut edges = Vec::new();
    for (seed, earlier) in predecessors.keyed().filter(|&(seed, _)| is_claimed(seed)) {
        let start = edges.len();
        edges.extend(earlier.iter().filter(|&&earlier| is_claimed(earlier)).map(|&earlier| (earlier, seed)));
        // A nearer neighbour may be all that stands between this seed and a farther one.
        edges[start..].sort_unstable_by(|a, b| b.cmp(a));
    }
    edges
}
