//! Matrix products.

use std::collections::BTreeMap;

use super::elementwise::broadcast;
use crate::graph::Arithmetic::Broadcast;
use crate::graph::Dim::{self, Fixed};
use crate::infer::formula::{Dims, Elem, Formula, I32, SAME, shaped};
use crate::infer::site::Site;

pub(super) fn formula(name: &str) -> Option<Formula> {
    Some(match name {
        "MatMul" => shaped(SAME, mat_mul),
        "MatMulInteger" => shaped(I32, mat_mul),
        "QLinearMatMul" => shaped(Elem::Of(7), |s| multiply(s.shared(0)?, s.dims(3)?)),
        "Gemm" => shaped(SAME, |s| gemm(s, 1)),
        "GroupedMatMul" => shaped(SAME, |s| {
            Some([s.dim(0, 0), s.dim(2, 1), s.dim(1, if s.flag("transB")? { 1 } else { 2 })].into())
        }),
        "Det" => shaped(SAME, |s| Some(s.dims(0)?.split_last_chunk::<2>()?.0.into())),
        "Einsum" => shaped(SAME, einsum),
        _ => return None,
    })
}

pub(super) fn mat_mul(site: Site<'_>) -> Option<Dims> {
    multiply(site.shared(0)?, site.dims(1)?)
}

pub(super) fn multiply(a: &Dims, b: &[Dim]) -> Option<Dims> {
    match (&a[..], b) {
        ([], _) | (_, []) => None,
        ([outer @ .., _], [_]) => Some(outer.into()),
        ([.., inner], [_, columns]) if inner == columns => Some(a.clone()),
        ([_], [batch @ .., _, columns]) => Some(batch.iter().chain([columns]).cloned().collect()),
        ([left @ .., rows, _], [right @ .., _, columns]) => {
            Some(broadcast(left, right).chain([rows.clone(), columns.clone()]).collect())
        }
    }
}

/// A `Gemm` whose second matrix is in `slot`.
pub(super) fn gemm(site: Site<'_>, slot: usize) -> Option<Dims> {
    let columns = site.dim(slot, (!site.flag("transB")?).into());
    let (outer, rows) = match site.dims(0) {
        Some([outer @ .., rows, inner]) => (outer, if site.flag("transA")? { inner } else { rows }),
        // From opset 29 on, the first operand may have any rank.
        dims if site.opset >= 29 => return dims.map(|_| [columns].into()),
        _ => (&[][..], &Dim::Unknown),
    };
    Some(outer.iter().cloned().chain([rows.clone(), columns]).collect())
}

fn einsum(site: Site<'_>) -> Option<Dims> {
    let equation = site.node.attr("equation")?.text()?.replace(' ', "").replace("...", ".");
    let (terms, result) =
        equation.split_once("->").map_or((&equation[..], None), |(terms, result)| (terms, Some(result)));
    let (mut letters, mut batch) = (BTreeMap::new(), Vec::new());
    let mut disputed = Vec::new();
    for (slot, term) in terms.split(',').enumerate() {
        let dims = site.dims(slot)?;
        let (before, after) = term.split_once('.').unwrap_or((term, ""));
        let (front, rest) = dims.split_at_checked(before.len())?;
        let (middle, back) = rest.split_at(rest.len().checked_sub(after.len())?);
        batch = broadcast(&batch, middle).collect();
        for (letter, dim) in before.bytes().zip(front).chain(after.bytes().zip(back)) {
            let (length, uses) = letters.entry(letter).or_insert((dim.clone(), 0usize));
            // ONNX's inference keeps a letter's first length, even a 1 that ONNX Runtime broadcasts.
            let is_disputed = *length == Fixed(1) && dim.fixed().is_some_and(|later| later != 1);
            if is_disputed {
                disputed.push(letter);
            }
            *length = Broadcast.of(length, dim);
            *uses += 1;
        }
    }
    let single = letters.iter().filter(|(_, (_, uses))| *uses == 1).map(|(&letter, _)| letter);
    let result: Vec<_> = result.map_or_else(|| [b'.'].into_iter().chain(single).collect(), Vec::from);
    let mut dims = Vec::new();
    for letter in result {
        match letter {
            b'.' => dims.append(&mut batch),
            _ if disputed.contains(&letter) => dims.push(Dim::Unknown),
            _ => dims.push(letters.get(&letter)?.0.clone()),
        }
    }
    Some(dims.into())
}
