//! The operators that a model defines, and which of them some nodes need.

use std::collections::BTreeSet;

use bytes::Bytes;
use hashbrown::HashMap;

use super::{Attribute, Graph, NodeView, Op};

/// An operator that the model itself defines.
#[derive(Clone, Debug)]
pub struct Function {
    /// The operator that calls it.
    pub op: Op,
    /// Its body, whose inputs and outputs are the call's, by position.
    pub graph: Graph,
    /// The values of the attributes that a call leaves out.
    pub defaults: Vec<Attribute>,
}

/// All functions of a model.
#[derive(Debug, Default)]
pub(crate) struct Functions {
    pub(crate) list: Vec<Function>,
    /// Each one's record in its file, or none if they were made here.
    pub(crate) records: Vec<Bytes>,
    positions: HashMap<Op, usize>,
}

impl Functions {
    pub(crate) fn new(list: Vec<Function>, records: Vec<Bytes>) -> Self {
        let positions = list.iter().map(|function| function.op.clone()).zip(0..).collect();
        Self { list, records, positions }
    }

    pub(crate) fn get(&self, op: &Op) -> Option<&Function> {
        Some(&self.list[*self.positions.get(op)?])
    }

    /// The positions of those that `nodes` call: directly, in bodies, or through one another.
    pub(crate) fn called_by<'g>(&'g self, nodes: impl IntoIterator<Item = NodeView<'g>>) -> BTreeSet<usize> {
        let mut called = BTreeSet::new();
        let mut waiting: Vec<_> = if self.list.is_empty() { Vec::new() } else { nodes.into_iter().collect() };
        while let Some(node) = waiting.pop() {
            waiting.extend(node.bodies().flat_map(|body| body.graph.nodes().flat_map(NodeView::leaves)));
            if let Some(&position) = self.positions.get(node.op())
                && called.insert(position)
            {
                let Function { graph, defaults, .. } = &self.list[position];
                let defaults = defaults.iter().flat_map(|default| default.value().graphs());
                waiting.extend(defaults.chain([graph]).flat_map(|graph| graph.nodes()));
            }
        }
        called
    }

    /// Only those that `graph` needs.
    pub(super) fn needed_by(&self, graph: &Graph) -> Self {
        let called = self.called_by(graph.nodes());
        let list = called.iter().map(|&position| self.list[position].clone()).collect();
        Self::new(list, called.iter().filter_map(|&position| self.records.get(position)).cloned().collect())
    }
}

#[cfg(test)]
mod tests {
    use crate::graph::Model;

    #[test]
    fn an_extract_has_only_the_functions_that_it_reaches() {
        let model: Model = "g (f32[2] x) => (z) { y = local:Outer(x) z = local:Other(y) }
            local:Inner (x) => (y) { y = Relu(x) }
            local:Other (x) => (y) { y = Neg(x) }
            local:Outer (x) => (y) { y = local:Inner(x) }"
            .parse()
            .unwrap();
        let first = model.graph().nodes().next().unwrap();
        let extract = model.extract(&[first.id()], &[first.output(0).unwrap().id()]).model;
        let names: Vec<_> = extract.functions().iter().map(|function| function.op.name()).collect();
        assert_eq!(names, ["Inner", "Outer"]);
    }
}
