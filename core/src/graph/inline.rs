//! Putting the nodes of a model's functions in the place of their calls, as a runtime does before it asks a provider.

use std::sync::Arc;

use hashbrown::HashSet;

use super::{Attr, Attribute, Function, Functions, Graph, Model, NewNode, NodeId, NodeView, Op, Type};
use super::{Table, ValueId, ValueView, contents};

/// For each value of a function, the value that stands for it in the caller. An omitted operand has none.
type Outer = Table<ValueId, Option<ValueId>>;

impl Model {
    /// Inlines each `wanted` call that [can be](can_inline), and drops the functions that are then unused. None
    /// may recurse.
    pub(crate) fn inline_calls(&mut self, wanted: &dyn Fn(NodeView<'_>) -> bool) {
        for function in &self.functions.needed_by(&self.graph).list {
            for (domain, version) in function.graph.opsets.iter() {
                self.graph.import(domain, version);
            }
        }
        self.graph.inline_calls(&self.functions, wanted);
        self.drop_unused_functions();
    }

    pub(crate) fn drop_unused_functions(&mut self) {
        if self.training.is_empty() {
            self.functions = self.functions.needed_by(&self.graph).into();
        }
    }
}

impl Graph {
    fn inline_calls(&mut self, functions: &Functions, wanted: &dyn Fn(NodeView<'_>) -> bool) {
        let mut waiting: Vec<_> = self.schedule.iter().rev().copied().collect();
        let mut schedule = Vec::new();
        while let Some(id) = waiting.pop() {
            let node = self.node(id);
            match functions.get(node.op()).filter(|function| wanted(node) && can_inline(node, function)) {
                Some(function) => waiting.extend(self.copy_function(id, function).into_iter().rev()),
                None => {
                    for body in self.bodies_mut(id) {
                        body.inline_calls(functions, wanted);
                    }
                    schedule.push(id);
                }
            }
        }
        self.set_schedule(schedule);
    }

    /// Adds unscheduled nodes that compute the results of `caller`, and returns them in running order.
    pub(crate) fn copy_function(
        &mut self,
        caller: NodeId,
        Function { graph: inner, defaults, .. }: &Function,
    ) -> Vec<NodeId> {
        let mut outer: Outer = inner.value_table(None);
        for (value, tensor) in inner.initializers().filter_map(|value| Some((value, value.constant()?))) {
            outer[value.id()] = Some(self.add_initializer(value.name(), tensor.clone()));
        }
        let call = self.node(caller);
        // The nodes and values of a partition have kept the names that they had outside it.
        let is_partition = call.op().is_partition();
        let prefix = if is_partition { String::new() } else { format!("{}/", call.label()) };
        let given = [call.attributes(), defaults].concat();
        for (input, operand) in inner.inputs().zip(call.inputs()) {
            outer[input.id()] = operand.map(ValueId::from);
        }
        // A node computes the result itself, unless its value has a name outside already.
        let mut passed_on = Vec::new();
        for (output, result) in inner.outputs().zip(call.outputs()) {
            let Some(result) = result.map(ValueId::from) else { continue };
            match outer[output.id()] {
                None => outer[output.id()] = Some(result),
                source => passed_on.push((source, result)),
            }
        }
        for value in inner.nodes().flat_map(NodeView::results) {
            let add = || self.add_value(&format!("{prefix}{}", value.name()), Type::Unknown);
            let copy = *outer[value.id()].get_or_insert_with(add);
            if let Some(ty) = inner.stated_types.get(value.name()) {
                let name = self.value(copy).name().into();
                Arc::make_mut(&mut self.stated_types).entry(name).or_insert_with(|| ty.clone());
            }
        }

        let mut copies = Vec::new();
        for node in inner.nodes() {
            let map = |slot: Option<ValueView<'_>>| outer[slot?.id()];
            let inputs: Vec<_> = node.inputs().map(map).collect();
            let captured: Vec<_> =
                node.bodies().flat_map(|body| body.captured()).map(Some).map(map).collect();
            let outputs: Vec<_> = node.outputs().map(map).collect();
            let attributes: Vec<_> = node.attributes().iter().filter_map(|it| bind(it, &given)).collect();
            let tensor = attributes.first().filter(|_| node.is_constant()).and_then(contents);
            if let (Some(tensor), [Some(result)]) = (tensor, &outputs[..]) {
                self.set_contents(*result, tensor);
            }
            let name = if is_partition { node.name().into() } else { format!("{prefix}{}", node.label()) };
            let mut copy = NewNode::new(node.op(), &inputs, &outputs).named(&name).with(attributes);
            if is_partition {
                copy.carried = node.carried().clone();
            }
            let copy = self.add_node(copy, &captured);
            self.nodes[copy].edited = true;
            copies.push(copy);
        }
        let identity = Op::new("", "Identity");
        for (source, result) in passed_on {
            copies.push(self.add_node(NewNode::new(&identity, &[source], &[Some(result)]), &[]));
        }
        for &copy in &copies {
            self.callers.insert(copy, caller);
            if let Some(home) = self.saved.home(caller) {
                self.saved.place(copy, home);
            }
        }
        copies
    }
}

/// Gives nothing for a reference to an attribute that is not `given`.
fn bind(attribute: &Attribute, given: &[Attribute]) -> Option<Attribute> {
    let Attr::Reference(name) = attribute.value() else { return Some(attribute.clone()) };
    let value = given.iter().find(|it| it.name() == name.as_str())?.value();
    Some(Attribute::new(attribute.name(), value.clone()))
}

/// Whether the nodes of `function` would mean the same in the place of `call`, with its bodies left as they are.
fn can_inline(call: NodeView<'_>, function: &Function) -> bool {
    let inner = &function.graph;
    let has_same_meaning =
        |node: NodeView<'_>| node.opset() == call.graph().opsets().version(node.op().domain());
    let is_plain = |it: &Attribute| it.value().graphs().is_empty() && !matches!(it.value(), Attr::Opaque);
    let is_reference = |it: &Attribute| matches!(it.value(), Attr::Reference(_));
    let in_bodies = inner.nodes().flat_map(NodeView::inner_nodes);
    let omitted = inner.inputs().enumerate().filter(|&(slot, _)| call.input(slot).is_none());
    let omitted: HashSet<_> = omitted.map(|(_, input)| input.id()).collect();
    let is_omitted = |value: ValueView<'_>| omitted.contains(&value.id());
    let captured = inner.nodes().flat_map(NodeView::bodies).flat_map(|body| body.captured());

    call.outputs().len() <= inner.outputs().len()
        && inner.initializers().next().is_none()
        && inner.with_bodies().flat_map(Graph::nodes).all(has_same_meaning)
        && call.attributes().iter().chain(&function.defaults).all(is_plain)
        && !in_bodies.flat_map(NodeView::attributes).any(is_reference)
        && !captured.chain(inner.outputs()).any(is_omitted)
}
