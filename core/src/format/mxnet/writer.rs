//! From a partitioned graph to a symbol.

use hashbrown::{HashMap, HashSet};

use super::symbol::{BACKEND, BODY, CACHED_OP, Edge, Node, Symbol, VARIABLE, distinct_name, positions};
use super::{Error, Result, attribute, control, layout};
use crate::graph::{Graph, Id, NodeId, NodeView, ValueId, ValueView};

/// The symbol, and for each variable in its walk, the place that this had in the original's.
pub(super) fn write(graph: &Graph, backends: &[String]) -> Result<(Symbol, Vec<usize>)> {
    let source: Symbol = serde_json::from_slice(&graph.carried).map_err(|_| Error::Foreign)?;
    let count = source.nodes.len();
    let (variables, operators): (Vec<_>, Vec<_>) = (0..count).partition(|&it| source.nodes[it].is_variable());
    let mut origins = vec![None; count];
    operators.iter().zip(graph.all_nodes()).for_each(|(&index, node)| origins[index] = Some(node));
    let entered = positions(&source.preorder(), count);
    let writer = Writer { backends, source: &source, operators, origins, entered };

    let mut target = Target::default();
    for (&index, input) in variables.iter().zip(graph.inputs()) {
        target.add(source.nodes[index].clone(), [Some(input)]);
    }
    for node in graph.nodes() {
        writer.add_scheduled(&mut target, node)?;
    }
    for (head, &Edge(.., version)) in graph.outputs().zip(&source.heads) {
        target.symbol.heads.push(target.edge(head, version));
    }
    writer.order(&mut target, &positions(&variables, count));

    if graph.nodes().any(|node| node.call().is_some()) {
        layout::refuse_fused_convolutions(&source)?;
        layout::enclose_block_makers(&mut target.symbol)?;
    }

    let places = positions(&source.parameters(), count);
    let former = target.symbol.parameters().into_iter().map(|variable| places[variables[variable]]).collect();
    Ok((writer.finish(target), former))
}

struct Writer<'a> {
    backends: &'a [String],
    source: &'a Symbol,
    /// For each node that was read, its index in `source`.
    operators: Vec<usize>,
    /// The inverse of `operators`.
    origins: Vec<Option<NodeView<'a>>>,
    /// When the walk of `source` first meets each of its nodes.
    entered: Vec<usize>,
}

/// The main symbol or the body of a `_CachedOp`, while it is being written.
#[derive(Default)]
struct Target<'a> {
    symbol: Symbol,
    values: HashMap<ValueId, (usize, u32)>,
    /// Each leaf so far, with the node that stands for it.
    leaves: Vec<(NodeView<'a>, usize)>,
}

impl<'a> Target<'a> {
    fn add(&mut self, node: Node, outputs: impl IntoIterator<Item = Option<ValueView<'a>>>) -> usize {
        let index = self.symbol.nodes.len();
        self.symbol.nodes.push(node);
        let ports = outputs.into_iter().zip(0..);
        self.values.extend(ports.filter_map(|(value, port)| Some((value?.id(), (index, port)))));
        index
    }

    fn edge(&self, value: ValueView<'_>, version: u32) -> Edge {
        let (index, port) = self.values[&value.id()];
        Edge(index, port, version)
    }
}

impl<'a> Writer<'a> {
    fn add_scheduled(&self, target: &mut Target<'a>, node: NodeView<'a>) -> Result<()> {
        let Some(fusion) = node.fusion() else { return self.add_operator(target, node).map(drop) };
        let backend = &self.backends[fusion.backend()];
        // Calls within calls are flattened, since each level of `_CachedOp` would double the size of the text.
        let steps: Vec<_> = node.steps().collect();
        let mut operands = steps.iter().chain([&node]).flat_map(|step| step.reads());
        if let Some(constant) = operands.find(|value| value.constant().is_some()) {
            let problem =
                format!("adds the constant {constant}, which the model's .params file does not hold");
            return Err(Error::Backend { backend: backend.clone(), problem });
        }
        if fusion.is_call() && node.reads().next().is_some() {
            return self.add_cached_op(target, node, &steps, backend);
        }
        // A `_CachedOp` takes its device from its first operand, so it cannot do without one.
        for &step in &steps {
            let index = self.add_operator(target, step)?;
            target.symbol.nodes[index].attrs.insert(BACKEND.into(), backend.clone());
        }
        Ok(())
    }

    fn add_cached_op(
        &self,
        outer: &mut Target<'a>,
        node: NodeView<'a>,
        steps: &[NodeView<'a>],
        backend: &str,
    ) -> Result<()> {
        let mut body = Target::default();
        let mut names = HashSet::new();
        // The outer edge for each variable of the body.
        let mut operands = HashMap::new();
        // For each result, when the original's walk first meets its node.
        let mut turns = HashMap::new();
        for &step in steps {
            for (slot, value) in step.reads().enumerate() {
                if body.values.contains_key(&value.id()) {
                    continue;
                }
                let name = distinct_name(&mut names, value.name(), operands.len());
                let variable = body.add(Node::new(VARIABLE, &name), [Some(value)]);
                operands.insert(variable, outer.edge(value, self.version(step, slot)));
            }
            self.add_operator(&mut body, step)?;
            let turn = step.leaves().filter_map(|leaf| Some(self.entered[self.index(leaf)?])).min();
            turns.extend(step.results().map(|value| (value.id(), turn)));
        }
        // Heads in the order in which the original's walk meets them keep the most arguments in order.
        let mut results: Vec<_> = node.results().collect();
        results.sort_by_key(|value| turns.get(&value.id()));
        body.symbol.heads = results.iter().map(|&value| body.edge(value, 0)).collect();
        layout::unblock_heads(&mut body.symbol);
        self.order(&mut body, &[]);

        // MXNet names an output after the body's head, prefixed with the node's name unless that is empty.
        let is_head = results.iter().any(|value| value.is_output());
        let name = if is_head { String::new() } else { format!("{backend}_{}", steps[0].label()) };
        let mut call = Node::new(CACHED_OP, &name);
        call.inputs = body.symbol.parameters().iter().map(|variable| operands[variable]).collect();
        for (key, text) in self.attrs(node)? {
            let is_metadata = key.len() > 4 && key.starts_with("__") && key.ends_with("__");
            call.attrs.insert(if is_metadata { key } else { format!("__{key}__") }, text);
        }
        let body = self.finish(body);
        call.attrs.extend([(BACKEND.into(), backend.into()), (BODY.into(), serde_json::to_string(&body)?)]);
        call.subgraphs = vec![body];
        let index = outer.add(call, results.into_iter().map(Some));
        outer.leaves.extend(node.leaves().map(|leaf| (leaf, index)));
        Ok(())
    }

    fn add_operator(&self, target: &mut Target<'a>, node: NodeView<'a>) -> Result<usize> {
        let mut record = match (self.index(node), node.fusion()) {
            (Some(index), _) => self.source.nodes[index].clone(),
            (None, Some(_)) => {
                let op = node.op().standard().filter(|_| node.inputs().all(|input| input.is_some()));
                let foreign = || self.blame(node, format!("emits {node}, which cannot be an MXNet operator"));
                Node::new(op.ok_or_else(foreign)?, node.leaves().last().map_or("", NodeView::name))
            }
            // All that is left is the copy that stands for an output which a backend forwards.
            (None, None) => Node::new("_copy", node.label().strip_suffix("_output").unwrap_or(node.label())),
        };
        record.attrs.extend(self.attrs(node)?);
        record.control_deps.clear();
        let operands = node.reads().enumerate();
        record.inputs = operands.map(|(slot, value)| target.edge(value, self.version(node, slot))).collect();
        for (position, body) in node.bodies().enumerate() {
            let (symbol, former) = write(body.graph, self.backends)?;
            if former.iter().any(|&place| place >= former.len()) {
                return Err(Error::Invalid(format!("partitioning left a variable of {record} unused")));
            }
            control::rebind(&mut record, position, &former)?;
            record.subgraphs.push(symbol);
        }
        // MXNet's own partitioner leaves the attribute out, and then cannot load its result.
        if let Some(body) = record.subgraphs.first().filter(|_| record.op == CACHED_OP)
            && !record.attrs.contains_key(BODY)
        {
            record.attrs.insert(BODY.into(), serde_json::to_string(body)?);
        }
        let index = target.add(record, node.outputs());
        target.leaves.extend(node.leaves().map(|leaf| (leaf, index)));
        Ok(index)
    }

    /// Restores the control dependencies between the target's nodes. MXNet runs nodes in the order of its
    /// walk, so if that would now reorder the users of a state, those get control dependencies too.
    /// `variables` says where the original's variables are, if they are in this target.
    fn order(&self, target: &mut Target<'a>, variables: &[usize]) {
        let homes: HashMap<NodeId, _> =
            target.leaves.iter().map(|&(leaf, index)| (leaf.id(), index)).collect();
        let home = |node: NodeView<'_>| homes.get(&node.id()).copied();
        let (mut stated, mut implied) = (Vec::new(), Vec::new());
        for &(leaf, index) in &target.leaves {
            let controls = self.index(leaf).into_iter().flat_map(|it| &self.source.nodes[it].control_deps);
            let place = |&it: &usize| self.origins[it].map_or_else(|| variables.get(it).copied(), home);
            stated.extend(controls.filter_map(place).map(|earlier| (earlier, index)));
            implied.extend(leaf.after().filter_map(home).map(|earlier| (earlier, index)));
        }
        let mut seen = HashSet::new();
        let mut add = |symbol: &mut Symbol, pairs: Vec<(usize, usize)>| {
            for (earlier, later) in pairs {
                if earlier != later && seen.insert((earlier, later)) {
                    symbol.nodes[later].control_deps.push(earlier);
                }
            }
        };
        add(&mut target.symbol, stated);
        let turns = positions(&target.symbol.walk(), target.symbol.nodes.len());
        if implied.iter().any(|&(earlier, later)| turns[earlier] > turns[later]) {
            add(&mut target.symbol, implied);
        }
    }

    fn finish(&self, Target { mut symbol, .. }: Target<'_>) -> Symbol {
        symbol.sort();
        symbol.attrs = self.source.attrs.clone();
        symbol
    }

    fn attrs(&self, node: NodeView<'_>) -> Result<Vec<(String, String)>> {
        let plain = node.attributes().iter().filter(|it| it.value().graphs().is_empty());
        let refuse = |name: &str| {
            self.blame(node, format!("sets `{}` of {node} to a value that is not text", name.escape_debug()))
        };
        plain
            .map(|it| Ok((it.name().into(), attribute::write(it).ok_or_else(|| refuse(it.name()))?)))
            .collect()
    }

    fn blame(&self, node: NodeView<'_>, problem: String) -> Error {
        match node.outermost().fusion() {
            Some(fusion) => Error::Backend { backend: self.backends[fusion.backend()].clone(), problem },
            None => Error::Invalid(format!("a backend {problem}")),
        }
    }

    /// Where the record of `node` is in `source`, unless partitioning made the node.
    fn index(&self, node: NodeView<'_>) -> Option<usize> {
        self.operators.get(node.original().id().index()).copied()
    }

    fn version(&self, node: NodeView<'_>, slot: usize) -> u32 {
        let edge = self.index(node).and_then(|index| self.source.nodes[index].inputs.get(slot));
        edge.map_or(0, |&Edge(.., version)| version)
    }
}
