//! A torch.fx graph as the core sees it: data flow, and the ordering edges that its effects need.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;

use hashbrown::HashMap;
use petgraph::unionfind::UnionFind;
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use subgraft::graph::{GraphBuilder, Id, NewNode, Op, Opsets};
use subgraft::{NodeView, Reason, Settings, SubgraphProperty};

use crate::failure::raise;

// What a node does besides computing its result. `_effects.py` has the same bits.
const ALIASES: u8 = 1;
const WRITES: u8 = 2;
const SEQUENCED: u8 = 4;
const BARRIER: u8 = 8;
const EXTERNAL: u8 = 16;
const STATEFUL: u8 = 32;
const FIRST_ONLY: u8 = 64;

/// What must run before each node of a torch.fx graph. Nodes are known by their positions.
#[pyclass(frozen, module = "subgraft._native")]
pub(crate) struct Dependencies {
    starts: Vec<usize>,
    earlier: Vec<usize>,
}

/// For the nodes whose state is known, the regions of memory that it lies in. See `_state.py`.
type Regions = BTreeMap<usize, Vec<usize>>;

/// Past this many edges between readers of inputs and regions, all state counts as one region.
const MOST_EDGES: usize = 1 << 22;

/// Numbers the memory that no node makes, after the nodes: first that of the inputs, then each region.
struct State {
    outside: usize,
    regions: Regions,
}

impl State {
    /// What `node` has of the module's state. If that is not known, it is like an input.
    fn of(&self, node: usize) -> impl Iterator<Item = usize> {
        let known = self.regions.get(&node);
        let regions = known.into_iter().flatten().map(|region| self.outside + 1 + region);
        regions.chain(known.is_none().then_some(self.outside))
    }

    fn end(&self) -> usize {
        let regions = self.regions.values().flatten().max().map_or(0, |last| last + 1);
        self.outside + 1 + regions
    }
}

/// The uses of one piece of state since it last changed.
#[derive(Default)]
struct Uses {
    writer: Option<usize>,
    readers: Vec<usize>,
}

impl Uses {
    /// Notes a use by `node`, and adds what it must wait for to `earlier`.
    fn order(&mut self, node: usize, writes: bool, earlier: &mut Vec<usize>) {
        earlier.extend(self.writer.filter(|&writer| writer != node));
        if writes {
            earlier.append(&mut self.readers);
            self.writer = Some(node);
        } else if self.writer != Some(node) {
            self.readers.push(node);
        }
    }
}

impl Dependencies {
    fn collect(count: usize, mut fill: impl FnMut(usize, &mut Vec<usize>) -> PyResult<()>) -> PyResult<Self> {
        let mut lists = Self { starts: vec![0], earlier: Vec::new() };
        for node in 0..count {
            fill(node, &mut lists.earlier)?;
            lists.starts.push(lists.earlier.len());
        }
        Ok(lists)
    }

    fn len(&self) -> usize {
        self.starts.len() - 1
    }

    fn of(&self, node: usize) -> &[usize] {
        &self.earlier[self.starts[node]..self.starts[node + 1]]
    }

    fn of_data(nodes: &Bound<'_, PyList>) -> PyResult<Self> {
        let mut positions = HashMap::with_capacity(nodes.len());
        Self::collect(nodes.len(), |position, earlier| {
            let node = nodes.get_item(position)?;
            for (input, _) in node.getattr(intern!(nodes.py(), "_input_nodes"))?.cast::<PyDict>()? {
                let misplaced = || PyValueError::new_err(format!("{node} uses {input} before it is defined"));
                earlier.push(*positions.get(&input.as_ptr()).ok_or_else(misplaced)?);
            }
            positions.insert(node.as_ptr(), position);
            Ok(())
        })
    }

    /// The inputs that `node` may write or alias, if it does either.
    fn affected(&self, node: usize, effects: &[u8]) -> &[usize] {
        if effects[node] & FIRST_ONLY != 0 { &self.of(node)[..1] } else { self.of(node) }
    }

    /// A label for each node and each region, which it shares with all that may share its memory.
    fn memories(&self, effects: &[u8], state: &State) -> Vec<usize> {
        let mut sets = UnionFind::new(state.end());
        for (node, effect) in effects.iter().enumerate() {
            if effect & ALIASES != 0 {
                self.affected(node, effects).iter().for_each(|&input| _ = sets.union(node, input));
            }
            if effect & EXTERNAL != 0 {
                state.of(node).for_each(|region| _ = sets.union(node, region));
            }
        }
        sets.into_labeling()
    }

    fn with_ordering_edges(&self, effects: &[u8], regions: Regions) -> PyResult<Self> {
        let state = State { outside: self.len(), regions };
        let memories = self.memories(effects, &state);
        let outside = memories[state.outside];
        let own_state = |node: usize| state.of(node).filter(move |_| effects[node] & STATEFUL != 0);
        let touched =
            |node: usize| self.of(node).iter().copied().chain(own_state(node)).map(|input| memories[input]);
        // A barrier is in order with everything anyway.
        let written = |node: usize| {
            let inputs = self.affected(node, effects).iter().copied().chain(own_state(node));
            inputs
                .take_while(move |_| effects[node] & (WRITES | BARRIER) == WRITES)
                .map(|input| memories[input])
        };
        let mut changing: HashMap<_, _> =
            (0..self.len()).flat_map(written).map(|memory| (memory, Uses::default())).collect();

        // An input may be any part of the state, so to read it is to read each region that changes.
        let regions = memories[state.outside + 1..].iter().copied();
        let changing_regions = BTreeSet::from_iter(regions.filter(|region| changing.contains_key(region)));
        let reads_outside = |node: usize| touched(node).any(|memory| memory == outside);
        let edges = (0..self.len()).filter(|&node| reads_outside(node)).count() * changing_regions.len();
        if !state.regions.is_empty() && (changing.contains_key(&outside) || edges > MOST_EDGES) {
            return self.with_ordering_edges(effects, Regions::new());
        }

        let (mut sequence, mut everything) = (Uses::default(), Uses::default());
        Self::collect(self.len(), |node, earlier| {
            let has = |bit| effects[node] & bit != 0;
            earlier.extend(self.of(node));
            let possibly_read = reads_outside(node).then_some(&changing_regions).into_iter().flatten();
            let reads = touched(node).chain(possibly_read.copied()).map(|memory| (memory, false));
            for (memory, writes) in written(node).map(|memory| (memory, true)).chain(reads) {
                if let Some(uses) = changing.get_mut(&memory) {
                    uses.order(node, writes, earlier);
                }
            }
            if has(SEQUENCED) {
                sequence.order(node, true, earlier);
            }
            everything.order(node, has(BARRIER), earlier);
            Ok(())
        })
    }

    /// For each node, the node with which it goes: itself, or its leader's unless something comes between.
    fn anchors(&self, followers: &[usize]) -> Vec<usize> {
        let mut anchors = Vec::from_iter(0..self.len());
        for &follower in followers {
            let Some((&leader, others)) = self.of(follower).split_first() else { continue };
            if others.iter().all(|&other| anchors[other] <= anchors[leader]) {
                anchors[follower] = anchors[leader];
            }
        }
        anchors
    }

    /// The graph of the anchors, backwards, so that each node joins the last partition that it can, as it
    /// does in torch. Also returns each node's anchor as a position in that graph.
    fn reversed(&self, anchors: &[usize], supported: &[bool]) -> (subgraft::Graph, Vec<usize>) {
        let mut edges = Vec::with_capacity(self.earlier.len());
        for (node, &later) in anchors.iter().enumerate() {
            let earlier = self.of(node).iter().map(|&earlier| anchors[earlier]);
            edges.extend(earlier.filter(|&earlier| earlier != later).map(|earlier| (earlier, later)));
        }
        edges.sort_unstable();
        edges.dedup();

        let mut builder = GraphBuilder::new("fx", Opsets::default());
        let ops = [Op::from("Host"), Op::from(SUPPORTED)];
        let (mut results, mut inputs) = (vec![None; self.len()], Vec::new());
        let mut places = vec![0; self.len()];
        for node in (0..self.len()).rev().filter(|&node| anchors[node] == node) {
            let later = iter::from_fn(|| edges.pop_if(|&mut (earlier, _)| earlier == node));
            inputs.clear();
            inputs.extend(later.map(|(_, later)| results[later]));
            let result = builder.fresh("");
            results[node] = Some(result);
            let op = &ops[usize::from(supported[node])];
            places[node] = builder.node(NewNode::new(op, &inputs, &[Some(result)])).index();
            if self.of(node).is_empty() {
                builder.output(result);
            }
        }
        let graph = builder.finish().expect("every edge leads from a node that is there already");
        (graph, anchors.iter().map(|&anchor| places[anchor]).collect())
    }
}

#[pymethods]
impl Dependencies {
    #[new]
    fn new(nodes: &Bound<'_, PyList>, effects: &[u8], regions: Regions) -> PyResult<Self> {
        Self::of_data(nodes)?.with_ordering_edges(effects, regions)
    }

    /// The positions that must run before each node.
    fn lists(&self) -> Vec<&[usize]> {
        (0..self.len()).map(|node| self.of(node)).collect()
    }

    /// The positions in each partition. Each of `followers`, which ascend, goes where its first input does.
    fn group(
        &self,
        supported: Vec<bool>,
        followers: Vec<usize>,
        connected: bool,
    ) -> PyResult<Vec<Vec<usize>>> {
        let (graph, places) = self.reversed(&self.anchors(&followers), &supported);
        let mut settings = Settings::default();
        settings.infer = false;
        settings.cheap_boundaries = false;
        settings.connected = connected;
        // Under a cap, regions grow node by node as torch's do, and not from levels, which may give more.
        settings.max_nodes = connected.then_some(usize::MAX);
        let backends = [subgraft::backend("fx", Marked)];
        let result = subgraft::partition(graph.into(), &backends, &settings).map_err(raise)?;

        let mut groups = Vec::new();
        let mut group_at = vec![None; self.len()];
        for fusion in result.partitions().filter_map(NodeView::fusion) {
            for member in fusion.members() {
                group_at[member.id().index()] = Some(groups.len());
            }
            groups.push(Vec::new());
        }
        for (node, place) in places.into_iter().enumerate() {
            if let Some(group) = group_at[place] {
                groups[group].push(node);
            }
        }
        Ok(groups)
    }
}

/// Supports the nodes that the user's predicate has accepted.
#[derive(Clone)]
struct Marked;

const SUPPORTED: &str = "Supported";

impl SubgraphProperty for Marked {
    fn supports(&self, node: NodeView<'_>) -> Result<(), Reason> {
        if node.op().name() == SUPPORTED { Ok(()) } else { Err(Reason::UNSUPPORTED_OPERATOR) }
    }
}
