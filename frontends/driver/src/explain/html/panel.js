// The side panel for one part, node, value or rewrite.

const largestFirst = (values) => values.toSorted((a, b) => report.values[b].bytes - report.values[a].bytes);

function readersOf(values) {
  const wanted = new Set(values.filter((value) => value !== null));
  return [...report.nodes.keys()].filter((node) => report.nodes[node].inputs.some((value) => wanted.has(value)));
}

function partPanel(part) {
  const inside = new Set(part.nodes);
  const groups = report.host_groups.map((group) => ({ ...group, nodes: group.nodes.filter((node) => inside.has(node)) }));
  const inputs = (constant) => largestFirst(part.inputs.filter((value) => report.values[value].constant === constant));
  const rewrites = new Set(part.nodes.flatMap((node) => origins.get(node) ?? []));
  return [
    heading(swatch(part.backend), part.name),
    soft(`${share(part.arithmetic, report.total.arithmetic)} of the model's arithmetic`),
    bodyNote(part.scope),
    figures(tally(part.nodes.length, "node"), [size(part.boundary_bytes), "boundary"], [size(part.weight_bytes), "weights"]),
    section("Why on the host", groups.filter(({ nodes }) => nodes.length), hostRow),
    bodiesOf(inside),
    section("Inputs", inputs(false), portRow),
    section("Outputs", largestFirst(part.outputs), portRow),
    section("Constants", inputs(true), portRow),
    section("Rewrites", [...rewrites], rewriteRow),
  ];
}

function bodiesOf(nodes) {
  const held = parts.filter((part) => nodes.has(report.scopes[part.scope]));
  return section("Bodies", held, (part) => row(partLink(part), bodyNote(part.scope)));
}

function nodePanel(index) {
  const node = report.nodes[index];
  const part = partOf(node);
  const verdict = ({ name }, backend) => {
    const refusal = node.refusals.find((refusal) => refusal.backend === backend);
    const said = refusal?.reason ?? (part?.backend === backend ? "takes it" : "is not asked");
    return row(swatch(backend), html("b", {}, name), ": ", prose(said));
  };
  return [
    heading(node.op),
    html("p", {}, node.name),
    soft(part ? ["Runs in ", partLink(part)] : "Stays on the host"),
    bodyNote(node.scope),
    section("Bridging added it for", origins.get(index) ?? [], rewriteRow),
    section("Backends", report.backends, verdict),
    bodiesOf(new Set([index])),
    section("Taken whole, with these nodes and values", node.enclosed ?? [], (name) => row(name)),
    section("Inputs", node.inputs, portRow),
    section("Outputs", node.outputs, (value) => valueRow(value, false)),
    section("Attributes", node.attributes, ([name, value]) => row(`${name} = `, html("code", {}, value))),
    section("Read by", readersOf(node.outputs), nodeRow),
  ];
}

function roleOf(index) {
  if (report.values[index].constant) return "Constant";
  if (report.inputs.includes(index)) return "Model input";
  return report.outputs.includes(index) ? "Model output" : "Value";
}

function valuePanel(index) {
  const { name, type, bytes, producer } = report.values[index];
  return [
    heading(roleOf(index)),
    html("p", {}, name),
    soft(html("code", {}, type), ` · ${size(bytes)}`),
    symbolsIn(type),
    section("Computed by", producer === null ? [] : [producer], nodeRow),
    section("Read by", readersOf([index]), nodeRow),
  ];
}

function rewritePanel(rewrite) {
  return [
    heading("Rewrite"),
    html("p", {}, rewrite.name),
    soft(outcome(rewrite)),
    section("Replaced with it", rewrite.absorbed ?? [], ([name, op]) => row(name, soft(op))),
    section("New nodes", rewrite.nodes, nodeRow),
  ];
}
