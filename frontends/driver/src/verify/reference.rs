//! The reference run. It advances only as far as it is asked to, and keeps only the values still to be used.

use std::collections::HashMap;

use petgraph::visit::{Dfs, Reversed, Visitable, Walker};
use subgraft::graph::{ElemType, Extract, NodeId, NodeView, ValueId, ValueView};
use subgraft::runtime::{Array, Host, RunError};
use subgraft::{Graph, HookError, Model};

use super::{Fault, Outcome, compare};
use crate::run::run_kernel;
use crate::{Error, Named};

/// What all the comparisons of one verification share.
#[derive(Clone, Copy)]
pub(super) struct Setup<'a> {
    pub(super) host: &'a dyn Host,
    pub(super) inputs: &'a [Named],
    pub(super) tolerance: Option<f64>,
}

pub(super) struct Reference<'a> {
    model: &'a Model,
    host: &'a dyn Host,
    values: HashMap<ValueId, Array>,
    /// For each value, how many nodes will still read it and how many requests will still ask for it.
    uses: HashMap<ValueId, usize>,
    /// The values whose last reader has run, and which go with the next release.
    spent: Vec<ValueId>,
    /// The position in running order of each node that something needs.
    positions: HashMap<NodeId, usize>,
    /// A search against the edges, which has seen the nodes that have run.
    search: Dfs<NodeId, <Graph as Visitable>::Map>,
}

impl<'a> Reference<'a> {
    /// `wanted` lists a value once for each time that it will be [released](Self::release).
    pub(super) fn new(
        model: &'a Model,
        Setup { host, inputs, .. }: Setup<'a>,
        wanted: impl Iterator<Item = ValueId>,
    ) -> Result<Self, RunError> {
        let graph = model.graph();
        let mut uses = HashMap::new();
        for value in wanted.chain(graph.outputs().map(ValueView::id)) {
            *uses.entry(value).or_default() += 1;
        }
        let mut positions = HashMap::new();
        for (position, node) in graph.nodes().enumerate().rev() {
            if !node.is_constant() && node.results().any(|result| uses.contains_key(&result.id())) {
                node.reads().for_each(|value| *uses.entry(value.id()).or_default() += 1);
                positions.insert(node.id(), position);
            }
        }
        let given: HashMap<_, _> = inputs.iter().map(|(name, array)| (&**name, array)).collect();
        let mut values = HashMap::new();
        for value in graph.inputs().chain(graph.outputs().filter(|output| output.constant().is_some())) {
            let stored = || value.stored().map_or(Err(RunError::NeverWritten), Array::from_tensor);
            let array = given.get(value.name()).map_or_else(stored, |&array| Ok(array.clone()))?;
            values.insert(value.id(), array);
        }
        Ok(Self { model, host, values, uses, spent: Vec::new(), positions, search: Dfs::empty(graph) })
    }

    /// Runs the nodes that `wanted` depends on and that have not run yet, and lists them in running order.
    pub(super) fn compute(&mut self, wanted: &[ValueId]) -> Result<Vec<NodeId>, Error> {
        let graph = self.model.graph();
        let producers = wanted.iter().filter_map(|&value| graph.value(value).producer());
        self.search.stack.extend(producers.map(NodeView::id));
        let found = (&mut self.search).iter(Reversed(graph));
        let mut nodes: Vec<_> = found.filter(|node| self.positions.contains_key(node)).collect();
        nodes.sort_by_cached_key(|node| self.positions[node]);
        let views = nodes.iter().map(|&node| graph.node(node));
        self.spend(views.clone().flat_map(NodeView::reads).map(ValueView::id));
        let results = views.flat_map(NodeView::results).map(ValueView::id);
        let outputs: Vec<_> = results.filter(|value| self.uses.contains_key(value)).collect();
        if !outputs.is_empty() {
            let results = self.run(self.model.extract(&nodes, &outputs)).map_err(Error::Reference)?;
            self.values.extend(outputs.into_iter().zip(results));
        }
        Ok(nodes)
    }

    pub(super) fn get(&self, value: ValueId) -> Result<&Array, RunError> {
        self.values.get(&value).ok_or(RunError::NeverWritten)
    }

    pub(super) fn release(&mut self, wanted: Vec<ValueId>) {
        self.spend(wanted.into_iter());
        self.spent.drain(..).for_each(|value| drop(self.values.remove(&value)));
    }

    fn spend(&mut self, used: impl Iterator<Item = ValueId>) {
        for value in used {
            match self.uses.get_mut(&value) {
                Some(left @ 2..) => *left -= 1,
                _ => {
                    self.uses.remove(&value);
                    self.spent.push(value);
                }
            }
        }
    }

    /// Runs part of a model on the reference's values.
    fn run(&self, extract: Extract) -> Result<Vec<Array>, HookError> {
        let inputs = extract.inputs.iter().map(|&value| self.get(value)).collect::<Result<Vec<_>, _>>()?;
        let count = extract.model.graph().outputs().len();
        run_kernel(&*self.host.compile(extract.model)?, inputs, count)
    }

    /// Compares `result` with the reference's `value`.
    pub(super) fn weigh(
        &self,
        value: ValueId,
        result: &Array,
        tolerance: Option<f64>,
    ) -> Result<Outcome, RunError> {
        Ok(match compare(result, self.get(value)?, tolerance) {
            Ok(Ok(error)) => Outcome::Agrees(error),
            Ok(Err(difference)) => {
                Outcome::Differs(self.model.graph().value(value).name().into(), difference)
            }
            Err(cause) => Outcome::Failed(cause.to_string()),
        })
    }

    /// Runs `extract`, and weighs each result against an `expected` value and its tolerance. If it does not run,
    /// that is the only outcome.
    pub(super) fn try_out(
        &self,
        extract: &Extract,
        expected: impl Iterator<Item = (ValueId, Option<f64>)>,
    ) -> Result<Vec<Outcome>, RunError> {
        let results = match self.run(extract.clone()) {
            Ok(results) => results,
            Err(cause) => return Ok(vec![Outcome::Failed(cause.to_string())]),
        };
        expected
            .zip(&results)
            .map(|((value, tolerance), result)| self.weigh(value, result, tolerance))
            .collect()
    }

    /// Part of a model, with the reference's values as its inputs.
    pub(super) fn fault(&self, call: String, extract: Extract) -> Result<Fault, Error> {
        let mut fault = Fault::new(call, extract.model, Vec::new());
        let ports = Vec::from_iter(fault.model.graph().inputs().map(ValueView::id));
        for (port, value) in ports.into_iter().zip(extract.inputs) {
            let array = self.get(value)?;
            let ty = fault.model.graph().value(port).ty();
            if (ty.elem() == ElemType::Unknown || ty.rank().is_none()) && array.view()?.opaque().is_none() {
                fault.model.declare(port, array.view()?.ty());
            }
            fault.inputs.push((self.model.graph().value(value).name().into(), array.clone()));
        }
        Ok(fault)
    }
}
