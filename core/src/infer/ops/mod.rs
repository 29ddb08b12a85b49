//! The rules of operators, filed by family.

mod elementwise;
mod generate;
mod index;
mod layout;
mod linear;
mod microsoft;
mod ml;
mod network;
mod reduce;
mod resize;
mod sequence;
mod window;

pub(super) use resize::scaling;

use super::rule::Rule;
use crate::graph::{NodeView, Op};

pub(super) fn rule(op: &Op) -> Option<Rule> {
    let families: &[fn(&str) -> Option<Rule>] = match op.domain() {
        "" => &[
            elementwise::rule,
            layout::rule,
            linear::rule,
            window::rule,
            resize::rule,
            index::rule,
            reduce::rule,
            generate::rule,
            network::rule,
            sequence::rule,
        ],
        "com.microsoft" => &[microsoft::rule],
        "ai.onnx.ml" => &[ml::rule],
        _ => &[],
    };
    families.iter().find_map(|family| family(op.name()))
}

/// Whether a length of the result is unknown only because ONNX's inference and the kernels disagree on it.
pub(crate) fn is_disputed(node: NodeView<'_>) -> bool {
    let may_be = matches!(
        node.op().name(),
        "AveragePool" | "LpPool" | "MaxPool" | "QLinearAveragePool" | "ConvTranspose" | "Resize" | "Upsample"
    );
    let loses_length = || {
        let mut axes = node.input(0)?.ty().dims()?.iter().zip(node.output(0)?.ty().dims()?);
        Some(axes.any(|(before, after)| before.fixed().is_some() && after.fixed().is_none()))
    };
    may_be && node.reads().skip(1).all(|value| value.constant().is_some()) && loses_length() == Some(true)
}
