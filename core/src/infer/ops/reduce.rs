//! Reductions.

use super::elementwise::first;
use super::layout::{only_rank, without};
use crate::graph::Arithmetic;
use crate::graph::Dim::{Fixed, Unknown};
use crate::infer::formula::{Dims, Formula, I64, SAME, is_float, shaped, valued};
use crate::infer::site::Site;

pub(super) fn formula(name: &str) -> Option<Formula> {
    Some(match name {
        "ReduceL1" | "ReduceL2" | "ReduceLogSum" | "ReduceLogSumExp" | "ReduceMean" | "ReduceSumSquare" => {
            shaped(SAME, reduce)
        }
        "ReduceProd" => valued(SAME, reduce, |s, _| total(s, Arithmetic::Mul)),
        "ReduceSum" => valued(SAME, reduce, |s, _| total(s, Arithmetic::Add)),
        "ReduceMin" => valued(SAME, reduce, |s, _| total(s, Arithmetic::Min)),
        "ReduceMax" => valued(SAME, reduce, |s, _| total(s, Arithmetic::Max)),
        "CumProd" | "CumSum" | "LogCumSumExp" => shaped(SAME, first),
        "ArgMax" | "ArgMin" => shaped(I64, |s| reduced(s, &[s.axis(s.dims(0)?.len())?])),
        "GlobalAveragePool" | "GlobalLpPool" | "GlobalMaxPool" => shaped(SAME, global_pool),
        _ => return None,
    })
}

fn reduce(site: Site<'_>) -> Option<Dims> {
    let keeps = site.flag("keepdims")?;
    let is_total = !site.has(1) && site.node.attr("axes").is_none() && !site.flag("noop_with_empty_axes")?;
    if is_total && !keeps {
        return Some([].into());
    }
    let rank = site.dims(0)?.len();
    match site.axes("axes", 1, rank).map(Option::unwrap_or_default) {
        Some(axes) if !axes.is_empty() => reduced(site, &axes),
        Some(_) if site.flag("noop_with_empty_axes")? => site.like(0),
        Some(_) => reduced(site, &Vec::from_iter(0..rank)),
        None if keeps => only_rank(site),
        // Axes may repeat, so only a single one tells the rank.
        None => (site.list(1)?.len() == 1 && rank > 0).then(|| vec![Unknown; rank - 1].into()),
    }
}

fn reduced(site: Site<'_>, axes: &[usize]) -> Option<Dims> {
    let dims = site.dims(0)?;
    let kept =
        dims.iter().enumerate().map(|(axis, dim)| if axes.contains(&axis) { Fixed(1) } else { dim.clone() });
    Some(if site.flag("keepdims")? { kept.collect() } else { without(dims, axes) })
}

/// All elements folded into one, which serves if the result has just one.
fn total(site: Site<'_>, operation: Arithmetic) -> Option<Dims> {
    // Floats may round on the way to a result that they can hold.
    let elements = site.elements(0).filter(|_| !is_float(site.elem(0)))?;
    let empty = (operation == Arithmetic::Mul).then_some(Fixed(1));
    Some([elements.iter().cloned().reduce(|a, b| operation.of(&a, &b)).or(empty)?].into())
}

pub(super) fn global_pool(site: Site<'_>) -> Option<Dims> {
    let (kept, pooled) = site.dims(0)?.split_at_checked(2)?;
    Some(kept.iter().cloned().chain(pooled.iter().map(|_| Fixed(1))).collect())
}
