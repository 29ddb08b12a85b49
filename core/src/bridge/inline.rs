//! Lowering a node to the nodes of a small graph: a function of the model, or a backend's own lowering.

use super::detached::Detached;
use super::emit::Emitter;
use crate::graph::{Attr, Attribute, Graph, ValueId, contents};

impl Emitter<'_> {
    pub(super) fn inline(
        &mut self,
        mut body: Graph,
        defaults: &[Attribute],
        detached: &Detached,
    ) -> Option<Vec<ValueId>> {
        let default =
            |name: &str| defaults.iter().find(|default| default.name() == name).map(Attribute::value);
        body.bind_attributes(&|name| detached.attr(name).or_else(|| default(name)));
        let mut values = body.value_table(None);
        for (input, &operand) in body.inputs().zip(&detached.inputs) {
            values[input.id()] = operand;
        }
        for constant in body.all_values() {
            if let Some(tensor) = constant.constant() {
                tensor.bytes()?;
                values[constant.id()] = Some(self.constant(tensor.clone()));
            }
        }
        let is_function = self.analysis.functions.get(&detached.op).is_some();
        let needs = self.analysis.needs_of_callee(&body);
        for node in body.nodes().filter(|node| !node.results().all(|value| value.constant().is_some())) {
            // A function's operators mean what its own imports say. A backend writes for the graph's.
            let version = self.graph.opsets().version(node.op().domain())?;
            if node.has_bodies() || (is_function && node.opset() != Some(version)) {
                return None;
            }
            let attributes = node.attributes().iter().filter(|attribute| !attribute.name().is_empty());
            let attributes: Vec<_> =
                attributes.map(|a| Attribute::new(a.name(), a.value().clone())).collect();
            let is_unreadable = |attribute: &Attribute| match attribute.value() {
                // A plugin could not pass on such a tensor's contents, and a linked backend fares alike.
                Attr::Tensor(tensor) => !is_function && tensor.bytes().is_none(),
                value => matches!(value, Attr::Opaque),
            };
            if attributes.iter().any(is_unreadable) {
                return None;
            }
            let results = match (node.is_constant(), attributes.iter().find_map(contents)) {
                (true, tensor) => vec![self.constant(tensor.filter(|tensor| tensor.bytes().is_some())?)],
                // An omitted output can change what an operator computes, and new nodes have no gaps.
                _ if node.outputs().any(|slot| slot.is_none()) => return None,
                _ => {
                    let inputs: Vec<_> = node.inputs().map(|slot| values[slot?.id()]).collect();
                    let precision = needs.of_results(node).given(self.precision);
                    let add = |emitter: &mut Self| {
                        emitter.node(node.op(), &inputs, attributes, node.outputs().len())
                    };
                    self.with_precision(precision, add)?.into_vec()
                }
            };
            for (inner, outer) in node.results().zip(results) {
                values[inner.id()] = Some(outer);
            }
        }
        body.outputs().map(|output| values[output.id()]).collect()
    }
}
