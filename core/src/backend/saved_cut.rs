//! Making the cut that a model was saved with hold.
//!
//! The functions of its partitions are inlined, so that every form becomes nodes that each have a *home*. The
//! usual passes then run, fenced in: a backend is offered only the nodes whose home names it, and no subgraph
//! spans two homes. So patterns capture, and each hook is asked, as when the model was first cut.

use std::collections::BTreeSet;
use std::sync::Arc;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use super::expansion::check_expansion;
use super::{Backend, LowerError, SavedKernel};
use crate::graph::{
    Functions, Graph, Id, Model, NodeId, NodeView, Op, SavedId, SavedPartition, ValueId, ValueView,
};
use crate::partition::{Error, Options};
use crate::property::{HookError, SubgraphProperty};

/// What the name of a guard's result starts with.
pub(crate) const GUARD: &str = "subgraft_guard";

/// If `model` was saved with partitions, makes every later run keep to them. Each backend that they name and
/// that is not among `backends` gets a stand-in there.
pub fn hold_saved_cut(model: &mut Model, backends: &mut Vec<Arc<dyn Backend>>) -> Result<(), LowerError> {
    if model.graph.saved.holds || !has_saved_cut(model) {
        return Ok(());
    }
    check_expansion(model)?;
    let functions = model.functions.clone();
    let provider = backends.iter().find(|backend| backend.gives_only_verdicts()).map(|it| it.name());
    model.graph.edit_with_bodies(&mut |graph| find_partitions(graph, &functions, provider))?;
    model.inline_calls(&|call| call.op().is_partition());
    model.graph.edit_with_bodies(&mut |graph| {
        graph.saved.holds = true;
        remove_guards(graph);
        check_acyclic(graph)
    })?;

    let partitions = model.graph.with_bodies().flat_map(|graph| graph.saved.partitions.values());
    let mut absent = BTreeSet::from_iter(partitions.map(|partition| partition.backend.clone()));
    absent.retain(|name| backends.iter().all(|backend| backend.name() != name));
    backends.extend(absent.iter().map(|name| Arc::new(Absent(name.clone())) as _));
    model.absent_backends = absent;
    Ok(())
}

/// Whether `model` has partitions from its file, in any form.
pub fn has_saved_cut(model: &Model) -> bool {
    let is_saved = |node: NodeView<'_>| is_call(node, &model.functions) || node.saved_kernel().is_some();
    let has_any = |graph: &Graph| {
        // Most graphs have few operators, and none of these.
        let may_have = graph.distinct_ops().any(|op| op.standard().is_none());
        graph.saved.partitions.len() > 0 || (may_have && graph.nodes().any(is_saved))
    };
    model.graph.with_bodies().any(has_any)
}

fn is_call(node: NodeView<'_>, functions: &Functions) -> bool {
    node.op().is_partition() && functions.get(node.op()).is_some()
}

/// Adds the calls and the compiled partitions to the flat ones, which the reader has found. A context
/// that Subgraft did not write names no backend, and only a `provider` can load it.
fn find_partitions(graph: &mut Graph, functions: &Functions, provider: Option<&str>) -> Result<(), Error> {
    for id in graph.schedule().to_vec() {
        let node = graph.node(id);
        let mut partition = SavedPartition { name: node.label().into(), ..SavedPartition::default() };
        if let Some(blob) = node.saved_kernel() {
            let kernel = SavedKernel::peek(blob).map_err(|cause| Error::Saved(format!("{node}: {cause}")))?;
            partition.backend = kernel.backend().into();
            partition.is_operator = true;
        } else if let Some(provider) = provider.filter(|_| node.is_context()) {
            partition.backend = provider.into();
        } else if is_call(node, functions) && graph.saved.home(id).is_none() {
            partition.backend = node.op().domain()[Op::PARTITION_DOMAIN.len()..].into();
            partition.attributes = node.attributes().to_vec();
        } else {
            continue;
        }
        let home = graph.saved.partitions.push(partition);
        graph.saved.place(id, home);
    }
    Ok(())
}

/// Takes out the writer's guards. They would give a partition more ports, or nodes that its backend never took.
fn remove_guards(graph: &mut Graph) {
    let is_guard = |node: &NodeView<'_>| node.name().is_empty() && node.label().starts_with(GUARD);
    let guards = Vec::from_iter(graph.nodes().filter(is_guard).map(NodeId::from));
    if guards.is_empty() {
        return;
    }
    let unguarded = |output: ValueView<'_>| {
        let reshape = output.producer().filter(|node| is_guard(node) && node.op() == &"Reshape")?;
        let shape = reshape.input(1)?.producer().filter(|node| is_guard(node) && node.op() == &"Shape")?;
        reshape.input(0).filter(|&value| shape.input(0) == Some(value)).map(ValueId::from)
    };
    let outputs = graph.outputs().map(|output| unguarded(output).unwrap_or(output.id())).collect();
    *graph.outputs_mut() = outputs;

    let mut is_needless = graph.node_table(false);
    for &id in guards.iter().rev() {
        let guard = graph.node(id);
        let is_needed = guard
            .results()
            .any(|value| value.is_output() || value.readers().any(|reader| !is_needless[reader.id()]));
        is_needless[id] = !is_needed;
        if guard.op() == &"Flatten" {
            let held = guard.input(0).map(ValueId::from);
            graph.saved.guarded.extend(held);
        }
    }
    graph.unschedule(|node| is_needless[node]);
}

/// Refuses a cut that was edited so that a path leaves a partition and comes back.
fn check_acyclic(graph: &Graph) -> Result<(), Error> {
    let partitions = &graph.saved.partitions;
    // The partitions come first, and then the nodes on the host.
    let vertex =
        |node: NodeView<'_>| node.home().map_or(partitions.len() + node.id().index(), Id::index) as u32;
    let edges = graph.nodes().flat_map(|node| node.predecessors().map(move |earlier| (earlier, node)));
    let contracted = DiGraph::<(), ()>::from_edges(edges.map(|(from, to)| (vertex(from), vertex(to))));
    let cycles = kosaraju_scc(&contracted).into_iter().filter(|component| component.len() > 1);
    let Some(first) = cycles.flatten().min() else { return Ok(()) };
    let name = partitions[SavedId::from_index(first.index())].name.escape_debug();
    Err(Error::Saved(format!(
        "the saved partition `{name}` cannot run as one, since a path leaves it and comes back; \
         partition the model again"
    )))
}

/// Stands for a backend that is not given. With no property, it gets its partitions as they are.
struct Absent(String);

impl Backend for Absent {
    fn name(&self) -> &str {
        &self.0
    }

    fn properties(&self, _: &Options) -> Result<Vec<Box<dyn SubgraphProperty>>, HookError> {
        Ok(Vec::new())
    }
}
