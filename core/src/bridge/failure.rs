//! Keeping a model's errors.
//!
//! What inference knows holds only in runs that succeed. If a `Shape` is all that reads an `Add`, hoisting it
//! removes the `Add`, and operands that do not broadcast would get an answer.

use crate::graph::{Dim, ElemType, Graph, NodeId, NodeView, ValueView};
use crate::infer::is_float;

/// Operators that succeed on any tensor of numbers that their types and attributes allow.
const TOTAL: &str = "Abs Cast CastLike Ceil Constant Cos Elu Erf Exp Flatten Floor Gelu HardSigmoid HardSwish \
    Identity IsInf IsNaN LeakyRelu Log Neg NonZero Not Reciprocal Relu Round Shape Sigmoid Sign Sin Size \
    Softplus Sqrt Tanh Transpose";

/// Operators that succeed if their operands broadcast.
const BROADCASTING: &str = "Add And Equal Greater GreaterOrEqual Less LessOrEqual Mul Or Sub Where Xor";

/// The nodes that must stay although their results are known: those that may fail, and those through which
/// alone such a node may reach an output.
pub(super) fn guards(graph: &Graph, is_known: impl Fn(NodeId) -> bool) -> Vec<NodeId> {
    // Backward: which values are computed whatever is hoisted.
    let mut is_live = graph.value_table(false);
    let mut stays = graph.value_table(false);
    for output in graph.outputs() {
        is_live[output.id()] = true;
        stays[output.id()] = true;
    }
    let mut needs_guard = graph.node_table(false);
    for node in graph.nodes().rev() {
        if !node.results().any(|value| is_live[value.id()]) {
            continue;
        }
        let id = node.id();
        let stays_anyway = !is_known(id) && node.results().any(|value| stays[value.id()]);
        needs_guard[id] = !stays_anyway && can_fail(node, is_known(id));
        let runs = stays_anyway || needs_guard[id];
        for value in node.reads() {
            is_live[value.id()] = true;
            stays[value.id()] |= runs;
        }
    }

    // Forward: which of the other values would take a possible error with them.
    let mut holds_error = graph.value_table(false);
    let mut guards = Vec::new();
    for node in graph.nodes() {
        if !needs_guard[node.id()] && !node.reads().any(|value| holds_error[value.id()]) {
            continue;
        }
        if is_known(node.id()) {
            guards.push(node.id());
        }
        let is_needed = node.results().any(|value| stays[value.id()]);
        for value in node.results() {
            holds_error[value.id()] = !is_needed;
        }
    }
    guards
}

/// Whether some inputs of the model may make `node` fail. `false` needs a proof.
fn can_fail(node: NodeView<'_>, is_known: bool) -> bool {
    let Some(name) = node.op().standard().filter(|_| !node.has_bodies()) else { return true };
    let is_in = |list: &str| list.split(' ').any(|listed| listed == name);
    let second_is = |test: fn(&Dim) -> bool| {
        node.input(1).and_then(ValueView::elements).is_some_and(|elements| elements.iter().all(test))
    };
    match name {
        "Div" | "Mod" if is_known => !second_is(|divisor| divisor.least() > 0 || divisor.most() < 0),
        "Reshape" | "Expand" if is_known => !second_is(|length| length.fixed().is_some()),
        // Inference has gone through every element.
        _ if is_known => false,
        // With no indices and no open lengths, the node fails for all inputs or for none.
        _ if node.reads().all(is_static_data) && node.results().all(is_static_data) => false,
        _ if is_in(TOTAL) => node.reads().any(|value| value.ty().elem() == ElemType::String),
        _ if is_in(BROADCASTING) => !broadcasts(node),
        _ => true,
    }
}

fn is_static_data(value: ValueView<'_>) -> bool {
    is_float(value.ty().elem()) && value.ty().is_static()
}

/// Whether each length of each operand is 1 or the result's.
fn broadcasts(node: NodeView<'_>) -> bool {
    let Some(result) = node.output(0).and_then(|value| value.ty().dims()) else { return false };
    let fits = |(own, whole): (&Dim, &Dim)| own == whole || *own == Dim::Fixed(1);
    let all_fit = |dims: &[Dim]| dims.iter().rev().zip(result.iter().rev()).all(fits);
    node.reads().all(|value| value.ty().dims().is_some_and(all_fit))
}
