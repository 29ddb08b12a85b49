//! The flat form of a partition: its own nodes, each of which names it in its `metadata_props`.

use bytes::Bytes;

use super::names::each_graph;
use super::record::{Record, fields, view};
use super::schema::{self, field};
use super::{Result, guards, loadable};
use crate::graph::{Model, NodeView, attributes_text};

/// What the keys of our `metadata_props` start with.
const PREFIX: &str = "subgraft.";

/// The most functions that ONNX's checker and shape inference allow a model.
const MOST_FUNCTIONS: usize = 10_000;

/// Which partitions of a model are written flat.
#[derive(Clone, Copy)]
pub(super) struct Flatness<'m> {
    model: &'m Model,
    all: bool,
}

impl<'m> Flatness<'m> {
    pub(super) fn of(model: &'m Model) -> Self {
        Self { model, all: model.is_flat || objection_to_functions(model).is_some() }
    }

    /// Whether `node` is a partition that is written flat.
    pub(super) fn is_flat(self, node: NodeView<'_>) -> bool {
        node.fusion().is_some() && (self.all || self.obstacle(node).is_some())
    }

    /// Whether `node` is a partition that is written as the call of a function.
    pub(super) fn is_call(self, node: NodeView<'_>) -> bool {
        is_call(node) && !self.is_flat(node)
    }

    /// The nodes that are written for `node`: itself, or the members of a flat call.
    pub(super) fn nodes_of<'g>(self, node: NodeView<'g>) -> impl Iterator<Item = NodeView<'g>> + Clone {
        let members =
            (is_call(node) && self.is_flat(node)).then(|| node.graph().expanded(&[node.id()]).collect());
        let itself = members.is_none().then_some(node);
        itself.into_iter().chain::<Vec<_>>(members.unwrap_or_default())
    }

    fn obstacle<'g>(self, node: NodeView<'g>) -> Option<NodeView<'g>> {
        is_call(node).then(|| loadable::obstacle(self.model, node)).flatten()
    }
}

fn is_call(node: NodeView<'_>) -> bool {
    node.fusion().is_some_and(|fusion| fusion.is_call())
}

/// Why none of the partitions of `model` may be a function.
fn objection_to_functions(model: &Model) -> Option<String> {
    let mut calls = 0;
    let mut sufferer = None;
    each_graph(model.graph(), &mut |graph| {
        calls += graph.all_nodes().filter(|&node| is_call(node)).count();
        let mut leaves = graph.nodes().flat_map(NodeView::leaves);
        sufferer = sufferer.or_else(|| leaves.find(|&node| loadable::suffers_beside_functions(node)));
    });
    match sufferer {
        _ if calls == 0 => None,
        Some(node) => Some(format!("beside functions, ONNX Runtime would round the attributes of {node}")),
        None => (calls + model.functions().len() > MOST_FUNCTIONS)
            .then(|| format!("ONNX allows no more than {MOST_FUNCTIONS} functions")),
    }
}

/// Why some partitions of `model` are written flat, although that was not asked for.
#[doc(hidden)]
pub fn why_flat(model: &Model) -> Option<String> {
    if model.is_flat {
        return None;
    }
    let guarding =
        || guards::are_needed(model).then(|| "it needs guards against ONNX Runtime's optimiser".into());
    if let Some(reason) = objection_to_functions(model).or_else(guarding) {
        return Some(format!("the model is written as with --flat, since {reason}"));
    }
    let flatness = Flatness { model, all: false };
    let mut first = None;
    each_graph(model.graph(), &mut |graph| {
        first = first.or_else(|| graph.nodes().find_map(|node| flatness.obstacle(node)));
    });
    Some(format!(
        "partitions that ONNX Runtime may not load as functions are written flat, as that of {}",
        first?
    ))
}

/// What a node of a flat partition says of it.
pub(super) struct Mark<'m> {
    pub(super) partition: String,
    pub(super) backend: &'m str,
    /// The node that stands for the partition.
    pub(super) fused: NodeView<'m>,
}

impl Mark<'_> {
    /// Adds the mark to a node's record. Only the first node has the attributes that the call would.
    pub(super) fn write(&self, record: &mut Record, is_first: bool) {
        let mut entry = |key: &str, value: &str| {
            let mut entry = Record::new();
            entry.text(field::entry::KEY, &format!("{PREFIX}{key}"));
            entry.text(field::entry::VALUE, value);
            record.nest(field::node::METADATA_PROPS, entry);
        };
        entry("partition", &self.partition);
        entry("backend", self.backend);
        if is_first && is_call(self.fused) && !self.fused.attributes().is_empty() {
            entry("attributes", &attributes_text(self.fused.attributes()));
        }
    }
}

/// A node's record without the marks of an earlier cut, if it has any.
pub(super) fn unmarked(record: &Bytes) -> Result<Option<Bytes>> {
    let is_mark = |number, payload: Option<&[u8]>| {
        let key = || view::<schema::EntryView<'_>>(payload?).ok()?.key;
        number == field::node::METADATA_PROPS && key().is_some_and(|key| key.starts_with(PREFIX))
    };
    if !fields(record).flatten().any(|field| is_mark(field.number, field.payload)) {
        return Ok(None);
    }
    let mut copy = Record::new();
    for field in fields(record) {
        let field = field?;
        if !is_mark(field.number, field.payload) {
            copy.copy(record, field.encoded);
        }
    }
    Ok(Some(copy.into_bytes()))
}
