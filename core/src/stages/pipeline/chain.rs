//! A graph as one line of links, each with its weights, and the cost of a cut before each.

use std::collections::BTreeSet;

use super::Balance;
use super::layers::{Mark, favor_boundaries};
use crate::graph::{Graph, Id, Lists, Model, NodeId, NodeView, Table, ValueView};
use crate::infer::Sizes;
use crate::partition::{Workload, bytes_within, units};
use crate::stages::quantized;

/// The cost of cutting through a value that no file can declare: more than all others together.
pub(super) const UNDECLARABLE: i128 = 1 << 90;

/// A link for each node or quantized group, and a last one if some outputs are stored in the model.
pub(super) struct Chain {
    /// The nodes of each link. Its [leaders](quantized::leaders) come last, and may be in other links too.
    pub(super) links: Lists<NodeId>,
    /// For each link, the positions in `burdens` of its distinct weights, and of its arithmetic.
    borne: Lists<usize>,
    /// One for each value, then one for each function, then one for each link.
    burdens: Vec<Burden>,
    /// For each link and for the end, the bytes that are computed before it and read from it on.
    pub(super) costs: Vec<i128>,
}

/// What a weight or some arithmetic adds to a stage, however many of its links share it.
#[derive(Clone, Copy)]
struct Burden {
    bytes: u64,
    /// The amount that is balanced.
    load: u64,
}

/// What a range of links must keep within.
#[derive(Clone, Copy)]
pub(super) struct Room {
    /// The most load: that of the burdens, and one for each link, so that a graph without weights divides too.
    pub(super) load: u128,
    /// No burden adds more than this to the load. So one huge burden does not excuse uneven other stages.
    pub(super) share: u128,
    /// The most bytes of weights.
    pub(super) bytes: u64,
}

impl Chain {
    pub(super) fn new(model: &Model, sizes: &Sizes, balance: Balance) -> Self {
        let graph = model.graph();
        let functions = &model.functions;
        let leaders = quantized::leaders(graph);
        let links = links(graph, &leaders);
        let workload = (balance == Balance::Arithmetic).then(|| Workload::of(graph, sizes));
        let weight = |bytes| Burden { bytes, load: if balance == Balance::Weights { bytes } else { 0 } };
        let mut burdens: Vec<_> = graph.all_values().map(stored_bytes).map(weight).collect();
        let first_function = burdens.len();
        burdens.extend(
            functions.list.iter().map(|function| weight(bytes_within([&function.graph], stored_bytes))),
        );
        let stored = |value: ValueView<'_>| value.stored().map(|_| value.id().index());
        let mut borne = Lists::default();
        for link in links.iter() {
            let nodes = graph.node_views(link);
            let mut own: BTreeSet<_> = nodes.clone().flat_map(NodeView::reads).filter_map(stored).collect();
            own.extend(functions.called_by(nodes.clone()).iter().map(|position| first_function + position));
            let bodies = nodes.clone().flat_map(NodeView::bodies).map(|body| body.graph);
            let mut burden = weight(bytes_within(bodies, stored_bytes));
            burden.load += workload.as_ref().map_or(0, |workload| workload.sum(nodes));
            own.insert(burdens.len());
            burdens.push(burden);
            borne.push(own);
        }
        let outputs: BTreeSet<_> = graph.outputs().filter_map(stored).collect();
        if !outputs.is_empty() {
            borne.push(outputs);
        }
        let mut costs = costs(graph, &links, &leaders, sizes);
        favor_boundaries(&marks(graph, &links), &mut costs);
        Self { links, borne, burdens, costs }
    }

    pub(super) fn len(&self) -> usize {
        self.borne.len()
    }

    pub(super) fn bytes_of(&self, link: usize) -> u64 {
        self.borne[link].iter().map(|&burden| self.burdens[burden].bytes).fold(0, u64::saturating_add)
    }

    /// A load that no range passes.
    pub(super) fn total_load(&self) -> u128 {
        self.burdens.iter().map(|burden| u128::from(burden.load)).sum::<u128>() + self.len() as u128
    }

    /// Like [`Self::strict_starts`], except that a single link always fits.
    pub(super) fn starts(&self, room: Room) -> Vec<usize> {
        let starts = self.strict_starts(room).into_iter().enumerate();
        starts.map(|(end, start)| start.min(end.saturating_sub(1))).collect()
    }

    /// For each end of a range, from 0 to the chain's length, the earliest start that `room` allows.
    pub(super) fn strict_starts(&self, room: Room) -> Vec<usize> {
        let mut bearers = vec![0u32; self.burdens.len()];
        let mut start = 0;
        let mut load = 0;
        let mut bytes = 0;
        let mut starts = vec![0];
        for link in 0..self.len() {
            for &burden in &self.borne[link] {
                bearers[burden] += 1;
                if bearers[burden] == 1 {
                    load += u128::from(self.burdens[burden].load).min(room.share);
                    bytes += u128::from(self.burdens[burden].bytes);
                }
            }
            load += 1;
            while start <= link && (load > room.load || bytes > room.bytes.into()) {
                for &burden in &self.borne[start] {
                    bearers[burden] -= 1;
                    if bearers[burden] == 0 {
                        load -= u128::from(self.burdens[burden].load).min(room.share);
                        bytes -= u128::from(self.burdens[burden].bytes);
                    }
                }
                load -= 1;
                start += 1;
            }
            starts.push(start);
        }
        starts
    }
}

/// The schedule, except that a group is together, and a node that only prepares weights waits for its first reader.
fn links(graph: &Graph, leaders: &Table<NodeId, bool>) -> Lists<NodeId> {
    let live = graph.live_nodes();
    let dag = units::cores(graph, &quantized::units());
    let runs = |node: NodeView<'_>| live[node.id()] && !node.is_constant();
    let mut atoms: Vec<_> = dag.all().filter(|&atom| dag.views(graph, atom).all(runs)).collect();
    let mut places: Table<_, _> = dag.all().map(|_| usize::MAX).collect();
    for &atom in &atoms {
        let varies = |value: ValueView<'_>| {
            value.producer().map_or(value.stored().is_none(), |node| places[dag.atom(node)] != usize::MAX)
        };
        if dag.views(graph, atom).any(|node| node.reads().any(varies) || node.after().next().is_some()) {
            places[atom] = atom.index();
        }
    }
    for &atom in atoms.iter().rev() {
        for &earlier in &dag.predecessors[atom] {
            places[earlier] = places[earlier].min(places[atom]);
        }
    }
    atoms.sort_by_key(|&atom| places[atom]);

    let mut links = Lists::default();
    for atom in atoms {
        let own: Vec<_> = dag.members(atom).iter().copied().filter(|&node| !leaders[node]).collect();
        if !own.is_empty() {
            links.push(quantized::with_leaders(graph, &own, leaders));
        }
    }
    links
}

/// The links that read weight matrices, with the shapes of those.
fn marks<'g>(graph: &'g Graph, links: &'g Lists<NodeId>) -> Vec<Mark<'g>> {
    let is_matrix = |shape: &&[i64]| shape.iter().filter(|&&length| length > 1).count() > 1;
    let marks = links.iter().enumerate().map(|(link, nodes)| {
        let weights = graph.node_views(nodes).flat_map(NodeView::reads).filter_map(ValueView::stored);
        let mut shapes: Vec<_> = weights.map(|weight| weight.dims()).filter(is_matrix).collect();
        shapes.sort_unstable();
        Mark { link, shapes }
    });
    marks.filter(|mark| !mark.shapes.is_empty()).collect()
}

/// Each value adds its bytes where it is made and takes them away after its last reader. Then come running sums.
fn costs(graph: &Graph, links: &Lists<NodeId>, leaders: &Table<NodeId, bool>, sizes: &Sizes) -> Vec<i128> {
    let mut last_reader = graph.value_table(0);
    for (link, nodes) in links.iter().enumerate() {
        last_reader.set_each(graph.node_views(nodes).flat_map(NodeView::reads), link);
    }
    let mut costs = vec![0; links.len() + 2];
    for (link, nodes) in links.iter().enumerate() {
        let results = graph.node_views(nodes).filter(|node| !leaders[node.id()]).flat_map(NodeView::results);
        for value in results.filter(|value| last_reader[value.id()] > link) {
            let cost = if value.ty().is_declarable() { sizes.bytes(value.ty()).into() } else { UNDECLARABLE };
            costs[link + 1] += cost;
            costs[last_reader[value.id()] + 1] -= cost;
        }
    }
    for link in 1..costs.len() {
        costs[link] += costs[link - 1];
    }
    costs
}

/// Strings have no fixed size, so their record stands in.
fn stored_bytes(value: ValueView<'_>) -> u64 {
    value.stored().map_or(0, |tensor| tensor.byte_len().unwrap_or(tensor.carried().len() as u64))
}
