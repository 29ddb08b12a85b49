//! From a backend's refusals to their causes.
//!
//! A capability file lists every condition that a node fails. A reason in a backend's own words is one cause
//! wherever it is given. A bare "no" is put down to what sets the node apart from those that are taken.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::paths::Paths;
use crate::contract::Backend;
use crate::graph::{NodeView, Op, Table};
use crate::levels::Atom;
use crate::partition::{Partitioned, Scope};
use crate::property::{Cause, Reason, ReasonKind};

/// The cause of a node that only shares the fate of another.
pub(super) const UNIT: Cause = Cause::Other("another node of the unit");

#[derive(Clone)]
pub(super) struct Diagnosis {
    backend: Arc<dyn Backend>,
    /// The backend's place in priority order.
    pub(super) position: usize,
    /// Whether to look no further than the operator.
    is_coarse: bool,
    /// For each operator that the backend takes, the [`features`] of the nodes that it takes.
    taken: HashMap<Op, HashSet<Cause>>,
    /// Whether it is a provider that refuses most dynamic nodes. The others may only have been optimised away.
    shuns_dynamic: bool,
}

impl Diagnosis {
    pub(super) fn new(partitioned: &Partitioned, backends: &[Arc<dyn Backend>], position: usize) -> Self {
        let backend = backends[position].clone();
        let is_own = |node: &NodeView<'_>| node.fusion().is_some_and(|fusion| fusion.backend() == position);
        let own = || partitioned.partitions().filter(is_own).flat_map(NodeView::leaves);
        let mut taken: HashMap<Op, HashSet<Cause>> = HashMap::new();
        // A backend that lists its conditions leaves nothing to infer.
        for node in own().take_while(|&node| backend.unmet_conditions(node).is_none()) {
            taken.entry(node.op().clone()).or_default().extend(features(node));
        }
        let refusals = partitioned.scopes().flat_map(Scope::refusals);
        let dynamic_refused = refusals.filter(|no| no.backend == position && is_dynamic(no.node));
        let dynamic_taken = own().filter(|&node| is_dynamic(node));
        let shuns_dynamic = backend.gives_only_verdicts() && dynamic_refused.count() > dynamic_taken.count();
        Self { backend, position, is_coarse: false, taken, shuns_dynamic }
    }

    /// One that puts each of the backend's own refusals down to the operator.
    pub(super) fn by_operator(&self) -> Self {
        Self { is_coarse: true, ..self.clone() }
    }

    /// For each node of `paths`, the fewest causes that would have to go for the backend to take it.
    pub(super) fn causes(&self, scope: Scope<'_>, paths: &Paths<'_>) -> Table<Atom, Vec<Cause>> {
        let mut reasons = scope.graph().node_table(None);
        for refusal in scope.refusals().filter(|refusal| refusal.backend == paths.backend) {
            reasons[refusal.node.original().id()] = Some(refusal.reason);
        }
        let of_node = |(atom, node): (Atom, &NodeView<'_>)| {
            let reason = reasons[node.original().id()].filter(|_| !paths.is_taken[atom])?;
            self.ways(*node, reason).into_iter().min_by_key(Vec::len)
        };
        paths.nodes.iter().map(|entry| of_node(entry).unwrap_or_default()).collect()
    }

    /// Whether the backend would take `node`, which it refuses for `reason`, if the `lifted` causes were gone.
    pub(super) fn is_excused(&self, node: NodeView<'_>, reason: &Reason, lifted: &[Cause]) -> bool {
        self.ways(node, reason).iter().any(|way| way.iter().all(|cause| lifted.contains(cause)))
    }

    /// Whether this `cause` of `node` comes from a comparison, and not from the backend.
    pub(super) fn is_inferred(&self, node: NodeView<'_>, cause: &Cause) -> bool {
        let is_feature = matches!(cause, Cause::Rank(_) | Cause::ElementType(_) | Cause::DynamicShape);
        is_feature && self.backend.unmet_conditions(node).is_none()
    }

    /// For each way in which `node` could be taken, the causes that bar it.
    fn ways(&self, node: NodeView<'_>, reason: &Reason) -> Vec<Vec<Cause>> {
        let cause = match reason.kind() {
            ReasonKind::Operator | ReasonKind::Backend if self.is_coarse => {
                Cause::Operator(node.op().clone())
            }
            ReasonKind::Operator | ReasonKind::Backend => {
                let only_way = || vec![vec![self.stated_or_inferred(node, reason)]];
                return self.backend.unmet_conditions(node).unwrap_or_else(only_way);
            }
            ReasonKind::Unit => UNIT,
            ReasonKind::Body => Cause::Other("a node in a body"),
            ReasonKind::User => Cause::Other("--exclude or --pin"),
            ReasonKind::Boundary => Cause::Other("a value that may not cross a boundary"),
            ReasonKind::Limit => Cause::Other("a limit on partitions"),
            ReasonKind::Gain => Cause::Other("too little gain"),
            ReasonKind::Compile => Cause::Other("a failure to compile"),
            ReasonKind::Unmatched => Cause::Other("no matching pattern or selector"),
            ReasonKind::Dead | ReasonKind::Partitioned | ReasonKind::Adjusted | ReasonKind::Hoisted => {
                return Vec::new();
            }
        };
        vec![vec![cause]]
    }

    fn stated_or_inferred(&self, node: NodeView<'_>, reason: &Reason) -> Cause {
        if reason.kind() == ReasonKind::Backend && !self.backend.gives_only_verdicts() {
            return Cause::Stated(without_name(&reason.to_string(), node.name()));
        }
        if self.shuns_dynamic && is_dynamic(node) {
            return Cause::DynamicShape;
        }
        let Some(taken) = self.taken.get(node.op()) else { return Cause::Operator(node.op().clone()) };
        let is_new = |feature: &Cause| match feature {
            Cause::Rank(rank) => !taken.iter().any(|it| matches!(it, Cause::Rank(known) if known >= rank)),
            _ => !taken.contains(feature),
        };
        features(node).find(is_new).unwrap_or_else(|| Cause::Condition(format!("every {}", node.op())))
    }
}

/// What backends most often refuse a node for, the likeliest first.
fn features(node: NodeView<'_>) -> impl Iterator<Item = Cause> {
    let values = node.reads().chain(node.results());
    let shape = is_dynamic(node).then_some(Cause::DynamicShape);
    let rank = values.clone().filter_map(|value| value.ty().rank()).max().map(Cause::Rank);
    let elements = values.map(|value| Cause::ElementType(value.ty().elem()));
    shape.into_iter().chain(rank).chain(elements)
}

pub(super) fn is_dynamic(node: NodeView<'_>) -> bool {
    node.reads().chain(node.results()).any(|value| !value.ty().is_static())
}

/// A reason that names its node would otherwise be a cause of that node alone.
fn without_name(reason: &str, name: &str) -> String {
    let is_name = |word: &str| !name.is_empty() && word.trim_matches(['`', '\'', '"', ':', ',']) == name;
    let words: Vec<_> = reason.split(' ').map(|word| if is_name(word) { "…" } else { word }).collect();
    words.join(" ")
}
