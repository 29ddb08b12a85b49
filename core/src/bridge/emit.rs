//! Adding the nodes of a rewrite. Each is put to the backend's own test, and lowered in turn if it fails.

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::detached::Detached;
use super::precision::{Analysis, Needs, Precision};
use super::{Few, NEWEST_OPSET, hoist, lowerings};
use crate::graph::trial::Checkpoint;
use crate::graph::{
    Attribute, Dim, ElemType, Graph, NewNode, NodeId, Op, Symbolic, Table, Tensor, Type, ValueId, ValueView,
};
use crate::infer::infer_node;
use crate::partition::{Oracle, RewriteKind};

/// The longest chain of lowerings and functions, each lowering a node of the one before.
const MAX_DEPTH: usize = 8;

/// The most nodes that may be tried for one rewrite.
const MAX_NODES: usize = 4096;

/// The most bytes of a constant that rewrites share.
const SHARED_BYTES: usize = 64;

pub(super) struct Emitter<'a> {
    pub(super) graph: &'a mut Graph,
    pub(super) oracle: &'a Oracle<'a>,
    pub(super) analysis: &'a Analysis,
    needs: &'a Needs,
    /// What is needed of the graph's outputs.
    outputs: Precision,
    /// How closely the node that is being lowered must be reproduced.
    pub(super) precision: Precision,
    /// The version of the standard domain.
    pub(super) opset: i64,
    uses: &'a Table<ValueId, u32>,
    /// For each symbol, the first value and axis that have it as a length, and the node that comes after.
    pub(super) origins: HashMap<Symbolic, hoist::Origin>,
    pub(super) reshaped: hoist::Reshaped,
    /// The node that is being rewritten.
    pub(super) current: Option<NodeId>,
    /// Which of the added nodes stay on the host.
    on_host: Table<NodeId, bool>,
    /// The operators that are being lowered, outermost first.
    chain: Vec<Op>,
    nodes_left: usize,
    /// The name of the last results, kept for its memory.
    hint: String,
    shared: HashMap<Shared, ValueId>,
    /// The keys of `shared`, oldest first, so that a failed attempt can take its own out again.
    sharing_order: Vec<Shared>,
}

/// A moment to which an [`Emitter`] can return.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub(super) graph: Checkpoint,
    shared: usize,
}

/// What rewrites compute only once.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Shared {
    Constant(ElemType, Few<i64>, SmallVec<[u8; SHARED_BYTES]>),
    Shape(ValueId),
    Lengths(Vec<Dim>),
}

impl<'a> Emitter<'a> {
    pub(super) fn new(
        graph: &'a mut Graph,
        oracle: &'a Oracle<'a>,
        analysis: &'a Analysis,
        (needs, outputs): (&'a Needs, Precision),
        opset: i64,
        uses: &'a Table<ValueId, u32>,
    ) -> Self {
        Self {
            origins: HashMap::new(),
            reshaped: hoist::Reshaped::new(graph),
            graph,
            oracle,
            analysis,
            needs,
            outputs,
            on_host: Table::default(),
            precision: Precision::Bits,
            opset,
            uses,
            current: None,
            chain: Vec::new(),
            nodes_left: 0,
            hint: String::new(),
            shared: HashMap::new(),
            sharing_order: Vec::new(),
        }
    }

    pub(super) fn value(&self, value: ValueId) -> ValueView<'_> {
        self.graph.value(value)
    }

    /// Whether `value` was there before any rewrite.
    pub(super) fn is_original(&self, value: ValueId) -> bool {
        self.uses.get(value).is_some()
    }

    /// Gives nothing if a lowering that is only as close as `precision` may not be used here.
    pub(super) fn allows(&self, precision: Precision) -> Option<()> {
        (self.precision <= precision).then_some(())
    }

    /// Runs `emit` with another precision for the nodes that it adds.
    pub(super) fn with_precision<T>(&mut self, precision: Precision, emit: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.precision, precision);
        let result = emit(self);
        self.precision = outer;
        result
    }

    /// Adds a node of a standard operator for the backend, or what that lowers to, and returns its result.
    pub(super) fn op(&mut self, name: &str, inputs: &[ValueId]) -> Option<ValueId> {
        self.op_with(name, inputs, Vec::new())
    }

    pub(super) fn op_with(
        &mut self,
        name: &str,
        inputs: &[ValueId],
        attributes: Vec<Attribute>,
    ) -> Option<ValueId> {
        let data = *inputs.get(usize::from(name == "Where"))?;
        lowerings::is_portable(name, self.value(data).ty().elem(), self.opset).then_some(())?;
        let inputs: Few<_> = inputs.iter().copied().map(Some).collect();
        self.node(&Op::new("", name), &inputs, attributes, 1)?.pop()
    }

    /// Like [`op`](Self::op), for any operator and any number of results.
    pub(super) fn node(
        &mut self,
        op: &Op,
        inputs: &[Option<ValueId>],
        attributes: Vec<Attribute>,
        results: usize,
    ) -> Option<Few<ValueId>> {
        self.nodes_left = self.nodes_left.checked_sub(1)?;
        let checkpoint = self.graph.checkpoint();
        let node = self.add(op, inputs, attributes, results);
        if !self.oracle.takes(self.graph.node(node)) {
            if inputs.is_empty() || !self.graph.node(node).reads().all(|value| value.constant().is_some()) {
                let detached = Detached::new(self.graph.node(node), results);
                let own = self.oracle.lowering(self.graph.node(node));
                self.graph.roll_back(checkpoint);
                return self.lower(&detached, own).map(Few::from);
            }
            // Work on constants alone runs ahead of everything.
            self.keep_on_host(node);
        }
        Some(self.graph.node(node).results().map(ValueId::from).collect())
    }

    /// Adds a node that stays on the host. It must not read a result of [`op`](Self::op).
    pub(super) fn host(&mut self, name: &str, inputs: &[ValueId], attributes: Vec<Attribute>) -> ValueId {
        let inputs: Few<_> = inputs.iter().copied().map(Some).collect();
        let node = self.add(&Op::new("", name), &inputs, attributes, 1);
        self.keep_on_host(node);
        self.graph.node(node).output(0).expect("it was given a result").id()
    }

    pub(super) fn constant(&mut self, tensor: Tensor) -> ValueId {
        let add = |emitter: &mut Self| emitter.graph.add_initializer("bridge_constant", tensor.clone());
        match tensor.byte_len().filter(|&len| len <= SHARED_BYTES as u64).and_then(|_| tensor.bytes()) {
            Some(bytes) => {
                let key = Shared::Constant(tensor.elem(), tensor.dims().into(), bytes[..].into());
                self.share(key, |emitter| Some(add(emitter))).expect("a constant can always be added")
            }
            None => add(self),
        }
    }

    /// A constant list of 64-bit integers.
    pub(super) fn ints(&mut self, ints: &[i64]) -> ValueId {
        self.constant(Tensor::new(&[ints.len() as i64], ints))
    }

    /// The value that an earlier rewrite made for `key`, or else what `make` gives.
    pub(super) fn share(
        &mut self,
        key: Shared,
        make: impl FnOnce(&mut Self) -> Option<ValueId>,
    ) -> Option<ValueId> {
        if let Some(&value) = self.shared.get(&key) {
            return Some(value);
        }
        let value = make(self)?;
        self.shared.insert(key.clone(), value);
        self.sharing_order.push(key);
        Some(value)
    }

    /// Runs `emit`, and removes all that it added if it gives nothing.
    pub(super) fn attempt<T>(&mut self, emit: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = self.mark();
        let result = emit(self);
        if result.is_none() {
            self.undo(start);
        }
        result
    }

    pub(super) fn mark(&self) -> Mark {
        Mark { graph: self.graph.checkpoint(), shared: self.sharing_order.len() }
    }

    /// Removes all that was added since `mark`.
    pub(super) fn undo(&mut self, mark: Mark) {
        self.graph.roll_back(mark.graph);
        for key in self.sharing_order.drain(mark.shared..) {
            self.shared.remove(&key);
        }
    }

    /// Keeps an added node from every backend.
    pub(super) fn keep_on_host(&mut self, node: NodeId) {
        self.on_host[node] = true;
    }

    pub(super) fn is_on_host(&self, node: NodeId) -> bool {
        self.on_host.get(node) == Some(&true)
    }

    /// Adds what replaces `node`, and returns a result of a new node for each output that is needed.
    pub(super) fn rewrite(&mut self, node: NodeId, kind: RewriteKind) -> Option<Vec<ValueId>> {
        self.current = Some(node);
        self.nodes_left = MAX_NODES;
        let view = self.graph.node(node);
        let needed =
            view.outputs().rposition(|slot| slot.is_some_and(|value| self.uses[value.id()] > 0))? + 1;
        if kind != RewriteKind::Lowered {
            return (self.opset <= NEWEST_OPSET).then(|| self.hoist(node, kind, needed))?;
        }
        self.precision = self.needs.of_results(view).given(self.outputs);
        let own = self.oracle.lowering(view);
        let is_function = self.analysis.functions.get(view.op()).is_some();
        if own.is_none() && !is_function && lowerings::for_op(view.op(), self.graph.opsets()).is_empty() {
            return None;
        }
        let checkpoint = self.graph.checkpoint();
        let mut results = self.lower(&Detached::new(view, needed), own)?;
        for slot in 0..needed {
            // An old value keeps its name, so each needs a result of its own.
            let result = results[slot];
            let is_own = checkpoint.precedes(result)
                && self.value(result).producer().is_some_and(|node| !self.is_on_host(node.id()));
            if !is_own || results[..slot].contains(&result) {
                results[slot] = self.op("Identity", &[result]).filter(|&copy| copy != result)?;
            }
        }
        Some(results)
    }

    /// Tries the backend's own lowering, the model's function, and then each built-in one.
    fn lower(&mut self, detached: &Detached, own: Option<Graph>) -> Option<Vec<ValueId>> {
        if self.chain.len() == MAX_DEPTH || self.chain.contains(&detached.op) {
            return None;
        }
        self.chain.push(detached.op.clone());
        let whole = |mut results: Vec<ValueId>| {
            results.truncate(detached.needed);
            (results.len() == detached.needed).then_some(results)
        };
        let function = self.analysis.functions.get(&detached.op);
        let results = own
            .and_then(|body| self.attempt(|emitter| emitter.inline(body, &[], detached).and_then(whole)))
            .or_else(|| {
                self.attempt(|emitter| {
                    emitter.inline(function?.graph.clone(), &function?.defaults, detached).and_then(whole)
                })
            })
            .or_else(|| {
                lowerings::for_op(&detached.op, self.graph.opsets())
                    .iter()
                    .find_map(|lowering| self.attempt(|emitter| lowering(detached, emitter).and_then(whole)))
            });
        self.chain.pop();
        results
    }

    pub(super) fn add(
        &mut self,
        op: &Op,
        inputs: &[Option<ValueId>],
        attributes: Vec<Attribute>,
        results: usize,
    ) -> NodeId {
        self.hint.clear();
        self.hint.extend([self.current.map_or("", |node| self.graph.node(node).label()), "_", op.name()]);
        let outputs: Few<_> =
            (0..results).map(|_| Some(self.graph.add_value(&self.hint, Type::Unknown))).collect();
        let node = self.graph.add_node(NewNode::new(op, inputs, &outputs).with(attributes), &[]);
        // The id may have been that of a node on trial.
        self.on_host.set_last(node, false);
        infer_node(self.graph, node);
        node
    }
}
