//! The answers of the two connect hooks. The framework checks them before it changes anything.

use crate::graph::{Tensor, ValueId};

/// Collects where each output of a subgraph goes. Each must be wired exactly once.
#[derive(Debug, Default)]
pub struct OutputWiring {
    #[doc(hidden)]
    pub wires: Vec<(ValueId, OutputWire)>,
}

/// What stands in for one output of a subgraph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputWire {
    /// An output port of the fused node.
    Port(usize),
    /// A value from outside the subgraph.
    Forward(ValueId),
}

impl OutputWiring {
    /// Says that `port` of the fused node carries `value`. Ports may be left unused.
    pub fn connect(&mut self, value: impl Into<ValueId>, port: usize) {
        self.wires.push((value.into(), OutputWire::Port(port)));
    }

    /// Says that `value` always equals `outer`, which must not depend on the subgraph. If every output
    /// is forwarded, no fused node is left.
    pub fn forward(&mut self, value: impl Into<ValueId>, outer: impl Into<ValueId>) {
        self.wires.push((value.into(), OutputWire::Forward(outer.into())));
    }
}

/// Collects the operands of a fused node, in order. A [call](super::FusedNode::call) needs each of the
/// subgraph's inputs at least once.
#[derive(Debug, Default)]
pub struct InputWiring {
    #[doc(hidden)]
    pub wires: Vec<InputWire>,
}

/// One operand of a fused node.
#[derive(Clone, Debug)]
pub enum InputWire {
    /// An input of the subgraph.
    Value(ValueId),
    /// A new constant, with a hint for its name.
    Constant(Box<str>, Tensor),
    /// An optional operand that is left out.
    Omitted,
}

impl InputWiring {
    /// Appends an input of the subgraph. One value may be pushed several times.
    pub fn push(&mut self, value: impl Into<ValueId>) {
        self.wires.push(InputWire::Value(value.into()));
    }

    /// Appends a new constant. The name is made unique when the model is written.
    pub fn push_constant(&mut self, name: &str, tensor: Tensor) {
        self.wires.push(InputWire::Constant(name.into(), tensor));
    }

    /// Leaves an optional operand of an [operator](super::FusedNode::operator) out.
    pub fn skip(&mut self) {
        self.wires.push(InputWire::Omitted);
    }
}
