//! The flat form of a partition: its own nodes, each of which names it in its `metadata_props`.

use bytes::Bytes;
use hashbrown::HashMap;

use super::record::{Field, Record, fields, view};
use super::schema::EntryView;
use super::schema::field::node::METADATA_PROPS;
use super::{Error, Result, guards, loadable};
use crate::graph::{
    Graph, Model, NodeId, NodeView, SavedId, SavedPartition, attributes_text, parse_attributes,
};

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

    /// Whether `node` is a partition that is written flat. An operator that replaced its members always is.
    pub(super) fn is_flat(self, node: NodeView<'_>) -> bool {
        let Some(fusion) = node.fusion() else { return false };
        self.all || !fusion.is_call() || loadable::obstacle(self.model, node).is_some()
    }

    /// Whether `node` is a partition that is written as the call of a function.
    pub(super) fn is_call(self, node: NodeView<'_>) -> bool {
        node.call().is_some() && !self.is_flat(node)
    }

    /// The nodes that are written for `node`: itself, or the members of a flat call.
    pub(super) fn nodes_of<'g>(self, node: NodeView<'g>) -> impl Iterator<Item = NodeView<'g>> + Clone {
        let is_opened = node.call().is_some() && self.is_flat(node);
        let members = is_opened.then(|| node.steps().filter(|step| !step.is_constant()));
        members.into_iter().flatten().chain((!is_opened).then_some(node))
    }
}

/// Why none of the partitions of `model` may be a function.
fn objection_to_functions(model: &Model) -> Option<String> {
    let graphs = || model.graph().with_bodies();
    let calls = graphs().flat_map(Graph::all_nodes).filter(|node| node.call().is_some()).count();
    let mut written = graphs().flat_map(Graph::nodes).flat_map(NodeView::steps);
    let sufferer = written.find(|&node| loadable::suffers_beside_functions(node));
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
    let mut nodes = model.graph().with_bodies().flat_map(Graph::nodes);
    let first = nodes.find_map(|node| loadable::obstacle(model, node))?;
    Some(format!(
        "partitions that ONNX Runtime may not load as functions are written flat, as that of {first}"
    ))
}

/// The fields that mark the nodes of `fused`, which is called `partition`: those of the first, and those of the
/// others. Only the first has the attributes that the call would.
pub(super) fn marks(model: &Model, fused: NodeView<'_>, partition: &str) -> [Bytes; 2] {
    let backend = fused.fusion().and_then(|fusion| model.backends.get(fusion.backend()));
    let mut record = Record::new();
    let mut entry = |key: &str, value: &str| {
        record.entry(METADATA_PROPS, &format!("{PREFIX}{key}"), value);
        record.len()
    };
    entry("partition", partition);
    let mut common = entry("backend", backend.map_or("", String::as_str));
    if fused.call().is_none() {
        common = entry("form", "operator");
    } else if !fused.attributes().is_empty() {
        entry("attributes", &attributes_text(fused.attributes()));
    }
    let all = record.into_bytes();
    [all.clone(), all.slice(..common)]
}

/// The flat partitions that the reader has met in one graph, by their name and backend.
#[derive(Default)]
pub(super) struct Marks<'f>(HashMap<(&'f str, &'f str), SavedId>);

impl<'f> Marks<'f> {
    /// Puts `node` in the partition that its `metadata` names, if any.
    pub(super) fn read(&mut self, metadata: &[&'f [u8]], graph: &mut Graph, node: NodeId) -> Result<()> {
        if metadata.is_empty() {
            return Ok(());
        }
        let mut marks = HashMap::new();
        // Exporters write long entries on every node. A key follows its tag and its length.
        let is_mark = |entry: &&&[u8]| entry.get(2..).is_some_and(|key| key.starts_with(PREFIX.as_bytes()));
        for entry in metadata.iter().filter(is_mark) {
            let entry: EntryView<'f> = view(entry)?;
            marks.extend(entry.key.and_then(|key| key.strip_prefix(PREFIX)).zip(entry.value));
        }
        let Some(&name) = marks.get("partition") else { return Ok(()) };
        let Some(&backend) = marks.get("backend") else {
            return Err(Error::Marks(graph.node(node).to_string(), "they name no backend".into()));
        };
        let home = *self.0.entry((name, backend)).or_insert_with(|| {
            let partition =
                SavedPartition { name: name.into(), backend: backend.into(), ..Default::default() };
            graph.saved.partitions.push(partition)
        });
        graph.saved.place(node, home);
        graph.saved.partitions[home].is_operator = marks.get("form") == Some(&"operator");
        if let Some(text) = marks.get("attributes") {
            let attributes = parse_attributes(text, graph.opsets());
            graph.saved.partitions[home].attributes =
                attributes.map_err(|cause| Error::Marks(graph.node(node).to_string(), cause.to_string()))?;
        }
        Ok(())
    }
}

/// A node's record without the marks of an earlier cut, if it has any.
pub(super) fn unmarked(record: &Bytes) -> Result<Option<Bytes>> {
    let is_mark = |field: &Field<'_>| {
        let key = || view::<EntryView<'_>>(field.payload?).ok()?.key;
        field.number == METADATA_PROPS && key().is_some_and(|key| key.starts_with(PREFIX))
    };
    if !fields(record).flatten().any(|field| is_mark(&field)) {
        return Ok(None);
    }
    Ok(Some(Record::filtered(record, |field| !is_mark(field))?.into_bytes()))
}
