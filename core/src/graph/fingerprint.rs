//! A hash of what a model computes, which no name takes part in.

use hashbrown::HashMap;
use twox_hash::XxHash3_128;

use super::{Attr, Attribute, Dim, Graph, Model, NodeView, Tensor, Type, ValueId, ValueView};

impl Model {
    /// See [`Subgraph::fingerprint`](crate::Subgraph::fingerprint).
    pub(crate) fn fingerprint(&self) -> u128 {
        let mut digest = Digest::default();
        digest.graph(self.graph());
        for function in self.functions() {
            digest.text(&function.op);
            digest.attributes(&function.defaults);
            digest.graph(&function.graph);
        }
        digest.hasher.finish_128()
    }
}

/// Every list is preceded by its length, so no two models give the same stream of bytes.
#[derive(Default)]
struct Digest {
    hasher: XxHash3_128,
    /// The symbolic lengths, numbered in order of first use.
    symbols: HashMap<Dim, usize>,
}

/// The values of one graph, numbered in order of first use.
type Numbers = HashMap<ValueId, usize>;

impl Digest {
    fn graph(&mut self, graph: &Graph) {
        let numbers = &mut Numbers::new();
        self.values(graph.inputs().map(Some), numbers);
        self.values(graph.captures().map(Some), numbers);
        // Where a constant is stored, in a node or in the graph, makes no difference.
        let nodes = graph.nodes().filter(|node| node.results().all(|value| value.constant().is_none()));
        self.number(nodes.clone().count());
        for node in nodes {
            self.node(node, numbers);
        }
        self.values(graph.outputs().map(Some), numbers);
    }

    fn node(&mut self, node: NodeView<'_>, numbers: &mut Numbers) {
        self.text(node.op());
        self.text(node.opset().unwrap_or(0));
        self.attributes(node.attributes());
        self.values(node.inputs(), numbers);
        self.values(node.bodies().flat_map(|body| body.captured()).map(Some), numbers);
        self.values(node.outputs(), numbers);
    }

    fn values<'g>(&mut self, slots: impl Iterator<Item = Option<ValueView<'g>>>, numbers: &mut Numbers) {
        let slots = Vec::from_iter(slots);
        self.number(slots.len());
        for slot in slots {
            let Some(value) = slot else {
                self.number(0);
                continue;
            };
            let next = numbers.len() + 1;
            let number = *numbers.entry(value.id()).or_insert(next);
            self.number(number);
            if number == next {
                self.ty(value.ty());
                self.tensor(value.stored());
            }
        }
    }

    fn ty(&mut self, ty: &Type) {
        let nameless = ty.map_dims(&mut |dim| {
            let Dim::Symbolic(_) = dim else { return dim.clone() };
            let next = self.symbols.len();
            Dim::fresh(*self.symbols.entry(dim.clone()).or_insert(next) as u32)
        });
        self.text(nameless);
    }

    fn attributes(&mut self, attributes: &[Attribute]) {
        let mut sorted = Vec::from_iter(attributes);
        sorted.sort_by_key(|attribute| attribute.name());
        self.number(sorted.len());
        for attribute in sorted {
            self.text(attribute.name());
            self.attribute(attribute);
        }
    }

    fn attribute(&mut self, attribute: &Attribute) {
        match attribute.value() {
            Attr::Int(number) => self.tagged("int", &number.to_le_bytes()),
            Attr::Float(number) => self.tagged("float", &number.to_le_bytes()),
            Attr::Ints(numbers) => self.tagged("ints", bytemuck::cast_slice(numbers)),
            Attr::Floats(numbers) => self.tagged("floats", bytemuck::cast_slice(numbers)),
            Attr::String(text) => self.tagged("string", text),
            Attr::Type(ty) => self.tagged("type", ty.to_string().as_bytes()),
            Attr::Reference(name) => self.tagged("reference", name.as_bytes()),
            Attr::Opaque => self.tagged("record", &attribute.carried),
            Attr::Tensor(tensor) => {
                self.text("tensor");
                self.tensor(Some(tensor));
            }
            Attr::Strings(texts) => {
                self.tagged("strings", &(texts.len() as u64).to_le_bytes());
                for text in texts {
                    self.bytes(text);
                }
            }
            bodies @ (Attr::Graph(_) | Attr::Graphs(_)) => {
                self.tagged("graphs", &(bodies.graphs().len() as u64).to_le_bytes());
                for graph in bodies.graphs() {
                    self.graph(graph);
                }
            }
        }
    }

    fn tensor(&mut self, tensor: Option<&Tensor>) {
        let Some(tensor) = tensor else { return self.text("") };
        self.text(tensor.ty());
        if let Some(bytes) = tensor.bytes() {
            return self.tagged("dense", bytes);
        }
        // Strings and sparse tensors are known only by their records.
        self.tagged("record", tensor.carried());
        for file in &tensor.origin().files {
            self.tagged("file", &file.contents);
        }
    }

    fn tagged(&mut self, tag: &str, bytes: &[u8]) {
        self.text(tag);
        self.bytes(bytes);
    }

    fn text(&mut self, text: impl ToString) {
        self.bytes(text.to_string().as_bytes());
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len());
        self.hasher.write(bytes);
    }

    fn number(&mut self, number: usize) {
        self.hasher.write(&(number as u64).to_le_bytes());
    }
}
