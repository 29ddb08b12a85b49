//! Copying some nodes out into a model of their own.

use hashbrown::{HashMap, HashSet};

use super::{Graph, Model, NewNode, NodeId, NodeView, Source, Tensor, Type, ValueId, ValueView};

/// Part of a model, which stands alone.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Extract {
    /// The nodes, with the constants and functions that they use. Names and types are kept, and weights are shared.
    pub model: Model,
    /// For each of its inputs, the value of the whole model that it stands for.
    pub inputs: Vec<ValueId>,
}

impl Model {
    /// A model of `nodes`, which are nodes of the main graph in running order, that yields `outputs`.
    ///
    /// Each other value that they read becomes an input, in order of first use, unless it is a constant.
    /// A call of a partition gives way to its members.
    pub fn extract(&self, nodes: &[NodeId], outputs: &[ValueId]) -> Extract {
        self.extract_between(&self.graph, &[], nodes, outputs)
    }

    /// Like [`extract`](Self::extract), from a `graph` that passes have made of the main one, and with the
    /// `first` inputs in a given order.
    pub(crate) fn extract_between(
        &self,
        graph: &Graph,
        first: &[ValueId],
        nodes: &[NodeId],
        outputs: &[ValueId],
    ) -> Extract {
        let mut copier = Copier::of(graph, std::iter::empty());
        for input in graph.value_views(first) {
            copier.read(input);
        }
        for node in graph.expanded(nodes) {
            copier.node(node);
        }
        copier.graph.outputs = graph.value_views(outputs).map(|value| copier.read(value)).collect();
        let functions = self.functions.needed_by(&copier.graph);
        let model = Self {
            // The records of functions are valid only under their model's IR version and imports.
            header: if functions.list.is_empty() { Default::default() } else { self.header.clone() },
            functions: functions.into(),
            is_extract: true,
            file: self.file.clone(),
            data_files: self.data_files.clone(),
            ..copier.graph.into()
        };
        Extract { model, inputs: copier.inputs }
    }

    /// All that an extract takes from the model besides nodes and values.
    pub(crate) fn shell(&self) -> Self {
        Self {
            functions: self.functions.clone(),
            header: self.header.clone(),
            file: self.file.clone(),
            data_files: self.data_files.clone(),
            ..Self::default()
        }
    }
}

impl Graph {
    /// The inputs that an [`Extract`] of `nodes` has.
    pub(crate) fn free_values(&self, nodes: &[NodeId]) -> Vec<ValueId> {
        let (mut seen, mut free) = (HashSet::new(), Vec::new());
        for node in self.expanded(nodes) {
            let is_given = |value: &ValueView<'_>| {
                value.constant().is_none() && !value.producer().is_some_and(NodeView::is_constant)
            };
            free.extend(node.reads().filter(is_given).map(ValueId::from).filter(|&value| seen.insert(value)));
            seen.extend(node.results().map(ValueId::from));
        }
        free
    }

    /// `nodes` without constants, and with each call of a partition replaced by its members.
    pub(crate) fn expanded<'g>(&'g self, nodes: &'g [NodeId]) -> impl Iterator<Item = NodeView<'g>> {
        self.node_views(nodes).flat_map(NodeView::steps).filter(|node| !node.is_constant())
    }
}

/// A copy of some nodes, with the constants that they read. Their other operands become inputs.
pub(super) struct Copier {
    pub(super) graph: Graph,
    /// The copy of each value of the source.
    values: HashMap<ValueId, ValueId>,
    /// For each input of the copy, the value of the source.
    inputs: Vec<ValueId>,
}

impl Copier {
    /// Copies `nodes` of `source`, which are in running order.
    pub(super) fn of<'g>(source: &Graph, nodes: impl Iterator<Item = NodeView<'g>>) -> Self {
        let graph = Graph { name: source.name.clone(), opsets: source.opsets.clone(), ..Graph::default() };
        let mut copier = Self { graph, values: HashMap::new(), inputs: Vec::new() };
        for node in nodes {
            copier.node(node);
        }
        copier
    }

    pub(super) fn node(&mut self, node: NodeView<'_>) {
        let inputs: Vec<_> = node.inputs().map(|slot| slot.map(|value| self.read(value))).collect();
        let captured: Vec<_> =
            node.bodies().flat_map(|body| body.captured()).map(|value| Some(self.read(value))).collect();
        let outputs: Vec<_> = node.outputs().map(|slot| slot.map(|value| self.value(value))).collect();
        let new =
            NewNode::new(node.op(), &inputs, &outputs).named(node.name()).with(node.attributes().to_vec());
        let copy = self.graph.add_node(NewNode { carried: node.carried().clone(), ..new }, &captured);
        self.graph.nodes[copy].edited = node.is_edited();
        self.graph.schedule.push(copy);
    }

    pub(super) fn has(&self, value: ValueView<'_>) -> bool {
        self.values.contains_key(&value.id)
    }

    /// Makes the copy of `value` a constant.
    pub(super) fn constant(&mut self, value: ValueView<'_>, tensor: Tensor) {
        let copy = self.value(value);
        self.graph.sources[copy] = Source::Initializer;
        self.graph.store(copy, tensor);
    }

    pub(super) fn read(&mut self, value: ValueView<'_>) -> ValueId {
        if let Some(&copy) = self.values.get(&value.id) {
            return copy;
        }
        if let Some(constant) = value.producer().filter(|node| node.is_constant()) {
            self.node(constant);
            return self.values[&value.id];
        }
        let copy = self.value(value);
        if value.constant().is_some() {
            self.graph.sources[copy] = Source::Initializer;
            self.graph.initializers.push(copy);
        } else {
            self.graph.sources[copy] = Source::Input;
            self.graph.inputs.push(copy);
            self.inputs.push(value.id);
        }
        copy
    }

    /// Adds a value that nothing defines yet, with all that is known of `value`.
    fn value(&mut self, value: ValueView<'_>) -> ValueId {
        let copy = self.graph.add_value(value.name(), Type::Unknown);
        self.graph.values[copy].generated = value.has_generated_name();
        self.graph.set_fact(copy, value.graph.fact(value.id));
        self.graph.set_tensor(copy, value.constant().cloned());
        if value.graph.saved.guarded.contains(&value.id) {
            self.graph.saved.guarded.insert(copy);
        }
        self.values.insert(value.id, copy);
        copy
    }
}
