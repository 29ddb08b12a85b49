//! The partitions that a graph was saved with.

use bytes::Bytes;
use hashbrown::HashSet;

use super::{Attr, Attribute, Id, NodeId, NodeView, Table, ValueId, id};

/// The operator of a compiled partition.
pub(crate) const CONTEXT: &str = "com.microsoft:EPContext";
/// The `source` of those that Subgraft compiled.
pub(crate) const CONTEXT_SOURCE: &str = "SubgraftExecutionProvider";
/// The attribute that holds the saved kernel.
pub(crate) const CONTEXT_BLOB: &str = "ep_cache_context";

id!(pub(crate) SavedId, "saved");

/// What the file says of one graph's partitions.
#[derive(Clone, Debug, Default)]
pub(crate) struct SavedCut {
    /// Whether passes keep to it. Otherwise they cut the graph anew.
    pub(crate) holds: bool,
    pub(crate) partitions: Table<SavedId, SavedPartition>,
    /// The partition of each node. The table ends with the last node that has one.
    homes: Table<NodeId, Option<SavedId>>,
    /// The values whose guards were taken out, for the writer to put back.
    pub(crate) guarded: HashSet<ValueId>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct SavedPartition {
    pub(crate) name: String,
    pub(crate) backend: String,
    /// Those of its call.
    pub(crate) attributes: Vec<Attribute>,
    /// Whether it is one node, which has replaced those that the backend took.
    pub(crate) is_operator: bool,
}

impl SavedCut {
    pub(crate) fn place(&mut self, node: NodeId, home: SavedId) {
        self.homes.resize(self.homes.len().max(node.index() + 1), None);
        self.homes[node] = Some(home);
    }

    pub(crate) fn home(&self, node: NodeId) -> Option<SavedId> {
        *self.homes.get(node)?
    }
}

impl<'g> NodeView<'g> {
    /// The saved partition that it is in, if the cut holds. A copy or a fused node is where its originals are.
    #[inline]
    pub(crate) fn home(self) -> Option<SavedId> {
        let saved = &self.graph.saved;
        if saved.holds { saved.home(self.leaves().next()?.original().id) } else { None }
    }

    /// What the file says of its [home](Self::home).
    pub(crate) fn saved_partition(self) -> Option<&'g SavedPartition> {
        Some(&self.graph.saved.partitions[self.home()?])
    }

    /// Whether this is a compiled partition, of Subgraft's or of any provider's.
    #[doc(hidden)]
    pub fn is_context(self) -> bool {
        self.op() == &CONTEXT
    }

    /// The saved kernel, if this is a partition that Subgraft compiled.
    #[doc(hidden)]
    pub fn saved_kernel(self) -> Option<&'g Bytes> {
        if !self.is_context() || self.attr("source")?.text()? != CONTEXT_SOURCE {
            return None;
        }
        if let Attr::String(blob) = self.attr(CONTEXT_BLOB)? { Some(blob) } else { None }
    }
}
