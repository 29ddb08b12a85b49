//! Building a graph from names, in any order.

use std::hash::BuildHasher;

use bytes::Bytes;
use hashbrown::{DefaultHashBuilder, HashTable};

use super::{Attr, Attribute, Graph, GraphError, NewNode, NodeId, Opsets, Source, Tensor, Type, ValueId};

/// Builds a [`Graph`]. A value may be used before it is defined; mistakes surface in
/// [`finish`](Self::finish).
///
/// ```
/// use subgraft::graph::{ElemType, GraphBuilder, Opsets, Type};
///
/// let mut builder = GraphBuilder::new("double", Opsets::standard(20));
/// let x = builder.input("x", Type::tensor(ElemType::F32, [4]));
/// let y = builder.apply("Add", &[x, x], "y");
/// builder.output(y);
/// assert_eq!(builder.finish()?.nodes().len(), 1);
/// # Ok::<(), subgraft::graph::GraphError>(())
/// ```
#[derive(Debug)]
pub struct GraphBuilder {
    pub(crate) graph: Graph,
    /// Each named value with part of its name's hash, so that growing the table reads no names.
    named: HashTable<(u32, ValueId)>,
    hasher: DefaultHashBuilder,
    mistake: Option<GraphError>,
}

impl GraphBuilder {
    /// Starts an empty graph.
    pub fn new(name: &str, opsets: Opsets) -> Self {
        let graph = Graph { name: name.into(), opsets, ..Graph::default() };
        Self { graph, named: HashTable::new(), hasher: DefaultHashBuilder::default(), mistake: None }
    }

    /// The value called `name`, whether or not it is defined yet.
    pub fn value(&mut self, name: &str) -> ValueId {
        let spread = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
        let hash = self.hasher.hash_one(name) as u32;
        let is_it =
            |&(known, value): &(u32, ValueId)| known == hash && self.graph.value(value).name() == name;
        if let Some(&(_, value)) = self.named.find(spread(hash), is_it) {
            return value;
        }
        let value = self.fresh(name);
        self.graph.values[value].generated = false;
        self.named.insert_unique(spread(hash), (hash, value), |&(hash, _)| spread(hash));
        value
    }

    /// A new value, distinct from all others whatever their names.
    pub fn fresh(&mut self, hint: &str) -> ValueId {
        self.graph.add_value(hint, Type::Unknown)
    }

    /// States a value's type.
    pub fn declare(&mut self, value: ValueId, ty: Type) {
        self.graph.set_type(value, ty);
    }

    /// Adds an input.
    pub fn input(&mut self, name: &str, ty: Type) -> ValueId {
        let value = self.value(name);
        self.define(value, Source::Input);
        self.declare(value, ty);
        self.graph.inputs.push(value);
        value
    }

    /// Adds a constant or, if `name` is already an input, its default.
    pub fn initializer(&mut self, name: &str, tensor: Tensor) -> ValueId {
        let value = self.value(name);
        if self.graph.sources[value] != Source::Input || self.graph.values[value].tensor.is_some() {
            self.define(value, Source::Initializer);
            self.declare(value, tensor.ty());
        }
        self.graph.store(value, tensor);
        value
    }

    /// Adds an output.
    pub fn output(&mut self, value: ValueId) {
        self.graph.outputs.push(value);
    }

    /// Adds a node with no attributes and one output, called `result`.
    pub fn apply(&mut self, op: &str, inputs: &[ValueId], result: &str) -> ValueId {
        let inputs: Vec<_> = inputs.iter().copied().map(Some).collect();
        let result = self.value(result);
        self.node(NewNode::new(&op.into(), &inputs, &[Some(result)]));
        result
    }

    /// Adds a node. What its bodies capture is looked up here, by name.
    pub fn node(&mut self, node: NewNode<'_>) -> NodeId {
        let bodies = node.attributes.iter().flat_map(|attribute| attribute.value.graphs());
        let captured: Vec<_> = bodies.flat_map(Graph::captures).map(|c| Some(self.value(c.name()))).collect();
        let outputs = node.outputs;
        let earlier = outputs.iter().flatten().map(|&value| (value, self.graph.sources[value]));
        let clash = earlier.clone().find(|&(_, source)| source != Source::Capture).or_else(|| {
            let mut seen = hashbrown::HashSet::new();
            earlier.clone().filter(|_| outputs.len() > 1).find(|&(value, _)| !seen.insert(value))
        });
        let id = self.graph.add_node(node, &captured);
        if let Some((value, first)) = clash {
            // A value that had no definition clashes with another result of this node.
            let first = if first == Source::Capture { Source::Node(id) } else { first };
            self.redefined(value, first, Source::Node(id));
        }
        let node = self.graph.node(id);
        if node.is_constant()
            && let (Some(&Some(value)), Some(tensor)) =
                (outputs.first(), node.attributes().iter().find_map(contents))
        {
            self.graph.set_contents(value, tensor);
        }
        id
    }

    /// Makes `later` run after `earlier`, as a mutation or a control dependency requires.
    pub fn order(&mut self, earlier: NodeId, later: NodeId) {
        self.graph.after.entry(later).or_default().push(earlier);
    }

    /// Sorts the nodes, and checks that every value is defined once.
    pub fn finish(self) -> Result<Graph, GraphError> {
        let mut graph = self.finish_body()?;
        if let Some(value) = graph.captures().next() {
            return Err(GraphError::undefined(value, value.readers().next()));
        }
        graph.share_constants();
        Ok(graph)
    }

    /// Like [`finish`](Self::finish), for a body: what it leaves undefined, it captures.
    pub fn finish_body(self) -> Result<Graph, GraphError> {
        let mut graph = self.mistake.map_or(Ok(self.graph), Err)?;
        let unfused: Vec<_> = graph.nodes.ids().filter(|&node| graph.nodes[node].owner.is_none()).collect();
        graph.reschedule(&unfused)?;
        let undefined = graph.all_values().filter(|value| value.source() == Source::Capture);
        let used = undefined.filter(|value| value.is_output() || value.readers().len() > 0);
        graph.captures = used.map(ValueId::from).collect();
        Ok(graph)
    }

    fn define(&mut self, value: ValueId, source: Source) {
        match std::mem::replace(&mut self.graph.sources[value], source) {
            Source::Capture => {}
            first => self.redefined(value, first, source),
        }
    }

    fn redefined(&mut self, value: ValueId, first: Source, second: Source) {
        self.mistake.get_or_insert_with(|| GraphError::redefined(self.graph.value(value), first, second));
    }
}

/// The tensor that an attribute of a `Constant` node stands for.
pub(crate) fn contents(attribute: &Attribute) -> Option<Tensor> {
    let unreadable_strings =
        |dims: &[i64]| Tensor::stored(super::ElemType::String, dims, Bytes::new(), || None);
    Some(match &attribute.value {
        Attr::Tensor(tensor) => tensor.clone(),
        Attr::Int(int) => Tensor::new(&[], &[*int]),
        Attr::Float(float) => Tensor::new(&[], &[*float]),
        Attr::Ints(ints) => Tensor::new(&[ints.len() as i64], ints),
        Attr::Floats(floats) => Tensor::new(&[floats.len() as i64], floats),
        Attr::String(_) => unreadable_strings(&[]),
        Attr::Strings(strings) => unreadable_strings(&[strings.len() as i64]),
        _ => return None,
    })
}

impl Graph {
    /// Lets bodies see the types of what they capture, and which of it is constant.
    fn share_constants(&mut self) {
        for node in self.nodes.ids() {
            if !self.nodes[node].has_bodies {
                continue;
            }
            let captured = self.node(node).bodies().flat_map(|body| body.captured());
            let known: Vec<_> =
                captured.map(|value| (value.ty().clone(), value.constant().cloned())).collect();
            let mut known = known.into_iter();
            for body in self.bodies_mut(node) {
                for (capture, (ty, tensor)) in body.captures.clone().into_iter().zip(&mut known) {
                    body.set_type(capture, ty);
                    body.set_tensor(capture, tensor);
                }
                body.share_constants();
            }
        }
    }
}
