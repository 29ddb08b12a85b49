//! The report as data. Its JSON form has these fields, under these names.

use serde::{Deserialize, Serialize};

use crate::partition::RewriteKind;
use crate::property::ReasonKind;

/// Why a model was cut where it was. Items refer to each other by their positions in its lists.
///
/// Bytes and arithmetic are estimates, at the planning [sizes](crate::infer::Sizes).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// [`Report::VERSION`], when it was made.
    pub version: u32,
    /// The name of the model's graph.
    pub model: String,
    /// The name of the file that it was read from. JSON leaves it out, and so depends on contents alone.
    #[serde(skip)]
    pub file: Option<String>,
    /// The nodes on offer and their arithmetic.
    pub total: Coverage,
    /// The backends, in priority order.
    pub backends: Vec<BackendReport>,
    /// What became of the partitions that the model was saved with, unless they all hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub saved_cut_notes: Vec<String>,
    /// The operators that would give fewer partitions, if taken in every case: single ones first, and then
    /// the greatest gain.
    pub advice: Vec<Advice>,
    /// The same for causes, such as a rank. It asks less of a backend that takes an operator in some cases.
    #[serde(default)]
    pub remedies: Vec<Advice>,
    /// What static shapes would give, if a node with a dynamic shape is refused.
    #[serde(default)]
    pub shapes: Option<ShapeAdvice>,
    /// What keeps nodes from each backend: the cause of the most breaks first, and then that of the most nodes.
    #[serde(default)]
    pub causes: Vec<CauseReport>,
    /// The symbols in shapes that were given no size.
    #[serde(default)]
    pub lengths: Vec<Length>,
    /// The number of partitions with bridging, if it was off.
    pub bridged_partitions: Option<usize>,
    /// The number of partitions without bridging, if it was on.
    pub unbridged_partitions: Option<usize>,
    /// The partitions, in running order within each scope.
    pub partitions: Vec<Part>,
    /// The stretches of host nodes between them.
    pub host_stretches: Vec<Part>,
    /// The host nodes, grouped by what the backends said of them, the largest group first.
    pub host_groups: Vec<HostGroup>,
    /// What bridging replaced.
    pub rewrites: Vec<RewriteReport>,
    /// For each graph, the control-flow node whose body it is. The first is the main graph, with none.
    pub scopes: Vec<Option<usize>>,
    /// For each graph, the attribute that holds it, such as `then_branch`. The main graph's is empty.
    #[serde(default)]
    pub scope_names: Vec<String>,
    /// Every node but the constants, in running order within each scope.
    pub nodes: Vec<NodeReport>,
    /// Every value that a node or a scope uses.
    pub values: Vec<ValueReport>,
    /// The model's inputs.
    pub inputs: Vec<usize>,
    /// The model's outputs.
    pub outputs: Vec<usize>,
}

impl Report {
    /// The version of the JSON form. Adding a field does not change it.
    pub const VERSION: u32 = 1;
}

/// An amount of a model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Coverage {
    /// Nodes, constants and copies aside.
    pub nodes: usize,
    /// Their [arithmetic](crate::arithmetic).
    pub arithmetic: u64,
}

/// What one backend took.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BackendReport {
    /// Its name.
    pub name: String,
    /// See [`Backend::caveat`](crate::Backend::caveat).
    pub caveat: Option<String>,
    /// Its number of partitions.
    pub partitions: usize,
    /// What is in them.
    pub taken: Coverage,
    /// No grouping of the same nodes has fewer partitions, given those of earlier backends. Where this
    /// equals `partitions`, the count is provably minimal.
    pub lower_bound: usize,
    /// The proof of the main graph's bound: nodes along one path, by turns taken and not taken.
    pub forcing_path: Vec<usize>,
}

/// A change to a backend, and what partitioning again with it gave.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Advice {
    /// The backend.
    pub backend: usize,
    /// The [causes](CauseReport::cause) that would have to go. None can be left out for the same gain.
    #[serde(default)]
    pub causes: Vec<String>,
    /// The operators of the nodes that it would gain.
    pub support: Vec<String>,
    /// The number of partitions then, over all backends.
    pub partitions: usize,
}

/// One thing that keeps nodes from a backend.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CauseReport {
    /// The backend.
    pub backend: usize,
    /// `operator`, `rank`, `element_type`, `dynamic_shape`, `condition`, `stated` or `other`.
    pub kind: String,
    /// The cause in words, such as `rank 6`.
    pub cause: String,
    /// Whether the backend did not say so, and this is only what sets the nodes apart from those it takes.
    pub inferred: bool,
    /// The breaks between the backend's partitions in which it has a part. A break may have several causes.
    pub breaks: usize,
    /// The nodes. A node may have several causes.
    pub nodes: Vec<usize>,
}

/// How to come by static shapes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ShapeAdvice {
    /// The named dimensions of the inputs, with their planning sizes.
    pub dims: Vec<(String, u64)>,
    /// Whether an input also has a dynamic axis with no name, which only a sample can fix.
    pub needs_inputs: bool,
    /// What partitioning again gave, with the inputs fixed at those sizes.
    pub trials: Vec<ShapeTrial>,
    /// Where shapes are dynamic even then.
    pub cut: Option<CutAdvice>,
}

/// The result of a plan for the model with static inputs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ShapeTrial {
    /// Whether bridging was turned on for it.
    pub adds_bridge: bool,
    /// The number of partitions, over all backends.
    pub partitions: usize,
    /// The arithmetic in them.
    pub offloaded: u64,
    /// That of the whole model.
    pub arithmetic: u64,
}

/// The first node whose result's shape depends on data, and where to cut after it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CutAdvice {
    /// The node's [label](crate::NodeView::label).
    pub node: String,
    /// Its operator.
    pub op: String,
    /// Whether the shape is open only because inference does not know the operator.
    pub is_unknown_operator: bool,
    /// The values whose shapes decide those that follow. There are none if no cut would help.
    pub values: Vec<String>,
    /// The next node after the cut that is random, or whose result's shape depends on data again.
    pub until: Option<String>,
    /// The arithmetic before `node`.
    pub before: u64,
    /// The arithmetic between the cut and `until`.
    pub after: u64,
    /// That of the whole model.
    pub arithmetic: u64,
}

/// A symbol in shapes, and what it counts as in estimates.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Length {
    /// A name from the model, one such as `$0` that inference made, or [`Length::UNRANKED`].
    pub symbol: String,
    /// What it counts as.
    pub length: u64,
    /// Whether that is a guess, and does not follow from other lengths.
    pub assumed: bool,
    /// The name of the first value that has it.
    pub value: String,
    /// The label of the node that computes that value; none for an input.
    pub node: Option<String>,
}

impl Length {
    /// Stands for the number of elements in any value of unknown rank.
    pub const UNRANKED: &str = "?";
}

/// A partition, or a stretch of host nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Part {
    /// A name such as `npu#3` or `host#0`.
    pub name: String,
    /// Its position among all partitions and host stretches: scope by scope, in running order.
    pub step: usize,
    /// A partition's backend.
    pub backend: Option<usize>,
    /// The graph that it is in.
    pub scope: usize,
    /// Its nodes.
    pub nodes: Vec<usize>,
    /// Its input ports, those of constants too.
    pub inputs: Vec<usize>,
    /// Its output ports.
    pub outputs: Vec<usize>,
    /// The bytes of its ports, constants aside.
    pub boundary_bytes: u64,
    /// The bytes of its constants.
    pub weight_bytes: u64,
    /// Its arithmetic.
    pub arithmetic: u64,
}

/// Host nodes of one operator, of which the backends all said the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HostGroup {
    /// The operator.
    pub op: String,
    /// What each backend said.
    pub refusals: Vec<RefusalReport>,
    /// The nodes.
    pub nodes: Vec<usize>,
}

/// One backend's "no".
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RefusalReport {
    /// The backend.
    pub backend: usize,
    /// The sort of reason.
    pub kind: ReasonKind,
    /// The reason, in words.
    pub reason: String,
}

/// A node that bridging replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RewriteReport {
    /// Its [label](crate::NodeView::label).
    pub name: String,
    /// Its operator.
    pub op: String,
    /// What became of it.
    pub kind: RewriteKind,
    /// The nodes that stand in for it.
    pub nodes: Vec<usize>,
    /// The name and operator of each node that only served it, and so went with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub absorbed: Vec<(String, String)>,
}

/// One node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NodeReport {
    /// Its [label](crate::NodeView::label).
    pub name: String,
    /// Its operator.
    pub op: String,
    /// The graph that it is in.
    pub scope: usize,
    /// Its partition; none on the host.
    pub partition: Option<usize>,
    /// Its host stretch. A host node that reaches no output has none.
    pub host_stretch: Option<usize>,
    /// Its input slots, and then what its bodies capture.
    pub inputs: Vec<Option<usize>>,
    /// Its output slots.
    pub outputs: Vec<Option<usize>>,
    /// Each attribute's name, with its value in short.
    pub attributes: Vec<(String, String)>,
    /// Its arithmetic.
    pub arithmetic: u64,
    /// Whether an operand or a result has no static shape.
    #[serde(default)]
    pub dynamic: bool,
    /// The last word of each backend that did not take it, in priority order.
    pub refusals: Vec<RefusalReport>,
    /// For control flow that a backend took whole, the names of the nodes in its bodies and of their results.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub enclosed: Vec<String>,
}

/// One value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ValueReport {
    /// Its name.
    pub name: String,
    /// Its type, such as `f32[1, seq]`.
    #[serde(rename = "type")]
    pub ty: String,
    /// Its size.
    pub bytes: u64,
    /// Whether it is a constant.
    pub constant: bool,
    /// The node that computes it.
    pub producer: Option<usize>,
}
