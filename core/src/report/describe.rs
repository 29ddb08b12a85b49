//! From a result to its report.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::causes::{Diagnosis, is_dynamic};
use super::paths::Paths;
use super::{
    BackendReport, CauseReport, HostGroup, NodeReport, Part, RefusalReport, Report, RewriteReport,
    ValueReport, open_lengths,
};
use crate::contract::Backend;
use crate::graph::{Attr, Graph, Model, NodeId, NodeView, Table, ValueId, ValueView};
use crate::infer::Sizes;
use crate::partition::{Partitioned, Scope, Workload};
use crate::property::Cause;
use crate::stages::{Stage, stages};

/// The most items of a list, and characters of a text, that are shown of an attribute.
const SHOWN_ITEMS: usize = 16;
const SHOWN_CHARACTERS: usize = 200;

/// Reports what became of a model, with no advice, and so with no call to a hook.
pub fn describe(partitioned: &Partitioned, backends: &[Arc<dyn Backend>], sizes: &Sizes) -> Report {
    let named = |backend: &Arc<dyn Backend>| BackendReport {
        name: backend.name().into(),
        caveat: backend.caveat().map(Into::into),
        ..BackendReport::default()
    };
    let mut report = Report {
        version: Report::VERSION,
        model: partitioned.model().graph().name().into(),
        file: file_name(partitioned.model()),
        backends: backends.iter().map(named).collect(),
        saved_cut_notes: partitioned.saved_cut_notes().to_vec(),
        unbridged_partitions: partitioned.unbridged_count(),
        lengths: open_lengths(partitioned.model().graph(), sizes),
        ..Report::default()
    };
    let diagnose = |backend| Diagnosis::new(partitioned, backends, backend);
    let diagnoses: Vec<_> = (0..backends.len()).map(diagnose).collect();
    let mut causes = HashMap::new();
    let mut owners = HashMap::new();
    for scope in partitioned.scopes() {
        let graph = scope.graph();
        let (owner, attribute) = owners.get(&std::ptr::from_ref(graph)).copied().unwrap_or((None, ""));
        report.scopes.push(owner);
        report.scope_names.push(attribute.into());
        let nodes = graph.node_table(None);
        let values = graph.value_table(None);
        let workload = Workload::of(graph, sizes);
        let mut describer = Describer {
            scope: report.scopes.len() - 1,
            report: &mut report,
            graph,
            sizes,
            workload,
            diagnoses: &diagnoses,
            causes: &mut causes,
            nodes,
            values,
        };
        describer.scope(scope);
        for node in graph.nodes().filter(|node| node.has_bodies()) {
            for body in node.bodies() {
                owners.insert(std::ptr::from_ref(body.graph), (describer.nodes[node.id()], body.attribute));
            }
        }
    }
    report.causes.sort_by_key(|cause| std::cmp::Reverse((cause.breaks, cause.nodes.len())));
    report.host_groups = host_groups(&report.nodes);
    report
}

/// A name with no extension, such as that of a descriptor or a hash in a cache, tells nothing.
fn file_name(model: &Model) -> Option<String> {
    let path = &model.file.as_ref()?.given_path;
    path.extension().and(path.file_name()).map(|name| name.to_string_lossy().into())
}

struct Describer<'a> {
    report: &'a mut Report,
    graph: &'a Graph,
    scope: usize,
    sizes: &'a Sizes,
    workload: Workload<'a>,
    diagnoses: &'a [Diagnosis],
    /// Positions in the report.
    causes: &'a mut HashMap<(usize, Cause), usize>,
    nodes: Table<NodeId, Option<usize>>,
    values: Table<ValueId, Option<usize>>,
}

impl Describer<'_> {
    fn scope(&mut self, scope: Scope<'_>) {
        let graph = self.graph;
        for node in graph.nodes().filter(|node| !node.is_constant()).flat_map(NodeView::leaves) {
            self.node(node);
        }
        if self.scope == 0 {
            self.report.inputs = graph.inputs().map(|value| self.value(value)).collect();
            self.report.outputs = graph.outputs().map(|value| self.value(value)).collect();
        }
        for stage in stages(graph) {
            self.part(stage);
        }
        self.refusals(scope);
        self.rewrites(scope);
        for backend in 0..self.diagnoses.len() {
            let paths = Paths::new(graph, backend);
            self.causes(scope, &paths);
            let path = paths.forcing();
            let described = &mut self.report.backends[backend];
            described.lower_bound += path.len().div_ceil(2);
            if self.scope == 0 {
                described.forcing_path = graph
                    .node_views(&path)
                    .filter_map(|node| self.nodes[node.leaves().next()?.id()])
                    .collect();
            }
        }
    }

    fn causes(&mut self, scope: Scope<'_>, paths: &Paths<'_>) {
        let diagnosis = &self.diagnoses[paths.backend];
        let listed = &mut self.report.causes;
        let breaks = paths.breaks();
        let mut counted = HashSet::new();
        for (atom, causes) in diagnosis.causes(scope, paths).iter() {
            let node = paths.nodes[atom];
            for cause in causes {
                let position = *self.causes.entry((paths.backend, cause.clone())).or_insert_with(|| {
                    listed.push(CauseReport {
                        backend: paths.backend,
                        kind: cause.kind().into(),
                        cause: cause.to_string(),
                        inferred: diagnosis.is_inferred(node, cause),
                        ..CauseReport::default()
                    });
                    listed.len() - 1
                });
                listed[position].nodes.extend(self.nodes[node.id()]);
                if breaks[atom].is_some_and(|number| counted.insert((position, number))) {
                    listed[position].breaks += 1;
                }
            }
        }
    }

    fn node(&mut self, node: NodeView<'_>) {
        let position = self.report.nodes.len();
        self.nodes[node.id()] = Some(position);
        let captured = node.bodies().flat_map(|body| body.captured()).map(Some);
        // Bodies that were partitioned are scopes of their own, which count their own arithmetic.
        let is_whole = !node.has_bodies() || node.owner().is_some();
        let described = NodeReport {
            name: node.label().into(),
            op: node.op().to_string(),
            scope: self.scope,
            inputs: node.inputs().chain(captured).map(|slot| Some(self.value(slot?))).collect(),
            outputs: node.outputs().map(|slot| Some(self.value(slot?))).collect(),
            attributes: node.attributes().iter().map(|a| (a.name().into(), in_short(a.value()))).collect(),
            arithmetic: if is_whole { self.workload.sum([node]) } else { 0 },
            dynamic: is_dynamic(node),
            enclosed: if is_whole { enclosed_names(node) } else { Vec::new() },
            ..NodeReport::default()
        };
        for &value in described.outputs.iter().flatten() {
            self.report.values[value].producer = Some(position);
        }
        let backend =
            node.outermost().fusion().map(|fusion| &mut self.report.backends[fusion.backend()].taken);
        for coverage in
            backend.into_iter().chain([&mut self.report.total]).filter(|_| node.original() == node)
        {
            coverage.nodes += 1;
            coverage.arithmetic = coverage.arithmetic.saturating_add(described.arithmetic);
        }
        self.report.nodes.push(described);
    }

    fn value(&mut self, value: ValueView<'_>) -> usize {
        *self.values[value.id()].get_or_insert_with(|| {
            self.report.values.push(ValueReport {
                name: value.name().into(),
                ty: value.ty().to_string(),
                bytes: self.sizes.bytes(value.ty()),
                constant: value.constant().is_some(),
                producer: None,
            });
            self.report.values.len() - 1
        })
    }

    fn part(&mut self, Stage { backend, nodes, inputs, outputs }: Stage) {
        let graph = self.graph;
        let [inputs, outputs] = [inputs, outputs]
            .map(|ports| Vec::from_iter(graph.value_views(&ports).map(|value| self.value(value))));
        let leaves = graph.node_views(&nodes).flat_map(NodeView::leaves);
        let nodes: Vec<_> = leaves.filter_map(|node| self.nodes[node.id()]).collect();

        let report = &mut *self.report;
        let ports = inputs.iter().chain(&outputs).map(|&value| &report.values[value]);
        let bytes = |constant| {
            ports
                .clone()
                .filter(|port| port.constant == constant)
                .map(|port| port.bytes)
                .fold(0, u64::saturating_add)
        };
        let boundary_bytes = bytes(false);
        let weight_bytes = bytes(true);
        let arithmetic = nodes.iter().map(|&node| report.nodes[node].arithmetic).fold(0, u64::saturating_add);
        let step = report.partitions.len() + report.host_stretches.len();
        let (name, parts) = match backend.map(|backend| &mut report.backends[backend]) {
            Some(backend) => {
                for &node in nodes.iter() {
                    report.nodes[node].partition = Some(report.partitions.len());
                }
                backend.partitions += 1;
                (format!("{}#{}", backend.name, backend.partitions - 1), &mut report.partitions)
            }
            None => {
                for &node in nodes.iter() {
                    report.nodes[node].host_stretch = Some(report.host_stretches.len());
                }
                (format!("host#{}", report.host_stretches.len()), &mut report.host_stretches)
            }
        };
        parts.push(Part {
            name,
            step,
            backend,
            scope: self.scope,
            nodes,
            inputs,
            outputs,
            boundary_bytes,
            weight_bytes,
            arithmetic,
        });
    }

    fn rewrites(&mut self, scope: Scope<'_>) {
        let mut is_told = self.graph.node_table(false);
        for rewrite in scope.rewrites() {
            is_told[rewrite.node] = true;
        }
        for rewrite in scope.rewrites() {
            let node = self.graph.node(rewrite.node);
            let mut absorbed = Vec::new();
            let mut pending = Vec::from_iter(node.predecessors());
            while let Some(earlier) = pending.pop() {
                let is_gone = self.nodes[earlier.id()].is_none() && !earlier.is_constant();
                if is_gone && !std::mem::replace(&mut is_told[earlier.id()], true) {
                    pending.extend(earlier.predecessors());
                    // A higher id is that of a node which bridging itself added, and then did without.
                    if earlier.id() < node.id() {
                        absorbed.push((earlier.label().into(), earlier.op().to_string()));
                    }
                }
            }
            self.report.rewrites.push(RewriteReport {
                name: node.label().into(),
                op: node.op().to_string(),
                kind: rewrite.kind,
                nodes: rewrite.replacements.iter().filter_map(|&id| self.nodes[id]).collect(),
                absorbed,
            });
        }
    }

    fn refusals(&mut self, scope: Scope<'_>) {
        // A copy is the same node to its reader, so what was said of one holds for all.
        let mut said: HashMap<NodeId, Vec<RefusalReport>> = HashMap::new();
        for refusal in scope.refusals() {
            let said = said.entry(refusal.node.original().id()).or_default();
            said.pop_if(|earlier| earlier.backend == refusal.backend);
            said.push(RefusalReport {
                backend: refusal.backend,
                kind: refusal.reason.kind(),
                reason: refusal.reason.to_string(),
            });
        }
        for node in self.graph.all_nodes() {
            if let (Some(position), Some(said)) = (self.nodes[node.id()], said.get(&node.original().id())) {
                let taker = node.outermost().fusion().map_or(usize::MAX, |fusion| fusion.backend());
                self.report.nodes[position].refusals =
                    said.iter().filter(|refusal| refusal.backend < taker).cloned().collect();
            }
        }
    }
}

fn enclosed_names(node: NodeView<'_>) -> Vec<String> {
    let mut names = Vec::new();
    for inner in node.inner_nodes() {
        names.push(inner.label().to_owned());
        names.extend(inner.results().map(|value| value.name().to_owned()));
    }
    names.sort_unstable();
    names.dedup();
    names
}

fn host_groups(nodes: &[NodeReport]) -> Vec<HostGroup> {
    let mut groups = Vec::new();
    let mut positions = HashMap::new();
    for (position, node) in nodes.iter().enumerate().filter(|(_, node)| node.partition.is_none()) {
        let group = *positions.entry((&node.op, &node.refusals)).or_insert_with(|| {
            groups.push(HostGroup {
                op: node.op.clone(),
                refusals: node.refusals.clone(),
                nodes: Vec::new(),
            });
            groups.len() - 1
        });
        groups[group].nodes.push(position);
    }
    groups.sort_by_key(|group| std::cmp::Reverse(group.nodes.len()));
    groups
}

fn in_short(value: &Attr) -> String {
    fn list<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
        let rest = (items.len() > SHOWN_ITEMS).then(|| format!("and {} more", items.len() - SHOWN_ITEMS));
        format!("[{}]", Vec::from_iter(items.iter().take(SHOWN_ITEMS).map(show).chain(rest)).join(", "))
    }
    let text = |bytes: &bytes::Bytes| String::from_utf8_lossy(bytes).chars().take(SHOWN_CHARACTERS).collect();
    let body = |graph: &Graph| match graph.nodes().len() {
        1 => "a graph of 1 node".to_owned(),
        nodes => format!("a graph of {nodes} nodes"),
    };
    match value {
        Attr::Int(int) => int.to_string(),
        Attr::Float(float) => format!("{float:?}"),
        Attr::String(bytes) => text(bytes),
        Attr::Tensor(tensor) => tensor.ty().to_string(),
        Attr::Type(ty) => ty.to_string(),
        Attr::Graph(graph) => body(graph),
        Attr::Ints(ints) => list(ints, i64::to_string),
        Attr::Floats(floats) => list(floats, |float| format!("{float:?}")),
        Attr::Strings(strings) => list(strings, text),
        Attr::Graphs(graphs) => list(graphs, body),
        Attr::Reference(name) => format!("@{name}"),
        Attr::Opaque => "opaque".into(),
    }
}
