//! What ONNX Runtime does well by itself. It fuses after providers have chosen, among the nodes left.

use hashbrown::{HashMap, HashSet};
use subgraft::graph::{Attr, NodeId};
use subgraft::{Graph, NodeView, Reason, Subgraph, ValueView, Verdict};

/// Chains in which each node reads the one before. A step is a choice of operators, and `?` makes it
/// optional. [`fits`] defines the choices that are not operators.
const CHAINS: &[&str] = &[
    "Conv|Gemm Activation",
    "MatMulNBits Bias",
    "MatMul Scale",
    "Scale MatMul",
    "Swap Scale? MatMul",
    "ToChannelsFirst Conv",
    // Attention, with its mask.
    "Sub? Scale? Add Softmax",
    // Gelu, exact and by tanh, with the bias before it.
    "Bias Gelu|FastGelu",
    "Bias? Scale Erf Bias Mul Mul?",
    "Bias? Pow|Mul Mul? Mul Add Mul Tanh Bias Mul Mul?",
    // Layer normalization, with the residual before it.
    "Add? Add LayerNormalization",
    "Add? Add? ReduceMean Sub Cast? Pow ReduceMean Bias Sqrt Div Cast? Mul Bias",
    "Pow ReduceMean Bias Sqrt Div Cast? Mul",
    // Quantization.
    "DequantizeLinear Add|Mul|Activation Activation? QuantizeLinear",
    "Activation QuantizeLinear",
    "MatMulInteger|ConvInteger Cast Mul Bias?",
    "DynamicQuantizeLinear Mul",
];

const ACTIVATIONS: &[&str] = &["Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid", "Tanh"];
const ARITHMETIC: &[&str] = &["Add", "Sub", "Mul", "Div", "Sum"];
/// The other operators that are only ever the lesser part of a fusion.
const MINOR: &[&str] = &["Pow", "Sqrt", "Transpose", "Concat"];
/// Alone, these too leave another kernel nothing to gain.
const SINGLE_PASS: &[&str] =
    &["Exp", "Concat", "ReduceSum", "ReduceMean", "ReduceMax", "InstanceNormalization"];
/// ONNX Runtime gives these their operand's memory, where a kernel must copy it.
const RESHAPES: &[&str] = &["Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity"];

/// These turn images to the blocked layout NCHWc.
const BLOCKING: &[&str] = &["Conv", "MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"];
/// These keep that layout, as do arithmetic and activations. `Erf` does as part of a Gelu.
const BLOCKED: &[&str] = &["BatchNormalization", "Concat", "Resize", "Upsample", "HardSwish", "Gelu", "Erf"];

/// Gives back what ONNX Runtime would run at least as fast, if there is any.
pub(crate) fn review(subgraph: &Subgraph<'_>) -> Option<Verdict> {
    let mut work = subgraph.nodes().filter(|&node| !is_among(node, RESHAPES));
    if work.next().is_none_or(|node| is_cheap(node) || is_among(node, SINGLE_PASS)) && work.next().is_none() {
        return Some(Verdict::Refuse(Reason::new("ONNX Runtime runs it at the speed of memory")));
    }
    let copies = second_names(subgraph);
    (!copies.is_empty()).then(|| Verdict::Trim(copies, Reason::new("ONNX Runtime reshapes without a copy")))
}

/// The reshapes that lead to an output whose elements are already in an input, or in an earlier output.
fn second_names(subgraph: &Subgraph<'_>) -> Vec<NodeId> {
    let mut origins = HashMap::new();
    for node in subgraph.nodes().filter(|&node| is_among(node, RESHAPES)) {
        let Some((operand, result)) = node.input(0).zip(node.output(0)) else { continue };
        origins.insert(result.id(), *origins.get(&operand.id()).unwrap_or(&operand.id()));
    }
    let mut in_memory: HashSet<_> = subgraph.inputs().map(ValueView::id).collect();
    let repeats = subgraph
        .outputs()
        .filter(|value| !in_memory.insert(*origins.get(&value.id()).unwrap_or(&value.id())));
    repeats.filter_map(ValueView::producer).map(NodeId::from).collect()
}

fn is_cheap(node: NodeView<'_>) -> bool {
    is_among(node, ARITHMETIC) || is_among(node, ACTIVATIONS)
}

/// The nodes that ONNX Runtime's fusions need. One is lost anyway if a backend `takes` its heavy node.
pub(crate) fn reserved(graph: &Graph, takes: impl Fn(NodeView<'_>) -> bool) -> HashSet<NodeId> {
    let may_stay = |&node: &NodeView<'_>| {
        node.fusion().is_none() && (is_cheap(node) || is_among(node, MINOR) || !takes(node))
    };
    let nodes: Vec<_> = graph.nodes().filter(may_stay).collect();
    let mut reserved = blocked(graph, &takes);
    let is_kept = |node: NodeView<'_>, op| node.op().name() == op && !takes(node);
    let is_quantized = |&node: &NodeView<'_>| {
        node.predecessors().any(|earlier| is_kept(earlier, "DequantizeLinear"))
            && node.results().flat_map(|value| value.readers()).any(|later| is_kept(later, "QuantizeLinear"))
    };
    reserved.extend(graph.nodes().filter(is_quantized).map(NodeId::from));
    for chain in CHAINS {
        // Tanh is a lesser part as an activation, but the heavy node of a Gelu.
        let is_lost = |node: NodeView<'_>| chain.contains("Tanh") && is_among(node, &["Tanh"]) && takes(node);
        let nodes = Vec::from_iter(nodes.iter().copied().filter(|&node| !is_lost(node)));
        let steps: Vec<_> = chain.split(' ').collect();
        let from_start = reach(nodes.iter(), steps.iter().enumerate(), NodeView::predecessors);
        let to_end = reach(nodes.iter().rev(), steps.iter().enumerate().rev(), |node| {
            node.results().flat_map(|value| value.readers())
        });
        let is_in_chain = |&&node: &&NodeView<'_>| {
            from_start.get(&node.id()).zip(to_end.get(&node.id())).is_some_and(|(a, b)| a & b != 0)
        };
        for node in nodes.iter().filter(is_in_chain) {
            reserved.insert(node.id());
            // Gelu's factor of a half joins the chain from the side.
            if chain.ends_with("Mul Mul?") && node.op() == &"Mul" {
                reserved.extend(node.predecessors().filter(|&side| fits(side, "Scale")).map(NodeId::from));
            }
        }
    }
    reserved
}

/// The nodes that run on blocked images. Taking one would cost two changes of layout.
fn blocked(graph: &Graph, takes: impl Fn(NodeView<'_>) -> bool) -> HashSet<NodeId> {
    let mut blocked = HashSet::new();
    let mut exits = Vec::new();
    for node in graph.nodes().filter(|node| node.fusion().is_none()) {
        let is_image = node.results().all(|value| value.ty().rank().is_none_or(|rank| rank == 4));
        let reads_blocked = node.predecessors().any(|earlier| blocked.contains(&earlier.id()));
        let keeps_layout = reads_blocked && (is_cheap(node) || is_among(node, BLOCKED));
        if is_image && (keeps_layout || (is_among(node, BLOCKING) && !takes(node))) {
            blocked.insert(node.id());
        } else if reads_blocked && fits(node, "ToChannelsLast") {
            // Leaving the blocked layout puts the channels last at no cost.
            exits.push(node.id());
        }
    }
    blocked.extend(exits);
    blocked
}

/// For each node, a bit for each step that it can be, given the steps and the nodes that come before.
fn reach<'a, 'g: 'a, N: Iterator<Item = NodeView<'g>>>(
    nodes: impl Iterator<Item = &'a NodeView<'g>>,
    steps: impl Iterator<Item = (usize, &'a &'a str)>,
    before: impl Fn(NodeView<'g>) -> N,
) -> HashMap<NodeId, u16> {
    let steps: Vec<_> = steps
        .map(|(position, step)| {
            (1u16 << position, Vec::from_iter(step.trim_end_matches('?').split('|')), step.ends_with('?'))
        })
        .collect();
    let mut reached = HashMap::<NodeId, u16>::new();
    for &node in nodes {
        let earlier: u16 =
            before(node).filter_map(|other| reached.get(&other.id())).fold(0, |all, bits| all | bits);
        let mut is_due = true;
        for (bit, choices, is_optional) in &steps {
            if is_due && choices.iter().any(|choice| fits(node, choice)) {
                *reached.entry(node.id()).or_insert(0) |= bit;
            }
            is_due = earlier & bit != 0 || (is_due && *is_optional);
        }
    }
    reached
}

fn fits(node: NodeView<'_>, choice: &str) -> bool {
    let mut constants = node.reads().filter_map(|value| value.constant());
    let order = || node.attr("perm").and_then(Attr::ints).filter(|_| is_among(node, &["Transpose"]));
    match choice {
        // Only the last two axes change places.
        "Swap" => order().is_some_and(|order| {
            let rank = order.len() as i64;
            order.iter().copied().eq((0..rank - 2).chain([rank - 1, rank - 2]))
        }),
        "ToChannelsFirst" => order() == Some(&[0, 3, 1, 2]),
        "ToChannelsLast" => order() == Some(&[0, 2, 3, 1]),
        "Activation" => is_among(node, ACTIVATIONS),
        "Bias" => is_among(node, &["Add"]) && constants.next().is_some(),
        "Scale" => is_among(node, &["Mul", "Div"]) && constants.any(|it| it.element_count() == Some(1)),
        op => node.op().name() == op,
    }
}

fn is_among(node: NodeView<'_>, ops: &[&str]) -> bool {
    ops.contains(&node.op().name())
}
