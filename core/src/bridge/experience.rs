//! What the search has learnt of which lowerings and patterns fail.
//!
//! A model repeats its layers, and most lowerings fail for most backends. So one that has failed for two nodes
//! of a *sort*, and has never worked for it, is not tried for the rest. That is what keeps bridging cheap.

use std::hash::{BuildHasher, Hash, Hasher};

use hashbrown::HashMap;

use super::detached::Detached;
use super::emit::Emitter;
use crate::graph::{Attr, Attribute, ElemType, NodeView, Tensor, ValueId};

/// A sort leaves out the numbers in weights, and a backend may go by anything. So one failure proves too little.
const MAX_FAILURES: u8 = 2;

/// A hash of what lowerings look at: the operator, its attributes and its operands.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Sort(u64);

#[derive(Default)]
pub(super) struct Experience(HashMap<Sort, Record>);

/// How the lowerings or patterns for one sort have fared, by their positions. Later ones are always tried.
#[derive(Clone, Copy, Default)]
pub(super) struct Record {
    failures: [u8; 32],
    has_worked: [bool; 32],
}

impl Experience {
    /// The part of `sort` that comes up in some `context`.
    pub(super) fn narrow(&self, sort: Sort, context: impl Hash) -> Sort {
        Sort(self.0.hasher().hash_one((sort, context)))
    }

    pub(super) fn of(&self, sort: Sort) -> Record {
        self.0.get(&sort).copied().unwrap_or_default()
    }

    pub(super) fn note(&mut self, sort: Sort, position: usize, has_worked: bool) {
        let record = self.0.entry(sort).or_default();
        if let Some(failures) = record.failures.get_mut(position) {
            *failures = failures.saturating_add(u8::from(!has_worked));
            record.has_worked[position] |= has_worked;
        }
    }
}

impl Record {
    pub(super) fn is_hopeless(&self, position: usize) -> bool {
        self.failures.get(position) >= Some(&MAX_FAILURES) && !self.has_worked[position]
    }
}

impl Emitter<'_> {
    pub(super) fn sort(&mut self, node: &Detached) -> Sort {
        let mut hasher = self.experience.0.hasher().build_hasher();
        (&node.op, node.needed, self.precision as u8).hash(&mut hasher);
        hash_attributes(&node.attributes, &mut hasher);
        for &slot in &node.inputs {
            slot.is_some().hash(&mut hasher);
            if let Some(operand) = slot {
                self.hash_operand(operand, &mut hasher);
            }
        }
        Sort(hasher.finish())
    }

    /// The sort of a path that patterns may follow: from a refused node to `node`, whose operands have these
    /// sorts. It looks one node further back than the path starts.
    pub(super) fn sort_of_path(&self, node: NodeView<'_>, operands: impl Iterator<Item = Sort>) -> Sort {
        let mut hasher = self.experience.0.hasher().build_hasher();
        (node.op(), self.needs.of_results(node).given(self.outputs) as u8).hash(&mut hasher);
        hash_attributes(node.attributes(), &mut hasher);
        for (value, sort) in node.reads().zip(operands) {
            let producer = value.producer().map(NodeView::op);
            (sort, value.fact_id(), producer, self.uses[value.id()] == 1).hash(&mut hasher);
            value.constant().map(lone_element).hash(&mut hasher);
        }
        Sort(hasher.finish())
    }

    fn hash_operand(&mut self, operand: ValueId, hasher: &mut impl Hasher) {
        let value = self.value(operand);
        value.fact_id().hash(hasher);
        if let Some(tensor) = value.constant() {
            lone_element(tensor).hash(hasher);
            // A long list of indices is a sort of its own.
            let is_list = value.ty().elem() == ElemType::I64 && value.elements().is_none();
            is_list.then_some(operand).hash(hasher);
            return;
        }
        value.producer().map(|node| node.op()).hash(hasher);
        for stand_in in self.stand_ins(operand) {
            self.value(stand_in).fact_id().hash(hasher);
        }
        if value.ty().elem() == ElemType::I64 {
            self.range(operand).fits_i32().hash(hasher);
        }
        self.evaluated(operand).is_some().hash(hasher);
    }
}

fn hash_attributes(attributes: &[Attribute], hasher: &mut impl Hasher) {
    for attribute in attributes {
        attribute.name().hash(hasher);
        match attribute.value() {
            Attr::Int(int) => int.hash(hasher),
            Attr::Ints(ints) => ints.hash(hasher),
            Attr::Float(float) => float.to_bits().hash(hasher),
            Attr::String(text) => text.hash(hasher),
            _ => {}
        }
    }
}

/// A lone number is a setting, such as an exponent, and not a weight.
fn lone_element(tensor: &Tensor) -> Option<&[u8]> {
    let is_lone = tensor.dims().iter().all(|&length| length == 1);
    is_lone.then(|| tensor.bytes())?.map(|bytes| &bytes[..])
}
