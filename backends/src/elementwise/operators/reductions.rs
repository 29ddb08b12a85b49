//! The operators that reduce rows, which are a tensor's last axes.

use subgraft::Reason;
use subgraft::graph::Attr;

use super::Translator;
use crate::elementwise::circuit::{Term, TermId};
use crate::elementwise::function::Function::*;
use crate::elementwise::function::Reduction;
use crate::elementwise::movement::{Fit, Integers, Movement};

impl Translator<'_, '_> {
    /// The results of the operator `name`, if it is of this family.
    pub(super) fn reduction(&mut self, name: &str) -> Result<Option<Vec<TermId>>, Reason> {
        let result = match name {
            "ReduceSum" => self.reduce(Reduction::Sum)?,
            "ReduceMean" => self.reduce(Reduction::Mean)?,
            "ReduceMax" => self.reduce(Reduction::Max)?,
            "ReduceSumSquare" => self.reduce(Reduction::SumSquare)?,
            "ReduceL2" => self.reduce(Reduction::SumSquare).map(|sum| self.circuit.unary(Sqrt, sum))?,
            "Softmax" | "LogSoftmax" => self.softmax(name == "LogSoftmax")?,
            "LayerNormalization" => return self.layer_normalization(true).map(Some),
            "RMSNormalization" | "SimplifiedLayerNormalization" => self.layer_normalization(false)?[0],
            "InstanceNormalization" => self.instance_normalization()?,
            _ => return Ok(None),
        };
        Ok(Some(vec![result]))
    }

    fn reduce(&mut self, reduction: Reduction) -> Result<TermId, Reason> {
        let x = self.input(0)?;
        let keeps_axes = self.attribute("keepdims", Attr::int)? != 0;
        let Integers::Fixed(axes) = self.integers("axes", 1)? else {
            return Err(Reason::new("its axes are not constant"));
        };
        if self.flag("noop_with_empty_axes") && axes.is_empty() {
            return Err(Reason::new("it reduces no axis"));
        }
        let from = if axes.is_empty() { 0 } else { self.first_of_last(&axes)? };
        Ok(self.circuit.reduce(reduction, x, from, keeps_axes))
    }

    /// The first of `axes`, counted from the end, if they are the last ones of the input.
    fn first_of_last(&self, axes: &[i64]) -> Result<i64, Reason> {
        let rank = self.rank().unwrap_or(0) as i64;
        let from = -(axes.len() as i64);
        let is_listed = |axis| axes.contains(&axis) || (rank + axis >= 0 && axes.contains(&(rank + axis)));
        (from..0)
            .all(is_listed)
            .then_some(from)
            .ok_or_else(|| Reason::new("its axes are not known to be the last"))
    }

    fn softmax(&mut self, is_logarithmic: bool) -> Result<TermId, Reason> {
        let x = self.input(0)?;
        let axis = self.attribute("axis", Attr::int)?;
        // Before opset 13, it spans all axes from that one on.
        let from = if self.node.opset().is_some_and(|opset| opset < 13) {
            axis
        } else {
            self.first_of_last(&[axis])?
        };
        let circuit = &mut *self.circuit;
        let peak = circuit.reduce(Reduction::Peak, x, from, true);
        let weights = circuit.binary(DecayFrom, x, peak);
        let total = circuit.reduce(Reduction::Sum, weights, from, true);
        if is_logarithmic {
            let shifted = circuit.binary(Sub, x, peak);
            let logarithm = circuit.unary(Log, total);
            return Ok(circuit.binary(Sub, shifted, logarithm));
        }
        let factor = circuit.unary(Reciprocal, total);
        Ok(circuit.binary(Mul, weights, factor))
    }

    fn layer_normalization(&mut self, is_centred: bool) -> Result<Vec<TermId>, Reason> {
        if self.attribute("stash_type", Attr::int).is_ok_and(|elem| elem != 1) {
            return Err(Reason::new("its attribute `stash_type` is not f32"));
        }
        let from = self.attribute("axis", Attr::int)?;
        let mut results = self.normalize(from, is_centred)?;
        let scale = self.input(1).map(|it| self.fitting(it, Fit::Within, results[0]))?;
        results[0] = self.circuit.binary(Mul, results[0], scale);
        if is_centred && self.node.input(2).is_some() {
            let bias = self.input(2).map(|it| self.fitting(it, Fit::Within, results[0]))?;
            results[0] = self.circuit.binary(Add, results[0], bias);
        }
        Ok(results)
    }

    fn instance_normalization(&mut self) -> Result<TermId, Reason> {
        let rank =
            self.rank().filter(|&rank| rank > 2).ok_or_else(|| Reason::new("its rank is not known"))?;
        let mut result = self.normalize(2, true)?[0];
        for (slot, function) in [(1, Mul), (2, Add)] {
            let axes = Integers::Fixed((1..rank as i64 - 1).collect());
            let weights = self.input(slot).map(|it| self.fitting(it, Fit::PerChannel, result))?;
            let weights = self.circuit.push(Term::Move(Movement::Unsqueeze { axes }, vec![weights]));
            result = self.circuit.binary(function, result, weights);
        }
        Ok(result)
    }

    /// The normalized input, its mean and its inverse deviation. Centring comes before squaring, so that a large
    /// mean does not swamp the variance.
    fn normalize(&mut self, from: i64, is_centred: bool) -> Result<Vec<TermId>, Reason> {
        let x = self.input(0)?;
        let epsilon = self.float("epsilon")?;
        let circuit = &mut *self.circuit;
        let mean = circuit.reduce(Reduction::Mean, x, from, true);
        let centred = if is_centred { circuit.binary(Sub, x, mean) } else { x };
        let variance = circuit.reduce(Reduction::MeanSquare, centred, from, true);
        let factor = circuit.chain(variance, &[(Add, epsilon), (Sqrt, 0.0), (Reciprocal, 0.0)]);
        Ok(vec![circuit.binary(Mul, centred, factor), mean, factor])
    }
}
