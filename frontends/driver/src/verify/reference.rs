//! The reference run. It advances only as far as it is asked to, and keeps only the values still to be used.

use std::collections::HashMap;

use subgraft::graph::{Extract, NodeId, NodeView, ValueId, ValueView};
use subgraft::runtime::{Array, Host, Input, RunError};
use subgraft::{HookError, Model};

use super::Fault;
use crate::run::run_kernel;
use crate::{Error, Named};

pub(super) struct Reference<'a> {
    model: &'a Model,
    host: &'a dyn Host,
    values: HashMap<ValueId, Array>,
    /// For each value, how many nodes will still read it and how many requests will still ask for it.
    uses: HashMap<ValueId, usize>,
    /// The values whose last reader has run, and which go with the next release.
    spent: Vec<ValueId>,
    /// The position in running order of each node that is yet to run.
    waiting: HashMap<NodeId, usize>,
}

impl<'a> Reference<'a> {
    /// `wanted` lists a value once for each time that it will be [released](Self::release).
    pub(super) fn new(
        model: &'a Model,
        host: &'a dyn Host,
        inputs: &[Named],
        wanted: impl Iterator<Item = ValueId>,
    ) -> Result<Self, RunError> {
        let graph = model.graph();
        let (mut uses, mut waiting, mut values) = (HashMap::new(), HashMap::new(), HashMap::new());
        wanted
            .chain(graph.outputs().map(ValueView::id))
            .for_each(|value| *uses.entry(value).or_default() += 1);
        for (position, node) in graph.nodes().enumerate().rev() {
            if !node.is_constant() && node.results().any(|result| uses.contains_key(&result.id())) {
                node.reads().for_each(|value| *uses.entry(value.id()).or_default() += 1);
                waiting.insert(node.id(), position);
            }
        }
        let given: HashMap<_, _> = inputs.iter().map(|(name, array)| (&**name, array)).collect();
        for value in graph.inputs().chain(graph.outputs().filter(|output| output.constant().is_some())) {
            let stored = || value.stored().map_or(Err(RunError::NeverWritten), Array::from_tensor);
            values
                .insert(value.id(), given.get(value.name()).map_or_else(stored, |&array| Ok(array.clone()))?);
        }
        Ok(Self { model, host, values, uses, spent: Vec::new(), waiting })
    }

    /// Runs the nodes that `wanted` depends on and that have not run yet, and lists them in running order.
    pub(super) fn compute(&mut self, wanted: &[ValueId]) -> Result<Vec<NodeId>, Error> {
        let graph = self.model.graph();
        let mut stack: Vec<_> = wanted.iter().map(|&value| graph.value(value)).collect();
        let mut due = Vec::new();
        while let Some(value) = stack.pop() {
            let Some(node) = value.producer() else { continue };
            if let Some(position) = self.waiting.remove(&node.id()) {
                due.push((position, node.id()));
                stack.extend(node.reads());
            }
        }
        due.sort_unstable();
        let nodes: Vec<_> = due.into_iter().map(|(_, node)| node).collect();
        let views = nodes.iter().map(|&node| graph.node(node));
        self.spend(views.clone().flat_map(NodeView::reads).map(ValueView::id));
        let results = views.flat_map(NodeView::results).map(ValueView::id);
        let outputs: Vec<_> = results.filter(|value| self.uses.contains_key(value)).collect();
        if !outputs.is_empty() {
            self.run(&nodes, &outputs).map_err(Error::Reference)?;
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

    fn run(&mut self, nodes: &[NodeId], outputs: &[ValueId]) -> Result<(), HookError> {
        let results = self.try_out(self.model.extract(nodes, outputs))?;
        self.values.extend(outputs.iter().copied().zip(results));
        Ok(())
    }

    /// Runs part of a model on the reference's values.
    pub(super) fn try_out(&self, extract: Extract) -> Result<Vec<Array>, HookError> {
        let inputs = extract.inputs.iter().map(|&value| self.get(value)?.view().map(Input::Array));
        let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
        let count = extract.model.graph().outputs().len();
        run_kernel(&*self.host.compile(extract.model)?, &inputs, count)
    }

    /// Part of a model, with the reference's values as its inputs.
    pub(super) fn fault(&self, subject: String, extract: Extract) -> Result<Fault, Error> {
        let named =
            |&value: &ValueId| Ok((self.model.graph().value(value).name().into(), self.get(value)?.clone()));
        let inputs = extract.inputs.iter().map(named).collect::<Result<_, RunError>>()?;
        Ok(Fault::new(subject, extract.model, inputs)?)
    }
}
