//! Holding regions to the limits and to the backend's review, until all of them hold together.
//!
//! A region that fails one is replaced by smaller ones inside it, which are judged afresh. That keeps
//! the graph acyclic, and ends, since every piece is smaller than what it came from.

mod crossing;
mod meter;
mod worth;

use hashbrown::HashSet;

use super::group::{Regions, group};
use super::ports::{PortFinder, Subgraphs};
use super::{Error, Pass, Problem, Refused};
use crate::graph::{Attribute, NodeId};
use crate::levels::{self, Atom, Claims};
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
        let whole = finder.subgraph(0, &nodes);
        let ports: Vec<_> = [whole.inputs, whole.outputs].concat();
        give_back(
            &crossing::losses(problem, &claimed, ports.iter().map(|&id| problem.graph.value(id))),
            &mut claims,
        );
    }

    let regions = group(problem, &claims, pass)?;
    let unmatched = if groups_freely { Vec::new() } else { unmatched(&claims, &regions) };
    give_back(&unmatched, &mut claims);
    let mut reviewed = review(problem, &regions, pass)?;
    if groups_freely && !reviewed.trimmed.is_empty() {
        // Pieces of different regions may now fit together. One more try bounds the time.
        let mut claims = claims.clone();
        for (atom, _) in reviewed.trimmed.iter() {
            claims[*atom] = false;
        }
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
    for &atom in regions.atoms.iter().flatten() {
        left[atom] = false;
    }
    let atoms = left.ids().filter(|&atom| left[atom]);
    atoms.map(|atom| (atom, Reason::of(ReasonKind::Unmatched))).collect()
}

/// Enforces the maximum of partitions, of which other scopes have used `made` already.
fn keep_the_largest(problem: &Problem<'_>, subgraphs: &mut Subgraphs, made: usize, refused: &mut Refused) {
    let Some(most) = problem.limits.max_partitions.filter(|&most| made + subgraphs.len() > most) else {
        return;
    };
    let mut ranked = Vec::from_iter(0..subgraphs.len());
    ranked.sort_by_cached_key(|&index| {
        let subgraph = subgraphs.get(problem.graph, index);
        std::cmp::Reverse((worth::work(problem, &subgraph), subgraph.nodes.len()))
    });
    let winners: HashSet<_> = ranked.into_iter().take(most.saturating_sub(made)).collect();
    let reason = Reason::detailed(
        ReasonKind::Limit,
        format!("its partition is not among the {most} with the most arithmetic"),
    );
    let mut kept = Subgraphs::default();
    for subgraph in (0..subgraphs.len()).map(|index| subgraphs.get(problem.graph, index)) {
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
        let Self { problem, reviewed, .. } = self;
        self.nodes.clear();
        for node in problem.dag.nodes(region) {
            self.nodes.push(node);
        }
        let mut subgraph = self.finder.subgraph(reviewed.subgraphs.len(), &self.nodes);
        subgraph.found = found;

        if problem.limits.restricts_boundary() {
            let ports = subgraph.inputs.iter().chain(subgraph.outputs).map(|&id| problem.graph.value(id));
            let losses = crossing::losses(problem, region, ports);
            if !losses.is_empty() {
                return Ok(reviewed.trim(problem, region, losses));
            }
        }
        if let Some(meter) = &mut self.meter
            && !meter.fits(region)
        {
            return Ok(reviewed.cut(problem, region, meter));
        }
        let index = subgraph.index();
        match worth::check(problem, &subgraph)
            .map_or_else(Verdict::Refuse, |()| pass.property.review(&subgraph))
        {
            Verdict::Accept => reviewed.subgraphs.push(&subgraph),
            Verdict::Refuse(reason) => reviewed.refuse(&subgraph, &reason),
            Verdict::Trim(nodes, reason) => {
                check_trim(&subgraph, &nodes).map_err(|mistake| pass.mistake(index, "review", mistake))?;
                let mut atoms: Vec<_> = nodes.iter().map(|&node| problem.dag.atom(node)).collect();
                atoms.sort_unstable();
                atoms.dedup();
                return Ok(reviewed.trim(
                    problem,
                    region,
                    atoms.into_iter().map(|atom| (atom, reason.clone())).collect(),
                ));
            }
            Verdict::Adjust(changes) => {
                check_adjustments(&subgraph, &changes)
                    .map_err(|mistake| pass.mistake(index, "review", mistake))?;
                reviewed.adjustments.extend(changes);
                reviewed.refuse(&subgraph, &Reason::of(ReasonKind::Adjusted));
            }
        }
        Ok(Vec::new())
    }
}

impl Reviewed {
    fn refuse(&mut self, subgraph: &Subgraph<'_>, reason: &Reason) {
        self.refused.extend(subgraph.nodes.iter().map(|&node| (node, reason.clone())));
    }

    fn trim(
        &mut self,
        problem: &Problem<'_>,
        region: &[Atom],
        losses: Vec<(Atom, Reason)>,
    ) -> Vec<Vec<Atom>> {
        let lost: HashSet<_> = losses.iter().map(|&(atom, _)| atom).collect();
        self.trimmed.extend(losses);
        levels::split(problem.dag, region, |atom| !lost.contains(&atom), problem.wants_connected())
    }

    /// Cuts `region` into ranges of its order, each within the maximums.
    fn cut(&mut self, problem: &Problem<'_>, mut region: &[Atom], meter: &mut Meter<'_>) -> Vec<Vec<Atom>> {
        let mut pieces = Vec::new();
        while let Some(&first) = region.first() {
            match meter.next_cut(region) {
                Ok(len) => {
                    pieces.extend(levels::split(
                        problem.dag,
                        &region[..len],
                        |_| true,
                        problem.wants_connected(),
                    ));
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

fn check_trim(subgraph: &Subgraph<'_>, nodes: &[NodeId]) -> Result<(), String> {
    if nodes.is_empty() {
        Err("gave back no node in a trim".into())
    } else {
        check_members(subgraph, nodes.iter().copied())
    }
}

fn check_adjustments(subgraph: &Subgraph<'_>, changes: &[(NodeId, Attribute)]) -> Result<(), String> {
    check_members(subgraph, changes.iter().map(|&(node, _)| node))?;
    let touches_a_body = |(node, attribute): &&(NodeId, Attribute)| {
        let old = subgraph.graph().node(*node).attr(attribute.name());
        old.into_iter().chain([attribute.value()]).any(|value| !value.graphs().is_empty())
    };
    changes
        .iter()
        .find(touches_a_body)
        .map_or(Ok(()), |(_, attribute)| Err(format!("cannot set the body `{}`", attribute.name())))
}

fn check_members(subgraph: &Subgraph<'_>, mut nodes: impl Iterator<Item = NodeId>) -> Result<(), String> {
    let members: HashSet<_> = subgraph.nodes.iter().collect();
    let Some(stranger) = nodes.find(|node| !members.contains(node)) else { return Ok(()) };
    let known = subgraph.graph().all_nodes().find(|node| node.id() == stranger);
    Err(format!(
        "named {}, which is not in the subgraph",
        known.map_or(format!("{stranger:?}"), |node| node.to_string())
    ))
}
