//! What hooks return, read from the classes in `_answers.py`.

use std::collections::BTreeMap;

use pyo3::exceptions::{PyAttributeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use subgraft::adapter::LimitField;
use subgraft::graph::{Attr, Attribute, ElemType, NodeId, Op, ValueId};
use subgraft::{FusedNode, Gain, InputWiring, Limits, OutputWiring, Pattern, Reason, Step, Unit, Verdict};

use crate::arrays;
use crate::snapshot::Snapshot;
use crate::views::{Node, Value};

type Answer<'py> = Bound<'py, PyAny>;

// What a field takes, in words for an error.
pub(crate) const FLAG: &str = "True or False";
pub(crate) const TEXT: &str = "a str";
const COUNT: &str = "a whole number that is not negative";

pub(crate) fn field<'py, T: FromPyObjectOwned<'py>>(
    object: &Answer<'py>,
    name: &str,
    wanted: &str,
) -> PyResult<T> {
    let value = object.getattr(name)?;
    value.extract().or_else(|_| Err(misfit(object, name, &format!("{wanted}, not {value:?}"))?))
}

/// Reads a field that has parts. If one is of a wrong type, the error says what is `wanted` of the whole.
pub(crate) fn compound<'py, T>(
    object: &Answer<'py>,
    name: &str,
    wanted: &str,
    read: impl FnOnce(&Answer<'py>) -> PyResult<T>,
) -> PyResult<T> {
    let py = object.py();
    match read(&object.getattr(name)?) {
        Err(cause)
            if cause.is_instance_of::<PyTypeError>(py) || cause.is_instance_of::<PyAttributeError>(py) =>
        {
            Err(misfit(object, name, &format!("{wanted}: {}", cause.value(py)))?)
        }
        result => result,
    }
}

fn misfit(object: &Answer<'_>, name: &str, wanted: &str) -> PyResult<PyErr> {
    Ok(PyTypeError::new_err(format!("`{name}` of {} takes {wanted}", object.get_type().name()?)))
}

/// Reads each item of an iterable.
pub(crate) fn each<'py, T>(
    items: &Answer<'py>,
    mut read: impl FnMut(&Answer<'py>) -> PyResult<T>,
) -> PyResult<Vec<T>> {
    items.try_iter()?.map(|item| read(&item?)).collect()
}

pub(crate) fn is(answer: &Answer<'_>, class: &str) -> PyResult<bool> {
    answer.is_instance(&answer.py().import("subgraft._answers")?.getattr(class)?)
}

fn unexpected(hook: &str, wanted: &str, answer: &Answer<'_>) -> PyErr {
    PyTypeError::new_err(format!("{hook} must return {wanted}, not {answer:?}"))
}

fn reason(answer: &Answer<'_>) -> PyResult<Reason> {
    field::<String>(answer, "reason", TEXT).map(Reason::new)
}

pub(crate) fn support(answer: &Answer<'_>) -> PyResult<Result<(), Reason>> {
    match answer.is_truthy()? {
        // Text is true, but whoever returns it means to refuse.
        true if answer.is_instance_of::<PyString>() => {
            Err(unexpected("supports", "a bool or Refuse", answer))
        }
        true => Ok(Ok(())),
        false if answer.hasattr("reason")? => reason(answer).map(Err),
        false => Ok(Err(Reason::UNSUPPORTED_OPERATOR)),
    }
}

fn ops(object: &Answer<'_>, name: &str) -> PyResult<Vec<Op>> {
    compound(object, name, "a list of operators' names", |names| match names.cast::<PyString>() {
        Ok(only) => Ok(vec![only.to_str()?.into()]),
        Err(_) => each(names, |op| Ok(op.extract::<&str>()?.into())),
    })
}

pub(crate) fn pattern(answer: &Answer<'_>) -> PyResult<Pattern> {
    let step = |step: &Answer<'_>| {
        Ok(Step {
            capture: field(step, "capture", TEXT)?,
            ops: ops(step, "ops")?,
            optional: field(step, "optional", FLAG)?,
        })
    };
    let steps = compound(answer, "steps", "a list of Step", |steps| each(steps, step))?;
    Ok(Pattern { name: field(answer, "name", TEXT)?, steps })
}

pub(crate) fn unit(answer: &Answer<'_>) -> PyResult<Unit> {
    let core = compound(answer, "core", "a Pattern", pattern)?;
    Ok(Unit { leading: ops(answer, "leading")?, core, trailing: ops(answer, "trailing")? })
}

pub(crate) fn limits(answer: &Answer<'_>) -> PyResult<Limits> {
    let elem = |name: &Answer<'_>| {
        let unknown = || PyValueError::new_err(format!("{name:?} is not an element type, such as 'f32'"));
        ElemType::from_name(name.extract()?).ok_or_else(unknown)
    };
    let gain = |rates: &Answer<'_>| -> PyResult<Gain> {
        let rate = |name| field(rates, name, "a number");
        Ok(Gain {
            host_ops_per_second: rate("host_ops_per_second")?,
            backend_ops_per_second: rate("backend_ops_per_second")?,
            launch_seconds: rate("launch_seconds")?,
            transfer_bytes_per_second: rate("transfer_bytes_per_second")?,
        })
    };
    let mut limits = Limits::default();
    for (name, slot) in limits.fields() {
        let is_set = !answer.getattr(name)?.is_none();
        match slot {
            LimitField::Least(count) | LimitField::Most(count) => *count = field(answer, name, COUNT)?,
            LimitField::Bytes(bytes) => *bytes = field(answer, name, COUNT)?,
            LimitField::Flag(flag) => *flag = field(answer, name, FLAG)?,
            LimitField::Ops(list) => *list = ops(answer, name)?,
            LimitField::Types(types) if is_set => {
                *types = Some(compound(answer, name, "a list of element types", |names| each(names, elem))?);
            }
            LimitField::Gain(rates) if is_set => *rates = Some(compound(answer, name, "a Gain", gain)?),
            LimitField::Types(_) | LimitField::Gain(_) => {}
        }
    }
    Ok(limits)
}

pub(crate) fn fused_node(answer: &Answer<'_>) -> PyResult<Result<FusedNode, Reason>> {
    if is(answer, "Refuse")? {
        return reason(answer).map(Err);
    }
    if !is(answer, "FusedNode")? {
        return Err(unexpected("create_subgraph_node", "a FusedNode or Refuse", answer));
    }
    let mut node = match field::<Option<String>>(answer, "op", TEXT)? {
        None => FusedNode::call(),
        Some(op) => FusedNode::operator(
            &*op,
            field(answer, "opset", "a whole number")?,
            field(answer, "ports", COUNT)?,
        ),
    };
    for attribute in compound(answer, "attributes", "a dict from names to values", attributes)? {
        node.set(attribute);
    }
    Ok(Ok(node))
}

fn attributes(answer: &Answer<'_>) -> PyResult<Vec<Attribute>> {
    #[derive(FromPyObject)]
    enum Plain {
        Int(i64),
        Float(f32),
        Text(String),
        Ints(Vec<i64>),
        Floats(Vec<f32>),
        Texts(Vec<String>),
    }
    let array = answer.py().import("numpy")?.getattr("ndarray")?;
    let attr = |value: Answer<'_>| -> PyResult<Attr> {
        if value.is_instance(&array)? {
            return arrays::tensor(&value).map(Attr::Tensor);
        }
        if let Ok(bytes) = value.extract::<&[u8]>() {
            return Ok(Attr::String(bytes.to_vec().into()));
        }
        Ok(match value.extract() {
            Ok(Plain::Int(int)) => int.into(),
            Ok(Plain::Float(float)) => float.into(),
            Ok(Plain::Text(text)) => text.as_str().into(),
            Ok(Plain::Ints(ints)) => ints.into(),
            Ok(Plain::Floats(floats)) => floats.into(),
            Ok(Plain::Texts(texts)) => Attr::Strings(texts.into_iter().map(Into::into).collect()),
            Err(_) => return Err(PyTypeError::new_err(format!("{value:?} cannot be an attribute"))),
        })
    };
    let named: BTreeMap<String, Answer<'_>> = answer.extract()?;
    named.into_iter().map(|(name, value)| Ok(Attribute::new(&name, attr(value)?))).collect()
}

/// The answers that name nodes and values, which must be this graph's.
impl Snapshot {
    pub(crate) fn node_id(&self, answer: &Answer<'_>) -> PyResult<NodeId> {
        let node = answer.cast::<Node>()?.get();
        self.own(&node.snapshot, answer).map(|()| node.id)
    }

    fn value_id(&self, answer: &Answer<'_>) -> PyResult<ValueId> {
        let value = answer.cast::<Value>()?.get();
        self.own(&value.snapshot, answer).map(|()| value.id)
    }

    fn own(&self, home: &Self, answer: &Answer<'_>) -> PyResult<()> {
        let foreign = || PyValueError::new_err(format!("{answer:?} belongs to another graph or another run"));
        (home.lineage == self.lineage).then_some(()).ok_or_else(foreign)
    }

    pub(crate) fn verdict(&self, answer: &Answer<'_>) -> PyResult<Verdict> {
        if answer.is_none() {
            Ok(Verdict::Accept)
        } else if is(answer, "Refuse")? {
            reason(answer).map(Verdict::Refuse)
        } else if is(answer, "Trim")? {
            let ids = |nodes: &Answer<'_>| each(nodes, |node| self.node_id(node));
            Ok(Verdict::Trim(compound(answer, "nodes", "a list of Node", ids)?, reason(answer)?))
        } else if is(answer, "Adjust")? {
            let wanted = "a dict from nodes to their attributes";
            compound(answer, "attributes", wanted, |changes| self.changes(changes)).map(Verdict::Adjust)
        } else {
            Err(unexpected("review", "None, Trim, Adjust or Refuse", answer))
        }
    }

    fn changes(&self, by_node: &Answer<'_>) -> PyResult<Vec<(NodeId, Attribute)>> {
        let mut changes = Vec::new();
        for (node, named) in by_node.cast::<PyDict>()? {
            let node = self.node_id(&node)?;
            changes.extend(attributes(&named)?.into_iter().map(|attribute| (node, attribute)));
        }
        Ok(changes)
    }

    pub(crate) fn wire_outputs(&self, answer: &Answer<'_>, wiring: &mut OutputWiring) -> PyResult<()> {
        for (value, place) in answer.cast::<PyDict>()? {
            if place.is_instance_of::<Value>() {
                wiring.forward(self.value_id(&value)?, self.value_id(&place)?);
            } else {
                wiring.connect(self.value_id(&value)?, place.extract()?);
            }
        }
        Ok(())
    }

    pub(crate) fn wire_inputs(&self, answer: &Answer<'_>, wiring: &mut InputWiring) -> PyResult<()> {
        for operand in answer.try_iter()? {
            match operand? {
                operand if operand.is_none() => wiring.skip(),
                operand if operand.is_instance_of::<Value>() => wiring.push(self.value_id(&operand)?),
                operand if is(&operand, "Constant")? => {
                    let tensor = arrays::tensor(&operand.getattr("array")?)?;
                    wiring.push_constant(&field::<String>(&operand, "name", TEXT)?, tensor);
                }
                operand => {
                    return Err(unexpected(
                        "connect_subgraph_inputs",
                        "Values, Constants and None",
                        &operand,
                    ));
                }
            }
        }
        Ok(())
    }
}
