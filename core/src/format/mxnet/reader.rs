//! From a symbol to a graph.
//!
//! Inputs and nodes are added in the file's order, and the graph carries the symbol. So the writer finds
//! the record of each by counting.

use hashbrown::HashSet;

use super::symbol::{BACKEND, BODY, CACHED_OP, Edge, Node, Symbol, distinct_name};
use super::{Error, Result, attribute, control, mutation};
use crate::graph::{Attr, Attribute, Dialect, Graph, GraphBuilder, NewNode, Op, Opsets, Type, ValueId};

/// How many more output slots than edges a file may have, so that a stray number cannot exhaust memory.
const MAX_UNUSED_OUTPUTS: usize = 1 << 20;

/// `unused` counts the file's unused output slots so far.
pub(super) fn read(mut symbol: Symbol, depth: usize, unused: &mut usize) -> Result<Graph> {
    let orderings = mutation::orderings(&symbol, depth)?;
    let mut builder = GraphBuilder::new("", Opsets::new(Dialect::Mxnet, []));
    let values = add_values(&symbol, &mut builder, unused)?;
    let value = |&Edge(node, output, _): &Edge| values[node][output as usize];
    let mut ids = vec![None; symbol.nodes.len()];
    for (index, node) in symbol.nodes.iter_mut().enumerate().filter(|(_, node)| !node.is_variable()) {
        let attrs = node.attrs.iter().filter(|(key, _)| node.op != CACHED_OP || *key != BODY);
        let mut attributes: Vec<_> = attrs.map(|(key, text)| attribute::read(key, text)).collect();
        if control::has_open_bodies(node) {
            let bodies =
                node.subgraphs.drain(..).map(|body| read(body, depth + 1, unused)).collect::<Result<_>>()?;
            attributes.push(Attribute::new("subgraphs", Attr::Graphs(bodies)));
        }
        let op = operator(node);
        let inputs: Vec<_> = node.inputs.iter().map(value).collect();
        let new = NewNode::new(&op, &inputs, &values[index]).named(&node.name).with(attributes);
        ids[index] = Some(builder.node(new));
    }
    let nodes = symbol.nodes.iter().enumerate();
    let controls = nodes.flat_map(|(later, node)| node.control_deps.iter().map(move |&it| (it, later)));
    for (earlier, later) in controls.chain(orderings).filter_map(|(a, b)| ids[a].zip(ids[b])) {
        builder.order(earlier, later);
    }
    symbol.heads.iter().filter_map(value).for_each(|head| builder.output(head));
    builder.graph.carried = serde_json::to_vec(&symbol)?.into();
    Ok(builder.finish()?)
}

fn operator(node: &Node) -> Op {
    match node.attrs.get(BACKEND).filter(|_| node.op == CACHED_OP) {
        Some(backend) => Op::new(&format!("{}{backend}", Op::PARTITION_DOMAIN), CACHED_OP),
        None => Op::new("", &node.op),
    }
}

/// The outputs of each node: the first, and any other that is used.
fn add_values(
    symbol: &Symbol,
    builder: &mut GraphBuilder,
    unused: &mut usize,
) -> Result<Vec<Vec<Option<ValueId>>>> {
    let mut names = HashSet::new();
    let first_output = |(index, node): (usize, &Node)| {
        if !node.is_variable() {
            return vec![Some(builder.fresh(&format!("{}_output", node.name)))];
        }
        let name = distinct_name(&mut names, &node.name, index);
        vec![Some(builder.input(&name, attribute::declared_type(&node.attrs).unwrap_or(Type::Unknown)))]
    };
    let mut values: Vec<_> = symbol.nodes.iter().enumerate().map(first_output).collect();
    for &Edge(index, output, _) in symbol.nodes.iter().flat_map(|node| &node.inputs).chain(&symbol.heads) {
        let node = &symbol.nodes[index];
        let outputs = &mut values[index];
        let output = output as usize;
        *unused += output.saturating_sub(outputs.len());
        if *unused > MAX_UNUSED_OUTPUTS {
            let problem = format!("an edge refers to output {output} of {node}, which is too high");
            return Err(Error::Invalid(problem));
        }
        outputs.resize(outputs.len().max(output + 1), None);
        outputs[output].get_or_insert_with(|| builder.fresh(&format!("{}_output{output}", node.name)));
    }
    Ok(values)
}
