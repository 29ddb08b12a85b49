//! What a pass does differently where a saved cut holds, and how the result may still depart from it.

use hashbrown::HashMap;

use super::{Partitioned, Pass, Scope};
use crate::graph::{Id, NodeView};
use crate::property::{
    FusedNode, HookError, InputWiring, OutputWiring, Reason, ReasonKind, Subgraph, SubgraphProperty,
};

/// Whether the saved cut lets `pass` take `node`.
pub(super) fn admits(pass: &Pass, node: NodeView<'_>) -> Result<(), Reason> {
    let refuse = |text: &str| Err(Reason::detailed(ReasonKind::Partitioned, text));
    match node.saved_partition() {
        None => refuse("the saved cut leaves it on the host"),
        Some(home) if home.backend != pass.name() => refuse("the saved cut gives it to another backend"),
        Some(_) if node.saved_kernel().is_some() && !pass.adopts => refuse("it is compiled already"),
        Some(_) => Ok(()),
    }
}

/// The property of a backend's last pass. It takes, as they are, the saved partitions that no hook can be
/// asked about: operators that replaced their nodes, and all those of a backend that is not given.
pub(super) struct Adoption {
    pub(super) takes_nodes: bool,
}

impl SubgraphProperty for Adoption {
    fn supports(&self, node: NodeView<'_>) -> Result<(), Reason> {
        if self.takes_nodes || is_operator(node) {
            return Ok(());
        }
        Err(Reason::detailed(ReasonKind::Partitioned, "its backend no longer takes it"))
    }

    fn create_subgraph_node(&mut self, subgraph: &Subgraph<'_>) -> Result<FusedNode, Reason> {
        let Some(node) = operator_of(subgraph) else { return Ok(FusedNode::call()) };
        let mut same =
            FusedNode::operator(node.op().clone(), node.opset().unwrap_or(1), node.outputs().len());
        same.attributes = node.attributes().to_vec();
        Ok(same)
    }

    fn connect_subgraph_outputs(
        &mut self,
        subgraph: &Subgraph<'_>,
        wiring: &mut OutputWiring,
    ) -> Result<(), HookError> {
        let Some(node) = operator_of(subgraph) else { return ().connect_subgraph_outputs(subgraph, wiring) };
        for (port, slot) in node.outputs().enumerate() {
            if let Some(value) = slot.filter(|value| value.is_output() || value.readers().len() > 0) {
                wiring.connect(value, port);
            }
        }
        Ok(())
    }

    fn connect_subgraph_inputs(
        &mut self,
        subgraph: &Subgraph<'_>,
        wiring: &mut InputWiring,
    ) -> Result<(), HookError> {
        let Some(node) = operator_of(subgraph) else { return ().connect_subgraph_inputs(subgraph, wiring) };
        for slot in node.inputs() {
            match slot {
                Some(value) => wiring.push(value),
                None => wiring.skip(),
            }
        }
        Ok(())
    }
}

fn is_operator(node: NodeView<'_>) -> bool {
    node.saved_partition().is_some_and(|home| home.is_operator) && !node.has_bodies()
}

fn operator_of<'g>(subgraph: &Subgraph<'g>) -> Option<NodeView<'g>> {
    subgraph.nodes().next().filter(|&node| subgraph.nodes().len() == 1 && is_operator(node))
}

/// Gives the call of `subgraph` the saved attributes that its backend has not set again.
pub(super) fn restore_attributes(subgraph: &Subgraph<'_>, node: &mut FusedNode) {
    let home = subgraph.nodes().next().and_then(NodeView::saved_partition);
    for saved in home.filter(|_| node.operator.is_none()).into_iter().flat_map(|home| &home.attributes) {
        if node.attributes.iter().all(|fresh| fresh.name() != saved.name()) {
            node.attributes.push(saved.clone());
        }
    }
}

impl Partitioned {
    /// How the result differs from the cut that the model was saved with.
    pub(crate) fn departures(&self) -> Vec<String> {
        let absence = |name| format!("the model has partitions for the backend `{name}`, which is not given");
        let mut notes = Vec::from_iter(self.model().absent_backends.iter().map(absence));
        let mut changes = self.scopes().filter(|scope| scope.graph().saved.holds).flat_map(changes);
        if let Some(first) = changes.next() {
            notes.push(match changes.count() {
                0 => first,
                others => format!("{first}; {others} more changed too"),
            });
        }
        notes
    }
}

/// A sentence for each saved partition that has not become exactly one partition.
fn changes(scope: Scope<'_>) -> impl Iterator<Item = String> {
    let graph = scope.graph();
    // Only its own backend has a better reason than the saved cut, and its last one counts.
    let mut reasons = HashMap::new();
    for refusal in scope.refusals() {
        let reason = reasons.entry(refusal.node.id()).or_insert(refusal.reason);
        if refusal.reason.kind() != ReasonKind::Partitioned {
            *reason = refusal.reason;
        }
    }
    let mut changes = vec![None; graph.saved.partitions.len()];
    let mut is_taken = vec![false; changes.len()];
    for node in graph.nodes() {
        let Some(home) = node.home().map(Id::index) else { continue };
        if node.fusion().is_none() {
            if let Some(reason) = reasons.get(&node.id()).filter(|reason| reason.kind() != ReasonKind::Dead) {
                changes[home] = Some(format!("leaves {node} to the host: {reason}"));
            }
        } else if std::mem::replace(&mut is_taken[home], true) {
            changes[home].get_or_insert_with(|| "is cut further, by a limit or by its backend".into());
        }
    }
    graph.saved.partitions.values().zip(changes).filter_map(|(partition, change)| {
        Some(format!("the saved partition `{}` {}", partition.name.escape_debug(), change?))
    })
}
