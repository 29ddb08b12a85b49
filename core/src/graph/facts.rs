//! What inference reads and sets.

use std::sync::Arc;

use super::{Dim, Graph, Id, NodeId, Op, Type, ValueId};

/// What is known of a value.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Fact {
    pub(crate) ty: Type,
    /// See [`ValueView::elements`](super::ValueView::elements).
    pub(crate) elements: Option<Arc<[Dim]>>,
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

    /// The distinct operators, in the order of [`Self::op_position`].
    pub(crate) fn distinct_ops(&self) -> impl Iterator<Item = &Op> {
        self.ops.items().iter()
    }

    #[inline]
    pub(crate) fn op_position(&self, node: NodeId) -> usize {
        self.nodes[node].op.index()
    }
}
