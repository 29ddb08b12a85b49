//! Conditions on one input or output.

use subgraft::adapter::Cause;
use subgraft::graph::{Attr, ElemType, NodeView, Tensor, ValueView};

use super::allowed::{Actual, Allowed, joined};
use super::axes::{Lengths, SameDims};
use super::conditions::Say;
use super::document::Item;
use super::item::{Fields, Range, Result};

/// What is not said here is left to a more general condition.
#[derive(Debug, Default)]
pub(super) struct OperandCondition {
    /// Empty allows all.
    types: Option<Vec<ElemType>>,
    rank: Option<Range>,
    static_shape: Option<bool>,
    dims: Option<Lengths>,
    last_dims: Option<Vec<Lengths>>,
    same_dims: Option<SameDims>,
    constant: Option<Constancy>,
    values: Option<Allowed>,
    contents: Option<Allowed>,
    pub(super) present: Option<bool>,
    /// Whether it holds any key but `present`.
    pub(super) has_tests: bool,
}

#[derive(Clone, Copy, Debug)]
enum Constancy {
    Any,
    Constant,
    OrDequantized,
}

impl OperandCondition {
    /// The keys for any input or output.
    pub(super) const KEYS: &[&str] = &["types", "rank", "static_shape", "dims", "last_dims", "same_dims"];
    pub(super) const KEYS_OF_INPUTS: &[&str] = &["constant", "values", "contents"];

    pub(super) fn read(fields: &Fields<'_>) -> Result<Self> {
        let constancy = |item: &Item| match item.flag() {
            Ok(is_required) => Ok(if is_required { Constancy::Constant } else { Constancy::Any }),
            Err(_) if item.is("or_dequantized") => Ok(Constancy::OrDequantized),
            Err(_) => Err(item.expected("true, false or \"or_dequantized\"")),
        };
        let contents = |item: &Item| {
            let allowed = Allowed::read(item)?;
            if allowed.mismatches(false) {
                Err(item.mistake("expected numbers, found text"))
            } else {
                Ok(allowed)
            }
        };
        Ok(Self {
            types: fields
                .read("types", |item| if item.is("any") { Ok(Vec::new()) } else { item.elem_types() })?,
            rank: fields.read("rank", Item::range)?,
            static_shape: fields.read("static_shape", Item::flag)?,
            dims: fields.read("dims", Lengths::read)?,
            last_dims: fields.read("last_dims", |item| item.list(Lengths::read))?,
            same_dims: fields.read("same_dims", SameDims::read)?,
            constant: fields.read("constant", constancy)?,
            values: fields.read("values", Allowed::read)?,
            contents: fields.read("contents", contents)?,
            present: fields.read("present", Item::flag)?,
            has_tests: Self::KEYS.iter().chain(Self::KEYS_OF_INPUTS).any(|key| fields.get(key).is_some()),
        })
    }
}

/// What is wrong with an operand of `node`. For each fact, the first of `conditions` that speaks of it holds.
pub(super) fn fault(
    conditions: &[&OperandCondition],
    node: NodeView<'_>,
    value: ValueView<'_>,
    say: Say<'_>,
) -> Option<String> {
    type_fault(conditions, value, say)
        .or_else(|| axis_fault(conditions, node, value, say))
        .or_else(|| data_fault(conditions, value, say))
}

fn type_fault(conditions: &[&OperandCondition], value: ValueView<'_>, say: Say<'_>) -> Option<String> {
    let ty = value.ty();
    let of_elements = || {
        let types = conditions.iter().find_map(|it| it.types.as_deref())?;
        let wanted = joined(types, " or ");
        match ty.elem() {
            elem if types.is_empty() || types.contains(&elem) => None,
            ElemType::Unknown => say(None, format_args!("has no known element type (needs {wanted})")),
            elem => say(Some(Cause::ElementType(elem)), format_args!("is {elem} (needs {wanted})")),
        }
    };
    let of_rank = || {
        let range = conditions.iter().find_map(|it| it.rank)?;
        match ty.rank() {
            rank if range.admits(rank) => None,
            None => say(Some(Cause::DynamicShape), format_args!("has no known rank (needs {range})")),
            Some(rank) => say(Some(Cause::Rank(rank)), format_args!("has rank {rank} (needs {range})")),
        }
    };
    let of_shape = || {
        let is_wrong = conditions.iter().find_map(|it| it.static_shape)? && !ty.is_static();
        is_wrong.then(|| say(Some(Cause::DynamicShape), format_args!("has no static shape")))?
    };
    of_elements().or_else(of_rank).or_else(of_shape)
}

fn axis_fault(
    conditions: &[&OperandCondition],
    node: NodeView<'_>,
    value: ValueView<'_>,
    say: Say<'_>,
) -> Option<String> {
    let dims = value.ty().dims();
    let of_every_axis = || conditions.iter().find_map(|it| it.dims)?.fault_of_every_axis(dims, say);
    let of_last_axes = || {
        let last = conditions.iter().find_map(|it| it.last_dims.as_deref())?;
        Lengths::fault_of_last_axes(last, dims, say)
    };
    let of_sameness = || {
        let other = conditions.iter().find_map(|it| it.same_dims.as_ref())?;
        (!other.holds(node, value)).then(|| say(None, format_args!("needs the same lengths as {other}")))?
    };
    of_every_axis().or_else(of_last_axes).or_else(of_sameness)
}

fn data_fault(conditions: &[&OperandCondition], value: ValueView<'_>, say: Say<'_>) -> Option<String> {
    if conditions.iter().find_map(|it| it.constant).is_some_and(|constancy| !constancy.admits(value)) {
        return say(None, format_args!("is not constant"));
    }
    let test = |allowed: &Allowed, actual: Option<Actual<'_>>, wanted: &str| match actual {
        None => say(None, format_args!("holds no {wanted} (needs {allowed})")),
        Some(actual) if allowed.admits(actual) => None,
        Some(actual) => say(None, format_args!("holds {actual} (needs {allowed})")),
    };
    let of_values = || {
        let allowed = conditions.iter().find_map(|it| it.values.as_ref())?;
        test(allowed, value.elements().map(Actual::Dims), "known integers")
    };
    let of_contents = || {
        let allowed = conditions.iter().find_map(|it| it.contents.as_ref())?;
        let numbers = value.constant().and_then(numbers);
        test(allowed, numbers.as_ref().map(Actual::Attr), "constant of f32, i8, u8, i32 or i64")
    };
    of_values().or_else(of_contents)
}

fn numbers(tensor: &Tensor) -> Option<Attr> {
    fn widened(ints: Vec<impl Into<i64>>) -> Attr {
        Attr::Ints(ints.into_iter().map(Into::into).collect())
    }
    match tensor.elem() {
        ElemType::F32 => tensor.to_vec().map(Attr::Floats),
        ElemType::I8 => tensor.to_vec::<i8>().map(widened),
        ElemType::U8 => tensor.to_vec::<u8>().map(widened),
        ElemType::I32 => tensor.to_vec::<i32>().map(widened),
        _ => tensor.to_vec().map(Attr::Ints),
    }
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
