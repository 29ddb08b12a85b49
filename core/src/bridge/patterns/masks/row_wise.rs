//! The operators that can work on each row by itself.

use super::kinds::Kind;
use super::trace::Trace;
use crate::bridge::Few;
use crate::bridge::detached::Detached;
use crate::bridge::lowerings::layout::is_same;
use crate::bridge::twins::is_elementwise;
use crate::graph::{Dim, ElemType};
use crate::infer::position;

impl Trace<'_, '_> {
    /// Whether `node`, whose result has the shape `dims` with the rows first, keeps the rows apart.
    pub(super) fn is_row_wise(&self, node: &Detached, kinds: &[Kind], dims: &[Dim]) -> Option<bool> {
        let mut ranks = Few::new();
        for (&operand, kind) in node.inputs.iter().flatten().zip(kinds).filter(|(_, kind)| !kind.is_common())
        {
            let own = self.emit.dims(operand).filter(|_| kind.is_rows())?;
            (is_same(&own[0], &dims[0]) && self.emit.elem(operand) != ElemType::String).then_some(())?;
            ranks.push(own.len());
        }
        let rank = self.emit.rank(node.input(0)?)?;
        let only_first = kinds[0].is_rows() && ranks.len() == 1;
        let all = ranks.len() == kinds.len();
        let broadcasts = ranks.iter().all(|&rank| rank == dims.len());
        let axis = || position(node.int("axis")?, rank);
        let has_vectors = |from| {
            node.inputs.iter().skip(from).flatten().all(|&it| matches!(self.emit.rank(it), Some(0 | 1)))
        };
        let is_indexable = || Some(self.emit.dims(node.input(0)?)?[axis()?].least() > 0);
        Some(match node.op.name() {
            name if is_elementwise(name) => broadcasts,
            // On the first axis, these would have changed its length.
            "ArgMax" | "ArgMin" | "Split" | "Tile" | "Transpose" => only_first,
            name if name.starts_with("Reduce") => only_first,
            "Concat" => all,
            "Gather" => only_first || (kinds[0].is_common() && is_indexable()?),
            "GatherElements" | "ScatterElements" => all && axis()? > 0 && is_indexable()?,
            "Hardmax" | "LogSoftmax" | "LpNormalization" | "Softmax" => axis()? > 0,
            "LayerNormalization" | "RMSNormalization" => only_first && axis()? > 0 && has_vectors(1),
            "CumSum" => only_first && position(*self.emit.integers(node.input(1)?)?.first()?, rank)? > 0,
            "Pad" => only_first && node.input(3).is_none() && *self.emit.list(node, "pads", 1)?.first()? == 0,
            "Slice" => only_first && node.input(3).is_some() && !self.emit.axes(node, 3, rank)?.contains(&0),
            "MatMul" => (only_first && rank > 1) || (all && broadcasts && rank > 2),
            "Gemm" => only_first && has_vectors(2),
            "BatchNormalization" => only_first && node.results.len() == 1 && node.int("training_mode")? == 0,
            "AveragePool"
            | "Conv"
            | "ConvTranspose"
            | "GlobalAveragePool"
            | "InstanceNormalization"
            | "MaxPool" => only_first && node.results.len() == 1,
            _ => false,
        })
    }
}
