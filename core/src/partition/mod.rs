//! The passes that cut a graph: select, group, review, fuse, check.

mod boundary;
mod check;
mod cost;
mod dag;
mod error;
mod fuse;
mod group;
mod options;
mod outcome;
mod pipeline;
mod ports;
mod review;
mod rules;
mod select;
mod settings;
mod stages;
mod units;

pub(crate) use check::require;
pub use cost::arithmetic;
pub use error::Error;
pub(crate) use group::levels::{Rank, at_or_after, at_or_before, earliest};
pub use options::Options;
pub use outcome::{BackendSummary, Partitioned, Refusal, Rewrite, RewriteKind, Scope, Summary};
pub use pipeline::{Pipeline, PipelineError};
pub use rules::{NodeSet, Rule};
pub(crate) use select::{Oracle, live_nodes};
pub use settings::Settings;
pub(crate) use stages::stages_apart;
pub use stages::{Stage, stages};

use crate::graph::{Graph, Model, NodeId, Op};
use crate::property::{
    FusedNode, Grouping, Hook, LazyGraph, Limits, Reason, ReasonKind, Style, Subgraph, SubgraphProperty,
};
use dag::Dag;
use outcome::Decisions;
use rules::Rulings;

/// One property of one backend.
pub(crate) struct Pass {
    pub(crate) backend: usize,
    name: String,
    property: Box<dyn SubgraphProperty>,
    /// How many partitions it has made, in all scopes so far.
    partitions: usize,
    /// Operators that count as supported whatever the property says, for trying advice out.
    pub(crate) assumed: Vec<Op>,
    pub(crate) rewriter: Option<Box<Rewriter>>,
    pub(crate) gate: Option<Box<Gate>>,
}

/// Changes a graph to suit a pass, before the pass selects.
type Rewriter = dyn Fn(&mut Graph, &Oracle<'_>) -> Vec<Rewrite>;

/// The last word on a fused node: a reason to give its subgraph up after all, or none.
type Gate = dyn FnMut(&Subgraph<'_>, &FusedNode) -> Result<Option<Reason>, Error>;

/// What stays fixed while one pass chooses its subgraphs in one graph.
struct Problem<'a> {
    graph: &'a Graph,
    dag: &'a Dag,
    style: &'a Style,
    limits: &'a Limits,
    settings: &'a Settings,
}

/// The nodes that one pass did not take, each with its reason.
type Refused = Vec<(NodeId, Reason)>;

impl Pass {
    pub(crate) fn new(backend: usize, name: &str, property: Box<dyn SubgraphProperty>) -> Self {
        Self {
            backend,
            name: name.into(),
            property,
            partitions: 0,
            assumed: Vec::new(),
            rewriter: None,
            gate: None,
        }
    }

    fn run(
        &mut self,
        graph: &mut Graph,
        rulings: &Rulings,
        settings: &Settings,
        decisions: &mut Decisions,
    ) -> Result<(), Error> {
        let _span = tracing::info_span!("backend", name = self.name).entered();
        let mut terms = self.begin(graph, settings)?;
        if let (Some(rewriter), Style::Merged | Style::Connected) = (&self.rewriter, &terms.0.style) {
            let rewrites = rewriter(graph, &Oracle { pass: self, rulings });
            if !rewrites.is_empty() {
                decisions.rewrites.extend(rewrites);
                terms = self.begin(graph, settings)?;
            }
        }
        let (Grouping { style, units }, limits) = terms;

        let mut refused = Refused::new();
        let mut supported = select::select(graph, self, rulings, &mut refused);
        let dag = units::atoms(graph, &units, settings, &mut supported, &mut refused);
        let claims = dag.all().map(|atom| supported[dag.members(atom)[0]]).collect();
        let problem = Problem { graph, dag: &dag, style: &style, limits: &limits, settings };
        let mut reviewed = review::settle(&problem, claims, self, &mut refused)?;

        reviewed.adjustments.drain(..).for_each(|(node, attribute)| graph.set_attribute(node, attribute));
        if !units.is_empty() {
            units::reunite_in_subgraphs(graph, &mut reviewed.subgraphs);
        }
        let fused = fuse::fuse(graph, &reviewed.subgraphs, self, &mut refused)?;
        check::check(graph, &fused).map_err(|fault| self.failed_check(fault))?;
        fuse::tidy(graph, &fused);
        if !units.is_empty() {
            units::reunite_on_host(graph, &mut refused).map_err(|fault| self.failed_check(fault))?;
        }
        self.partitions += fused.nodes.len();
        self.property
            .post_partition(LazyGraph::new(&|| graph))
            .map_err(|error| Error::hook(&self.name, "post_partition", error))?;
        decisions.refused.push((self.backend, refused));
        Ok(())
    }

    /// Shows the property the graph, and returns its grouping and limits, tightened by the user's.
    fn begin(&mut self, graph: &Graph, settings: &Settings) -> Result<(Grouping, Limits), Error> {
        self.property
            .pre_partition(graph)
            .map_err(|error| Error::hook(&self.name, "pre_partition", error))?;
        let (mut grouping, mut limits) = (self.property.grouping(), self.property.limits());
        if settings.connected && matches!(grouping.style, Style::Merged) {
            grouping.style = Style::Connected;
        }
        limits.min_nodes = limits.min_nodes.max(settings.min_nodes);
        limits.max_nodes = limits.max_nodes.into_iter().chain(settings.max_nodes).min();
        Ok((grouping, limits))
    }

    fn mistake(&self, subgraph: usize, hook: Hook, mistake: String) -> Error {
        Error::Mistake { backend: self.name.clone(), subgraph, hook, mistake }
    }

    fn failed_check(&self, fault: impl ToString) -> Error {
        Error::Check { backend: self.name.clone(), fault: fault.to_string() }
    }
}

impl Problem<'_> {
    fn wants_connected(&self) -> bool {
        !matches!(self.style, Style::Merged)
    }
}

pub(crate) fn partition_model(
    mut model: Model,
    backends: Vec<String>,
    passes: &mut [Pass],
    settings: &Settings,
) -> Result<Partitioned, Error> {
    let rulings = Rulings::new(&model.graph, &settings.rules, &backends)?;
    let decisions = partition_scope(&mut model.graph, passes, &rulings, settings)?;
    model.backends = backends;
    Ok(Partitioned { model, decisions, sizes: settings.sizes.clone(), unbridged: None })
}

/// Runs every pass over `graph`, and then over the bodies of the control flow that no backend took whole.
fn partition_scope(
    graph: &mut Graph,
    passes: &mut [Pass],
    rulings: &Rulings,
    settings: &Settings,
) -> Result<Decisions, Error> {
    let mut decisions = Decisions::default();
    for pass in &mut *passes {
        pass.run(graph, rulings, settings, &mut decisions)?;
    }
    if !settings.rules.is_empty() {
        decisions.note_missed_pins(graph, rulings);
    }
    if !settings.bodies {
        return Ok(decisions);
    }
    let last_refusals = decisions.refused.last().into_iter().flat_map(|(_, refused)| refused);
    let declined = last_refusals
        .filter(|(node, reason)| graph.node(*node).has_bodies() && reason.kind() != ReasonKind::Dead);
    for node in declined.map(|(node, _)| *node).collect::<Vec<_>>() {
        let bodies = graph.bodies_mut(node).enumerate();
        let inner =
            bodies.map(|(index, body)| partition_scope(body, passes, rulings.body(node, index), settings));
        decisions.bodies.push((node, inner.collect::<Result<_, _>>()?));
    }
    fuse::tidy_captures(graph, decisions.bodies.iter().map(|(node, _)| *node));
    Ok(decisions)
}
