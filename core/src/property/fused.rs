//! The node that replaces a subgraph.

use crate::graph::{Attr, Attribute, Op};

/// The node that replaces a subgraph. The wiring hooks give it its operands and results.
#[derive(Clone, Debug)]
pub struct FusedNode {
    #[doc(hidden)]
    pub operator: Option<Box<Operator>>,
    #[doc(hidden)]
    pub attributes: Vec<Attribute>,
}

#[derive(Clone, Debug)]
pub struct Operator {
    pub op: Op,
    pub opset: i64,
    pub ports: usize,
}

impl FusedNode {
    /// A node that runs the subgraph. In ONNX it calls a function in the domain `subgraft.<backend>`.
    pub fn call() -> Self {
        Self { operator: None, attributes: Vec::new() }
    }

    /// A node of another operator, such as `com.microsoft:FusedConv`, with `ports` outputs.
    ///
    /// If the model does not import the operator's domain yet, it gets it at version `opset`.
    pub fn operator(op: impl Into<Op>, opset: i64, ports: usize) -> Self {
        Self { operator: Some(Box::new(Operator { op: op.into(), opset, ports })), attributes: Vec::new() }
    }

    /// Sets an attribute.
    pub fn with(mut self, name: &str, value: impl Into<Attr>) -> Self {
        self.set(Attribute::new(name, value));
        self
    }

    #[doc(hidden)]
    pub fn set(&mut self, attribute: Attribute) {
        self.attributes.retain(|old| old.name() != attribute.name());
        self.attributes.push(attribute);
    }
}
