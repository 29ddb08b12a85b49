//! Auxiliary states: the variables that operators change in place. The file does not mark them.

use hashbrown::HashMap;

use super::symbol::{BODY, CACHED_OP, Edge, Node, Symbol};
use super::{Error, Result};

/// The pairs of nodes whose order matters because one changes a variable that the other uses, earlier first.
pub(super) fn orderings(symbol: &Symbol, depth: usize) -> Result<Vec<(usize, usize)>> {
    let mut pairs = Vec::new();
    let mut users = HashMap::<usize, (Option<usize>, Vec<usize>)>::new();
    for index in symbol.walk() {
        let node = &symbol.nodes[index];
        for (&Edge(operand, ..), mutates) in node.inputs.iter().zip(mutated_slots(node, depth)?) {
            if !symbol.nodes[operand].is_variable() {
                continue;
            }
            let (writer, readers) = users.entry(operand).or_default();
            pairs.extend(writer.map(|writer| (writer, index)));
            if mutates {
                pairs.extend(readers.drain(..).map(|reader| (reader, index)));
                *writer = Some(index);
            } else {
                readers.push(index);
            }
        }
    }
    pairs.retain(|(earlier, later)| earlier != later);
    pairs.dedup();
    Ok(pairs)
}

/// For each operand of `node`, whether the node changes it.
fn mutated_slots(node: &Node, depth: usize) -> Result<Vec<bool>> {
    let count = node.inputs.len();
    let slots = match &*node.op {
        CACHED_OP => return through_body(node, depth),
        op if op.starts_with("_sg_") && !node.subgraphs.is_empty() => return through_body(node, depth),
        "BatchNorm" | "BatchNorm_v1" | "CuDNNBatchNorm" | "_npx_batch_norm" => 3..5,
        "_contrib_SyncBatchNorm" | "_contrib_BatchNormWithReLU" => 3..5,
        "IdentityAttachKLSparseReg" => 1..2,
        // An optimizer's states follow the weight and its gradient. Only the code of a `Custom` node
        // knows which of its last operands are states.
        op if op.contains("_update") => 2..count,
        "Custom" => 1..count,
        _ => 0..0,
    };
    Ok((0..count).map(|slot| slots.contains(&slot)).collect())
}

fn through_body(node: &Node, depth: usize) -> Result<Vec<bool>> {
    let mut parsed: Symbol;
    let body = match (node.attrs.get(BODY), node.subgraphs.first()) {
        (Some(json), _) => {
            let unreadable = |cause| Error::Invalid(format!("in the body of {node}: {}", Error::Json(cause)));
            parsed = serde_json::from_str(json).map_err(unreadable)?;
            parsed.check(depth + 1)?;
            &parsed
        }
        (None, Some(body)) => body,
        (None, None) => return Err(Error::Invalid(format!("{node} has no body"))),
    };
    let mut mutated = vec![false; body.nodes.len()];
    for inner in &body.nodes {
        for (&Edge(operand, ..), mutates) in inner.inputs.iter().zip(mutated_slots(inner, depth + 1)?) {
            mutated[operand] |= mutates;
        }
    }
    Ok(body.parameters().into_iter().map(|variable| mutated[variable]).collect())
}
