//! Saved kernels that lie outside their `EPContext` nodes. In memory, every one is embedded.
//!
//! With `embed_mode` 0, `ep_cache_context` is a path from the model's folder. The kernel is that whole file,
//! unless the node's `notes` are `offset=N length=N`.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;

use super::external::DataFolder;
use super::reader::Reader;
use super::record::{Record, view};
use super::schema::{self, AttributeView, GraphView};
use super::writer::Writer;
use super::{Error, Result};
use crate::format::segment::Segment;
use crate::graph::{Attr, Attribute, CONTEXT_BLOB, Graph, Model, NodeId, NodeView};

const EMBED_MODE: &str = "embed_mode";
const NOTES: &str = "notes";

/// The key in a model's metadata by which the provider knows, even in a body, that the model is compiled.
pub const COMPILED_KEY: &str = "ep_compatibility_info.SubgraftExecutionProvider";

/// The attributes of a node that holds its kernel.
pub fn embedded(blob: Bytes) -> Vec<Attribute> {
    vec![Attribute::new(EMBED_MODE, 1), Attribute::new(CONTEXT_BLOB, Attr::String(blob))]
}

/// The attributes of a node whose kernel is part of the file at `location`.
pub fn in_file(location: &str, offset: usize, length: usize) -> Vec<Attribute> {
    vec![
        Attribute::new(EMBED_MODE, 0),
        Attribute::new(CONTEXT_BLOB, location),
        Attribute::new(NOTES, format!("offset={offset} length={length}").as_str()),
    ]
}

/// The kernel of a `node` of the model at `path`, wherever it lies.
pub fn read_kernel(node: NodeView<'_>, path: Option<&Path>) -> Result<Bytes> {
    let outside = outside_kernel(node, &mut path.map_or_else(|| DataFolder::at(None), DataFolder::beside))?;
    Ok(outside.or_else(|| node.saved_kernel().cloned()).unwrap_or_default())
}

/// Gives `model` the [`COMPILED_KEY`], if it has bodies. Otherwise its nodes say enough.
pub(crate) fn mark_compiled(model: &mut Model) {
    const METADATA_PROPS: u32 = 14;
    let is_marked = model.header.windows(COMPILED_KEY.len()).any(|part| part == COMPILED_KEY.as_bytes());
    if !is_marked && model.graph().nodes().any(NodeView::has_bodies) {
        let mut header = Record::of(&model.header);
        header.entry(METADATA_PROPS, COMPILED_KEY, "compiled");
        model.header = header.into_bytes();
    }
}

/// The part of a file of `size` bytes that holds the kernel of a node with these `notes`.
fn kernel_range(notes: &str, size: usize) -> Result<Range<usize>, &'static str> {
    let Some(numbers) = notes.strip_prefix("offset=") else { return Ok(0..size) };
    let range = || {
        let (offset, length) = numbers.split_once(" length=")?;
        let offset: usize = offset.parse().ok()?;
        Some(offset..offset.checked_add(length.parse().ok()?)?)
    };
    range().filter(|range| range.end <= size).ok_or("the file does not have the part that the node names")
}

/// Adds the files that the `EPContext` nodes in the record of a `graph` name.
pub(super) fn find_locations(graph: &[u8], locations: &mut BTreeSet<String>) -> Result<()> {
    /// Anything longer is an embedded kernel.
    const LONGEST_PATH: usize = 4096;
    for node in view::<GraphView<'_>>(graph)?.node.iter() {
        for attribute in view::<schema::NodeView<'_>>(node)?.attribute.iter() {
            let attribute: AttributeView<'_> = view(attribute)?;
            let path =
                attribute.s.filter(|path| attribute.name == Some(CONTEXT_BLOB) && path.len() < LONGEST_PATH);
            locations.extend(path.map(|path| String::from_utf8_lossy(path).into()));
        }
    }
    Ok(())
}

/// Maps the kernel of `node`, if it is in another file.
fn outside_kernel(node: NodeView<'_>, folder: &mut DataFolder) -> Result<Option<Bytes>> {
    let is_outside = |_: &&Bytes| node.attr(EMBED_MODE).and_then(Attr::int) == Some(0);
    let Some(path) = node.saved_kernel().filter(is_outside) else { return Ok(None) };
    let location = String::from_utf8_lossy(path);
    let fault =
        |problem: String| Error::Kernel { node: node.to_string(), location: location.to_string(), problem };
    let file = folder.file(&location).map_err(|problem| fault(problem.to_string()))?;
    let notes = node.attr(NOTES).and_then(Attr::text).unwrap_or("");
    let range = kernel_range(notes, file.contents.len()).map_err(|problem| fault(problem.into()))?;
    Ok(Some(file.contents.slice(range)))
}

impl Reader {
    /// Maps the kernel of a node into its attribute, if it is in another file.
    pub(super) fn embed_kernel(&mut self, graph: &mut Graph, id: NodeId) -> Result<()> {
        let Some(blob) = outside_kernel(graph.node(id), &mut self.folder)? else { return Ok(()) };
        graph.set_attribute(id, Attribute::new(CONTEXT_BLOB, Attr::String(blob)));
        graph.set_attribute(id, Attribute::new(EMBED_MODE, 1));
        graph.set_attribute(id, Attribute::new(NOTES, ""));
        Ok(())
    }
}

impl Writer<'_, '_> {
    /// If the kernel of `node` goes to the data file, the attributes that say so.
    pub(super) fn move_kernel(&mut self, node: NodeView<'_>) -> Option<Vec<Attribute>> {
        let blob = node.saved_kernel().filter(|_| self.placement.moves_weights)?;
        let (location, offset) = self.placement.append(&Segment::Bytes(blob.clone()))?;
        Some(in_file(location, offset, blob.len()))
    }
}
