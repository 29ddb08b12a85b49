//! From a wrong partition to the few nodes that show its fault.
//!
//! Each piece is partitioned and compiled as its saved file would be. So the piece that is kept reproduces the fault.

use std::collections::HashSet;
use std::mem::discriminant;

use subgraft::format::onnx;
use subgraft::graph::{NodeId, ValueId};
use subgraft::infer::infer;
use subgraft::{NodeView, Rule, Settings};

use super::reference::{Reference, Setup};
use super::{Fault, Outcome, judge};
use crate::culprits::culprits;
use crate::job::{add_samples, bind_sizes};
use crate::words::{and_more, count};
use crate::{Error, Job, OnnxRuntime};

/// How many nodes of a piece are named.
const MOST_NAMED: usize = 8;

/// The search within one wrong partition.
pub(super) struct Narrowing<'a> {
    pub(super) job: &'a Job,
    pub(super) host: &'a OnnxRuntime,
    pub(super) tolerance: Option<f64>,
    pub(super) whole: &'a Fault,
}

impl Narrowing<'_> {
    /// The smallest piece found that is wrong in the same way. There is none if the partition is right by itself.
    pub(super) fn run(&self) -> Option<Fault> {
        let _span = tracing::info_span!("narrow the fault").entered();
        let graph = self.whole.model.graph();
        let all = Vec::from_iter(graph.nodes().filter(|node| !node.is_constant()));
        let of_whole = self.outcome(self.whole).ok()?.filter(Outcome::is_wrong)?;
        let is_wrong_alike = |nodes: &[NodeView<'_>]| {
            let outcome = self.try_piece(nodes, &self.escaping(nodes))?;
            Some(discriminant(&outcome) == discriminant(&of_whole))
        };
        let nodes = culprits(&all, 1, is_wrong_alike);
        let piece = self.piece(&nodes, &self.escaping(&nodes)).ok()?;
        Some(Fault { narrowed: Some(self.describe(&nodes)), ..piece })
    }

    fn describe(&self, nodes: &[NodeView<'_>]) -> String {
        if let [only] = nodes {
            return format!("the first wrong node is {only}");
        }
        let named = Vec::from_iter(nodes.iter().take(MOST_NAMED).map(NodeView::to_string));
        let others = and_more(nodes.len() - named.len());
        let together =
            format!("it takes {} to show: {}{others}", count(nodes.len(), "node"), named.join(", "));
        match self.first_wrong(nodes) {
            Some(node) => format!("the first wrong node is {node}; {together}"),
            None => together,
        }
    }

    /// A backend may refuse fewer nodes and still give the result of each. No node is to blame if that undoes a wrong
    /// fusion, is refused too, or makes a kernel fail.
    fn first_wrong<'g>(&self, nodes: &[NodeView<'g>]) -> Option<NodeView<'g>> {
        let every = Vec::from_iter(nodes.iter().flat_map(|node| node.results()).map(ValueId::from));
        let Outcome::Differs(name, _) = self.try_piece(nodes, &every)? else { return None };
        nodes.iter().copied().find(|node| node.results().any(|result| result.name() == name))
    }

    /// The results of `nodes` that the rest of the partition reads, or that leave it.
    fn escaping(&self, nodes: &[NodeView<'_>]) -> Vec<ValueId> {
        let graph = self.whole.model.graph();
        let inside: HashSet<_> = nodes.iter().map(|node| node.id()).collect();
        let rest = graph.nodes().filter(|node| !inside.contains(&node.id()));
        let needed: HashSet<_> =
            rest.flat_map(NodeView::reads).chain(graph.outputs()).map(ValueId::from).collect();
        let results = nodes.iter().flat_map(|node| node.results()).map(ValueId::from);
        results.filter(|result| needed.contains(result)).collect()
    }

    /// A piece that cannot be made, or that the backend refuses or fails to compile, shows nothing.
    fn try_piece(&self, nodes: &[NodeView<'_>], outputs: &[ValueId]) -> Option<Outcome> {
        self.outcome(&self.piece(nodes, outputs).ok()?).ok()?
    }

    /// `nodes` as a model, with the inputs that they get in the reference run.
    fn piece(&self, nodes: &[NodeView<'_>], outputs: &[ValueId]) -> Result<Fault, Error> {
        let Fault { call, backend, model, inputs, .. } = self.whole;
        let nodes: Vec<NodeId> = nodes.iter().map(|node| node.id()).collect();
        let extract = model.extract(&nodes, outputs);
        let setup = Setup { host: self.host, inputs, tolerance: self.tolerance };
        let mut reference = Reference::new(model, setup, extract.inputs.iter().copied())?;
        reference.compute(&extract.inputs)?;
        Ok(Fault { backend: backend.clone(), ..reference.fault(call.clone(), extract)? })
    }

    /// The outcome of the backend's first wrong call, or else of its last, when `piece` is offered to it alone.
    fn outcome(&self, piece: &Fault) -> Result<Option<Outcome>, Error> {
        // A copy in memory knows more of its values than the file will, but must serve for a piece of over 2 GB.
        let reread = onnx::to_bytes(&piece.model).and_then(|bytes| onnx::from_bytes(bytes, None));
        let mut model = reread.unwrap_or_else(|_| piece.model.clone());
        let mut settings = Settings::default();
        settings.options = self.job.settings.options.clone();
        settings.rules = vec![Rule { nodes: "*".into(), backend: piece.backend.clone() }];
        add_samples(&mut settings.sizes, &piece.inputs)?;
        bind_sizes(&mut settings.sizes, &model, false)?;
        let job = Job { model: model.clone(), settings, ..self.job.clone() };
        let executable = job.lower()?.load(self.host)?;
        infer(&mut model);

        let setup = Setup { host: self.host, inputs: &piece.inputs, tolerance: self.tolerance };
        let (findings, _) = judge::calls(&model, &executable, setup)?;
        let calls = executable.program().calls().iter().zip(findings);
        let of_backend = calls.filter(|(call, _)| call.backend.is_some());
        let outcomes = of_backend.map(|(_, finding)| finding.outcome);
        Ok(outcomes.reduce(|earlier, later| if earlier.is_wrong() { earlier } else { later }))
    }
}
