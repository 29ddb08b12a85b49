//! Preparing a graph, or a few of its nodes, to be put to a runtime as a question.

use std::mem::take;

use hashbrown::HashSet;

use super::extract::Copier;
use super::{Dim, ElemType, Extract, Graph, Model, NodeId, NodeView, Source, Tensor, ValueId, ValueView};

/// The most nodes that are followed back from an operand in search of constants.
const MOST_FOLLOWED: usize = 32;

impl Graph {
    /// `nodes`, which are in running order, as a runtime sees them once it has folded constants.
    ///
    /// Their other operands become inputs. A result becomes an output unless only these nodes read it.
    pub fn excerpt(&self, nodes: &[NodeId]) -> Self {
        let members: HashSet<_> = nodes.iter().copied().collect();
        let mut copier = Copier::of(self, std::iter::empty());
        for node in self.node_views(nodes) {
            for operand in node.reads() {
                copy_if_known(&mut copier, operand);
            }
            if !node.results().any(|result| copier.has(result)) {
                copier.node(node);
            }
        }
        let read: HashSet<_> = self.node_views(nodes).flat_map(NodeView::reads).map(ValueId::from).collect();
        let escapes = |value: &ValueView<'_>| {
            let is_read_outside = || value.readers().any(|reader| !members.contains(&reader.id()));
            !read.contains(&value.id()) || value.is_output() || is_read_outside()
        };
        let outputs = self.node_views(nodes).flat_map(NodeView::results).filter(escapes);
        copier.graph.outputs = outputs.map(|value| copier.read(value)).collect();
        copier.graph
    }

    fn name_nodes(&mut self, taken: &mut HashSet<String>) {
        for id in self.schedule.clone() {
            let label = self.node(id).label();
            let numbered = (taken.len()..).map(|number| format!("{label}_{number}"));
            let mut candidates = [label.to_owned()].into_iter().chain(numbered);
            let name = candidates.find(|name| !name.is_empty() && !taken.contains(name));
            let name = name.expect("some number is free");
            if name != self.node(id).name() {
                self.details[id].name = self.add_name(&name);
                self.nodes[id].edited = true;
            }
            taken.insert(name);
            if self.node(id).has_bodies() {
                for body in self.bodies_mut(id) {
                    body.name_nodes(taken);
                }
            }
        }
    }
}

impl Extract {
    /// Makes a constant of each input whose integers inference has found.
    pub(crate) fn fold_known_inputs(&mut self) {
        let graph = &mut self.model.graph;
        for (copy, original) in take(&mut graph.inputs).into_iter().zip(take(&mut self.inputs)) {
            if let Some(tensor) = known_integers(graph.value(copy)) {
                graph.sources[copy] = Source::Initializer;
                graph.store(copy, tensor);
            } else {
                graph.inputs.push(copy);
                self.inputs.push(original);
            }
        }
    }
}

impl Model {
    /// Gives each node a name that no other has, since a runtime tells of nodes only by their names.
    #[doc(hidden)]
    pub fn name_nodes(&mut self) {
        self.graph.name_nodes(&mut HashSet::new());
    }
}

/// Copies what makes `value` the same in every run, if anything does.
fn copy_if_known(copier: &mut Copier, value: ValueView<'_>) {
    if copier.has(value) || value.constant().is_some() {
        return;
    }
    if let Some(tensor) = known_integers(value) {
        copier.constant(value, tensor);
    } else if let Some(producer) = value.producer().filter(|_| is_known(value, &mut { MOST_FOLLOWED })) {
        for operand in producer.reads() {
            copy_if_known(copier, operand);
        }
        copier.node(producer);
    }
}

fn is_known(value: ValueView<'_>, steps_left: &mut usize) -> bool {
    if value.constant().is_some() || known_integers(value).is_some() {
        return true;
    }
    let Some((producer, left)) = value.producer().zip(steps_left.checked_sub(1)) else { return false };
    *steps_left = left;
    producer.reads().all(|operand| is_known(operand, steps_left))
}

pub(crate) fn known_integers(value: ValueView<'_>) -> Option<Tensor> {
    (value.ty().elem() == ElemType::I64).then_some(())?;
    let numbers: Vec<_> = value.elements()?.iter().map(Dim::fixed).collect::<Option<_>>()?;
    Some(Tensor::new(&value.ty().static_dims()?, &numbers))
}
