//! A refused node's *twins*: the same operator, with operands or attributes that say the same in another way.
//!
//! A twin in another type or shape converts its operands [at the edge](Emitter::at_edge), and
//! [restores](Emitter::restore) its results. It reads an operand's stand-in where there is one, so in a region
//! of twins only the outermost conversions run.

mod attributes;
mod ranges;
mod rank;
mod types;

pub(super) use rank::is_elementwise;

use super::NEWEST_OPSET;
use super::constants::with_constants;
use super::detached::Detached;
use super::emit::Emitter;
use super::lowerings::Lowering;
use crate::graph::{Attr, Attribute, Op, Opsets, ValueId};
use crate::infer::has_formula;
pub(super) use ranges::Ranges;

/// The twins of an operator. One that is refused may have a twin in turn, of those that come after it.
pub(super) fn for_op(op: &Op, opsets: &Opsets) -> impl Iterator<Item = Lowering> + use<> {
    const OF_TYPE: &[Lowering] = &[types::in_f32, types::in_i32];
    const OF_CONSTANTS: &[Lowering] = &[with_constants];
    let is_known = has_formula(op) && opsets.version("").is_some_and(|opset| opset <= NEWEST_OPSET);
    let lists =
        if is_known { [OF_TYPE, attributes::twins(op), rank::twins(op), OF_CONSTANTS] } else { [&[][..]; 4] };
    lists.into_iter().flatten().copied()
}

impl Emitter<'_> {
    /// Adds `node`, or a later twin of it.
    pub(super) fn twin(&mut self, node: Detached) -> Option<Vec<ValueId>> {
        // An omitted output can change what an operator computes, and new nodes have no gaps.
        let results = node.is_present.iter().rposition(|&is_present| is_present)? + 1;
        node.is_present[..results].iter().all(|&is_present| is_present).then_some(())?;
        Some(self.node(&node.op, &node.inputs, node.attributes, results)?.into_vec())
    }

    /// The axes of a reduction whose operand has this `rank`, unless there are none.
    fn reduced_axes(&self, reduction: &Detached, rank: usize) -> Option<Vec<usize>> {
        let mut axes = self.axes(reduction, 1, rank)?;
        if axes.is_empty() && reduction.int("noop_with_empty_axes")? == 0 {
            axes.extend(0..rank);
        }
        (!axes.is_empty()).then_some(axes)
    }

    /// The axes that a `Slice` cuts, unless there are none.
    fn sliced_axes(&self, slice: &Detached) -> Option<Vec<usize>> {
        let rank = self.rank(slice.input(0)?)?;
        if slice.attr("axes").is_some() || slice.input(3).is_some() {
            return self.axes(slice, 3, rank).filter(|axes| !axes.is_empty());
        }
        let count = self.list(slice, "starts", 1)?.len();
        (1..=rank).contains(&count).then(|| (0..count).collect())
    }
}

impl Detached {
    /// For each axis of the result of a valid `Transpose` of this `rank`, that of its operand.
    pub(super) fn permutation(&self, rank: usize) -> Option<Vec<usize>> {
        let Some(perm) = self.attr("perm") else { return Some((0..rank).rev().collect()) };
        let order = Vec::from_iter(perm.ints()?.iter().map(|&axis| axis as usize));
        (order.len() == rank && (0..rank).all(|axis| order.contains(&axis))).then_some(order)
    }

    pub(super) fn without_attribute(mut self, name: &str) -> Self {
        self.attributes.retain(|attribute| attribute.name() != name);
        self
    }

    pub(super) fn with_attribute(self, name: &str, value: impl Into<Attr>) -> Self {
        let mut node = self.without_attribute(name);
        node.attributes.push(Attribute::new(name, value));
        node
    }

    pub(super) fn with_operand(mut self, slot: usize, value: ValueId) -> Self {
        self.inputs.resize(self.inputs.len().max(slot + 1), None);
        self.inputs[slot] = Some(value);
        self
    }
}
