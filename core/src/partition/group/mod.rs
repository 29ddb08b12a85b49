//! Gathering claimed atoms into regions that can all be fused without a cycle.

mod connected;
mod contraction;
mod order;
mod patterns;
mod selectors;

pub(super) use contraction::Contraction;
pub(super) use patterns::{Chain, match_chain, only_reader};

use super::{Error, Pass, Problem, boundary};
use crate::graph::{Id, Lists};
use crate::levels::{self, Atom, Claims};
use crate::property::{Match, Style};

#[derive(Default)]
pub(super) struct Regions {
    /// The atoms of each region, in order.
    pub(super) atoms: Lists<Atom>,
    /// How each region was found, where a pattern or a selector found it.
    pub(super) matches: Vec<Match>,
}

pub(super) fn group(problem: &Problem<'_>, claims: &Claims, pass: &Pass) -> Result<Regions, Error> {
    let _span = tracing::info_span!("group").entered();
    let Problem { graph, dag, .. } = *problem;
    let atoms = match problem.style {
        Style::Merged | Style::Connected if graph.saved.holds => saved_regions(problem, claims),
        Style::Merged => {
            let mut tiers = levels::earliest(&dag.predecessors, |atom| claims[atom]);
            if problem.settings.cheap_boundaries {
                boundary::place(problem, &mut tiers);
            }
            levels::groups(&tiers)
        }
        Style::Connected => connected::regions(dag, claims, problem.limits.max_nodes),
        Style::Patterns(patterns) => return Ok(patterns::regions(graph, dag, claims, patterns)),
        Style::Selector(make) => {
            let regions = selectors::regions(graph, dag, claims, make);
            return regions.map_err(|(index, mistake)| pass.mistake(index, "filter", mistake));
        }
    };
    Ok(Regions { atoms, matches: Vec::new() })
}

/// What is claimed of each saved partition. That is all of it, unless the cut or the backend has changed.
fn saved_regions(problem: &Problem<'_>, claims: &Claims) -> Lists<Atom> {
    let Problem { graph, dag, .. } = *problem;
    let housed = dag.all().filter_map(|atom| Some((graph.node(dag.members(atom)[0]).home()?.index(), atom)));
    let mut regions = Lists::default();
    for partition in Lists::grouped(graph.saved.partitions.len(), housed).iter() {
        for piece in problem.split(partition, |atom| claims[atom]) {
            regions.push(piece);
        }
    }
    regions
}
