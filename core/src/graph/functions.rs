//! The operators that a model defines, and their call graph.

use std::collections::{BTreeSet, HashSet};
use std::iter;

use bytes::Bytes;
use hashbrown::HashMap;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, IntoNeighbors, Reversed};

use super::{Attr, Attribute, Graph, Model, NodeView, Op};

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
    /// A vertex for each position in `list`, and an edge from caller to callee for each call.
    pub(crate) calls: DiGraph<(), ()>,
    positions: HashMap<Op, usize>,
}

impl Functions {
    pub(crate) fn new(list: Vec<Function>, records: Vec<Bytes>) -> Self {
        let positions = list.iter().map(|function| function.op.clone()).zip(0..).collect();
        let mut calls = DiGraph::new();
        let vertices: Vec<_> = list.iter().map(|_| calls.add_node(())).collect();
        let unlinked = Self { list, records, positions, calls: DiGraph::new() };
        for (Function { graph, defaults, .. }, &caller) in unlinked.list.iter().zip(&vertices) {
            let graphs = defaults.iter().flat_map(|default| default.value().graphs()).chain([graph]);
            for callee in unlinked.callees(graphs.flat_map(Graph::nodes)) {
                calls.add_edge(caller, vertices[callee], ());
            }
        }
        Self { calls, ..unlinked }
    }

    pub(crate) fn get(&self, op: &Op) -> Option<&Function> {
        Some(&self.list[*self.positions.get(op)?])
    }

    /// The position of the function for each call among `nodes` and in their bodies.
    pub(crate) fn callees<'g>(
        &self,
        nodes: impl Iterator<Item = NodeView<'g>>,
    ) -> impl Iterator<Item = usize> {
        let nodes = nodes.flat_map(|node| iter::once(node).chain(node.inner_nodes()));
        nodes.filter_map(|node| self.positions.get(node.op()).copied())
    }

    /// The positions of those that `nodes` call: directly, in bodies, or through one another.
    pub(crate) fn called_by<'g>(&self, nodes: impl IntoIterator<Item = NodeView<'g>>) -> BTreeSet<usize> {
        if self.list.is_empty() {
            BTreeSet::new()
        } else {
            reach(&self.calls, self.callees(nodes.into_iter()))
        }
    }

    /// Only those that `graph` needs.
    pub(super) fn needed_by(&self, graph: &Graph) -> Self {
        let called = self.called_by(graph.nodes());
        let list = called.iter().map(|&position| self.list[position].clone()).collect();
        Self::new(list, called.iter().filter_map(|&position| self.records.get(position)).cloned().collect())
    }
}

/// The positions that paths in `calls` lead to from `starts`, those included.
fn reach(
    calls: impl IntoNeighbors<NodeId = NodeIndex>,
    starts: impl Iterator<Item = usize>,
) -> BTreeSet<usize> {
    // A hash set, since a search for each node of a model must not cost a table of all functions.
    let mut search = Dfs::from_parts(starts.map(NodeIndex::new).collect(), HashSet::new());
    iter::from_fn(|| search.next(calls)).map(NodeIndex::index).collect()
}

impl Model {
    /// The functions for which `test` holds, and those that call one of them, directly or not.
    #[doc(hidden)]
    pub fn functions_reaching(&self, test: impl Fn(&Function) -> bool) -> Vec<&Function> {
        let Functions { list, calls, .. } = &*self.functions;
        let found = (0..list.len()).filter(|&position| test(&list[position]));
        reach(Reversed(calls), found).into_iter().map(|position| &list[position]).collect()
    }
}

impl Graph {
    /// Replaces a function's references to attributes with what a call gives, in bodies too.
    pub(crate) fn bind_attributes<'a>(&mut self, given: &impl Fn(&str) -> Option<&'a Attr>) {
        for attribute in self.attributes.iter_mut() {
            let Attr::Reference(name) = &attribute.value else {
                attribute.value.graphs_mut().iter_mut().for_each(|body| body.bind_attributes(given));
                continue;
            };
            match given(name) {
                None => attribute.name = "".into(),
                // The node has no slots for what such a body captures.
                Some(value) if !value.graphs().is_empty() => attribute.value = Attr::Opaque,
                Some(value) => attribute.value = value.clone(),
            }
        }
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

    #[test]
    fn callers_are_found_through_bodies_and_cycles() {
        let model: Model = "g (x) => (x) {}
            local:Outer (x) => (y) { y = If(x) <then_branch = t () => (t) { t = local:Middle(x) }> }
            local:Middle (x) => (y) { a = local:Inner(x) y = local:Outer(a) }
            local:Inner (x) => (y) { y = local:Leaf(x) }
            local:Leaf (x) => (y) { y = Neg(x) }"
            .parse()
            .unwrap();
        let callers = model.functions_reaching(|function| function.op.name() == "Inner");
        let names: Vec<_> = callers.iter().map(|function| function.op.name()).collect();
        assert_eq!(names, ["Outer", "Middle", "Inner"]);
    }
}
