//! The invariants of a graph, and of each body in it:
//!
//! 1. **Single definition.** A value is an input, an initializer, a capture or one node's result, and
//!    its source says which. Only a fused node may list a result again, and only one of its members'.
//!    Only a node that an operator replaces may read what nothing defines, such as a dropped weight.
//! 2. **Placement.** A node is listed at most once: in the schedule, or among its owner's members. One
//!    that is not reached from the schedule has been removed, and the other rules ignore it.
//! 3. **Order.** A scheduled node comes after all that it reads or must follow, and so do the graph's
//!    outputs. Neither reaches into a partition.
//! 4. **Captures.** A node has one outer value for each capture of its bodies, of an agreeing type.
//! 5. **Fusions.** Members are in running order. A fusion's inputs are exactly the outside values that
//!    they read, and its outputs are results of theirs, each listed once.
//! 6. **Constants.** An initializer has contents, and contents agree with their value's type.

use hashbrown::HashSet;

use super::error::describe;
use super::view::CAPTURED;
use super::{Fusion, Graph, GraphError, NodeView, Source, ValueView};

macro_rules! ensure {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            return Err(GraphError::Invalid(format!($($message)*)));
        }
    };
}

impl Graph {
    /// Checks the invariants that every pass relies on, in bodies too, in linear time: each value is
    /// defined once, each node is placed once and in order, captures match bodies, fusions match their
    /// members, and constants match their types.
    pub fn verify(&self) -> Result<(), GraphError> {
        let nodes = placement(self)?;
        definitions(self, &nodes)?;
        order(self)?;
        constants(self)?;
        nodes.iter().try_for_each(|&Placed { node, .. }| {
            captures(node)?;
            node.fusion().map_or(Ok(()), |fusion| ports(node, fusion))
        })
    }
}

struct Placed<'g> {
    node: NodeView<'g>,
    /// False inside a fused node that replaces its members.
    runs: bool,
}

/// Lists the scheduled nodes and, at any depth, their members. Owners come first.
fn placement(graph: &Graph) -> Result<Vec<Placed<'_>>, GraphError> {
    let mut waiting: Vec<_> = graph.nodes().rev().map(|node| (node, None, true)).collect();
    let (mut nodes, mut is_placed) = (Vec::new(), graph.node_table(false));
    while let Some((node, owner, runs)) = waiting.pop() {
        ensure!(node.owner() == owner, "node {node} is not listed where its owner says");
        ensure!(!std::mem::replace(&mut is_placed[node.id], true), "node {node} is placed twice");
        if let Some(fusion) = node.fusion() {
            waiting.extend(fusion.members().map(|member| (member, Some(node), runs && fusion.is_call())));
        }
        nodes.push(Placed { node, runs });
    }
    Ok(nodes)
}

fn definitions(graph: &Graph, nodes: &[Placed<'_>]) -> Result<(), GraphError> {
    let inputs = graph.inputs().map(|value| (value, Source::Input));
    let constants = graph.initializers().filter(|value| value.source() != Source::Input);
    let captures = graph.captures().map(|value| (value, Source::Capture));
    let members_first = nodes.iter().rev().map(|placed| placed.node);
    let results = members_first.flat_map(|n| n.results().map(move |value| (value, Source::Node(n.id))));
    let mut found = graph.value_table(None);
    for (value, source) in
        inputs.chain(constants.map(|value| (value, Source::Initializer))).chain(captures).chain(results)
    {
        match (found[value.id].replace(source), source) {
            (None, _) => {}
            (Some(Source::Node(member)), Source::Node(fused)) if graph.nodes[member].owner == Some(fused) => {
            }
            (Some(first), second) => return Err(GraphError::redefined(value, first, second)),
        }
    }
    for value in graph.all_values() {
        if let Some(source) = found[value.id] {
            ensure!(
                source == value.source(),
                "value {value} is defined by {}, but its source is {}",
                describe(graph, source),
                describe(graph, value.source())
            );
        }
    }
    let running = nodes.iter().filter(|placed| placed.runs).map(|placed| placed.node);
    let reads = running.flat_map(|node| node.reads().map(move |value| (value, Some(node))));
    let mut uses = reads.chain(graph.outputs().map(|value| (value, None)));
    uses.find(|(value, _)| found[value.id].is_none())
        .map_or(Ok(()), |(value, reader)| Err(GraphError::undefined(value, reader)))
}

fn order(graph: &Graph) -> Result<(), GraphError> {
    let is_inside = |value: ValueView<'_>| value.producer().is_some_and(|node| node.owner().is_some());
    let mut has_run = graph.node_table(false);
    for node in graph.nodes() {
        for value in node.reads() {
            ensure!(!is_inside(value), "node {node} reads {value}, which does not leave its partition");
        }
        for needed in node.predecessors() {
            ensure!(has_run[needed.id], "node {node} is scheduled before node {needed}, which it needs");
        }
        has_run[node.id] = true;
    }
    for value in graph.outputs() {
        ensure!(!is_inside(value), "output {value} does not leave its partition");
    }
    Ok(())
}

fn captures(node: NodeView<'_>) -> Result<(), GraphError> {
    let bodies = node.attributes().iter().flat_map(|attribute| attribute.value.graphs());
    let wanted: usize = bodies.map(|body| body.captures.len()).sum();
    let given = node.slots(CAPTURED).iter().flatten().count();
    ensure!(wanted == given, "the bodies of node {node} capture {wanted} values, but it gives them {given}");
    for body in node.bodies() {
        for (inner, outer) in body.graph.captures().zip(body.captured()) {
            ensure!(!inner.ty().contradicts(outer.ty()), "node {node} gives {outer} for the capture {inner}");
        }
        body.graph.verify().map_err(|error| {
            GraphError::Invalid(format!("in `{}` of node {node}: {error}", body.attribute.escape_debug()))
        })?;
    }
    Ok(())
}

fn ports(node: NodeView<'_>, fusion: Fusion<'_>) -> Result<(), GraphError> {
    let mut inputs = HashSet::new();
    for value in fusion.inputs() {
        ensure!(inputs.insert(value.id), "fused node {node} lists the input {value} twice");
    }
    let (mut unread, mut results) = (inputs.clone(), HashSet::new());
    let mut waiting: HashSet<_> = fusion.members().map(NodeView::id).collect();
    for member in fusion.members() {
        for value in member.reads().filter(|value| !results.contains(&value.id)) {
            ensure!(
                inputs.contains(&value.id),
                "node {member} reads {value}, which is no input of fused node {node} and no earlier result"
            );
            unread.remove(&value.id);
        }
        for needed in member.after() {
            ensure!(
                !waiting.contains(&needed.id),
                "node {member} is fused before node {needed}, which it needs"
            );
        }
        waiting.remove(&member.id);
        results.extend(member.results().map(ValueView::id));
    }
    for value in fusion.inputs() {
        ensure!(!unread.contains(&value.id), "no member of fused node {node} reads its input {value}");
        ensure!(!results.contains(&value.id), "fused node {node} computes its own input {value}");
    }
    for value in fusion.outputs() {
        ensure!(results.remove(&value.id), "output {value} of fused node {node} is repeated, or no member's");
    }
    Ok(())
}

fn constants(graph: &Graph) -> Result<(), GraphError> {
    for value in graph.initializers() {
        ensure!(value.stored().is_some(), "initializer {value} has no contents");
    }
    for value in graph.all_values() {
        if let Some(held) = value.stored().map(|tensor| tensor.ty()) {
            ensure!(!held.contradicts(value.ty()), "value {value} holds a tensor of type {held}");
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::{ElemType, Id, NodeId, Type, ValueId};

    const SOUND: &str = "g (f32[2] x) => (y) <f32[2] w = {1, 2}> {
        a: f32[2] = Add(x, w)
        b = npu:f(a) fuses <backend: 0> (a) => (b) { m = Neg(a) b = Abs(m) }
        y = If(b) <then_branch = t () => (t) { s = Sin(a) t = Cos(s) }>
    }";

    fn value(graph: &Graph, name: &str) -> ValueId {
        graph.all_values().find(|value| value.name() == name).unwrap().id
    }

    fn node(graph: &Graph, op: &str) -> NodeId {
        graph.all_nodes().find(|node| *node.op() == op).unwrap().id
    }

    fn retype(graph: &mut Graph, name: &str) {
        graph.set_type(value(graph, name), Type::tensor(ElemType::I64, [2]));
    }

    fn feed(graph: &mut Graph, op: &str, name: &str) {
        let value = value(graph, name);
        graph.repoint(node(graph, op), |_| value);
    }

    fn body(graph: &mut Graph) -> &mut Graph {
        graph.bodies_mut(node(graph, "If")).next().unwrap()
    }

    #[test]
    fn each_broken_invariant_is_named() {
        let damages: [fn(&mut Graph); 17] = [
            |g| g.inputs.push(value(g, "a")),
            |g| g.inputs.clear(),
            |g| g.sources[ValueId::from_index(0)] = Source::Initializer,
            |g| g.schedule.push(node(g, "Neg")),
            |g| g.schedule.push(node(g, "Add")),
            |g| g.schedule.truncate(2),
            |g| g.schedule.swap(0, 1),
            |g| _ = g.after.insert(node(g, "Add"), vec![node(g, "Neg")]),
            |g| g.outputs.push(value(g, "m")),
            |g| body(g).captures.clear(),
            |g| body(g).schedule.reverse(),
            |g| retype(g, "a"),
            |g| g.members.reverse(),
            |g| feed(g, "Neg", "x"),
            |g| feed(g, "npu:f", "m"),
            |g| g.ports[1] = value(g, "x"),
            |g| retype(g, "w"),
        ];
        let errors = damages.map(|damage| {
            let mut graph: Graph = SOUND.parse().unwrap();
            graph.verify().unwrap();
            damage(&mut graph);
            graph.verify().unwrap_err().to_string()
        });
        insta::assert_snapshot!(errors.join("\n"));
    }
}
