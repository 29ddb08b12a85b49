//! A `Gather` of consecutive indices, which is a `Slice`.

use super::copy::checked_slice;
use super::guard::excess;
use super::numbers::MAX_ELEMENTS;
use super::{Detached, Emitter};
use crate::graph::{Arithmetic, Dim, ValueId, ValueView};
use crate::infer::{position, product};

/// The most changes of shape that may lie between a count and its use as indices.
const MAX_RESHAPES: usize = 4;

/// One index, or a run of consecutive ones that all count from the same end.
pub(super) fn constant_run(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let (x, index) = (node.input(0)?, node.input(1)?);
    let (indices, index_rank) = (emit.integers(index)?, emit.rank(index).filter(|&rank| rank <= 1)?);
    let (first, last) = (*indices.first()?, *indices.last()?);
    let axis = position(node.int("axis")?, emit.rank(x)?)?;
    let is_run = indices.is_sorted_by(|a, b| a.checked_add(1) == Some(*b)) && (first < 0) == (last < 0);
    is_run.then_some(())?;
    let least_length = Dim::Fixed(if first < 0 { first.checked_neg()? } else { last.checked_add(1)? });
    let range = [first, if last == -1 { i64::MAX } else { last + 1 }].map(Dim::Fixed);
    let beyond = excess(&least_length, &emit.dims(x)?[axis]);
    if index_rank == 1 {
        return checked_slice(emit, x, axis, range, 1, &beyond);
    }
    // An index that is out of range leaves nothing, which `Squeeze` refuses.
    let part = checked_slice(emit, x, axis, range, 1, &Dim::Fixed(beyond.fixed().unwrap_or(0)))?;
    emit.op_on_axes("Squeeze", part, &[axis], Vec::new())
}

/// Indices that count up for a length known only at run time, as those of position embeddings do.
pub(super) fn counted_run(node: &Detached, emit: &mut Emitter<'_>) -> Option<ValueId> {
    let (x, index) = (node.input(0)?, node.input(1)?);
    let axis = position(node.int("axis")?, emit.rank(x)?)?;
    let start = std::iter::successors(Some(emit.value(index)), |&value| before_reshape(value))
        .take(MAX_RESHAPES + 1)
        .find_map(start_of_count)?;
    let count = product(&emit.dims(index)?);
    let end = &start + &count;
    let indices_beyond = Arithmetic::Min.of(&count, &excess(&end, &emit.dims(x)?[axis]));
    let part = checked_slice(emit, x, axis, [start, end], 1, &indices_beyond)?;
    if emit.rank(index) == Some(1) {
        return Some(part);
    }
    emit.reshape(part, node.results.first()?.dims()?)
}

fn before_reshape(value: ValueView<'_>) -> Option<ValueView<'_>> {
    let node = value.producer()?;
    matches!(node.op().standard()?, "Identity" | "Reshape" | "Squeeze" | "Unsqueeze")
        .then(|| node.input(0))?
}

/// The first element, never negative, of a value that counts up in ones.
fn start_of_count(value: ValueView<'_>) -> Option<Dim> {
    let node = value.producer()?;
    let lone = |slot| match node.input(slot)?.elements()? {
        [element] => Some(element.clone()),
        _ => None,
    };
    let start = match node.op().standard()? {
        "Range" if lone(2)? == Dim::Fixed(1) => lone(0)?,
        "Slice" if node.input(4).is_none() || lone(4)? == Dim::Fixed(1) => {
            let table = node.input(0)?.constant()?;
            let len = table.element_count().filter(|&len| len <= MAX_ELEMENTS)? as i64;
            let is_count = table.dims().contains(&len) && table.to_vec::<i64>()?.into_iter().eq(0..len);
            lone(1).filter(|_| is_count)?
        }
        _ => return None,
    };
    (start.least() >= 0).then_some(start)
}
