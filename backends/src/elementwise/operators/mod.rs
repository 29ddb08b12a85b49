//! ONNX's operators in terms of [`Function`]s. Where ONNX leaves a case open, ONNX Runtime decides it.

mod movements;
mod reductions;

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use subgraft::graph::{Attr, ElemType};
use subgraft::{NodeView, Reason};

use super::circuit::{Circuit, Term, TermId};
use super::function::Function::{self, *};
use super::function::ScalarFunction::*;
use super::movement::{Fit, Movement};

/// What an input slot reads.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Port(usize),
    Term(TermId),
}

/// Adds what `node` computes to `circuit`, and returns the term of each of its outputs.
pub(super) fn translate(
    node: NodeView<'_>,
    circuit: &mut Circuit,
    operand: impl Fn(usize) -> Source,
) -> Result<Vec<TermId>, Reason> {
    let mut translator =
        Translator { node, circuit, operand: &operand, slots_read: 0, attributes_read: Vec::new() };
    let name = node.op().standard().ok_or(Reason::UNSUPPORTED_OPERATOR)?;
    let results = if let Some(results) = translator.movement(name)? {
        results
    } else if let Some(results) = translator.reduction(name)? {
        results
    } else {
        vec![translator.operator(name)?]
    };
    if let Some(unread) = node.attributes().iter().find(|it| !translator.attributes_read.contains(&it.name()))
    {
        return Err(Reason::new(format!("its attribute `{}` is not supported", unread.name())));
    }
    let has_unread_input = node.inputs().skip(translator.slots_read).flatten().next().is_some();
    if has_unread_input || !(1..=results.len()).contains(&node.outputs().len()) {
        return Err(Reason::new("it has the wrong number of inputs or outputs"));
    }
    Ok(results)
}

/// The operators that are one function of their one input.
fn unary(name: &str) -> Option<Function> {
    Some(match name {
        "Abs" => Abs,
        "Acos" => Scalar(Acos),
        "Acosh" => Scalar(Acosh),
        "Asin" => Scalar(Asin),
        "Asinh" => Scalar(Asinh),
        "Atan" => Atan,
        "Atanh" => Scalar(Atanh),
        "Ceil" => Ceil,
        "Cos" => Cos,
        "Cosh" => Scalar(Cosh),
        "Erf" => Erf,
        "Exp" => Exp,
        "Floor" => Floor,
        "IsNaN" => IsNan,
        "Log" => Log,
        "Neg" => Neg,
        "Reciprocal" => Reciprocal,
        "Round" => Round,
        "Sigmoid" => Sigmoid,
        "Sign" => Sign,
        "Sin" => Sin,
        "Sinh" => Scalar(Sinh),
        "Softplus" => Softplus,
        "Sqrt" => Sqrt,
        "Tan" => Scalar(Tan),
        "Tanh" => Tanh,
        _ => return None,
    })
}

/// Translates one node, and notes how much of it has been understood.
struct Translator<'a, 'g> {
    node: NodeView<'g>,
    circuit: &'a mut Circuit,
    operand: &'a dyn Fn(usize) -> Source,
    slots_read: usize,
    attributes_read: Vec<&'static str>,
}

impl<'g> Translator<'_, 'g> {
    fn operator(&mut self, name: &str) -> Result<TermId, Reason> {
        let (opset, count) = (self.node.opset().unwrap_or(i64::MAX), self.node.inputs().len());
        match name {
            "Add" => self.fold(Add, 2),
            "Sub" => self.fold(Sub, 2),
            "Mul" => self.fold(Mul, 2),
            "Div" => self.fold(Div, 2),
            "Pow" => self.power(),
            "Min" => self.fold(Min, count),
            "Max" => self.fold(Max, count),
            "Sum" => self.fold(Add, count),
            "Mean" => self.fold(Add, count).map(|sum| self.circuit.chain(sum, &[(Mul, 1.0 / count as f32)])),
            "Where" => self.choice(),
            "PRelu" if opset < 7 => Err(Reason::new("its slope broadcasts differently before opset 7")),
            "PRelu" => self.fold(Leaky, 2),
            "Relu" => self.chain(&[(AtLeast, 0.0)]),
            "LeakyRelu" => self.float("alpha").and_then(|alpha| self.chain(&[(Leaky, alpha)])),
            "ThresholdedRelu" => self.float("alpha").and_then(|alpha| self.chain(&[(Above, alpha)])),
            "Elu" => self.float("alpha").and_then(|alpha| self.chain(&[(Elu, alpha)])),
            "Selu" => {
                let steps = [(Elu, self.float("alpha")?), (Mul, self.float("gamma")?)];
                self.chain(&steps)
            }
            "Celu" => self.celu(),
            "HardSigmoid" => {
                let steps = hard_sigmoid(self.float("alpha")?, self.float("beta")?);
                self.chain(&steps)
            }
            "HardSwish" => self.gate(|circuit, x| circuit.chain(x, &hard_sigmoid(1.0 / 6.0, 0.5))),
            "Swish" => {
                let alpha = self.float("alpha")?;
                self.gate(|circuit, x| circuit.chain(x, &[(Mul, alpha), (Sigmoid, 0.0)]))
            }
            "Mish" => self.gate(|circuit, x| circuit.chain(x, &[(Softplus, 0.0), (Tanh, 0.0)])),
            "Gelu" => self.gelu(),
            "Softsign" => {
                let x = self.input(0)?;
                let divisor = self.circuit.chain(x, &[(Abs, 0.0), (Add, 1.0)]);
                Ok(self.circuit.binary(Div, x, divisor))
            }
            "Clip" => {
                let x = self.input(0)?;
                let min = self.number("min", 1, f32::MIN).map(|min| self.fitting(min, Fit::Scalar, x))?;
                let max = self.number("max", 2, f32::MAX).map(|max| self.fitting(max, Fit::Scalar, x))?;
                let x = self.circuit.binary(AtLeast, x, min);
                Ok(self.circuit.binary(AtMost, x, max))
            }
            _ => self.unary(unary(name).ok_or(Reason::UNSUPPORTED_OPERATOR)?),
        }
    }

    fn power(&mut self) -> Result<TermId, Reason> {
        let Some((value, rank)) = self.constant_exponent() else { return self.fold(Scalar(Pow), 2) };
        let x = self.input(0)?;
        self.slots_read = 2;
        let with_exponent = |circuit: &mut Circuit, function, x| {
            let exponent = circuit.push(Term::Literal { bits: value.to_bits(), rank });
            circuit.binary(function, x, exponent)
        };
        let product = match value {
            -1.0 => return Ok(with_exponent(self.circuit, Reciprocal, x)),
            0.5 => return Ok(with_exponent(self.circuit, HalfPower, x)),
            1.0 => return Ok(with_exponent(self.circuit, Copy, x)),
            2.0 | 3.0 | 4.0 => (1..value as usize).fold(x, |product, _| self.circuit.binary(Mul, product, x)),
            _ => return Ok(with_exponent(self.circuit, Scalar(Pow), x)),
        };
        // An exponent of higher rank than the base adds axes to the result.
        let keeps_rank = rank <= self.rank().unwrap_or(0);
        Ok(if keeps_rank { product } else { with_exponent(self.circuit, Copy, product) })
    }

    /// The value and rank of an exponent that is one number, which `f32` holds exactly.
    fn constant_exponent(&self) -> Option<(f32, usize)> {
        let tensor = self.node.input(1)?.constant().filter(|tensor| tensor.element_count() == Some(1))?;
        let value = match tensor.elem() {
            ElemType::I32 => i16::try_from(*tensor.to_vec::<i32>()?.first()?).ok()?.into(),
            ElemType::I64 => i16::try_from(*tensor.to_vec::<i64>()?.first()?).ok()?.into(),
            _ => *tensor.to_vec::<f32>()?.first()?,
        };
        Some((value, tensor.dims().len()))
    }

    fn choice(&mut self) -> Result<TermId, Reason> {
        if self.node.input(0).is_none_or(|condition| condition.ty().elem() != ElemType::Bool) {
            return Err(Reason::new("its condition is not known to be bool"));
        }
        let condition = self.term(0, |port| Term::Mask { port });
        let if_true = self.input(1)?;
        let if_false = self.input(2)?;
        if matches!(self.circuit.terms[condition], Term::Apply(IsNan, [tested, _]) if tested == if_false) {
            return Ok(self.circuit.binary(UnlessNan, if_false, if_true));
        }
        let chosen = self.circuit.binary(If, if_true, condition);
        let others = self.circuit.binary(Unless, if_false, condition);
        Ok(self.circuit.binary(Merge, chosen, others))
    }

    fn celu(&mut self) -> Result<TermId, Reason> {
        let (alpha, x) = (self.float("alpha")?, self.input(0)?);
        let above = self.circuit.chain(x, &[(AtLeast, 0.0)]);
        let below =
            self.circuit.chain(x, &[(Div, alpha), (Exp, 0.0), (Sub, 1.0), (Mul, alpha), (AtMost, 0.0)]);
        Ok(self.circuit.binary(Add, above, below))
    }

    fn gelu(&mut self) -> Result<TermId, Reason> {
        match self.attribute("approximate", Attr::text)? {
            "none" => self.unary(Gelu),
            "tanh" => self.gate(|circuit, x| {
                // (1 + tanh(u)) / 2 is sigmoid(2u).
                let scale = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
                let square = circuit.binary(Mul, x, x);
                let factor = circuit.chain(square, &[(Mul, 0.044715 * scale), (Add, scale)]);
                let twice_u = circuit.binary(Mul, factor, x);
                circuit.unary(Sigmoid, twice_u)
            }),
            _ => Err(Reason::new("its attribute `approximate` is neither `none` nor `tanh`")),
        }
    }

    /// A number that is an attribute before opset 11, and an input from then on.
    fn number(&mut self, name: &'static str, slot: usize, default: f32) -> Result<TermId, Reason> {
        let is_attribute = self.node.opset().is_some_and(|opset| opset < 11);
        if is_attribute && self.node.attr(name).is_some() {
            self.float(name).map(|number| self.circuit.literal(number))
        } else if !is_attribute && self.node.input(slot).is_some() {
            self.input(slot)
        } else {
            Ok(self.circuit.literal(default))
        }
    }

    /// The input, times a function of it.
    fn gate(&mut self, gate: impl FnOnce(&mut Circuit, TermId) -> TermId) -> Result<TermId, Reason> {
        let x = self.input(0)?;
        let gate = gate(self.circuit, x);
        Ok(self.circuit.binary(Mul, x, gate))
    }

    fn unary(&mut self, function: Function) -> Result<TermId, Reason> {
        self.input(0).map(|x| self.circuit.unary(function, x))
    }

    fn chain(&mut self, steps: &[(Function, f32)]) -> Result<TermId, Reason> {
        self.input(0).map(|x| self.circuit.chain(x, steps))
    }

    /// Combines the first `count` inputs, from left to right.
    fn fold(&mut self, function: Function, count: usize) -> Result<TermId, Reason> {
        if count == 1 {
            return self.unary(Copy);
        }
        (1..count)
            .try_fold(self.input(0)?, |x, slot| self.input(slot).map(|y| self.circuit.binary(function, x, y)))
    }

    fn input(&mut self, slot: usize) -> Result<TermId, Reason> {
        let value = self.node.input(slot).ok_or_else(|| Reason::new(format!("it lacks its input {slot}")))?;
        if value.ty().elem() != ElemType::F32 {
            return Err(Reason::new("its inputs are not all known to be f32"));
        }
        Ok(self.term(slot, |port| Term::Input { port }))
    }

    /// Shapes may be dynamic, so each run's plan checks that `operand` suits `data`.
    fn fitting(&mut self, operand: TermId, fit: Fit, data: TermId) -> TermId {
        self.circuit.push(Term::Move(Movement::Check(fit), vec![operand, data]))
    }

    /// The term that `slot` reads, which `outside` makes if that is a port.
    fn term(&mut self, slot: usize, outside: fn(usize) -> Term) -> TermId {
        self.slots_read = self.slots_read.max(slot + 1);
        match (self.operand)(slot) {
            Source::Port(port) => self.circuit.push(outside(port)),
            Source::Term(term) => term,
        }
    }

    /// That of the first input.
    fn rank(&self) -> Option<usize> {
        self.node.input(0)?.ty().rank()
    }

    /// An attribute that is off unless it is set.
    fn flag(&mut self, name: &'static str) -> bool {
        self.attribute(name, Attr::int).is_ok_and(|value| value != 0)
    }

    fn float(&mut self, name: &'static str) -> Result<f32, Reason> {
        self.attribute(name, Attr::float)
    }

    fn attribute<T>(&mut self, name: &'static str, read: fn(&'g Attr) -> Option<T>) -> Result<T, Reason> {
        self.attributes_read.push(name);
        let value = self.node.attr_or_default(name).and_then(read);
        value.ok_or_else(|| Reason::new(format!("its attribute `{name}` is of the wrong type")))
    }
}

fn hard_sigmoid(alpha: f32, beta: f32) -> [(Function, f32); 4] {
    [(Mul, alpha), (Add, beta), (AtMost, 1.0), (AtLeast, 0.0)]
}
