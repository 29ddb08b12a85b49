//! A case that grows by one node at a time, with operands that suit each operator.

use fastrand::Rng;

use super::case::{Case, Fill, M, N, Node, Value, resolve};
use super::templates::{CHANNELS, Domain, Form, LAST, MOST_AXES, Operand};

/// Lengths on both sides of the usual vector widths.
const LONG: [i64; 4] = [8, 17, 33, 70];

pub(super) struct CaseBuilder {
    rng: Rng,
    case: Case,
    /// See [`Case::shapes`].
    shapes: Vec<Option<Vec<i64>>>,
    /// A length that new inputs often have: zero, or a dynamic one.
    special: Option<i64>,
}

impl CaseBuilder {
    pub(super) fn new(mut rng: Rng) -> Self {
        let case = Case { runs: vec![[1, 1]], seed: rng.u64(..), ..Case::default() };
        Self { rng, case, shapes: Vec::new(), special: None }
    }

    pub(super) fn choose_runs(&mut self) {
        match self.rng.u8(..10) {
            0 => self.special = Some(0),
            1..5 => {
                self.special = Some(N);
                self.case.runs = vec![[3, 3], [self.rng.i64(4..20), 1], [self.rng.i64(0..2), 1]];
                self.rng.shuffle(&mut self.case.runs);
            }
            _ => {}
        }
    }

    pub(super) fn finish(mut self) -> Case {
        let results = self.case.nodes.iter().flat_map(|node| &node.results);
        self.case.outputs = results.copied().filter(|_| self.rng.u8(..6) == 0).collect();
        self.case.keep_alive();
        self.rng.shuffle(&mut self.case.outputs);
        self.case
    }

    /// Adds one of `forms`, usually on a value that is already there.
    pub(super) fn grow(&mut self, forms: &[Form]) {
        let count = self.shapes.len();
        let data = if self.rng.bool() { count.checked_sub(1) } else { self.rng.choice(0..count) };
        let fitting = forms.iter().filter(|&&form| data.is_some_and(|data| self.fits(form, data)));
        let fitting: Vec<_> = fitting.collect();
        if let Some(&form) = self.rng.choice(fitting) {
            self.apply(form, data);
        } else if let Some(&form) = self.rng.choice(forms) {
            let data = self.existing(|builder, value| builder.fits(form, value));
            self.apply(form, data);
        }
    }

    fn existing(&mut self, suits: impl Fn(&Self, usize) -> bool) -> Option<usize> {
        let suitable: Vec<_> = (0..self.shapes.len()).filter(|&value| suits(self, value)).collect();
        self.rng.choice(suitable)
    }

    pub(super) fn fits(&self, Form { template, rank, .. }: Form, value: usize) -> bool {
        let in_domain = matches!(
            (template.domain, &self.case.values[value]),
            (Domain::Any, _) | (Domain::Input, Value::Input(..)) | (_, Value::Input(_, Fill::Positive))
        );
        let has_elements = |&length: &i64| self.case.runs.iter().all(|&run| resolve(length, run) > 0);
        let suits =
            |dims: &Vec<i64>| dims.len() == rank && dims.iter().skip(template.empty_axes).all(has_elements);
        in_domain && self.shapes[value].as_ref().is_some_and(suits)
    }

    /// Adds a node on `data`, or else on a new input, and gives its last result.
    pub(super) fn apply(&mut self, form: Form, data: Option<usize>) -> usize {
        let (template, data) = (form.template, data.unwrap_or_else(|| self.input(form)));
        let dims = self.shapes[data].clone().unwrap_or_default();
        let mut operands: Vec<_> =
            template.operands.iter().map(|&kind| self.operand(kind, data, &dims)).collect();
        if let Some(peer) = template.operands.iter().position(|&kind| kind == Operand::Peer)
            && self.rng.bool()
        {
            operands.swap(peer - 1, peer);
        }
        let results = (0..template.results).map(|_| self.case.add(Value::Computed)).collect();
        self.case.nodes.push(Node {
            op: form.op.into(),
            attributes: template.attributes.into(),
            operands,
            results,
        });
        let mut alive = self.case.clone();
        alive.keep_alive();
        self.shapes = alive.shapes();
        self.shapes.len() - 1
    }

    fn input(&mut self, Form { template, rank, .. }: Form) -> usize {
        let mut dims: Vec<_> = (0..rank).map(|_| self.rng.i64(1..6)).collect();
        if let Some(last) = dims.last_mut().filter(|_| self.rng.u8(..4) == 0) {
            *last = LONG[self.rng.usize(..LONG.len())];
        }
        if let Some((axis, special)) = self.rng.choice(0..rank.min(template.empty_axes)).zip(self.special) {
            dims[axis] = special;
        }
        let fill = if template.domain == Domain::PositiveInput { Fill::Positive } else { Fill::Signed };
        let input = self.case.add(Value::Input(dims.clone(), fill));
        self.shapes.push(Some(dims));
        input
    }

    fn operand(&mut self, kind: Operand, data: usize, dims: &[i64]) -> Option<usize> {
        let length = |&length: &i64| match length {
            CHANNELS => dims[1],
            LAST => dims[dims.len() - 1],
            fixed => fixed,
        };
        let value = match (kind, self.rng.u8(..6)) {
            (Operand::Omitted, _) => return None,
            (Operand::Data, _) | (Operand::Peer | Operand::Twin, 0) => return Some(data),
            (Operand::Peer | Operand::Twin, 1 | 2) => {
                let twin =
                    |builder: &Self, value| value != data && builder.shapes[value] == builder.shapes[data];
                match self.existing(twin) {
                    None => self.leaf(dims.into(), Fill::Signed),
                    twin => return twin,
                }
            }
            (Operand::Twin, _) => self.leaf(dims.into(), Fill::Signed),
            (Operand::Peer, _) => {
                let dims = self.crossing(dims);
                self.leaf(dims, Fill::Signed)
            }
            (Operand::Slope | Operand::Divisor, _) => {
                let dims = self.narrower(dims);
                self.leaf(dims, if kind == Operand::Slope { Fill::Small } else { Fill::Positive })
            }
            (Operand::Condition, _) => Value::Input(self.narrower(dims), Fill::Bool),
            (Operand::Weights(shape), _) => self.leaf(shape.iter().map(length).collect(), Fill::Small),
            (Operand::Variance, _) => self.leaf(vec![dims[1]], Fill::Positive),
            (Operand::Literal(ty, elements), _) => Value::Literal(ty.into(), elements.into()),
        };
        Some(self.case.add(value))
    }

    fn leaf(&mut self, dims: Vec<i64>, fill: Fill) -> Value {
        let odds = if fill == Fill::Signed { 2 } else { 12 };
        if dims.iter().any(|&length| length < 0) || self.rng.u8(..odds) == 0 {
            Value::Input(dims, fill)
        } else {
            Value::Constant(dims, fill)
        }
    }

    /// A shape that broadcasts to `dims`.
    fn narrower(&mut self, dims: &[i64]) -> Vec<i64> {
        let dropped = if self.rng.bool() { 0 } else { self.rng.usize(..=dims.len()) };
        dims[dropped..].iter().map(|&length| if self.rng.u8(..3) == 0 { 1 } else { length }).collect()
    }

    /// A shape that broadcasts with `dims`, and may be the larger of the two on some axes.
    fn crossing(&mut self, dims: &[i64]) -> Vec<i64> {
        let mut shape = self.narrower(dims);
        for (length, &other) in shape.iter_mut().rev().zip(dims.iter().rev()) {
            match other {
                1 if self.rng.bool() => *length = 3,
                N if self.rng.u8(..3) == 0 => *length = M,
                _ => {}
            }
        }
        if (dims.len()..MOST_AXES).contains(&shape.len()) && self.rng.u8(..4) == 0 {
            shape.insert(0, 2);
        }
        shape
    }
}
