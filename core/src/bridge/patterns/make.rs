//! The operators of the domain `make`: replacements whose attributes or weights must be worked out.

use super::layers::{padding_window, scaled_layer};
use crate::bridge::detached::Detached;
use crate::bridge::emit::Emitter;
use crate::bridge::lowerings::layout::are_same;
use crate::bridge::lowerings::numbers::{MAX_ELEMENTS, tensor};
use crate::graph::{Arithmetic, Attribute, Dim, ElemType, NodeId, ValueId};

pub(super) fn make(
    emit: &mut Emitter<'_>,
    name: &str,
    inputs: &[Option<ValueId>],
    matched: &[NodeId],
) -> Option<ValueId> {
    match (name, inputs) {
        ("OneTranspose", &[x, inner, outer]) => one_transpose(emit, x?, inner?, outer?),
        ("Uncast", &[x, inner, outer]) => uncast(emit, x?, inner?, outer?),
        ("TransposingGemm", &[product]) => transposing_gemm(emit, product?),
        ("PaddingWindow", &[result]) => {
            let window = padding_window(emit, emit.maker(result?)?)?;
            emit.whole(&window.op, &window.inputs, window.attributes)
        }
        ("ScaledLayer", &[result]) => scaled_layer(emit, result?),
        (_, &[x, epsilon, ref weights @ ..]) => normalization(emit, name, x?, epsilon?, weights, matched),
        _ => None,
    }
}

/// The operator `name` for the `matched` nodes, which normalize `x`. `weights` are its scale, and perhaps its bias.
fn normalization(
    emit: &mut Emitter<'_>,
    name: &str,
    x: ValueId,
    epsilon: ValueId,
    weights: &[Option<ValueId>],
    matched: &[NodeId],
) -> Option<ValueId> {
    let dims = emit.dims(x)?;
    let axes = averaged_axes(emit, matched, dims.len())?;
    let lengths: Vec<_> = axes.iter().map(|&axis| dims[axis].clone()).collect();
    // ONNX Runtime refuses to normalize nothing.
    (lengths.iter().all(|length| length.least() > 0) && emit.rank(epsilon)? <= dims.len()).then_some(())?;

    // The operator works on the last axes.
    let order = Vec::from_iter((0..dims.len()).filter(|axis| !axes.contains(axis)).chain(axes.clone()));
    for &weight in weights.iter().flatten() {
        let own = emit.dims(weight).filter(|own| own.len() <= dims.len() && order.is_sorted())?;
        let (ones, last) = own.split_at(own.len().checked_sub(lengths.len())?);
        (are_same(last, &lengths) && ones.iter().all(|one| one.fixed() == Some(1))).then_some(())?;
    }
    let scale = weights.first()?.or_else(|| {
        let fixed: Vec<_> = lengths.iter().map(Dim::fixed).collect::<Option<_>>()?;
        let count = fixed.iter().try_fold(1u64, |count, &length| count.checked_mul(length as u64));
        let ones = vec![1.0; count.filter(|&count| count <= MAX_ELEMENTS)? as usize];
        Some(emit.constant(tensor(emit.elem(x), &fixed, &ones)?))
    })?;
    let mut inputs = vec![Some(emit.transpose(x, &order)?), Some(scale)];
    inputs.extend(weights.get(1).filter(|bias| bias.is_some()));
    let epsilon = Attribute::new("epsilon", emit.only_number(epsilon)? as f32);
    let y = emit.whole(&name.into(), &inputs, vec![Attribute::new("axis", -(axes.len() as i64)), epsilon])?;
    let back: Vec<_> = (0..dims.len()).filter_map(|axis| order.iter().position(|&it| it == axis)).collect();
    let y = emit.transpose(y, &back)?;

    // A pool refuses a second axis that is empty.
    if !matched.iter().any(|&node| *emit.graph.node(node).op() == "GlobalAveragePool") || dims[1].least() > 0
    {
        return Some(y);
    }
    emit.require_zeros(y, &[Arithmetic::Max.of(&(&Dim::Fixed(1) - &dims[1]), &Dim::Fixed(0))])
}

/// The axes of the means among the `matched` nodes, if all list the same.
fn averaged_axes(emit: &Emitter<'_>, matched: &[NodeId], rank: usize) -> Option<Vec<usize>> {
    let mut common = None;
    for node in emit.graph.node_views(matched) {
        let mut axes = match node.op().name() {
            "ReduceMean" => emit.axes(&Detached::new(node, 1), 1, rank)?,
            "GlobalAveragePool" => Vec::from_iter(2..rank),
            _ => continue,
        };
        axes.sort_unstable();
        (*common.get_or_insert_with(|| axes.clone()) == axes).then_some(())?;
    }
    common.filter(|axes| !axes.is_empty())
}

fn one_transpose(emit: &mut Emitter<'_>, x: ValueId, inner: ValueId, outer: ValueId) -> Option<ValueId> {
    let inner = emit.permutation(inner)?;
    let order = emit.permutation(outer)?.into_iter().map(|axis| inner.get(axis).copied());
    emit.transpose(x, &order.collect::<Option<Vec<_>>>()?)
}

/// `x`, if it is cast to a type that holds all its values, and back.
fn uncast(emit: &Emitter<'_>, x: ValueId, inner: ValueId, outer: ValueId) -> Option<ValueId> {
    use ElemType::{BF16, Bool, F16, F32, F64, I8, I16, I32, I64, U8};
    let is_lossless = matches!(
        (emit.elem(x), emit.elem(inner)),
        (Bool, I8 | U8)
            | (Bool | I8 | U8, I16 | F16)
            | (Bool | I8 | U8 | I16, I32 | F32)
            | (Bool | I8 | U8 | I16 | I32, I64 | F64)
            | (BF16 | F16, F32 | F64)
            | (F32, F64)
    );
    (is_lossless && emit.elem(outer) == emit.elem(x)).then_some(x)
}

fn transposing_gemm(emit: &mut Emitter<'_>, product: ValueId) -> Option<ValueId> {
    let mut gemm = emit.maker(product)?;
    gemm.op = "Gemm".into();
    for (slot, flag) in ["transA", "transB"].into_iter().enumerate() {
        let operand = gemm.input(slot).filter(|&operand| emit.rank(operand) == Some(2))?;
        if emit.permutation(operand).is_some_and(|order| order == [1, 0]) {
            gemm.inputs[slot] = emit.maker(operand)?.input(0);
            let was_plain = gemm.int(flag)? == 0;
            gemm = gemm.with_attribute(flag, i64::from(was_plain));
        }
    }
    emit.whole(&gemm.op, &gemm.inputs, gemm.attributes)
}

impl Emitter<'_> {
    /// The node that computes `value`.
    pub(super) fn maker(&self, value: ValueId) -> Option<Detached> {
        Some(Detached::new(self.value(value).producer()?, 1))
    }

    /// The order of axes of the valid `Transpose` that computes `value`.
    fn permutation(&self, value: ValueId) -> Option<Vec<usize>> {
        let node = self.value(value).producer().filter(|node| *node.op() == "Transpose")?;
        let rank = node.input(0)?.ty().rank().filter(|_| self.may_absorb(node.id()))?;
        Detached::new(node, 1).permutation(rank)
    }
}
