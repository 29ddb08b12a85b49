//! Operators that make a tensor from attributes, lengths or shapes.

use super::layout::product;
use crate::graph::Arithmetic::Max;
use crate::graph::Dim::{self, Fixed, Unknown};
use crate::graph::{ElemType, Fact, contents};
use crate::infer::formula::{Dims, Elem, Formula, I64, SAME, U8, shaped, valued};
use crate::infer::site::{NO_SLOT, Site};
use crate::infer::walk::elements;

pub(super) fn formula(name: &str) -> Option<Formula> {
    Some(match name {
        "Constant" => Formula::Whole(constant),
        "ConstantOfShape" => valued(Elem::By(filler), |s| Some(s.list(0)?.into()), filled),
        "Shape" => valued(
            I64,
            |s| Some([shape(s).map_or(Unknown, |dims| Fixed(dims.len() as i64))].into()),
            |s, _| shape(s).map(Dims::from),
        ),
        "Size" => valued(I64, scalar, |s, _| Some([product(s.dims(0)?)].into())),
        "Range" => valued(SAME, |s| Some([range(s).unwrap_or(Unknown)].into()), counted),
        "RandomNormal" | "RandomUniform" => shaped(Elem::Attr("dtype"), stated),
        "DequantizePacked" => shaped(Elem::Attr("output_dtype"), stated),
        "Multinomial" => {
            shaped(Elem::Attr("dtype"), |s| Some([s.dim(0, 0), Fixed(s.int("sample_size")?)].into()))
        }
        "BlackmanWindow" | "HammingWindow" | "HannWindow" => {
            shaped(Elem::Attr("output_datatype"), |s| Some([s.scalar(0)].into()))
        }
        "MelWeightMatrix" => {
            shaped(Elem::Attr("output_datatype"), |s| Some([one_sided(&s.scalar(1)), s.scalar(0)].into()))
        }
        "ImageDecoder" => shaped(U8, |s| {
            let channels = if s.text("pixel_format")? == "Grayscale" { 1 } else { 3 };
            Some([Unknown, Unknown, Fixed(channels)].into())
        }),
        _ => return None,
    })
}

pub(super) fn scalar(_: Site<'_>) -> Option<Dims> {
    Some([].into())
}

fn stated(site: Site<'_>) -> Option<Dims> {
    Some(site.operand("shape", NO_SLOT)??.into())
}

/// The number of distinct frequencies of a real signal.
pub(super) fn one_sided(length: &Dim) -> Dim {
    &length.floor_div(&Fixed(2)) + 1
}

fn constant(site: Site<'_>) -> Option<Fact> {
    let tensor = site.node.attributes().iter().filter(|given| !given.name().is_empty()).find_map(contents)?;
    Some(Fact { ty: tensor.ty(), elements: elements(&tensor) })
}

fn filler(site: Site<'_>) -> Option<ElemType> {
    site.node.attr("value").map_or(Some(ElemType::F32), |value| Some(value.tensor()?.elem()))
}

fn filled(site: Site<'_>, shape: &[usize]) -> Option<Dims> {
    let value = elements(site.node.attr("value")?.tensor()?)?;
    Some(std::iter::repeat_n(value.first()?.clone(), shape.iter().product()).collect())
}

fn shape(site: Site<'_>) -> Option<&[Dim]> {
    let dims = site.dims(0)?;
    let rank = dims.len() as i64;
    let clamp = |axis: i64| if axis < 0 { axis + rank } else { axis }.clamp(0, rank) as usize;
    Some(dims.get(clamp(site.int("start")?)..clamp(site.int_or("end", rank)?)).unwrap_or_default())
}

fn range(site: Site<'_>) -> Option<Dim> {
    let (span, step) = (&site.whole(1) - &site.whole(0), site.whole(2).fixed()?);
    Some(Max.of(&(&span + (step - step.signum())).floor_div(&Fixed(step)), &Fixed(0)))
}

fn counted(site: Site<'_>, shape: &[usize]) -> Option<Dims> {
    let (start, step) = (site.whole(0), site.whole(2));
    Some((0..*shape.first()? as i64).map(|i| &start + &(&step * i)).collect())
}
