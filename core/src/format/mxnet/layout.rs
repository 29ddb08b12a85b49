//! Keeping oneDNN's blocked layouts away from the edges of `_CachedOp`s.
//!
//! MXNet 1.9 calls a `_CachedOp` before its operands are ready, and at that moment converts or resets any
//! blocked buffer among its operands and results. That races with the engine and gives wrong numbers.
//! Buffers are shared, so no value in a graph that holds a `_CachedOp` may be blocked.

use super::symbol::{BODY, CACHED_OP, Edge, Node, Symbol, VARIABLE};
use super::{Error, Result};

/// The operators whose result may keep the layout of an operand.
const KEEPERS: &str = "Activation BatchNorm BlockGrad Concat Dropout LRN LeakyReLU Pooling _copy \
    _contrib_BatchNormWithReLU add_n elemwise_add log_softmax slice softmax";

/// The fewest channels in a block. MXNet does not pad a result to fill its last block.
const BLOCK: u64 = 4;

fn makes_blocks(node: &Node) -> bool {
    let channels = || node.attrs.get("num_filter")?.trim().parse::<u64>().ok();
    matches!(&*node.op, "Convolution" | "Deconvolution")
        && channels().is_some_and(|it| it.is_multiple_of(BLOCK))
}

/// Multiplies each head that may be blocked by 1, which is exact, and which oneDNN does not take over.
/// The nodes must be in running order.
pub(super) fn unblock_heads(body: &mut Symbol) {
    let mut blocked: Vec<bool> = Vec::with_capacity(body.nodes.len());
    for node in &body.nodes {
        let inherits =
            node.inputs.iter().any(|edge| blocked[edge.0]) && KEEPERS.split(' ').any(|op| op == node.op);
        blocked.push(inherits || makes_blocks(node));
    }
    for head in body.heads.iter_mut().filter(|head| head.1 == 0 && blocked[head.0]) {
        let mut plain = Node::new("_mul_scalar", &body.nodes[head.0].name);
        plain.attrs.insert("scalar".into(), "1".into());
        plain.inputs.push(std::mem::replace(head, Edge(body.nodes.len(), 0, 0)));
        body.nodes.push(plain);
    }
}

/// Refuses convolutions that MXNet has fused for oneDNN. Their results may be quantized, or share the memory
/// of an operand, so a product by 1 is no cure.
pub(super) fn refuse_fused_convolutions(symbol: &Symbol) -> Result<()> {
    match symbol.nodes.iter().find(|node| node.op == "_sg_mkldnn_conv") {
        Some(node) => Err(Error::Invalid(format!(
            "{node} is fused for oneDNN, and may give wrong numbers beside a partition\n\
             partition the symbol from before that step"
        ))),
        None => Ok(()),
    }
}

/// Puts each node that makes blocks into a nameless `_CachedOp` of its own, whose result is plain.
pub(super) fn enclose_block_makers(symbol: &mut Symbol) -> Result<()> {
    for node in symbol.nodes.iter_mut().filter(|node| makes_blocks(node)) {
        let mut inner = std::mem::replace(node, Node::new(CACHED_OP, ""));
        let slots = 0..inner.inputs.len();
        node.inputs =
            std::mem::replace(&mut inner.inputs, slots.clone().map(|slot| Edge(slot, 0, 0)).collect());
        node.control_deps = std::mem::take(&mut inner.control_deps);

        let mut body = Symbol::default();
        body.heads.push(Edge(slots.end, 0, 0));
        body.nodes.extend(slots.map(|slot| Node::new(VARIABLE, &format!("{}_{slot}", inner.name))));
        body.nodes.push(inner);
        body.attrs = symbol.attrs.clone();
        unblock_heads(&mut body);
        body.sort();
        node.attrs.insert(BODY.into(), serde_json::to_string(&body)?);
        node.subgraphs.push(body);
    }
    Ok(())
}
