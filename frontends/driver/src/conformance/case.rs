//! A small graph with its runs, as plain data that is easy to grow, shrink and send.

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use subgraft::graph::{Dim, ElemType};
use subgraft::infer::infer;
use subgraft::runtime::{Array, RunError};
use subgraft::{HookError, Model};

use crate::Named;

/// The length that stands for the dynamic dimension `N`.
pub(super) const N: i64 = -1;
/// The length that stands for `M`, which is 1 or `N` in each run, so that only a run shows what broadcasts.
pub(super) const M: i64 = -2;

/// Values are known by their position. Those that nothing uses are not part of the graph.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Case {
    pub(super) values: Vec<Value>,
    pub(super) nodes: Vec<Node>,
    pub(super) outputs: Vec<usize>,
    /// The lengths of [`N`] and [`M`] in each run.
    pub(super) runs: Vec<[i64; 2]>,
    pub(super) seed: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Value {
    Input(Vec<i64>, Fill),
    Constant(Vec<i64>, Fill),
    /// A type and elements, in the text form.
    Literal(String, String),
    Computed,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Fill {
    Signed,
    Small,
    Positive,
    Bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Node {
    pub(super) op: String,
    pub(super) attributes: String,
    pub(super) operands: Vec<Option<usize>>,
    pub(super) results: Vec<usize>,
}

impl Case {
    pub(super) fn add(&mut self, value: Value) -> usize {
        self.values.push(value);
        self.values.len() - 1
    }

    pub(super) fn is_read(&self, value: usize) -> bool {
        self.nodes.iter().any(|node| node.operands.contains(&Some(value)))
    }

    /// Makes an output of a result of each node that has no use.
    pub(super) fn keep_alive(&mut self) {
        for node in &self.nodes {
            if !node.results.iter().any(|&result| self.is_read(result) || self.outputs.contains(&result)) {
                self.outputs.extend(&node.results);
            }
        }
    }

    /// The model, with every type inferred.
    pub(super) fn model(&self) -> Result<Model, HookError> {
        let mut model: Model = self.text().parse()?;
        infer(&mut model);
        let outputs: Vec<_> = model.graph().outputs().map(|value| (value.id(), value.ty().clone())).collect();
        for (value, ty) in outputs {
            model.declare(value, ty);
        }
        Ok(model)
    }

    /// The shape of each value for which an input of `f32` could stand.
    pub(super) fn shapes(&self) -> Vec<Option<Vec<i64>>> {
        let model = self.model().ok();
        let length =
            |dim: &Dim| dim.fixed().or_else(|| [N, M].into_iter().find(|&n| spell(n) == dim.to_string()));
        let shape = |(position, value): (usize, &Value)| match value {
            Value::Input(dims, Fill::Signed | Fill::Positive) => Some(dims.clone()),
            Value::Computed => {
                let name = name(position);
                let ty = model.as_ref()?.graph().all_values().find(|value| value.name() == name)?.ty();
                ty.dims().filter(|_| ty.elem() == ElemType::F32)?.iter().map(length).collect()
            }
            _ => None,
        };
        self.values.iter().enumerate().map(shape).collect()
    }

    /// The model's inputs in each run.
    pub(super) fn inputs(&self) -> Result<Vec<Vec<Named>>, RunError> {
        let inputs = |&run: &[i64; 2]| {
            let input = |(position, value): (usize, &Value)| {
                let Value::Input(dims, fill) = value else { return None };
                let dims: Vec<_> = dims.iter().map(|&length| resolve(length, run)).collect();
                Some(array(&dims, *fill, &self.elements(position, &dims, *fill)).map(|a| (name(position), a)))
            };
            self.used().filter_map(input).collect()
        };
        self.runs.iter().map(inputs).collect()
    }

    fn used(&self) -> impl Iterator<Item = (usize, &Value)> {
        self.values.iter().enumerate().filter(|&(position, _)| self.is_read(position))
    }

    /// Each value has a seed of its own, so that removing one leaves the others as they are.
    fn elements(&self, position: usize, dims: &[i64], fill: Fill) -> Vec<f32> {
        let mut rng = Rng::with_seed(self.seed.wrapping_add(position as u64));
        let element = |_| match fill {
            // Zeros, ties and the bounds of `Clip` are where kernels differ.
            Fill::Signed if rng.u8(..6) == 0 => f32::from(rng.i8(-4..=4)) / 2.0,
            Fill::Signed | Fill::Bool => rng.f32() * 6.0 - 3.0,
            Fill::Small => rng.f32() - 0.5,
            Fill::Positive => rng.f32() * 1.5 + 0.5,
        };
        (0..dims.iter().product::<i64>()).map(element).collect()
    }

    fn text(&self) -> String {
        let (mut inputs, mut constants) = (Vec::new(), Vec::new());
        for (position, value) in self.used() {
            let name = name(position);
            match value {
                Value::Input(dims, fill) => {
                    let elem = if *fill == Fill::Bool { "bool" } else { "f32" };
                    inputs.push(format!("{elem}[{}] {name}", list(dims, spell)));
                }
                Value::Constant(dims, fill) => {
                    let elements = list(&self.elements(position, dims, *fill), |x| x.to_string());
                    constants.push(format!("f32[{}] {name} = {{{elements}}}", list(dims, spell)));
                }
                Value::Literal(ty, elements) => constants.push(format!("{ty} {name} = {{{elements}}}")),
                Value::Computed => {}
            }
        }
        let angled = |text: &str| if text.is_empty() { String::new() } else { format!("<{text}>") };
        let line = |Node { op, attributes, operands, results }: &Node| {
            let operands = list(operands, |operand| operand.map_or("\"\"".into(), name));
            format!("{} = {op} {} ({operands})\n", list(results, name), angled(attributes))
        };
        let (outputs, nodes) = (list(&self.outputs, name), String::from_iter(self.nodes.iter().map(line)));
        format!(
            "check ({}) => ({outputs}) {} {{\n{nodes}}}",
            inputs.join(", "),
            angled(&constants.join(", "))
        )
    }
}

/// What `length` is in `run`.
pub(super) fn resolve(length: i64, [n, m]: [i64; 2]) -> i64 {
    match length {
        N => n,
        M => m,
        fixed => fixed,
    }
}

fn array(dims: &[i64], fill: Fill, elements: &[f32]) -> Result<Array, RunError> {
    if fill != Fill::Bool {
        return Array::new(dims, elements);
    }
    let mut array = Array::default();
    for (flag, &x) in array.write(ElemType::Bool, dims)?.iter_mut().zip(elements) {
        *flag = (x > 0.0).into();
    }
    Ok(array)
}

fn name(position: usize) -> String {
    format!("v{position}")
}

fn spell(length: i64) -> String {
    match length {
        N => "N".into(),
        M => "M".into(),
        fixed => fixed.to_string(),
    }
}

fn list<T: Copy>(items: &[T], show: impl Fn(T) -> String) -> String {
    Vec::from_iter(items.iter().copied().map(show)).join(", ")
}
