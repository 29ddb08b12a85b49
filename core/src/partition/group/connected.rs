//! Connected grouping: regions along edges, until no two adjacent ones can merge within the bound on work.

use super::contraction::Contraction;
use super::levels;
use crate::graph::Lists;
use crate::partition::dag::{Atom, Claims, Dag, contract_edges};

pub(super) fn regions(dag: &Dag, claims: &Claims, max_nodes: Option<usize>) -> Lists<Atom> {
    // The connected parts of the levels are acyclic for free, and few. Under a cap they may be too large.
    let seeds = match max_nodes {
        None => {
            levels::components(&dag.predecessors, &levels::earliest(&dag.predecessors, |atom| claims[atom]))
        }
        Some(_) => Lists::singletons(dag.all().collect()),
    };
    let is_claimed = |seed: Atom| claims[seeds[seed as usize][0] as usize];
    let predecessors = contract_edges(&dag.predecessors, &seeds);
    let mut edges = Vec::new();
    for (earlier, seed) in predecessors.iter().zip(0..).filter(|&(_, seed)| is_claimed(seed)) {
        let start = edges.len();
        edges.extend(earlier.iter().filter(|&&earlier| is_claimed(earlier)).map(|&earlier| (earlier, seed)));
        // A nearer neighbour may be all that stands between this seed and a farther one.
        edges[start..].sort_unstable_by(|a, b| b.cmp(a));
    }

    let mut contraction = Contraction::new(&predecessors).bounded();
    let mut sizes: Vec<_> = seeds.iter().map(|atoms| dag.nodes(atoms).count()).collect();
    let mut has_merged = true;
    while std::mem::take(&mut has_merged) {
        edges.retain(|&(a, b)| {
            let (a, b) = (contraction.leader(a), contraction.leader(b));
            let size = sizes[a as usize] + sizes[b as usize];
            if a == b || max_nodes.is_some_and(|max| size > max) {
                return false;
            }
            let is_merged = contraction.merge(a, b);
            if is_merged {
                sizes[contraction.leader(a) as usize] = size;
                has_merged = true;
            }
            !is_merged
        });
    }

    let (mut regions, mut atoms) = (Lists::default(), Vec::new());
    for group in contraction.groups().iter().filter(|group| is_claimed(group[0])) {
        atoms.extend(group.iter().flat_map(|&seed| &seeds[seed as usize]));
        atoms.sort();
        regions.push(atoms.drain(..));
    }
    regions
}
