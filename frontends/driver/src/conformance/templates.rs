//! The forms in which each operator is tried, at opset 20.

use std::ops::RangeInclusive;

use Operand::{Condition, Data, Divisor, Literal, Omitted, Peer, Slope, Twin, Variance, Weights};

/// One way to apply some operators to a tensor of `f32`, which is called the data.
#[derive(Clone, Debug)]
pub(super) struct Template {
    ops: &'static str,
    pub(super) operands: &'static [Operand],
    /// In the text form.
    pub(super) attributes: &'static str,
    pub(super) results: usize,
    /// The ranks that the data may have.
    pub(super) ranks: RangeInclusive<usize>,
    /// How many of the data's leading axes may be empty. ONNX leaves the mean of nothing undefined.
    pub(super) empty_axes: usize,
    pub(super) domain: Domain,
}

/// What the data may be. Rounding must not become a finding, so an operator that would amplify it reads
/// only inputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Domain {
    Any,
    Input,
    PositiveInput,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operand {
    Data,
    /// It broadcasts with the data, and the two may change places.
    Peer,
    /// It has the data's shape.
    Twin,
    /// It broadcasts to the data's shape.
    Slope,
    /// It is positive, and broadcasts to the data's shape.
    Divisor,
    /// It is `bool`, and broadcasts to the data's shape.
    Condition,
    /// Small numbers, usually constant. [`CHANNELS`] and [`LAST`] stand for lengths of the data.
    Weights(&'static [i64]),
    /// A positive number for each channel.
    Variance,
    /// A constant's type and elements, in the text form.
    Literal(&'static str, &'static str),
    Omitted,
}

pub(super) const CHANNELS: i64 = i64::MIN;
pub(super) const LAST: i64 = i64::MIN + 1;
pub(super) const MOST_AXES: usize = 4;

const PER_CHANNEL: Operand = Weights(&[CHANNELS]);
const LOW: Operand = Literal("f32[]", "-0.5");
const HIGH: Operand = Literal("f32[]", "1.5");
const REDUCTIONS: &str = "ReduceSum ReduceMean ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceSumSquare";

const fn int(element: &'static str) -> Operand {
    Literal("i64[1]", element)
}

static TEMPLATES: &[Template] = &[
    form("Abs Neg Relu Sigmoid Tanh Erf Softplus Softsign Identity Atan", &[Data]),
    form("LeakyRelu Elu Selu Celu HardSigmoid HardSwish Gelu Mish Clip", &[Data]),
    form("LeakyRelu Elu HardSigmoid", &[Data]).with("alpha = 0.3"),
    form("Gelu", &[Data]).with(r#"approximate = "tanh""#),
    form("Exp Sin Cos Floor Ceil Round Sign", &[Data]).on(Domain::Input),
    form("Sqrt Log Reciprocal", &[Data]).on(Domain::PositiveInput),
    form("Clip", &[Data, LOW, HIGH]),
    form("Clip", &[Data, LOW]),
    form("Clip", &[Data, Omitted, HIGH]),
    form("Add Sub Mul Max Min Sum", &[Data, Peer]),
    form("Max Min Sum", &[Data, Peer, Twin]),
    form("Mean", &[Data, Twin]),
    form("Div", &[Data, Divisor]),
    form("Pow", &[Data, Literal("f32[]", "2")]),
    form("Pow", &[Data, Divisor]).on(Domain::PositiveInput),
    form("PRelu", &[Data, Slope]),
    form("Where", &[Condition, Data, Peer]),
    form("Equal Less Greater LessOrEqual GreaterOrEqual", &[Data, Divisor]).on(Domain::Input),
    image("Conv", &[Data, Weights(&[3, CHANNELS, 1, 1])]),
    image("Conv", &[Data, Weights(&[2, CHANNELS, 3, 3]), Weights(&[2])]).with("pads = [1, 1, 1, 1]"),
    image("Conv", &[Data, Weights(&[CHANNELS, CHANNELS, 3, 2]), PER_CHANNEL])
        .with("pads = [2, 0, 2, 1], strides = [1, 2], dilations = [2, 1], kernel_shape = [3, 2]"),
    image("Conv", &[Data, Weights(&[4, CHANNELS, 2, 2])]).with(r#"auto_pad = "SAME_UPPER""#),
    image("ConvTranspose", &[Data, Weights(&[CHANNELS, 2, 2, 2])]).with("strides = [2, 2]"),
    image("BatchNormalization", &[Data, PER_CHANNEL, PER_CHANNEL, PER_CHANNEL, Variance]),
    image("InstanceNormalization", &[Data, PER_CHANNEL, PER_CHANNEL]).with("epsilon = 0.1"),
    image("MaxPool AveragePool", &[Data]).with("kernel_shape = [3, 3], pads = [1, 1, 1, 1]"),
    image("MaxPool AveragePool", &[Data])
        .with("kernel_shape = [2, 2], strides = [2, 2], pads = [0, 0, 1, 1]"),
    image("GlobalAveragePool GlobalMaxPool", &[Data]),
    rows("MatMul", &[Data, Weights(&[LAST, 3])]),
    rows("Gemm", &[Data, Weights(&[LAST, 3])]).ranks(2, 2),
    rows("Gemm", &[Data, Weights(&[4, LAST]), Weights(&[4])])
        .with("transB = 1, alpha = 0.5, beta = 2.0")
        .ranks(2, 2),
    rows("Softmax LogSoftmax", &[Data]),
    rows("Softmax LogSoftmax", &[Data]).with("axis = 1"),
    rows("LayerNormalization", &[Data, Weights(&[LAST]), Weights(&[LAST])]).with("epsilon = 0.1"),
    rows("LayerNormalization", &[Data, Weights(&[LAST])]).with("epsilon = 0.1"),
    rows(REDUCTIONS, &[Data, int("-1")]).empty_axes(0),
    rows(REDUCTIONS, &[Data, int("1")]).with("keepdims = 0"),
    rows(REDUCTIONS, &[Data]).empty_axes(0),
    layout("Concat", &[Data, Twin]).with("axis = 0"),
    layout("Concat", &[Data, Twin, Twin]).with("axis = -1"),
    Template { results: 2, ..rows("Split", &[Data]).with("axis = -1, num_outputs = 2") },
    layout("Slice", &[Data, int("1"), int("100")]),
    layout("Slice", &[Data, int("-1"), int("-100"), int("-1"), int("-2")]),
    layout("Reshape", &[Data, int("-1")]),
    rows("Reshape", &[Data, Literal("i64[3]", "0, 1, -1")]).empty_axes(0),
    layout("Flatten Transpose", &[Data]),
    layout("Transpose", &[Data]).with("perm = [0, 2, 3, 1]").ranks(4, 4),
    form("Unsqueeze", &[Data, int("0")]).ranks(0, 3),
    rows("Gather", &[Data, Literal("i64[3]", "0, -1, 0")]).with("axis = 1"),
    image("Pad", &[Data, Literal("i64[8]", "0, 0, 1, 0, 0, 0, 2, 1")]),
];

/// An operator in one template, on data of one rank.
#[derive(Clone, Copy, Debug)]
pub(super) struct Form {
    pub(super) op: &'static str,
    pub(super) template: &'static Template,
    pub(super) rank: usize,
}

/// Each operator with each of its templates, at each rank.
pub(super) fn all_forms() -> Vec<Form> {
    let ops = TEMPLATES.iter().flat_map(|template| template.ops.split(' ').map(move |op| (op, template)));
    ops.flat_map(|(op, template)| template.ranks.clone().map(move |rank| Form { op, template, rank }))
        .collect()
}

const fn form(ops: &'static str, operands: &'static [Operand]) -> Template {
    let (ranks, empty_axes) = (0..=MOST_AXES, MOST_AXES);
    Template { ops, operands, attributes: "", results: 1, ranks, empty_axes, domain: Domain::Any }
}

const fn layout(ops: &'static str, operands: &'static [Operand]) -> Template {
    form(ops, operands).ranks(1, MOST_AXES)
}

const fn rows(ops: &'static str, operands: &'static [Operand]) -> Template {
    form(ops, operands).ranks(2, MOST_AXES).empty_axes(1)
}

const fn image(ops: &'static str, operands: &'static [Operand]) -> Template {
    rows(ops, operands).ranks(4, 4)
}

impl Template {
    const fn with(self, attributes: &'static str) -> Self {
        Self { attributes, ..self }
    }

    const fn on(self, domain: Domain) -> Self {
        Self { domain, ..self }
    }

    const fn ranks(self, least: usize, most: usize) -> Self {
        Self { ranks: least..=most, ..self }
    }

    const fn empty_axes(self, empty_axes: usize) -> Self {
        Self { empty_axes, ..self }
    }
}
