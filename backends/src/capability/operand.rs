//! Conditions on one input or output.

use std::fmt;

use subgraft::graph::{Dim, ElemType, ValueView};

use super::allowed::{Actual, Allowed, joined};
use super::document::Item;
use super::item::{Fields, Range, Result};

/// What is not said here is left to a more general condition.
#[derive(Debug, Default)]
pub(super) struct OperandCondition {
    /// Empty allows all.
    types: Option<Vec<ElemType>>,
    rank: Option<Range>,
    static_shape: Option<bool>,
    constant: Option<Constancy>,
    values: Option<Allowed>,
    pub(super) present: Option<bool>,
}

#[derive(Clone, Copy, Debug)]
enum Constancy {
    Any,
    Constant,
    OrDequantized,
}

pub(super) enum OperandFault<'a> {
    Type(ElemType, &'a [ElemType]),
    Rank(Option<usize>, Range),
    Shape,
    Variable,
    Values(Option<&'a [Dim]>, &'a Allowed),
    Present(bool),
}

impl OperandCondition {
    /// The keys for any value, then those for inputs, then the one for a single slot.
    pub(super) const KEYS: [&str; 6] = ["types", "rank", "static_shape", "constant", "values", "present"];

    pub(super) fn read(fields: &Fields<'_>) -> Result<Self> {
        let constancy = |item: &Item| match item.flag() {
            Ok(is_required) => Ok(if is_required { Constancy::Constant } else { Constancy::Any }),
            Err(_) if item.is("or_dequantized") => Ok(Constancy::OrDequantized),
            Err(_) => Err(item.expected("true, false or \"or_dequantized\"")),
        };
        Ok(Self {
            types: fields
                .read("types", |item| if item.is("any") { Ok(Vec::new()) } else { item.elem_types() })?,
            rank: fields.read("rank", Item::range)?,
            static_shape: fields.read("static_shape", Item::flag)?,
            constant: fields.read("constant", constancy)?,
            values: fields.read("values", Allowed::read)?,
            present: fields.read("present", Item::flag)?,
        })
    }
}

/// What is wrong with `value`. For each fact, the first of `conditions` that speaks of it holds.
pub(super) fn fault<'a>(
    conditions: impl Iterator<Item = &'a OperandCondition>,
    value: ValueView<'a>,
) -> Option<OperandFault<'a>> {
    let (mut types, mut rank, mut static_shape, mut constant, mut values) = (None, None, None, None, None);
    for condition in conditions {
        types = types.or(condition.types.as_deref());
        rank = rank.or(condition.rank);
        static_shape = static_shape.or(condition.static_shape);
        constant = constant.or(condition.constant);
        values = values.or(condition.values.as_ref());
    }
    let ty = value.ty();
    if let Some(types) = types.filter(|types| !types.is_empty() && !types.contains(&ty.elem())) {
        return Some(OperandFault::Type(ty.elem(), types));
    }
    if let Some(rank) = rank.filter(|rank| !rank.admits(ty.rank())) {
        return Some(OperandFault::Rank(ty.rank(), rank));
    }
    if static_shape == Some(true) && !ty.is_static() {
        return Some(OperandFault::Shape);
    }
    if constant.is_some_and(|constancy| !constancy.admits(value)) {
        return Some(OperandFault::Variable);
    }
    let (values, elements) = (values?, value.elements());
    (!elements.is_some_and(|it| values.admits(Actual::Dims(it))))
        .then_some(OperandFault::Values(elements, values))
}

impl Constancy {
    fn admits(self, value: ValueView<'_>) -> bool {
        let is_constant = |value: ValueView<'_>| value.constant().is_some();
        let is_dequantized = || {
            value
                .producer()
                .is_some_and(|node| node.op().name() == "DequantizeLinear" && node.reads().all(is_constant))
        };
        match self {
            Self::Any => true,
            Self::Constant => is_constant(value),
            Self::OrDequantized => is_constant(value) || is_dequantized(),
        }
    }
}

impl fmt::Display for OperandFault<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Type(ElemType::Unknown, types) => {
                write!(f, "has no known element type (needs {})", joined(types, " or "))
            }
            Self::Type(elem, types) => write!(f, "is {elem} (needs {})", joined(types, " or ")),
            Self::Rank(None, range) => write!(f, "has no known rank (needs {range})"),
            Self::Rank(Some(rank), range) => write!(f, "has rank {rank} (needs {range})"),
            Self::Shape => f.write_str("has no static shape"),
            Self::Variable => f.write_str("is not constant"),
            Self::Values(None, allowed) => write!(f, "holds no known integers (needs {allowed})"),
            Self::Values(Some(dims), allowed) => write!(f, "holds {} (needs {allowed})", Actual::Dims(dims)),
            Self::Present(true) => f.write_str("is given (needs to be absent)"),
            Self::Present(false) => f.write_str("is absent (needs to be given)"),
        }
    }
}
