//! Asking a backend what becomes of each subgraph, and validating its answers. The graph does not change.

use hashbrown::{HashMap, HashSet};
use petgraph::visit::{Dfs, NodeFiltered, Reversed};

use crate::graph::{Graph, Id, Lists, NodeId, Table, ValueId};
use crate::partition::{Error, Pass, Refused, require, saved};
use crate::property::{
    FusedNode, Hook, InputWire, InputWiring, Operator, OutputWire, OutputWiring, Reason, Subgraph,
};

const CREATE: Hook = "create_subgraph_node";
const OUTPUTS: Hook = "connect_subgraph_outputs";
const INPUTS: Hook = "connect_subgraph_inputs";

/// How many more ports than values a fused node may have, so that a stray number cannot exhaust memory.
const MAX_UNUSED_PORTS: usize = 1 << 16;

/// The validated answers for the subgraphs of a proposal.
#[derive(Default)]
pub(crate) struct Answers {
    /// One for each subgraph that the backend keeps.
    pub(super) nodes: Vec<Node>,
    /// The operands of all nodes, one after another.
    pub(super) inputs: Vec<InputWire>,
    /// For each node, the value on each port.
    pub(super) outputs: Lists<Option<ValueId>>,
    pub(super) forwards: Vec<Forward>,
    pub(super) refused: Refused,
    // Memory that serves one subgraph after another.
    output_wiring: OutputWiring,
    input_wiring: InputWiring,
    ports: Vec<Option<ValueId>>,
    /// The positions in the schedule, once a forward needs them.
    positions: Option<Table<NodeId, u32>>,
}

pub(super) struct Node {
    pub(super) subgraph: u32,
    pub(super) operands: u32,
    pub(super) node: FusedNode,
}

pub(super) struct Forward {
    subgraph: usize,
    pub(super) value: ValueId,
    pub(super) outer: ValueId,
    /// Whether `outer` is an input of the subgraph, which makes the forward safe.
    pub(super) is_input: bool,
}

impl Forward {
    pub(super) fn mistake(&self, graph: &Graph, pass: &Pass, problem: &str) -> Error {
        let value = graph.value(self.value);
        let outer = graph.value(self.outer);
        pass.mistake(self.subgraph, OUTPUTS, format!("replaced {value} by {outer}, which {problem}"))
    }
}

impl Pass {
    /// The node that the backend puts in place of `subgraph`, or its reason to decline.
    pub(crate) fn create(&mut self, subgraph: &Subgraph<'_>) -> Result<Result<FusedNode, Reason>, Error> {
        let mut answer = self.property.create_subgraph_node(subgraph);
        if let Ok(node) = &mut answer {
            saved::restore_attributes(subgraph, node);
            check_node(subgraph, node).map_err(|mistake| self.mistake(subgraph.index(), CREATE, mistake))?;
        }
        Ok(answer)
    }
}

impl Answers {
    pub(crate) fn with_capacity(subgraphs: usize) -> Self {
        Self { nodes: Vec::with_capacity(subgraphs), ..Self::default() }
    }

    pub(crate) fn refuse(&mut self, subgraph: &Subgraph<'_>, reason: &Reason) {
        self.refused.extend(subgraph.nodes.iter().map(|&node| (node, reason.clone())));
    }

    /// Asks how `node` is wired in place of `subgraph`.
    pub(crate) fn connect(
        &mut self,
        subgraph: &Subgraph<'_>,
        node: FusedNode,
        pass: &mut Pass,
    ) -> Result<(), Error> {
        let index = subgraph.index();
        let Self { output_wiring: outputs, input_wiring: inputs, ports, positions, .. } = self;

        outputs.wires.clear();
        pass.property
            .connect_subgraph_outputs(subgraph, outputs)
            .map_err(|error| pass.failure(OUTPUTS, error))?;
        assign_ports(subgraph, &node, outputs, ports)
            .map_err(|mistake| pass.mistake(index, OUTPUTS, mistake))?;
        self.outputs.push(ports.drain(..));
        for &(value, wire) in &outputs.wires {
            let OutputWire::Forward(outer) = wire else { continue };
            let graph = subgraph.graph();
            let forward = Forward { subgraph: index, value, outer, is_input: subgraph.is_input(outer) };
            if graph.value(value).ty().contradicts(graph.value(outer).ty()) {
                return Err(forward.mistake(graph, pass, "has another type"));
            }
            if !forward.is_input
                && depends_on(subgraph, outer, positions.get_or_insert_with(|| graph.positions()))
            {
                return Err(forward.mistake(graph, pass, "depends on the subgraph"));
            }
            self.forwards.push(forward);
        }

        pass.property
            .connect_subgraph_inputs(subgraph, inputs)
            .map_err(|error| pass.failure(INPUTS, error))?;
        check_operands(subgraph, &node, inputs).map_err(|mistake| pass.mistake(index, INPUTS, mistake))?;
        self.nodes.push(Node { subgraph: index as u32, operands: inputs.wires.len() as u32, node });
        self.inputs.append(&mut inputs.wires);
        Ok(())
    }
}

fn check_node(subgraph: &Subgraph<'_>, node: &FusedNode) -> Result<(), String> {
    if let Some(attribute) = node.attributes.iter().find(|attribute| !attribute.value().graphs().is_empty()) {
        return Err(format!("put a graph in the attribute `{}`", attribute.name()));
    }
    let Some(Operator { op, ports, .. }) = node.operator.as_deref() else { return Ok(()) };
    let is_reserved = op.name().is_empty() || op.is_partition() || *op == "Constant";
    require!(!is_reserved, "cannot emit the operator `{op}`");
    let values = subgraph.outputs.len();
    require!(*ports <= values + MAX_UNUSED_PORTS, "asked for {ports} ports, for {values} values");
    Ok(())
}

/// Fills `ports` with the value that each port of `node` carries.
fn assign_ports(
    subgraph: &Subgraph<'_>,
    node: &FusedNode,
    wiring: &OutputWiring,
    ports: &mut Vec<Option<ValueId>>,
) -> Result<(), String> {
    let graph = subgraph.graph();
    let name = |value| describe(graph, value);
    if !wiring.wires.iter().map(|(value, _)| value).eq(subgraph.outputs) {
        let mut wired: HashMap<_, _> = subgraph.outputs.iter().map(|&value| (value, false)).collect();
        for &(value, _) in &wiring.wires {
            match wired.insert(value, true) {
                None => return Err(format!("wired {}, which is not an output of the subgraph", name(value))),
                Some(true) => return Err(format!("wired {} twice", graph.value(value))),
                Some(false) => {}
            }
        }
        if let Some(value) = subgraph.outputs().find(|value| !wired[&value.id()]) {
            let users = match value.readers().filter(|reader| !subgraph.nodes.contains(&reader.id())).count()
            {
                0 => "is an output of the graph".into(),
                1 => "1 node reads".into(),
                readers => format!("{readers} nodes read"),
            };
            return Err(format!("gave no port for {value}, which {users}"));
        }
    }
    let declared = node.operator.as_ref().map(|operator| operator.ports);
    let limit = declared.unwrap_or(subgraph.outputs.len() + MAX_UNUSED_PORTS);
    ports.resize(declared.unwrap_or(0), None);
    for &(id, wire) in &wiring.wires {
        let value = graph.value(id);
        match wire {
            OutputWire::Port(port) => {
                require!(port < limit, "put {value} on port {port}, but the node's ports end before {limit}");
                ports.resize(ports.len().max(port + 1), None);
                if let Some(other) = ports[port].replace(id) {
                    return Err(format!("put both {} and {value} on port {port}", graph.value(other)));
                }
            }
            OutputWire::Forward(outer) => {
                require!(outer.index() < graph.all_values().len(), "replaced {value} by {}", name(outer));
            }
        }
    }
    Ok(())
}

fn check_operands(subgraph: &Subgraph<'_>, node: &FusedNode, wiring: &InputWiring) -> Result<(), String> {
    let is_call = node.operator.is_none();
    for wire in &wiring.wires {
        match wire {
            InputWire::Value(_) => {}
            InputWire::Omitted => require!(!is_call, "skipped an operand, which a call cannot do"),
            InputWire::Constant(name, tensor) => {
                let has_data = !tensor.carried().is_empty() || tensor.is_readable();
                let ty = tensor.ty();
                require!(has_data, "added the constant `{name}`, whose data does not fit its type, {ty}");
            }
        }
    }
    let values = wiring
        .wires
        .iter()
        .filter_map(|wire| if let InputWire::Value(value) = wire { Some(value) } else { None });
    if values.clone().eq(subgraph.inputs) {
        return Ok(());
    }
    if let Some(&value) = values.clone().find(|&&value| !subgraph.is_input(value)) {
        let name = describe(subgraph.graph(), value);
        return Err(format!("passed {name}, which is not an input of the subgraph"));
    }
    let passed: HashSet<_> = values.collect();
    match subgraph.inputs().find(|value| is_call && !passed.contains(&value.id())) {
        Some(value) => Err(format!("left out {value}, which the subgraph reads")),
        None => Ok(()),
    }
}

/// Whether a path leads from the subgraph to `value`.
fn depends_on(subgraph: &Subgraph<'_>, value: ValueId, positions: &Table<NodeId, u32>) -> bool {
    let members: HashSet<_> = subgraph.nodes.iter().collect();
    let first = subgraph.nodes.iter().map(|&node| positions[node]).min();
    // Nothing before the first member can lead to it. A set, unlike a table, costs only what is visited.
    let upstream = NodeFiltered(Reversed(subgraph.graph()), |node| Some(positions[node]) >= first);
    let start = subgraph.graph().value(value).producer().map(NodeId::from);
    let mut search = Dfs::from_parts(Vec::from_iter(start), HashSet::new());
    std::iter::from_fn(|| search.next(&upstream)).any(|node| members.contains(&node))
}

/// Names a value whose id came from a hook, and so may belong to another graph.
fn describe(graph: &Graph, value: ValueId) -> String {
    if value.index() < graph.all_values().len() {
        graph.value(value).to_string()
    } else {
        format!("the unknown value {value:?}")
    }
}
