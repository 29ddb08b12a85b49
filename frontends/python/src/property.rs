//! Properties and selectors whose hooks are written in Python.
//!
//! After an exception every hook declines without asking, and the next that can fail ends the run.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use subgraft::adapter::{Snapshots, apply, every_hook};
use subgraft::{
    FusedNode, Graph, Grouping, Hook, HookError, InputWiring, Limits, NodeView, OutputWiring, Reason, Style,
    Subgraph, SubgraphProperty, SubgraphSelector, Verdict,
};

use crate::answers::{self, FLAG, compound, each, field};
use crate::failure::Failure;
use crate::snapshot::{JobFiles, Snapshot};
use crate::views;

/// A Python object with hooks: a `SubgraphProperty` or a `SubgraphSelector`.
#[derive(Clone)]
pub(crate) struct Hooks {
    pub(crate) object: Arc<Py<PyAny>>,
    pub(crate) failure: Failure,
    snapshots: Arc<Mutex<Snapshots<Snapshot>>>,
}

impl Hooks {
    pub(crate) fn new(object: Py<PyAny>, failure: &Failure, files: &JobFiles) -> Self {
        let snapshots = Arc::new(Mutex::new(Snapshots::new(files.clone())));
        Self { object: object.into(), failure: failure.clone(), snapshots }
    }

    fn snapshots(&self) -> MutexGuard<'_, Snapshots<Snapshot>> {
        self.snapshots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn scope(&self, graph: &Graph) -> Snapshot {
        self.snapshots().scope(graph)
    }

    /// A node that may also be in a body, or on trial for bridging.
    fn candidate(&self, node: NodeView<'_>) -> views::Node {
        let (snapshot, id) = self.snapshots().around(node);
        views::Node { snapshot, id }
    }

    /// Hands the method `hook` to `call`.
    pub(crate) fn call<T>(
        &self,
        hook: Hook,
        call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>,
    ) -> Result<T, HookError> {
        self.failure.call(hook, |py| call(&self.object.bind(py).getattr(hook)?))
    }

    fn show(&self, hook: Hook, graph: &Graph) -> Result<(), HookError> {
        self.call(hook, |method| method.call1((views::Graph(self.scope(graph)),)).map(drop))
    }

    fn ask<T>(
        &self,
        hook: Hook,
        subgraph: &Subgraph<'_>,
        read: impl FnOnce(&Snapshot, &Bound<'_, PyAny>) -> PyResult<T>,
    ) -> Result<T, HookError> {
        let scope = self.scope(subgraph.graph());
        self.call(hook, |method| read(&scope, &method.call1((scope.subgraph(method.py(), subgraph)?,))?))
    }

    /// Asks a selector for a yes or no about some nodes of one graph.
    fn admits(&self, hook: Hook, nodes: &[NodeView<'_>]) -> bool {
        let scope = self.scope(nodes[0].graph());
        let nodes = nodes.iter().map(|&node| scope.node(node));
        self.call(hook, |method| method.call1(PyTuple::new(method.py(), nodes)?)?.is_truthy())
            .unwrap_or(false)
    }

    fn selectors(&self, make: Py<PyAny>) -> Style {
        let property = self.clone();
        Style::Selector(Box::new(move || {
            // After a failure no hook is asked, so any object can stand in.
            let made = property.failure.call("grouping", |py| make.call0(py));
            Box::new(Self {
                object: made.map_or_else(|_| property.object.clone(), Arc::new),
                ..property.clone()
            })
        }))
    }
}

#[apply(every_hook)]
impl SubgraphProperty for Hooks {
    fn pre_partition(&mut self, graph: &Graph) -> Result<(), HookError> {
        self.snapshots().forget();
        self.show("pre_partition", graph)
    }

    fn grouping(&self) -> Grouping {
        let read = |method: &Bound<'_, PyAny>| {
            let answer = method.call0()?;
            let patterns =
                compound(&answer, "patterns", "a list of Pattern", |list| each(list, answers::pattern))?;
            let style = match answer.getattr("selector")?.extract()? {
                Some(make) => self.selectors(make),
                None if !patterns.is_empty() => Style::Patterns(patterns),
                None if field(&answer, "connected", FLAG)? => Style::Connected,
                None => Style::Merged,
            };
            let units = compound(&answer, "units", "a list of Unit", |list| each(list, answers::unit))?;
            Ok(Grouping { style, units })
        };
        self.call("grouping", read).unwrap_or_default()
    }

    fn limits(&self) -> Limits {
        self.call("limits", |method| answers::limits(&method.call0()?)).unwrap_or_default()
    }

    fn supports(&self, node: NodeView<'_>) -> Result<(), Reason> {
        self.call("supports", |method| answers::support(&method.call1((self.candidate(node),))?))
            .unwrap_or(Err(Reason::UNSUPPORTED_OPERATOR))
    }

    fn lowering(&self, node: NodeView<'_>) -> Option<Graph> {
        let parse = |text: String| {
            text.parse().map_err(|cause| PyValueError::new_err(format!("in the lowering of {node}: {cause}")))
        };
        let read = |method: &Bound<'_, PyAny>| {
            let text: Option<String> = method.call1((self.candidate(node),))?.extract()?;
            text.map(parse).transpose()
        };
        self.call("lowering", read).unwrap_or_default()
    }

    fn review(&mut self, subgraph: &Subgraph<'_>) -> Verdict {
        self.ask("review", subgraph, Snapshot::verdict)
            .unwrap_or(Verdict::Refuse(Reason::UNSUPPORTED_OPERATOR))
    }

    fn create_subgraph_node(&mut self, subgraph: &Subgraph<'_>) -> Result<FusedNode, Reason> {
        self.ask("create_subgraph_node", subgraph, |_, answer| answers::fused_node(answer))
            .unwrap_or(Err(Reason::UNSUPPORTED_OPERATOR))
    }

    fn connect_subgraph_outputs(
        &mut self,
        subgraph: &Subgraph<'_>,
        wiring: &mut OutputWiring,
    ) -> Result<(), HookError> {
        self.ask("connect_subgraph_outputs", subgraph, |scope, answer| scope.wire_outputs(answer, wiring))
    }

    fn connect_subgraph_inputs(
        &mut self,
        subgraph: &Subgraph<'_>,
        wiring: &mut InputWiring,
    ) -> Result<(), HookError> {
        self.ask("connect_subgraph_inputs", subgraph, |scope, answer| scope.wire_inputs(answer, wiring))
    }

    fn post_partition(&mut self, graph: subgraft::LazyGraph<'_>) -> Result<(), HookError> {
        self.show("post_partition", &graph)
    }

    fn deferred_failure(&self) -> Result<(), HookError> {
        // Once a hook has failed, every call fails in the same way.
        self.failure.call("supports", |_| Ok(()))
    }
}

impl SubgraphSelector for Hooks {
    fn select(&mut self, seed: NodeView<'_>) -> bool {
        self.admits("select", &[seed])
    }

    fn select_input(&mut self, member: NodeView<'_>, producer: NodeView<'_>) -> bool {
        self.admits("select_input", &[member, producer])
    }

    fn select_output(&mut self, member: NodeView<'_>, reader: NodeView<'_>) -> bool {
        self.admits("select_output", &[member, reader])
    }

    fn filter(&mut self, members: &mut Vec<NodeView<'_>>) {
        let Some(scope) = members.first().map(|first| self.scope(first.graph())) else { return };
        let offered: Vec<_> = members.iter().map(|&node| scope.node(node)).collect();
        let kept = self.call("filter", |method| each(&method.call1((offered,))?, |node| scope.node_id(node)));
        let kept: HashSet<_> = kept.into_iter().flatten().collect();
        members.retain(|node| kept.contains(&node.id()));
    }

    fn reset(&mut self) {
        _ = self.call("reset", |method| method.call0().map(drop));
    }

    fn token(&self) -> u64 {
        self.call("token", |method| method.call0()?.extract()).unwrap_or(0)
    }
}
