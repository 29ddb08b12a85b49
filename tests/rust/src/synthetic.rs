//! Valid ONNX graphs of any size, in the shapes that stress a partitioner in different ways.
//!
//! Only inputs and outputs state their types. Each layer has weights of its own, which are small, so that
//! a million nodes fit in a file.

use subgraft::graph::{Attribute, ElemType, Graph, GraphBuilder, NewNode, Opsets, Tensor, Type, ValueId};

/// The operators that a typical accelerator takes. Each family also holds some that it does not.
pub const SUPPORTED: [&str; 10] =
    ["Add", "Concat", "Conv", "Div", "MatMul", "Mul", "Relu", "Reshape", "Sum", "Transpose"];

/// The length of the feature axis.
const WIDTH: i64 = 4;
const TOKENS: i64 = 8;
const ROWS: [i64; 3] = [1, TOKENS, WIDTH];
const IMAGE: [i64; 4] = [1, WIDTH, 4, 4];

/// A shape of graph.
#[derive(Clone, Copy, Debug)]
pub enum Family {
    /// Attention and feed-forward layers with residuals, which all read one mask.
    Transformer,
    /// One path, on which every fifth node is unsupported.
    Chain,
    /// Short branches that all read the input and meet in one node.
    Wide,
    /// Blocks in which each layer reads all the layers before it.
    Dense,
}

impl Family {
    /// Every family.
    pub const ALL: [Self; 4] = [Self::Transformer, Self::Chain, Self::Wide, Self::Dense];

    /// The name, in lower case.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// A graph of whole layers, with at least `nodes` nodes.
    pub fn graph(self, nodes: usize) -> Graph {
        let mut net =
            Net { builder: GraphBuilder::new(&self.name(), Opsets::standard(20)), nodes: 0, weights: 0 };
        let ty =
            Type::tensor(ElemType::F32, if let Self::Dense = self { &IMAGE[..] } else { &ROWS }.to_vec());
        let x = net.builder.input("x", ty.clone());
        let y = match self {
            Self::Transformer => {
                let mask = net.builder.input("mask", Type::tensor(ElemType::F32, [TOKENS, TOKENS]));
                net.stack(x, nodes, |net, x| net.transformer_layer(x, mask))
            }
            Self::Chain => net.stack(x, nodes, Net::chain_link),
            Self::Wide => {
                let branches: Vec<_> = (0..nodes.div_ceil(5).max(1)).map(|_| net.chain_link(x)).collect();
                net.op("Sum", &branches)
            }
            Self::Dense => net.stack(x, nodes, Net::dense_block),
        };
        net.builder.declare(y, ty);
        net.builder.output(y);
        net.builder.finish().expect("each family is well formed")
    }
}

struct Net {
    builder: GraphBuilder,
    nodes: usize,
    weights: usize,
}

impl Net {
    fn stack(
        &mut self,
        mut x: ValueId,
        nodes: usize,
        layer: impl Fn(&mut Self, ValueId) -> ValueId,
    ) -> ValueId {
        while self.nodes < nodes {
            x = layer(self, x);
        }
        x
    }

    fn chain_link(&mut self, x: ValueId) -> ValueId {
        let x = self.linear(x);
        let x = self.op("Relu", &[x]);
        let x = self.op("Erf", &[x]);
        self.weighted("Mul", x, &[WIDTH])
    }

    fn transformer_layer(&mut self, x: ValueId, mask: ValueId) -> ValueId {
        let normal = self.weighted("LayerNormalization", x, &[WIDTH]);
        let [query, key, value] = [[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]].map(|axes| {
            let projected = self.linear(normal);
            let heads = self.reshape(projected, &[1, TOKENS, 2, WIDTH / 2]);
            self.transpose(heads, axes)
        });
        let scores = self.op("MatMul", &[query, key]);
        let scores = self.weighted("Div", scores, &[]);
        let scores = self.op("Add", &[scores, mask]);
        let attention = self.op("Softmax", &[scores]);
        let heads = self.op("MatMul", &[attention, value]);
        let heads = self.transpose(heads, [0, 2, 1, 3]);
        let joined = self.reshape(heads, &ROWS);
        let attended = self.linear(joined);
        let x = self.op("Add", &[x, attended]);

        let normal = self.weighted("LayerNormalization", x, &[WIDTH]);
        let hidden = self.linear(normal);
        let gate = self.weighted("Div", hidden, &[]);
        let gate = self.op("Erf", &[gate]);
        let gate = self.weighted("Add", gate, &[]);
        let gated = self.op("Mul", &[hidden, gate]);
        let fed = self.linear(gated);
        self.op("Add", &[x, fed])
    }

    /// Twelve layers that each add one channel, then a transition back to [`WIDTH`] channels.
    fn dense_block(&mut self, x: ValueId) -> ValueId {
        let mut features = vec![x];
        for layer in 0..12 {
            features.push(self.dense_layer(&features, WIDTH + layer, 1));
        }
        self.dense_layer(&features, WIDTH + 12, WIDTH)
    }

    fn dense_layer(&mut self, features: &[ValueId], channels: i64, filters: i64) -> ValueId {
        let joined = self.op_with("Concat", features, vec![Attribute::new("axis", 1)]);
        let [scale, bias, mean, variance] = [(); 4].map(|()| self.weight(&[channels]));
        let normal = self.op("BatchNormalization", &[joined, scale, bias, mean, variance]);
        let active = self.op("Relu", &[normal]);
        self.weighted("Conv", active, &[filters, channels, 1, 1])
    }

    fn linear(&mut self, x: ValueId) -> ValueId {
        let product = self.weighted("MatMul", x, &[WIDTH, WIDTH]);
        self.weighted("Add", product, &[WIDTH])
    }

    fn reshape(&mut self, x: ValueId, dims: &[i64]) -> ValueId {
        let shape = self.constant(Tensor::new(&[dims.len() as i64], dims));
        self.op("Reshape", &[x, shape])
    }

    fn transpose(&mut self, x: ValueId, axes: [i64; 4]) -> ValueId {
        self.op_with("Transpose", &[x], vec![Attribute::new("perm", axes.to_vec())])
    }

    fn weighted(&mut self, op: &str, x: ValueId, dims: &[i64]) -> ValueId {
        let weight = self.weight(dims);
        self.op(op, &[x, weight])
    }

    fn weight(&mut self, dims: &[i64]) -> ValueId {
        let elements: Vec<_> = (0..dims.iter().product()).map(|i: i64| 0.25 / (1 + i % 7) as f32).collect();
        self.constant(Tensor::new(dims, &elements))
    }

    fn constant(&mut self, tensor: Tensor) -> ValueId {
        self.weights += 1;
        self.builder.initializer(&format!("w{}", self.weights), tensor)
    }

    fn op(&mut self, op: &str, inputs: &[ValueId]) -> ValueId {
        self.op_with(op, inputs, Vec::new())
    }

    fn op_with(&mut self, op: &str, inputs: &[ValueId], attributes: Vec<Attribute>) -> ValueId {
        self.nodes += 1;
        let name = format!("{op}_{}", self.nodes);
        let result = self.builder.value(&format!("{name}_output"));
        let inputs: Vec<_> = inputs.iter().copied().map(Some).collect();
        self.builder.node(NewNode::new(&op.into(), &inputs, &[Some(result)]).named(&name).with(attributes));
        result
    }
}
