//! The order of the phases, and the walk that takes every pass through every graph.

use std::cell::LazyCell;
use std::rc::Rc;
use std::sync::Arc;

use hashbrown::HashSet;

use super::plan::Premises;
use super::whole::Whole;
use super::{Backend, KernelCodec, Rewritten, SavedKernel};
use crate::bridge::{Analysis, Bridged, Context, Exactness, bridge};
use crate::graph::{Graph, Model, NodeId, ValueId, ValueView};
use crate::partition::{
    Answers, Baseline, Decisions, Error, Oracle, Partitioned, Pass, Proposal, Rewrite, Rulings, Settings,
    apply, check, check_released, propose, release_captures, select,
};
use crate::property::{FusedNode, HookError, Reason, ReasonKind, Subgraph};
use crate::runtime::Kernels;

/// How far a run goes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Goal {
    /// Only the hooks that may be repeated are asked. Every subgraph becomes a call.
    Rehearsal,
    /// Every hook of the properties is asked.
    Model,
    /// The backends also compile their partitions.
    Kernels,
}

/// What holds alike for every pass and graph of one run.
pub(super) struct Run<'a> {
    pub(super) backends: &'a [Arc<dyn Backend>],
    pub(super) settings: &'a Settings,
    pub(super) rulings: &'a Rulings,
    pub(super) premises: &'a Premises,
    pub(super) analysis: Analysis,
}

/// What the passes over one graph hand on to each other.
struct Ledger {
    decisions: Decisions,
    exactness: Exactness,
    hoisted: HashSet<NodeId>,
}

/// A pass that has chosen its subgraphs in a graph, and has not fused them yet.
struct Pending {
    before: Baseline,
    rewrites: Vec<Rewrite>,
    /// The partitions that bridging expected of those rewrites.
    foreseen: usize,
    proposal: Proposal,
}

/// A run that has stopped before it asked any hook that may not be repeated.
pub(super) struct Opening {
    model: Model,
    passes: Vec<Pass>,
    ledger: Ledger,
    /// That of the first pass in the main graph.
    pending: Option<Pending>,
}

/// The goal of a run, with the kernels that it has led to.
struct Yield {
    goal: Goal,
    kernels: Kernels,
}

impl Run<'_> {
    /// The first half of a pass, which asks only the hooks that may be repeated.
    fn decide(
        &self,
        graph: &mut Graph,
        pass: &mut Pass,
        rulings: &Rulings,
        ledger: &mut Ledger,
    ) -> Result<Pending, Error> {
        let _span = tracing::info_span!("backend", name = pass.name()).entered();
        let before = Baseline::of(graph);
        let assumed = self.premises.assumed_for(pass.backend);
        let mut terms = pass.begin(graph, self.settings)?;

        let mut bridged = Bridged::default();
        if let Some(aim) = self.premises.bridging.filter(|_| terms.grouping.style.is_free()) {
            let oracle = Oracle { pass, rulings, assumed, hoisted: &ledger.hoisted };
            let context = Context { oracle, analysis: &self.analysis, sizes: &self.settings.sizes, aim };
            bridged = bridge(graph, context, &mut ledger.exactness);
        }
        let Bridged { rewrites, hoisted, partitions: foreseen } = bridged;
        ledger.hoisted.extend(hoisted);
        if !rewrites.is_empty() {
            terms = pass.begin(graph, self.settings)?;
        }

        let selection = select(graph, &Oracle { pass, rulings, assumed, hoisted: &ledger.hoisted });
        let proposal = propose(graph, selection, &terms, pass, self.settings)?;
        pass.confirm_answers()?;
        Ok(Pending { before, rewrites, foreseen, proposal })
    }

    /// The second half of a pass, which asks each other hook once. Returns the number of partitions made.
    fn carry_out(
        &self,
        graph: &mut Graph,
        Pending { before, rewrites, proposal, .. }: Pending,
        pass: &mut Pass,
        ledger: &mut Ledger,
        output: &mut Yield,
    ) -> Result<usize, Error> {
        let _span = tracing::info_span!("backend", name = pass.name()).entered();
        let answers = self.ask(graph, &proposal, pass, output)?;
        let fused = apply(graph, proposal, answers, pass)?;
        check(graph, &before, &rewrites, &fused).map_err(|fault| pass.failed_check(fault))?;
        pass.end(graph)?;
        ledger.decisions.record(pass.backend, rewrites, fused.refused);
        Ok(fused.nodes.len())
    }

    fn ask(
        &self,
        graph: &Graph,
        proposal: &Proposal,
        pass: &mut Pass,
        output: &mut Yield,
    ) -> Result<Answers, Error> {
        let _span = tracing::info_span!("ask").entered();
        let mut answers = Answers::with_capacity(proposal.len());
        let surroundings = pass.surroundings.clone();
        let backend = pass.backend;
        let backends_nodes = LazyCell::new(|| nodes_of_backend(graph, proposal, backend));
        let mut codec = None;
        for subgraph in proposal.subgraphs(graph) {
            let subgraph = subgraph.within(&*surroundings);
            let node = match pass.create(&subgraph)? {
                Ok(node) if output.goal == Goal::Kernels && pass.adopts => {
                    let loaded = self.load(&subgraph, backend, &mut codec, &mut output.kernels);
                    loaded.map_err(|error| pass.failure("load", error))?;
                    Ok(node)
                }
                Ok(node) if output.goal == Goal::Kernels => {
                    let private = private_outputs(&subgraph, &backends_nodes);
                    let mut subgraph = subgraph.clone();
                    subgraph.private = &private;
                    self.compile(&subgraph, node, pass, &mut output.kernels)?
                }
                answer => answer,
            };
            match node {
                Ok(node) => answers.connect(&subgraph, node, pass)?,
                Err(reason) => answers.refuse(&subgraph, &reason),
            }
        }
        Ok(answers)
    }

    /// Gives `node` back if its partition compiles, and else the reason to hand the partition on.
    fn compile(
        &self,
        subgraph: &Subgraph<'_>,
        node: FusedNode,
        pass: &Pass,
        kernels: &mut Kernels,
    ) -> Result<Result<FusedNode, Reason>, Error> {
        match self.backends[pass.backend].compile(subgraph, &node, &self.settings.options) {
            Ok(kernel) => {
                kernels.insert(subgraph, kernel);
                Ok(Ok(node))
            }
            Err(error) if self.settings.strict => Err(pass.failure("compile", error)),
            Err(error) => Ok(Err(Reason::detailed(
                ReasonKind::Compile,
                format!("its partition did not compile: {error}"),
            ))),
        }
    }

    /// Loads the kernel of a partition that was saved with one. The first such makes the backend's `codec`.
    fn load<'r>(
        &'r self,
        subgraph: &Subgraph<'_>,
        backend: usize,
        codec: &mut Option<KernelCodec<'r>>,
        kernels: &mut Kernels,
    ) -> Result<(), HookError> {
        let compiled = subgraph.nodes().find_map(|node| Some((node, node.saved_kernel()?)));
        let Some((node, blob)) = compiled else { return Ok(()) };
        let saved = SavedKernel::open(blob)?;
        let layout = saved.layout(node.inputs().len(), node.outputs().len())?;
        let codec = match codec {
            Some(codec) => codec,
            None => codec.insert(KernelCodec::new(&*self.backends[backend], &self.settings.options)?),
        };
        kernels.insert(subgraph, Some(codec.load(&saved)?));
        kernels.layouts.insert(node.id(), layout.clone());
        Ok(())
    }

    /// Takes fresh properties from the backends, and lets the first decide in the main graph.
    pub(super) fn open(&self, mut model: Model) -> Result<Opening, Error> {
        let whole = Rc::new(Whole::new(&model, &self.settings.sizes));
        let mut passes = Vec::new();
        for (position, backend) in self.backends.iter().enumerate() {
            let name = backend.name();
            let properties = backend.properties(&self.settings.options);
            let properties = properties.map_err(|error| Error::hook(name, "properties", error))?;
            passes.extend(
                properties.into_iter().map(|property| Pass::new(position, name, property, whole.clone())),
            );
            if model.graph.saved.holds {
                let is_absent = model.absent_backends.contains(name);
                passes.push(Pass::adopting(position, name, is_absent, whole.clone()));
            }
        }
        let mut ledger = Ledger::new(Exactness::of_main_graph());
        let pending =
            passes.first_mut().map(|pass| self.decide(&mut model.graph, pass, self.rulings, &mut ledger));
        Ok(Opening { pending: pending.transpose()?, model, passes, ledger })
    }

    /// Takes a run from its opening to the end.
    pub(super) fn finish(&self, opening: Opening, goal: Goal) -> Result<(Partitioned, Kernels), Error> {
        let Opening { mut model, mut passes, ledger, pending } = opening;
        let mut output = Yield { goal, kernels: Kernels::default() };
        let decisions =
            self.scope(&mut model.graph, &mut passes, self.rulings, ledger, pending, &mut output)?;
        model.backends = self.backends.iter().map(|backend| backend.name().into()).collect();
        Ok((Partitioned::new(model, decisions, self.settings.sizes.clone()), output.kernels))
    }

    /// Runs every pass over `graph`, and then over the bodies of the control flow that no backend took whole.
    /// The `first` pass may have decided already.
    fn scope(
        &self,
        graph: &mut Graph,
        passes: &mut [Pass],
        rulings: &Rulings,
        mut ledger: Ledger,
        mut first: Option<Pending>,
        output: &mut Yield,
    ) -> Result<Decisions, Error> {
        for pass in &mut *passes {
            let pending = first.take().map_or_else(|| self.decide(graph, pass, rulings, &mut ledger), Ok)?;
            pass.partitions += match output.goal {
                Goal::Rehearsal => {
                    self.carry_out(graph, pending, &mut pass.with_default_hooks(), &mut ledger, output)?
                }
                Goal::Model | Goal::Kernels => self.carry_out(graph, pending, pass, &mut ledger, output)?,
            };
        }
        let Ledger { mut decisions, exactness, .. } = ledger;
        if !self.settings.rules.is_empty() {
            decisions.note_missed_pins(graph, rulings);
        }

        let declined = if self.settings.bodies { decisions.declined_control_flow(graph) } else { Vec::new() };
        for &node in &declined {
            let mut inner = Vec::new();
            for (position, body) in graph.bodies_mut(node).enumerate() {
                let ledger = Ledger::new(exactness.of_body(node));
                inner.push(self.scope(body, passes, rulings.body(node, position), ledger, None, output)?);
            }
            decisions.bodies.push((node, inner));
        }
        if let Some(last) = passes.last().filter(|_| !declined.is_empty()) {
            release_captures(graph, &declined);
            check_released(graph, &declined).map_err(|fault| last.failed_check(fault))?;
        }
        Ok(decisions)
    }
}

/// The nodes that `backend` has, or is about to get with `proposal`.
fn nodes_of_backend(graph: &Graph, proposal: &Proposal, backend: usize) -> HashSet<NodeId> {
    let fused = graph.nodes().filter(|node| node.fusion().is_some_and(|fusion| fusion.backend() == backend));
    let proposed = proposal.subgraphs(graph).flat_map(|subgraph| subgraph.nodes());
    fused.chain(proposed).map(NodeId::from).collect()
}

/// The outputs of `subgraph` that nothing needs but the given `readers`.
fn private_outputs(subgraph: &Subgraph<'_>, readers: &HashSet<NodeId>) -> Vec<ValueId> {
    let is_private = |value: &ValueView<'_>| {
        !value.is_output() && value.readers().all(|reader| readers.contains(&reader.id()))
    };
    subgraph.outputs().filter(is_private).map(ValueId::from).collect()
}

impl Ledger {
    fn new(exactness: Exactness) -> Self {
        Self { decisions: Decisions::default(), exactness, hoisted: HashSet::new() }
    }
}

impl Opening {
    /// The graph and its subgraphs, if nothing is left to decide: there is one pass, and no body to follow.
    pub(super) fn last_step(&self, settings: &Settings) -> Option<(&Graph, &Proposal)> {
        let has_bodies = || settings.bodies && self.model.graph().nodes().any(|node| node.has_bodies());
        let pending = self.pending.as_ref().filter(|_| self.passes.len() == 1 && !has_bodies())?;
        Some((self.model.graph(), &pending.proposal))
    }

    /// Whether the rewrites give no more partitions than bridging expected.
    pub(super) fn is_as_foreseen(&self) -> bool {
        self.pending.as_ref().is_some_and(|it| it.proposal.len() <= it.foreseen)
    }

    pub(super) fn into_rewritten(self) -> Rewritten {
        let (partitions, rewrites) =
            self.pending.map(|it| (it.proposal.len(), it.rewrites)).unwrap_or_default();
        Rewritten { model: self.model, rewrites, partitions }
    }

    pub(super) fn has_rewrites(&self) -> bool {
        self.pending.as_ref().is_some_and(|pending| !pending.rewrites.is_empty())
    }
}
