//! Saved kernels that lie outside their `EPContext` nodes. In memory, every one is embedded.
//!
//! With `embed_mode` 0, `ep_cache_context` is a path from the model's folder. The kernel is that whole file,
//! unless the node's `notes` are `offset=N length=N`.

use std::collections::BTreeSet;
use std::ops::Range;

use bytes::Bytes;

use super::reader::Reader;
use super::record::{Record, view};
use super::schema::attribute::Kind;
use super::schema::{self, AttributeView, GraphView, field};
use super::writer::Writer;
use super::{Error, Result};
use crate::format::segment::Segment;
use crate::graph::{Attr, Attribute, CONTEXT_BLOB, Graph, NodeId, NodeView};

const EMBED_MODE: &str = "embed_mode";
const NOTES: &str = "notes";

/// The attributes that say where a kernel is.
pub(super) const PLACE: [&str; 3] = [EMBED_MODE, CONTEXT_BLOB, NOTES];

/// The part of a file of `size` bytes that holds the kernel of a node with these `notes`.
#[doc(hidden)]
pub fn kernel_range(notes: &str, size: usize) -> Result<Range<usize>, &'static str> {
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

impl Reader {
    /// Maps the kernel of a node into its attribute, if it is in another file.
    pub(super) fn embed_kernel(&mut self, graph: &mut Graph, id: NodeId) -> Result<()> {
        let node = graph.node(id);
        let is_outside = |_: &&Bytes| node.attr(EMBED_MODE).and_then(Attr::int) == Some(0);
        let Some(path) = node.saved_kernel().filter(is_outside) else { return Ok(()) };
        let location = String::from_utf8_lossy(path);
        let fault = |problem: String| Error::Kernel {
            node: node.to_string(),
            location: location.to_string(),
            problem,
        };
        let file = self.folder.file(&location).map_err(|problem| fault(problem.to_string()))?;
        let notes = node.attr(NOTES).and_then(Attr::text).unwrap_or("");
        let range = kernel_range(notes, file.contents.len()).map_err(|problem| fault(problem.into()))?;
        graph.set_attribute(id, Attribute::new(CONTEXT_BLOB, Attr::String(file.contents.slice(range))));
        graph.set_attribute(id, Attribute::new(EMBED_MODE, 1));
        graph.set_attribute(id, Attribute::new(NOTES, ""));
        Ok(())
    }
}

impl Writer<'_, '_> {
    /// If the kernel of `node` goes to the data file, adds the attributes of its [`PLACE`] to the `record`.
    pub(super) fn move_kernel(&mut self, node: NodeView<'_>, record: &mut Record) -> bool {
        use field::attribute::{I, KIND, NAME, S};
        let Some(blob) = node.saved_kernel().filter(|_| self.placement.moves_weights) else { return false };
        let Some((location, offset)) = self.placement.append(&Segment::Bytes(blob.clone())) else {
            return false;
        };
        let notes = format!("offset={offset} length={}", blob.len());
        for (name, text) in [(EMBED_MODE, None), (CONTEXT_BLOB, Some(location)), (NOTES, Some(&notes))] {
            let mut attribute = Record::new();
            attribute.text(NAME, name);
            match text {
                Some(text) => attribute.text(S, text),
                None => attribute.int(I, 0),
            }
            attribute.int(KIND, text.map_or(Kind::INT, |_| Kind::STRING) as i64);
            record.nest(field::node::ATTRIBUTE, attribute);
        }
        true
    }
}
