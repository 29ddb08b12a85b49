//! The domain `ai.onnx.ml`.

use super::elementwise::first;
use crate::graph::Dim::{self, Fixed, Unknown};
use crate::graph::{Attr, ElemType};
use crate::infer::formula::{Dims, Elem, F32, Formula, SAME, shaped};
use crate::infer::site::Site;

pub(super) fn formula(name: &str) -> Option<Formula> {
    Some(match name {
        "Binarizer" | "Imputer" => shaped(SAME, first),
        "Normalizer" | "Scaler" => shaped(F32, first),
        "CategoryMapper" => shaped(Elem::By(mapped), first),
        "LabelEncoder" => {
            shaped(Elem::By(|s| if s.opset < 2 { mapped(s) } else { listed(s, "values_") }), first)
        }
        "ArrayFeatureExtractor" => shaped(SAME, extract),
        "OneHotEncoder" => shaped(F32, |s| Some(s.dims(0)?.iter().cloned().chain([categories(s)]).collect())),
        "LinearRegressor" => shaped(F32, |s| Some([rows(s), Fixed(s.int("targets")?)].into())),
        "SVMRegressor" => shaped(F32, |s| Some([rows(s), Fixed(1)].into())),
        "TreeEnsembleRegressor" => shaped(F32, |s| Some([rows(s), Fixed(s.int("n_targets")?)].into())),
        "TreeEnsemble" => shaped(SAME, |s| Some([rows(s), Fixed(s.int("n_targets")?)].into())),
        "LinearClassifier" | "SVMClassifier" | "TreeEnsembleClassifier" => {
            shaped(Elem::Each(&[Elem::By(|s| listed(s, "classlabels_")), F32]), |s| {
                Some([rows(s)].into_iter().chain((s.output > 0).then_some(Unknown)).collect())
            })
        }
        _ => return None,
    })
}

/// The number of samples. A vector is one sample.
fn rows(site: Site<'_>) -> Dim {
    match site.dims(0) {
        Some([_]) => Fixed(1),
        _ => site.dim(0, 0),
    }
}

fn mapped(site: Site<'_>) -> Option<ElemType> {
    match site.elem(0) {
        ElemType::String => Some(ElemType::I64),
        ElemType::I64 => Some(ElemType::String),
        _ => None,
    }
}

/// The type and the length of the one list whose name starts with `prefix` and that is not empty.
fn list(site: Site<'_>, prefix: &str) -> Option<(ElemType, usize)> {
    let lists = site.node.attributes().iter().filter(|attribute| attribute.name().starts_with(prefix));
    let mut lists = lists.filter_map(|attribute| match attribute.value() {
        Attr::Ints(items) => Some((ElemType::I64, items.len())),
        Attr::Floats(items) => Some((ElemType::F32, items.len())),
        Attr::Strings(items) => Some((ElemType::String, items.len())),
        Attr::Tensor(tensor) => Some((tensor.elem(), tensor.element_count()?.try_into().ok()?)),
        _ => None,
    });
    lists.find(|&(_, length)| length > 0)
}

fn listed(site: Site<'_>, prefix: &str) -> Option<ElemType> {
    Some(list(site, prefix)?.0)
}

fn categories(site: Site<'_>) -> Dim {
    list(site, "cats_").map_or(Unknown, |(_, length)| Fixed(length as i64))
}

fn extract(site: Site<'_>) -> Option<Dims> {
    let count = site.dims(1).map_or(Unknown, super::layout::product);
    // ONNX Runtime makes a matrix of a vector, and the specification does not.
    let (_, outer) = site.dims(0)?.split_last().filter(|(_, outer)| !outer.is_empty())?;
    Some(outer.iter().cloned().chain([count]).collect())
}
