//! A provider's answers as a `supports` function.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::Arc;

use subgraft::adapter::attributes_text;
use subgraft::graph::{ElemType, Function, Op, Tensor};
use subgraft::{Backend, Graph, Model, NodeView, Reason, SubgraphProperty, ValueView};

use super::Verdicts;
use super::connection::{Connection, lock};
use super::protocol::{Question, Reply};

/// The most bytes of a constant whose contents may decide an answer, as those of axes or pads do.
const SETTING_BYTES: u64 = 64;

/// What is known of a provider. For a node of which it has said nothing, a model of that node alone is tried.
#[derive(Clone)]
pub(crate) struct Beliefs {
    pub(crate) connection: Arc<Connection>,
    pub(crate) verdicts: Arc<Verdicts>,
    /// The kinds of node that the provider claims, and then fails to compile.
    pub(crate) suspects: Vec<Likeness>,
    /// The signatures of new nodes that it took alone, and refused where they stood.
    pub(crate) disappointments: HashSet<String>,
    functions: Arc<[Function]>,
}

/// What a node shares with its like: the operator, the element type of its data, and its operands' ranks.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Likeness(Op, Option<ElemType>, Vec<Option<usize>>);

impl Likeness {
    pub(crate) fn of(node: NodeView<'_>) -> Self {
        let ranks = node.reads().map(|value| value.ty().rank());
        Self(node.op().clone(), node.input(0).map(|data| data.ty().elem()), ranks.collect())
    }
}

impl Beliefs {
    pub(crate) fn new(connection: Arc<Connection>, model: &Model) -> Self {
        Self {
            connection,
            verdicts: Arc::default(),
            suspects: Vec::new(),
            disappointments: HashSet::new(),
            functions: model.functions().into(),
        }
    }

    pub(crate) fn backend(&self) -> Arc<dyn Backend> {
        subgraft::backend(&self.connection.name, self.clone())
    }

    /// Notes that the provider refuses nodes such as this one. Returns whether that is news.
    pub(crate) fn distrust(&mut self, node: NodeView<'_>) -> bool {
        self.disappointments.insert(signature(node))
    }

    /// A model of some nodes of one graph.
    pub(crate) fn model_of(&self, nodes: &[NodeView<'_>]) -> Model {
        let ids: Vec<_> = nodes.iter().map(|node| node.id()).collect();
        let graph = nodes.first().map(|node| node.graph().excerpt(&ids)).unwrap_or_default();
        let needs_functions = nodes.iter().any(|&node| self.is_call(node) || node.has_bodies());
        let mut model = Model::new(graph, if needs_functions { self.functions.to_vec() } else { Vec::new() });
        model.name_nodes();
        model
    }

    /// Whether the provider takes `node` alone, though not where it stands.
    pub(crate) fn is_misjudged(&self, node: NodeView<'_>) -> bool {
        self.verdicts.get(node) == Some(false) && !is_quantizer(node) && self.guess(node)
    }

    /// Judges anew each refused node that may only share the fate of a neighbour. A provider may give up a few
    /// nodes that lie between refused ones, and refuses a quantizer with the node that it serves.
    pub(crate) fn excuse_bystanders(&mut self, graph: &Graph) {
        let is_refused = |node: &NodeView<'_>| self.verdicts.get(*node) == Some(false);
        let mut verdicts = (*self.verdicts).clone();
        for node in graph.nodes().filter(is_refused) {
            let neighbours = node.predecessors().chain(node.results().flat_map(ValueView::readers));
            let mut refused = neighbours.filter(|other| is_refused(other) && !is_quantizer(*other));
            if refused.any(|other| is_quantizer(node) || !self.guess(other)) {
                verdicts.forget(node);
            }
        }
        self.verdicts = verdicts.into();
    }

    fn is_call(&self, node: NodeView<'_>) -> bool {
        self.functions.iter().any(|function| function.op == *node.op())
    }

    fn guess(&self, node: NodeView<'_>) -> bool {
        let signature = signature(node);
        if self.disappointments.contains(&signature) {
            return false;
        }
        // Alone, a quantizer is at the model's edge, which providers leave to the host on purpose.
        is_quantizer(node)
            || *lock(&self.connection.guesses).entry(signature).or_insert_with(|| self.try_alone(node))
    }

    fn try_alone(&self, node: NodeView<'_>) -> bool {
        // A glance would not tell a call that is taken in part from one that is taken whole.
        let question = if self.is_call(node) { Question::Assign } else { Question::Glance };
        let model = self.model_of(&[node]);
        // It reads only constants, so ONNX Runtime folds it.
        if model.graph().inputs().len() == 0 {
            return true;
        }
        let answer = self.connection.ask(&model, question);
        let takes = match &answer {
            Ok(Reply::Assigned(assignment, _)) => assignment.host.is_empty(),
            Ok(_) => true,
            Err(_) => false,
        };
        tracing::debug!(takes, error = answer.err().map(|it| it.to_string()), "alone: {}", signature(node));
        takes
    }
}

impl SubgraphProperty for Beliefs {
    fn supports(&self, node: NodeView<'_>) -> Result<(), Reason> {
        if !self.suspects.is_empty() && self.suspects.contains(&Likeness::of(node)) {
            return Err(Reason::new("the provider fails to compile nodes like it"));
        }
        match self.verdicts.get(node) {
            Some(true) => Ok(()),
            Some(false) => Err(Reason::new("the provider leaves it on the host")),
            None if self.guess(node) => Ok(()),
            None => Err(Reason::new("the provider refuses it in a model of its own")),
        }
    }
}

/// All of a node that its answer is taken to depend on, when it stands alone.
fn signature(node: NodeView<'_>) -> String {
    let mut text = node.op().to_string();
    text += &if node.has_bodies() { node.to_string() } else { attributes_text(node.attributes()) };
    for slot in node.inputs().chain(node.outputs()) {
        let constant = slot.and_then(ValueView::constant);
        let setting = constant.filter(|tensor| tensor.byte_len() <= Some(SETTING_BYTES) && !is_float(tensor));
        // A provider cannot tell one dynamic length from another.
        let _ =
            write!(text, " {}", slot.map(|value| value.ty().only_fixed().to_string()).unwrap_or_default());
        let _ = match setting.and_then(Tensor::bytes) {
            Some(bytes) => write!(text, "={bytes:x}"),
            None => write!(text, "{}", if constant.is_some() { "=" } else { "" }),
        };
    }
    text
}

fn is_quantizer(node: NodeView<'_>) -> bool {
    matches!(node.op().name(), "QuantizeLinear" | "DequantizeLinear")
}

/// Such numbers seldom decide an answer, and each layer has its own.
fn is_float(tensor: &Tensor) -> bool {
    matches!(tensor.elem(), ElemType::F16 | ElemType::F32 | ElemType::F64)
}
