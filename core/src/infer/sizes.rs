//! Sizes for symbolic dimensions, and the estimates that planning makes from them.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashMap;

use crate::graph::{Dim, Model, Scaling, Symbolic, Type, ValueId};

const DEFAULT_LENGTH: i64 = 128;
const DEFAULT_ELEMENTS: u64 = 128 * 128;
const DEFAULT_BITS: u32 = 32;

/// The sizes that the user gives to named dimensions.
///
/// Estimates saturate. A symbol with no size counts as 128, or as 1 if its name is `N` or `n` or holds
/// `batch` in any case. An unknown length counts as 128, a value of unknown rank as 16,384 elements, and
/// an element of unknown size as 4 bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sizes {
    lengths: BTreeMap<String, i64>,
    /// The types of some arrays for the model's inputs, by name.
    samples: Vec<(String, Type)>,
}

/// A size was given for a dimension that no input has.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no input of the model has a dimension `{}`; {}", .name.escape_debug(), list(.known))]
#[non_exhaustive]
pub struct UnknownDim {
    /// The name that was given.
    pub name: String,
    /// The names that the inputs do have, sorted.
    pub known: Vec<String>,
}

fn list(names: &[String]) -> String {
    let names: Vec<_> = names.iter().map(|name| format!("`{}`", name.escape_debug())).collect();
    if names.is_empty() {
        "they have no named dimensions".into()
    } else {
        format!("they have {}", names.join(", "))
    }
}

impl Sizes {
    /// Gives every axis called `name` a size.
    pub fn insert(&mut self, name: impl Into<String>, size: u64) {
        self.lengths.insert(name.into(), size.try_into().unwrap_or(i64::MAX));
    }

    /// Notes the type of an array for the model's `input`. Its lengths count once the sizes are [bound](Self::bind).
    pub fn insert_sample(&mut self, input: impl Into<String>, ty: Type) {
        self.samples.push((input.into(), ty));
    }

    /// Gives each named dimension that has no size the one that it has in a [sample](Self::insert_sample).
    pub fn bind(&mut self, model: &Model) {
        let stated = self.lengths.clone();
        let inputs: HashMap<_, _> = model.graph().inputs().map(|input| (input.name(), input)).collect();
        for (name, sample) in &mut self.samples {
            let Some(input) = inputs.get(name.as_str()) else { continue };
            let mut declared = input.ty().lengths().iter();
            *sample = sample.map_dims(&mut |length| {
                let Some((name, size)) = declared.next().and_then(name_of).zip(length.fixed()) else {
                    return length.clone();
                };
                self.lengths.entry(name.into()).or_insert(size);
                Dim::Fixed(*stated.get(name).unwrap_or(&size))
            });
        }
    }

    /// The names that were given a size, sorted, each with its size.
    pub fn named(&self) -> impl ExactSizeIterator<Item = (&str, u64)> {
        self.lengths.iter().map(|(name, &length)| (name.as_str(), length.max(0).unsigned_abs()))
    }

    pub(crate) fn samples(&self) -> &[(String, Type)] {
        &self.samples
    }

    /// Whether nothing was given a size.
    pub fn is_empty(&self) -> bool {
        self.lengths.is_empty() && self.samples.is_empty()
    }

    /// Whether `symbol` was given a size.
    pub(crate) fn gives(&self, symbol: &Symbolic) -> bool {
        symbol.name().is_some_and(|name| self.lengths.contains_key(name))
    }

    /// The estimated length of an axis.
    #[inline]
    pub fn dim(&self, dim: &Dim) -> u64 {
        let length = dim.fixed().or_else(|| dim.evaluate(&|symbol| Some(self.symbol(symbol))));
        length.unwrap_or(DEFAULT_LENGTH).max(0).unsigned_abs()
    }

    /// The estimated number of elements. A sequence counts as one of its items.
    #[inline]
    pub fn elements(&self, ty: &Type) -> u64 {
        let product = |dims: &[Dim]| dims.iter().fold(1u64, |count, dim| count.saturating_mul(self.dim(dim)));
        ty.innermost().dims().map_or(DEFAULT_ELEMENTS, product)
    }

    /// The estimated number of bytes.
    #[inline]
    pub fn bytes(&self, ty: &Type) -> u64 {
        let bits = ty.innermost().elem().bits().unwrap_or(DEFAULT_BITS);
        self.elements(ty).checked_mul(bits.into()).map_or(u64::MAX, |bits| bits.div_ceil(8))
    }

    /// Checks that each name is a dimension of one of the model's inputs.
    pub fn check(&self, model: &Model) -> Result<(), UnknownDim> {
        if self.lengths.is_empty() {
            return Ok(());
        }
        let dims = model.graph().inputs().filter_map(|input| input.ty().innermost().dims()).flatten();
        let known: BTreeSet<_> = dims.filter_map(name_of).collect();
        match self.lengths.keys().find(|name| !known.contains(name.as_str())) {
            Some(name) => {
                Err(UnknownDim { name: name.clone(), known: known.into_iter().map(String::from).collect() })
            }
            None => Ok(()),
        }
    }

    fn symbol(&self, symbol: &Symbolic) -> i64 {
        if let Some(scaling) = symbol.scaling() {
            return Scaling::apply(self.dim(&scaling.length) as i64, scaling.scale);
        }
        let Some(name) = symbol.name() else { return DEFAULT_LENGTH };
        let is_batch = || {
            name.eq_ignore_ascii_case("n")
                || name.as_bytes().windows(5).any(|word| word.eq_ignore_ascii_case(b"batch"))
        };
        self.lengths.get(name).copied().unwrap_or_else(|| if is_batch() { 1 } else { DEFAULT_LENGTH })
    }
}

fn name_of(dim: &Dim) -> Option<&str> {
    if let Dim::Symbolic(symbol) = dim { symbol.name() } else { None }
}

/// Makes the dimensions that `sizes` names or has samples of static in the inputs, and [infers](super::infer) the
/// rest again.
///
/// When the model is written, the shapes that it declares for outputs and other values follow suit.
#[cfg(feature = "engine")]
pub fn fix_dims(model: &mut Model, sizes: &Sizes) {
    if !sizes.is_empty() {
        model.fixed_dims.get_or_insert_default().extend(sizes.lengths.clone());
    }
    let samples: HashMap<_, _> = sizes.samples.iter().map(|(name, ty)| (name.as_str(), ty)).collect();
    for id in model.graph.inputs().map(ValueId::from).collect::<Vec<_>>() {
        let input = model.graph.value(id);
        let mut sampled = samples.get(input.name()).map_or(&[][..], |ty| ty.lengths()).iter().cloned();
        let mut fixed =
            |dim: &Dim| sampled.next().or_else(|| model.fixed_dim(dim)).unwrap_or_else(|| dim.clone());
        let ty = input.ty().map_dims(&mut fixed);
        model.graph.set_type(id, ty);
    }
    let fix = |ty: &Type| ty.map_dims(&mut |dim| model.fixed_dim(dim).unwrap_or_else(|| dim.clone()));
    let stated = model.graph.stated_types.iter().map(|(name, ty)| (name.clone(), fix(ty)));
    model.graph.stated_types = std::sync::Arc::new(stated.collect());
    super::infer(model);
}
