//! Adding to a graph, and setting what it holds. A pass edits the arenas, then sets the schedule once.

use bytes::Bytes;

use super::view::{INPUTS, OUTPUTS};
use super::{
    Attribute, FusionData, Graph, NodeData, NodeDetails, NodeId, Op, Opsets, Source, Span, Tensor, Type,
    ValueData, ValueId,
};

/// A node to add to a graph.
#[derive(Debug)]
pub struct NewNode<'a> {
    pub(crate) op: &'a Op,
    pub(crate) name: &'a str,
    pub(crate) inputs: &'a [Option<ValueId>],
    pub(crate) outputs: &'a [Option<ValueId>],
    pub(crate) attributes: Vec<Attribute>,
    pub(crate) carried: Bytes,
}

impl<'a> NewNode<'a> {
    /// An unnamed node with no attributes. `None` is an omitted optional slot.
    pub fn new(op: &'a Op, inputs: &'a [Option<ValueId>], outputs: &'a [Option<ValueId>]) -> Self {
        Self { op, name: "", inputs, outputs, attributes: Vec::new(), carried: Bytes::new() }
    }

    /// Names the node.
    pub fn named(self, name: &'a str) -> Self {
        Self { name, ..self }
    }

    /// Sets the node's attributes.
    pub fn with(self, attributes: Vec<Attribute>) -> Self {
        Self { attributes, ..self }
    }
}

/// What a new fused node stands for. See [`Fusion`](super::Fusion).
pub(crate) struct NewFusion<'a> {
    pub(crate) backend: usize,
    pub(crate) members: &'a [NodeId],
    pub(crate) inputs: &'a [ValueId],
    pub(crate) outputs: &'a [ValueId],
    pub(crate) is_call: bool,
}

impl Graph {
    /// Adds a value whose name is only a hint. It counts as captured until something defines it.
    pub(crate) fn add_value(&mut self, hint: &str, ty: Type) -> ValueId {
        let name = self.add_name(hint);
        let ty = self.types.intern(&ty, Type::lengths);
        self.sources.push(Source::Capture);
        self.values.push(ValueData { name, generated: true, ty, tensor: None, elements: None })
    }

    pub(crate) fn add_initializer(&mut self, hint: &str, tensor: Tensor) -> ValueId {
        let value = self.add_value(hint, tensor.ty());
        self.sources[value] = Source::Initializer;
        self.store(value, tensor);
        value
    }

    /// Stores `tensor` in the model, as the contents of an initializer or as the default of an input.
    pub(crate) fn store(&mut self, value: ValueId, tensor: Tensor) {
        self.set_tensor(value, Some(tensor));
        self.initializers.push(value);
    }

    /// Adds an unscheduled node, which becomes the producer of its outputs. `captured` holds the outer
    /// value for each capture of each of its bodies.
    pub(crate) fn add_node(&mut self, node: NewNode<'_>, captured: &[Option<ValueId>]) -> NodeId {
        self.revision += 1;
        let mut bounds = [self.slots.len() as u32; 4];
        for (end, slots) in bounds[1..].iter_mut().zip([node.inputs, captured, node.outputs]) {
            self.slots.extend_from_slice(slots);
            *end = self.slots.len() as u32;
        }
        let op = self.ops.intern(node.op, |_| &[]);
        if self.schemas.get(op).is_none() {
            self.schemas.push(Default::default());
        }
        let has_bodies = node.attributes.iter().any(|attribute| !attribute.value.graphs().is_empty());
        let id = self.nodes.push(NodeData::new(op, node.op, bounds, has_bodies));
        let name = self.add_name(node.name);
        let attributes = Span::append(&mut self.attributes, node.attributes);
        self.details.push(NodeDetails { name, attributes, original: None });
        if !node.carried.is_empty() {
            self.records.set_last(id, node.carried);
        }
        node.outputs.iter().flatten().for_each(|&value| self.sources[value] = Source::Node(id));
        id
    }

    /// Adds an unscheduled node that owns `fusion.members` and inherits their ordering edges.
    pub(crate) fn add_fused(&mut self, node: NewNode<'_>, fusion: NewFusion<'_>) -> NodeId {
        let id = self.add_node(node, &[]);
        let data = FusionData {
            backend: fusion.backend as u32,
            members: Span::append(&mut self.members, fusion.members.iter().copied()),
            inputs: Span::append(&mut self.ports, fusion.inputs.iter().copied()),
            outputs: Span::append(&mut self.ports, fusion.outputs.iter().copied()),
            is_call: fusion.is_call,
        };
        self.nodes[id].fusion = Some(self.fusions.push(data));
        fusion.members.iter().for_each(|&member| self.nodes[member].owner = Some(id));
        if !self.after.is_empty() {
            let earlier = self.node_views(fusion.members).flat_map(|member| member.after());
            let outside: Vec<_> =
                earlier.filter(|node| node.outermost().id != id).map(NodeId::from).collect();
            self.after.insert(id, outside);
        }
        id
    }

    /// Adds an unscheduled copy of `node`, which has no bodies, with results of its own.
    pub(crate) fn copy_node(&mut self, node: NodeId) -> NodeId {
        let view = self.node(node);
        let op = view.op().clone();
        let attributes = view.attributes().to_vec();
        let original = view.original().id;
        let inputs = view.slots(INPUTS).to_vec();
        let mut outputs = view.slots(OUTPUTS).to_vec();
        for value in outputs.iter_mut().flatten() {
            self.sources.push(Source::Capture);
            let copy = ValueData { generated: true, ..self.values[*value] };
            *value = self.values.push(copy);
        }
        let copy = self.add_node(NewNode::new(&op, &inputs, &outputs).with(attributes), &[]);
        self.details[copy].original = Some(original);
        if let Some(earlier) = self.after.get(&node).cloned() {
            self.after.insert(copy, earlier);
        }
        copy
    }

    /// Makes whatever runs after a node also run after its `copies`.
    pub(crate) fn order_copies<I: Iterator<Item = NodeId>>(&mut self, copies: impl Fn(NodeId) -> I) {
        for earlier in self.after.values_mut() {
            earlier.extend(earlier.clone().into_iter().flat_map(&copies));
        }
    }

    /// Gives a new `node` the attributes of an `earlier` one, which has the same operator and no bodies.
    pub(crate) fn share_attributes(&mut self, node: NodeId, earlier: NodeId) {
        self.details[node].attributes = self.details[earlier].attributes;
        let result = |node| self.node(node).output(0).map(ValueId::from);
        if self.nodes[node].is_constant
            && let Some((ours, theirs)) = result(node).zip(result(earlier))
            && let ValueData { ty, tensor: tensor @ Some(_), .. } = self.values[theirs]
        {
            self.values[ours].ty = ty;
            self.values[ours].tensor = tensor;
        }
    }

    /// Sets an attribute that holds no body.
    pub(crate) fn set_attribute(&mut self, node: NodeId, attribute: Attribute) {
        let mut attributes = self.node(node).attributes().to_vec();
        match attributes.iter_mut().find(|old| old.name == attribute.name) {
            Some(old) => *old = attribute,
            None => attributes.push(attribute),
        }
        self.details[node].attributes = Span::append(&mut self.attributes, attributes);
        self.nodes[node].edited = true;
        self.revision += 1;
    }

    /// Schedules `nodes`, which the caller has put in a topological order.
    pub(crate) fn set_schedule(&mut self, nodes: Vec<NodeId>) {
        self.schedule = nodes;
        self.note_edit();
    }

    /// Schedules `node` after all others.
    pub(crate) fn schedule_last(&mut self, node: NodeId) {
        self.schedule.push(node);
        self.note_edit();
    }

    /// Takes nodes off the schedule, and drops the ordering edges from all that no longer run.
    pub(crate) fn unschedule(&mut self, mut remove: impl FnMut(NodeId) -> bool) {
        self.schedule.retain(|&node| !remove(node));
        let mut runs = self.node_table(false);
        self.schedule.iter().for_each(|&node| runs[node] = true);
        let mut after = std::mem::take(&mut self.after);
        for earlier in after.values_mut() {
            earlier.retain(|&node| runs[self.node(node).outermost().id]);
        }
        self.after = after;
        self.note_edit();
    }

    /// Imports `domain` at `version`, unless it is imported already.
    pub(crate) fn import(&mut self, domain: &str, version: i64) {
        if self.opsets.version(domain).is_none() {
            let imports = self.opsets.iter().chain([(domain, version)]);
            self.opsets = Opsets::new(self.opsets.dialect(), imports);
        }
    }

    pub(crate) fn set_opsets(&mut self, opsets: Opsets) {
        self.opsets = opsets;
    }

    /// Makes room for fused nodes, so that the arenas move at most once.
    pub(crate) fn reserve(&mut self, nodes: usize, slots: usize) {
        self.nodes.reserve(nodes);
        self.details.reserve(nodes);
        self.fusions.reserve(nodes);
        self.slots.reserve(slots);
        self.ports.reserve(slots);
    }

    pub(crate) fn set_type(&mut self, value: ValueId, ty: Type) {
        self.values[value].ty = self.types.intern(&ty, Type::lengths);
    }

    pub(super) fn set_tensor(&mut self, value: ValueId, tensor: Option<Tensor>) {
        self.values[value].tensor = tensor.map(|tensor| self.tensors.push(tensor));
    }

    /// Gives `value` a name that is more than a hint, and that no other value has.
    pub(crate) fn set_name(&mut self, value: ValueId, name: &str) {
        self.values[value].name = self.add_name(name);
        self.values[value].generated = false;
    }

    pub(crate) fn outputs_mut(&mut self) -> &mut Vec<ValueId> {
        self.note_edit();
        &mut self.outputs
    }

    /// The bodies of `node`, in the order of [`NodeView::bodies`](super::NodeView::bodies).
    pub(crate) fn bodies_mut(&mut self, node: NodeId) -> impl Iterator<Item = &mut Graph> {
        self.attributes[self.details[node].attributes.range()].iter_mut().flat_map(|a| a.value.graphs_mut())
    }

    /// Applies `edit` to this graph and then to the bodies of its scheduled nodes, at any depth.
    pub(crate) fn edit_with_bodies<E>(
        &mut self,
        edit: &mut impl FnMut(&mut Graph) -> Result<(), E>,
    ) -> Result<(), E> {
        edit(self)?;
        for node in Vec::from_iter(self.nodes().filter(|node| node.has_bodies()).map(NodeId::from)) {
            self.bodies_mut(node).try_for_each(|body| body.edit_with_bodies(edit))?;
        }
        Ok(())
    }

    pub(crate) fn retain_initializers(&mut self, mut keep: impl FnMut(ValueId) -> bool) {
        self.initializers.retain(|&value| keep(value));
    }

    pub(super) fn note_edit(&mut self) {
        self.uses.take();
        self.revision += 1;
    }

    pub(super) fn add_name(&mut self, name: &str) -> Span {
        let start = self.names.len();
        self.names.push_str(name);
        Span::new(start..self.names.len())
    }
}
