//! A node that is being rewritten, copied out so that the graph can grow meanwhile.

use super::Few;
use crate::graph::{Attr, Attribute, NodeView, Op, Type, ValueId, schema};

#[derive(Clone)]
pub(super) struct Detached {
    pub(super) op: Op,
    /// The version of the operator's domain.
    opset: Option<i64>,
    pub(super) inputs: Few<Option<ValueId>>,
    /// The type of each output slot.
    pub(super) results: Few<Type>,
    /// Whether each output slot is filled.
    pub(super) is_present: Few<bool>,
    /// How many of the leading outputs a replacement must give. Nothing reads the rest.
    pub(super) needed: usize,
    pub(super) attributes: Vec<Attribute>,
}

impl Detached {
    pub(super) fn new(node: NodeView<'_>, needed: usize) -> Self {
        Self {
            op: node.op().clone(),
            opset: node.opset(),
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

    /// As [`NodeView::attr_or_default`].
    pub(super) fn attr_or_default(&self, name: &str) -> Option<&Attr> {
        self.attr(name).or_else(|| schema::default(&self.op, self.opset?, name))
    }

    pub(super) fn int(&self, name: &str) -> Option<i64> {
        self.attr_or_default(name)?.int()
    }

    pub(super) fn float(&self, name: &str) -> Option<f64> {
        self.attr_or_default(name)?.float().map(f64::from)
    }

    /// A number that later opsets take as an input, and so give no default.
    pub(super) fn float_or(&self, name: &str, otherwise: f32) -> Option<f64> {
        self.attr_or_default(name).map_or(Some(otherwise), Attr::float).map(f64::from)
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.attr_or_default(name)?.text()
    }
}
