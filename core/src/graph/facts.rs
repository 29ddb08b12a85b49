//! What inference reads and sets.

use std::sync::Arc;

use super::{Dim, ElementsId, Graph, Id, Op, Type, TypeId, ValueId};

/// What is known of a value.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Fact {
    pub(crate) ty: Type,
    /// See [`ValueView::elements`](super::ValueView::elements).
    pub(crate) elements: Option<Arc<[Dim]>>,
}

/// Stands for a [`Fact`] within one graph. Two values have the same exactly if their types and elements are equal.
#[derive(Clone, Copy, Hash)]
pub(crate) struct FactId(pub(super) TypeId, pub(super) Option<ElementsId>);

impl FactId {
    #[inline]
    pub(crate) fn bits(self) -> u64 {
        (self.0.index() as u64) << 32 | self.1.map_or(0, |elements| elements.index() as u64 + 1)
    }
}

impl From<Type> for Fact {
    fn from(ty: Type) -> Self {
        Self { ty, elements: None }
    }
}

impl Fact {
    pub(crate) fn map_dims(&self, change: &mut impl FnMut(&Dim) -> Dim) -> Self {
        let elements = self.elements.as_ref().map(|elements| elements.iter().map(&mut *change).collect());
        Self { ty: self.ty.map_dims(change), elements }
    }
}

impl Graph {
    #[inline]
    pub(crate) fn fact(&self, value: ValueId) -> Fact {
        let data = &self.values[value];
        Fact { ty: self.types[data.ty].clone(), elements: data.elements.map(|id| self.elements[id].clone()) }
    }

    #[inline]
    pub(crate) fn set_fact(&mut self, value: ValueId, fact: Fact) {
        self.set_type(value, fact.ty);
        self.values[value].elements =
            fact.elements.map(|elements| self.elements.intern(&elements, |list| list));
    }

    #[inline]
    pub(crate) fn set_fact_id(&mut self, value: ValueId, FactId(ty, elements): FactId) {
        self.values[value].ty = ty;
        self.values[value].elements = elements;
    }

    /// The distinct operators, in the order of their [ids](super::NodeView::op_id).
    pub(crate) fn distinct_ops(&self) -> impl Iterator<Item = &Op> {
        self.ops.items().iter()
    }
}
