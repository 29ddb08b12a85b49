//! The node that a rule lowers, copied out so that the graph can grow meanwhile.

use super::Few;
use crate::graph::{Attr, Attribute, NodeView, Op, Type, ValueId};

#[derive(Clone)]
pub(super) struct Site {
    pub(super) op: Op,
    pub(super) inputs: Few<Option<ValueId>>,
    /// The type of each output slot.
    pub(super) results: Few<Type>,
    /// Whether each output slot is filled.
    pub(super) is_present: Few<bool>,
    /// How many of the leading outputs a replacement must give. Nothing reads the rest.
    pub(super) needed: usize,
    pub(super) attributes: Vec<Attribute>,
}

impl Site {
    pub(super) fn new(node: NodeView<'_>, needed: usize) -> Self {
        Self {
            op: node.op().clone(),
            inputs: node.inputs().map(|slot| slot.map(ValueId::from)).collect(),
            results: node
                .outputs()
                .map(|slot| slot.map_or(Type::Unknown, |value| value.ty().clone()))
                .collect(),
            is_present: node.outputs().map(|slot| slot.is_some()).collect(),
            needed,
            attributes: node.attributes().to_vec(),
        }
    }

    pub(super) fn input(&self, slot: usize) -> Option<ValueId> {
        *self.inputs.get(slot)?
    }

    pub(super) fn attr(&self, name: &str) -> Option<&Attr> {
        self.attributes.iter().find(|attribute| attribute.name() == name).map(Attribute::value)
    }

    /// The integer attribute `name`, or `default` if it is absent. One of another kind gives none.
    pub(super) fn int(&self, name: &str, default: i64) -> Option<i64> {
        self.attr(name).map_or(Some(default), Attr::int)
    }

    pub(super) fn float(&self, name: &str, default: f32) -> Option<f64> {
        self.attr(name).map_or(Some(default), Attr::float).map(f64::from)
    }

    pub(super) fn text<'s>(&'s self, name: &str, default: &'s str) -> Option<&'s str> {
        self.attr(name).map_or(Some(default), Attr::text)
    }
}
