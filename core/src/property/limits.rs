//! What every partition must satisfy.

use crate::graph::{ElemType, Op, ValueView};

/// What every partition must satisfy. By default, nothing.
///
/// A subgraph over a maximum is cut into pieces, nodes are given back until its boundary is allowed, and
/// one that is too small or not worth it is given up. Sizes come from [`Sizes`](crate::infer::Sizes).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    /// The fewest nodes.
    pub min_nodes: Option<usize>,
    /// The most nodes.
    pub max_nodes: Option<usize>,
    /// The most input ports, constants aside.
    pub max_inputs: Option<usize>,
    /// The most output ports.
    pub max_outputs: Option<usize>,
    /// The most bytes of weights, inputs, and results that are live at once.
    pub max_memory: Option<u64>,
    /// The most partitions in the model. Those with the most arithmetic are kept.
    pub max_partitions: Option<usize>,
    /// The element types that may cross a boundary, constants aside.
    pub boundary_types: Option<Vec<ElemType>>,
    /// Whether only tensors of static shape may cross a boundary.
    pub static_boundary: bool,
    /// Operators that do no work, so that a partition of nothing else is given up.
    pub no_ops: Vec<Op>,
    /// The rates by which a partition must save more time than it costs.
    pub gain: Option<Gain>,
}

/// The rates from which the time saved and spent by a partition are estimated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gain {
    /// Arithmetic operations a second on the host.
    pub host_ops_per_second: f64,
    /// Arithmetic operations a second on the backend.
    pub backend_ops_per_second: f64,
    /// The fixed cost of one call, in seconds.
    pub launch_seconds: f64,
    /// Bytes a second across the boundary, either way.
    pub transfer_bytes_per_second: f64,
}

/// One field of [`Limits`], by the sort of value that it takes.
pub enum LimitField<'a> {
    /// A number that a partition must reach.
    Least(&'a mut Option<usize>),
    /// A number that it must not pass.
    Most(&'a mut Option<usize>),
    /// A size.
    Bytes(&'a mut Option<u64>),
    /// Element types.
    Types(&'a mut Option<Vec<ElemType>>),
    /// On or off.
    Flag(&'a mut bool),
    /// Operators.
    Ops(&'a mut Vec<Op>),
    /// Rates.
    Gain(&'a mut Option<Gain>),
}

impl Limits {
    /// Every field with its name. Capability files and Python are both read through this list.
    #[doc(hidden)]
    pub fn fields(&mut self) -> Vec<(&'static str, LimitField<'_>)> {
        vec![
            ("min_nodes", LimitField::Least(&mut self.min_nodes)),
            ("max_nodes", LimitField::Most(&mut self.max_nodes)),
            ("max_inputs", LimitField::Most(&mut self.max_inputs)),
            ("max_outputs", LimitField::Most(&mut self.max_outputs)),
            ("max_memory", LimitField::Bytes(&mut self.max_memory)),
            ("max_partitions", LimitField::Most(&mut self.max_partitions)),
            ("boundary_types", LimitField::Types(&mut self.boundary_types)),
            ("static_boundary", LimitField::Flag(&mut self.static_boundary)),
            ("no_ops", LimitField::Ops(&mut self.no_ops)),
            ("gain", LimitField::Gain(&mut self.gain)),
        ]
    }

    pub(crate) fn restricts_boundary(&self) -> bool {
        self.static_boundary || self.boundary_types.is_some()
    }

    /// Whether `value` may be a port. What is unknown is not allowed.
    pub(crate) fn may_cross(&self, value: ValueView<'_>) -> bool {
        let has_allowed_type =
            || self.boundary_types.as_ref().is_none_or(|types| types.contains(&value.ty().elem()));
        (has_allowed_type() && (!self.static_boundary || value.ty().is_static()))
            || value.constant().is_some()
    }
}
