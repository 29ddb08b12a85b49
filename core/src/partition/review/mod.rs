//! Holding regions to the limits and to the backend's review, until all of them hold together.
//!
//! A region that fails one is replaced by smaller ones inside it, which are judged afresh. That keeps
//! the graph acyclic, and ends, since every piece is smaller than what it came from.

mod crossing;
mod meter;
mod worth;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use hashbrown::HashSet;

use super::group::{Regions, group};
use super::ports::{PortFinder, Subgraphs};
use super::{Error, Pass, Problem, Refused, require};
use crate::graph::{Attribute, NodeId};
use crate::levels::{Atom, Claims};
use crate::property::{Match, Reason, ReasonKind, Subgraph, Verdict};
use meter::Meter;

#[derive(Default)]
pub(super) struct Reviewed {
    pub(super) subgraphs: Subgraphs,
    pub(super) adjustments: Vec<(NodeId, Attribute)>,
    /// The nodes of regions that were given up whole.
    refused: Refused,
    /// Atoms that were given back from regions that went on.
    trimmed: Vec<(Atom, Reason)>,
}

/// Groups the claimed atoms and reviews the regions.
pub(super) fn settle(
    problem: &Problem<'_>,
    mut claims: Claims,
    pass: &mut Pass,
    refused: &mut Refused,
) -> Result<Reviewed, Error> {
    let mut give_back = |losses: &[(Atom, Reason)], claims: &mut Claims| {
        for (atom, reason) in losses {
            claims[*atom] = false;
            refused.extend(problem.dag.members(*atom).iter().map(|&node| (node, reason.clone())));
        }
    };
    let groups_freely = problem.style.is_free();
    if groups_freely && problem.limits.restricts_boundary() {
        // What crosses between the backend and the host does so in any grouping.
        let claimed: Vec<_> = problem.dag.all().filter(|&atom| claims[atom]).collect();
        let nodes: Vec<_> = problem.dag.nodes(&claimed).collect();
        let mut finder = PortFinder::new(problem.graph);
        give_back(&crossing::losses(problem, &claimed, &finder.subgraph(0, &nodes)), &mut claims);
    }

    let regions = group(problem, &claims, pass)?;
    let unmatched = if groups_freely { Vec::new() } else { unmatched(&claims, &regions) };
    give_back(&unmatched, &mut claims);
    let mut reviewed = review(problem, &regions, pass)?;
    if groups_freely && !reviewed.trimmed.is_empty() {
        // Pieces of different regions may now fit together. One more try bounds the time.
        let mut claims = claims.clone();
        claims.set_each(reviewed.trimmed.iter().map(|&(atom, _)| atom), false);
        let mut regrouped = review(problem, &group(problem, &claims, pass)?, pass)?;
        let old = &reviewed.subgraphs;
        let new = &regrouped.subgraphs;
        if (new.node_count(), old.len()) > (old.node_count(), new.len()) {
            regrouped.trimmed.append(&mut reviewed.trimmed);
            reviewed = regrouped;
        }
    }
    give_back(&reviewed.trimmed, &mut claims);
    refused.append(&mut reviewed.refused);
    keep_the_largest(problem, &mut reviewed.subgraphs, pass.partitions, refused);
    Ok(reviewed)
}

fn unmatched(claims: &Claims, regions: &Regions) -> Vec<(Atom, Reason)> {
    let mut left = claims.clone();
    left.set_each(regions.atoms.iter().flatten().copied(), false);
    let atoms = left.ids().filter(|&atom| left[atom]);
    atoms.map(|atom| (atom, Reason::of(ReasonKind::Unmatched))).collect()
}

/// Enforces the maximum of partitions, of which other scopes have used `made` already.
fn keep_the_largest(problem: &Problem<'_>, subgraphs: &mut Subgraphs, made: usize, refused: &mut Refused) {
    let Some(most) = problem.limits.max_partitions.filter(|&most| made + subgraphs.len() > most) else {
        return;
    };
    let rank = |it: Subgraph<'_>| (Reverse((worth::work(problem, &it), it.nodes.len())), it.index());
    let mut ranked: Vec<_> = subgraphs.iter(problem.graph).map(rank).collect();
    ranked.sort_unstable();
    let winners: HashSet<_> =
        ranked.iter().take(most.saturating_sub(made)).map(|&(_, index)| index).collect();
    let reason = Reason::detailed(
        ReasonKind::Limit,
        format!("its partition is not among the {most} with the most arithmetic"),
    );
    let mut kept = Subgraphs::default();
    for subgraph in subgraphs.iter(problem.graph) {
        if winners.contains(&subgraph.index()) {
            kept.push(&subgraph);
        } else {
            refused.extend(subgraph.nodes.iter().map(|&node| (node, reason.clone())));
        }
    }
    *subgraphs = kept;
}

struct Reviewer<'a> {
    problem: &'a Problem<'a>,
    finder: PortFinder<'a>,
    meter: Option<Meter<'a>>,
    nodes: Vec<NodeId>,
    reviewed: Reviewed,
}

fn review(problem: &Problem<'_>, regions: &Regions, pass: &mut Pass) -> Result<Reviewed, Error> {
    let _span = tracing::info_span!("review").entered();
    let finder = PortFinder::new(problem.graph);
    let meter = Meter::new(problem);
    let mut reviewer = Reviewer { problem, finder, meter, nodes: Vec::new(), reviewed: Reviewed::default() };
    for (index, region) in regions.atoms.iter().enumerate() {
        let found = regions.matches.get(index);
        let mut pieces = reviewer.judge(region, found, pass)?;
        pieces.reverse();
        while let Some(piece) = pieces.pop() {
            let nodes = || problem.dag.nodes(&piece);
            let found = found.cloned().map(|mut found| {
                found.captures.retain(|&(_, captured)| nodes().any(|node| node == captured));
                found
            });
            pieces.extend(reviewer.judge(&piece, found.as_ref(), pass)?.into_iter().rev());
        }
    }
    Ok(reviewer.reviewed)
}

impl Reviewer<'_> {
    /// Settles `region`, or returns the pieces that take its place.
    fn judge(
        &mut self,
        region: &[Atom],
        found: Option<&Match>,
        pass: &mut Pass,
    ) -> Result<Vec<Vec<Atom>>, Error> {
        let problem = self.problem;
        self.nodes.clear();
        self.nodes.extend(problem.dag.nodes(region));
        let mut subgraph = self.finder.subgraph(self.reviewed.subgraphs.len(), &self.nodes);
        subgraph.found = found;

        if problem.limits.restricts_boundary() {
            let losses = crossing::losses(problem, region, &subgraph);
            if !losses.is_empty() {
                return Ok(self.trim(region, losses));
            }
        }
        if let Some(meter) = &mut self.meter
            && !meter.fits(region)
        {
            return Ok(self.reviewed.cut(problem, region, meter));
        }
        let verdict = worth::check(problem, &subgraph).map_or_else(Verdict::Refuse, |()| {
            pass.property.review(&subgraph.clone().within(&*pass.surroundings))
        });
        check_verdict(&subgraph, &verdict)
            .map_err(|mistake| pass.mistake(subgraph.index(), "review", mistake))?;
        match verdict {
            Verdict::Accept => self.reviewed.subgraphs.push(&subgraph),
            Verdict::Refuse(reason) => self.reviewed.refuse(&subgraph, &reason),
            Verdict::Trim(nodes, reason) => {
                let atoms: BTreeSet<_> = nodes.iter().map(|&node| problem.dag.atom(node)).collect();
                let losses = atoms.into_iter().map(|atom| (atom, reason.clone())).collect();
                return Ok(self.trim(region, losses));
            }
            Verdict::Adjust(changes) => {
                self.reviewed.adjustments.extend(changes);
                self.reviewed.refuse(&subgraph, &Reason::of(ReasonKind::Adjusted));
            }
        }
        Ok(Vec::new())
    }

    fn trim(&mut self, region: &[Atom], losses: Vec<(Atom, Reason)>) -> Vec<Vec<Atom>> {
        let lost: HashSet<_> = losses.iter().map(|&(atom, _)| atom).collect();
        self.reviewed.trimmed.extend(losses);
        self.problem.split(region, |atom| !lost.contains(&atom))
    }
}

impl Reviewed {
    fn refuse(&mut self, subgraph: &Subgraph<'_>, reason: &Reason) {
        self.refused.extend(subgraph.nodes.iter().map(|&node| (node, reason.clone())));
    }

    /// Cuts `region` into ranges of its order, each within the maximums.
    fn cut(&mut self, problem: &Problem<'_>, mut region: &[Atom], meter: &mut Meter<'_>) -> Vec<Vec<Atom>> {
        let mut pieces = Vec::new();
        while let Some(&first) = region.first() {
            match meter.next_cut(region) {
                Ok(len) => {
                    pieces.extend(problem.split(&region[..len], |_| true));
                    region = &region[len..];
                }
                Err(excess) => {
                    self.trimmed.push((first, Reason::detailed(ReasonKind::Limit, excess)));
                    region = &region[1..];
                }
            }
        }
        pieces
    }
}

fn check_verdict(subgraph: &Subgraph<'_>, verdict: &Verdict) -> Result<(), String> {
    match verdict {
        Verdict::Trim(nodes, _) => {
            require!(!nodes.is_empty(), "gave back no node in a trim");
            check_members(subgraph, nodes.iter().copied())?;
        }
        Verdict::Adjust(changes) => {
            check_members(subgraph, changes.iter().map(|&(node, _)| node))?;
            for (node, attribute) in changes {
                let old = subgraph.graph().node(*node).attr(attribute.name());
                let is_plain = old.into_iter().chain([attribute.value()]).all(|it| it.graphs().is_empty());
                require!(is_plain, "cannot set the body `{}`", attribute.name());
            }
        }
        Verdict::Accept | Verdict::Refuse(_) => {}
    }
    Ok(())
}

fn check_members(subgraph: &Subgraph<'_>, mut nodes: impl Iterator<Item = NodeId>) -> Result<(), String> {
    let members: HashSet<_> = subgraph.nodes.iter().collect();
    let Some(stranger) = nodes.find(|node| !members.contains(node)) else { return Ok(()) };
    let known = subgraph.graph().all_nodes().find(|node| node.id() == stranger);
    let name = known.map_or(format!("{stranger:?}"), |node| node.to_string());
    Err(format!("named {name}, which is not in the subgraph"))
}
