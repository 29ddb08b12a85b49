//! The operators that only move elements.

use subgraft::Reason;
use subgraft::graph::{Attr, ElemType};

use super::{Source, Translator};
use crate::elementwise::circuit::{Term, TermId};
use crate::elementwise::movement::{Integers, Movement};

impl Translator<'_, '_> {
    /// The results of the operator `name`, if it is of this family.
    pub(super) fn movement(&mut self, name: &str) -> Result<Option<Vec<TermId>>, Reason> {
        let movement = match name {
            "Identity" => return Ok(Some(vec![self.input(0)?])),
            "Reshape" => {
                Movement::Reshape { dims: self.integers("shape", 1)?, allows_zero: self.flag("allowzero") }
            }
            "Flatten" => Movement::Flatten { axis: self.attribute("axis", Attr::int)? },
            "Squeeze" => Movement::Squeeze { axes: self.integers("axes", 1)? },
            "Unsqueeze" => Movement::Unsqueeze { axes: self.integers("axes", 1)? },
            "Transpose" => Movement::Transpose { order: self.list("perm")?.unwrap_or_default() },
            "Expand" => Movement::Expand { dims: self.integers("shape", 1)? },
            "Slice" => Movement::Slice {
                starts: self.integers("starts", 1)?,
                ends: self.integers("ends", 2)?,
                axes: self.integers("axes", 3)?,
                steps: self.integers("steps", 4)?,
            },
            "Gather" => self.gather()?,
            "Split" => return self.split().map(Some),
            "Concat" => Movement::Concat { axis: self.attribute("axis", Attr::int)? },
            "Pad" if self.attribute("mode", Attr::text)? != "constant" => {
                return Err(Reason::new("its attribute `mode` is not `constant`"));
            }
            "Pad" => Movement::Pad { pads: self.integers("pads", 1)? },
            _ => return Ok(None),
        };
        let mut operands = vec![self.input(0)?];
        match movement {
            Movement::Pad { .. } => operands.push(self.number("value", 2, 0.0)?),
            Movement::Concat { .. } => {
                for slot in 1..self.node.inputs().len() {
                    operands.push(self.input(slot)?);
                }
            }
            _ => {}
        }
        Ok(Some(vec![self.circuit.push(Term::Move(movement, operands))]))
    }

    fn gather(&mut self) -> Result<Movement, Reason> {
        let is_scalar =
            self.node.input(1).and_then(|it| it.constant()).is_some_and(|it| it.dims().is_empty());
        if is_scalar
            && let Integers::Fixed(indices) = self.integers("indices", 1)?
            && let [index] = indices[..]
        {
            return Ok(Movement::Gather { axis: self.attribute("axis", Attr::int)?, index });
        }
        Err(Reason::new("its indices are not one constant scalar"))
    }

    fn split(&mut self) -> Result<Vec<TermId>, Reason> {
        let x = self.input(0)?;
        let axis = self.attribute("axis", Attr::int)?;
        let lengths = self.integers("split", 1)?;
        let parts = self.node.outputs().len();
        let count = self.attribute("num_outputs", Attr::int).ok();
        if count.is_some_and(|count| count != parts as i64) {
            return Err(Reason::new("its attribute `num_outputs` is not the number of its outputs"));
        }
        if count.is_some() && self.node.input(1).is_some() {
            return Err(Reason::new("it has both `num_outputs` and `split`"));
        }
        let is_even = count.is_none();
        let part = |part| Movement::Split { axis, lengths: lengths.clone(), part, parts, is_even };
        Ok((0..parts).map(|index| self.circuit.push(Term::Move(part(index), vec![x]))).collect())
    }

    /// A list that older opsets have in the attribute `name`, and newer ones in an input. It is empty if left out.
    pub(super) fn integers(&mut self, name: &'static str, slot: usize) -> Result<Integers, Reason> {
        let Some(value) = self.node.input(slot) else {
            return Ok(Integers::Fixed(self.list(name)?.unwrap_or_default()));
        };
        self.slots_read = self.slots_read.max(slot + 1);
        let elem = value.ty().elem();
        if !matches!(elem, ElemType::I32 | ElemType::I64) {
            return Err(Reason::new(format!("its `{name}` are not known to be integers")));
        }
        let constant = value.constant().and_then(|tensor| match elem {
            ElemType::I32 => Some(tensor.to_vec::<i32>()?.into_iter().map(i64::from).collect()),
            _ => tensor.to_vec::<i64>(),
        });
        if let Some(integers) = constant {
            return Ok(Integers::Fixed(integers));
        }
        let Source::Port(port) = (self.operand)(slot) else {
            return Err(Reason::new(format!("its `{name}` are computed as f32")));
        };
        self.circuit.integer_ports.push(port);
        Ok(Integers::Port(port))
    }

    fn list(&mut self, name: &'static str) -> Result<Option<Vec<i64>>, Reason> {
        self.node.attr(name).map(|_| self.attribute(name, Attr::ints).map(<[i64]>::to_vec)).transpose()
    }
}
