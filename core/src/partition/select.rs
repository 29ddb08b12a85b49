//! Which nodes a property may take.

use hashbrown::HashSet;

use super::{Pass, Refused, Rulings, saved};
use crate::graph::{Graph, NodeId, NodeView, Table};
use crate::property::{Reason, ReasonKind};

pub(crate) struct Selection {
    /// For each node, whether the property may take it.
    pub(super) supported: Table<NodeId, bool>,
    pub(super) refused: Refused,
}

/// Whether a node counts as supported, although its property refuses it for this reason.
pub(crate) type Excuse = dyn Fn(NodeView<'_>, &Reason) -> bool + Send + Sync;

/// Says which nodes of one graph a pass may take.
#[derive(Clone, Copy)]
pub(crate) struct Oracle<'a> {
    pub(crate) pass: &'a Pass,
    pub(crate) rulings: &'a Rulings,
    pub(crate) assumed: Option<&'a Excuse>,
    /// The nodes that bridging added to run ahead of the partitions.
    pub(crate) hoisted: &'a HashSet<NodeId>,
}

pub(crate) fn select(graph: &Graph, oracle: &Oracle<'_>) -> Selection {
    let _span = tracing::info_span!("select").entered();
    // The table of live nodes becomes the answer, which saves each body an allocation.
    let mut selection = Selection { supported: graph.live_nodes(), refused: Refused::new() };
    for node in graph.nodes() {
        let is_live = std::mem::take(&mut selection.supported[node.id()]);
        if !oracle.is_on_offer(node) {
            continue;
        }
        let answer = if !is_live {
            Err(Reason::of(ReasonKind::Dead))
        } else if graph.saved.holds {
            saved::admits(oracle.pass, node).and_then(|()| oracle.supports_whole(node))
        } else {
            oracle.supports_whole(node)
        };
        match answer {
            Ok(()) => selection.supported[node.id()] = true,
            // The backend's own passes have said why. Only the last pass's "no" opens a node's bodies.
            Err(_) if oracle.pass.adopts && !node.has_bodies() && node.saved_kernel().is_none() => {}
            Err(reason) => selection.refused.push((node.id(), reason)),
        }
    }
    selection
}

impl Oracle<'_> {
    pub(crate) fn takes(&self, node: NodeView<'_>) -> bool {
        self.is_on_offer(node) && self.supports_whole(node).is_ok()
    }

    /// A node that the user has a rule about, or that is more than one operator, stays as it is.
    pub(crate) fn may_rewrite(&self, node: NodeView<'_>) -> bool {
        let is_plain =
            !(node.is_constant() || node.has_bodies() || node.op().is_partition()) && node.fusion().is_none();
        is_plain && !self.hoisted.contains(&node.id()) && !self.rulings.covers(node)
    }

    /// Whether the user has a rule about `node`, or about anything in its bodies.
    pub(crate) fn is_ruled(&self, node: NodeView<'_>) -> bool {
        self.rulings.covers(node) || self.rulings.covers_within(node.id())
    }

    pub(crate) fn lowering(&self, node: NodeView<'_>) -> Option<Graph> {
        self.pass.property.lowering(node)
    }

    fn is_on_offer(&self, node: NodeView<'_>) -> bool {
        let may_nest = |backend| backend == self.pass.backend && !self.pass.adopts;
        !node.is_constant() && node.fusion().is_none_or(|fusion| may_nest(fusion.backend()))
    }

    /// Whether the user allows, and the property supports, `node` and everything in its bodies.
    fn supports_whole(&self, node: NodeView<'_>) -> Result<(), Reason> {
        if node.op().is_partition() && node.fusion().is_none() {
            return Err(Reason::of(ReasonKind::Partitioned));
        }
        if self.hoisted.contains(&node.id()) {
            return Err(Reason::of(ReasonKind::Hoisted));
        }
        self.rulings.allows(node, self.pass.backend)?;
        if let Err(reason) = self.pass.property.supports(node)
            && !self.assumed.is_some_and(|is_excused| is_excused(node, &reason))
        {
            return Err(reason);
        }
        if node.has_bodies() { self.supports_bodies(node) } else { Ok(()) }
    }

    fn supports_bodies(&self, node: NodeView<'_>) -> Result<(), Reason> {
        // A body is bridged only after the graph around it.
        let hoisted = &HashSet::new();
        for (position, body) in node.bodies().enumerate() {
            let within = Oracle { rulings: self.rulings.body(node.id(), position), hoisted, ..*self };
            for inner in body.graph.nodes().filter(|inner| !inner.is_constant()) {
                within.supports_whole(inner).map_err(|reason| match reason.kind() {
                    ReasonKind::Body => reason,
                    _ => Reason::detailed(ReasonKind::Body, format!("its body holds {inner}: {reason}")),
                })?;
            }
        }
        Ok(())
    }
}
