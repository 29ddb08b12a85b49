//! Replacing each subgraph by the node that its backend asks for.
//!
//! All hooks run against the unchanged graph. Only when every answer is valid is the graph edited.

mod answers;
mod tidy;

pub(crate) use answers::Answers;
pub(crate) use tidy::{drop_unused, release_captures};

use super::ports::Subgraphs;
use super::{Error, Pass, Proposal, Refused, units};
use crate::graph::{Graph, NewFusion, NewNode, NodeId, Op, Type};
use crate::property::InputWire;
use answers::Forward;

/// What a pass did to a graph.
#[derive(Default)]
pub(crate) struct Fused {
    /// The new fused nodes. One whose outputs are all forwarded is not scheduled.
    pub(crate) nodes: Vec<NodeId>,
    /// The new `Identity` nodes, one for each forwarded value. Only those of outputs stay scheduled.
    pub(super) forwards: Vec<NodeId>,
    pub(crate) refused: Refused,
}

/// Makes every edit that `answers` call for.
pub(crate) fn apply(
    graph: &mut Graph,
    proposal: Proposal,
    mut answers: Answers,
    pass: &Pass,
) -> Result<Fused, Error> {
    let _span = tracing::info_span!("fuse").entered();
    let mut fused = Fused { refused: proposal.refused, ..Fused::default() };
    fused.refused.append(&mut answers.refused);
    if !answers.nodes.is_empty() {
        fused.nodes = add_fused_nodes(graph, &proposal.subgraphs, &mut answers, pass);
        fused.forwards = add_forwards(graph, &answers.forwards, pass)?;
        schedule(graph, &fused, &answers.forwards, pass)?;
        tidy::bypass_forwards(graph, &fused);
        tidy::drop_replaced_constants(graph, &fused);
    }
    if proposal.has_units {
        units::reunite_on_host(graph, &mut fused.refused).map_err(|cycle| pass.failed_check(cycle))?;
    }
    Ok(fused)
}

fn add_forwards(graph: &mut Graph, forwards: &[Forward], pass: &Pass) -> Result<Vec<NodeId>, Error> {
    let identity = Op::new("", "Identity");
    let add =
        |it: &Forward| graph.add_node(NewNode::new(&identity, &[Some(it.outer)], &[Some(it.value)]), &[]);
    let nodes = forwards.iter().map(add).collect();
    for forward in forwards {
        if graph.value(forward.outer).producer().is_some_and(|node| node.owner().is_some()) {
            return Err(forward.mistake(graph, pass, "is hidden inside a subgraph"));
        }
    }
    Ok(nodes)
}

/// A fused node takes the place of its last member, which moves the fewest other nodes.
fn schedule(graph: &mut Graph, fused: &Fused, forwards: &[Forward], pass: &Pass) -> Result<(), Error> {
    let scheduled_as = |&node: &NodeId| match graph.node(node).owner() {
        None => Some(node),
        Some(owner) => {
            let is_last = owner.fusion()?.members().next_back()?.id() == node;
            (is_last && owner.results().next().is_some()).then_some(owner.id())
        }
    };
    let order: Vec<_> =
        graph.schedule().iter().filter_map(scheduled_as).chain(fused.forwards.iter().copied()).collect();
    let Err(cycle) = graph.reschedule(&order) else { return Ok(()) };
    Err(match forwards.iter().find(|forward| !forward.is_input) {
        Some(forward) => {
            forward.mistake(graph, pass, &format!("may depend on it once all are fused: {cycle}"))
        }
        None => pass.failed_check(cycle),
    })
}

fn add_fused_nodes(
    graph: &mut Graph,
    subgraphs: &Subgraphs,
    answers: &mut Answers,
    pass: &Pass,
) -> Vec<NodeId> {
    let call = Op::new(&smol_str::format_smolstr!("{}{}", Op::PARTITION_DOMAIN, pass.name()), "Partition");
    graph.reserve(answers.nodes.len(), answers.inputs.len() + answers.outputs.total_len());
    let mut nodes = Vec::with_capacity(answers.nodes.len());
    let mut wires = answers.inputs.drain(..);
    let mut operands = Vec::new();
    let mut results = Vec::new();
    for (answer, ports) in answers.nodes.drain(..).zip(answers.outputs.iter()) {
        operands.clear();
        operands.extend(wires.by_ref().take(answer.operands as usize).map(|wire| match wire {
            InputWire::Value(value) => Some(value),
            InputWire::Constant(name, tensor) => Some(graph.add_initializer(&name, tensor)),
            InputWire::Omitted => None,
        }));
        ports.clone_into(&mut results);
        let operator = answer.node.operator.as_deref();
        if let Some(operator) = operator.filter(|_| ports.iter().any(Option::is_some)) {
            graph.import(operator.op.domain(), operator.opset);
            // An operator's outputs need not be optional, so unused ports get values.
            for port in results.iter_mut().filter(|port| port.is_none()) {
                *port = Some(graph.add_value("unused", Type::Unknown));
            }
        }
        let (members, inputs, outputs) = subgraphs.parts(answer.subgraph as usize);
        let fusion =
            NewFusion { backend: pass.backend, members, inputs, outputs, is_call: operator.is_none() };
        let op = operator.map_or(&call, |operator| &operator.op);
        nodes.push(
            graph.add_fused(NewNode::new(op, &operands, &results).with(answer.node.attributes), fusion),
        );
    }
    nodes
}
