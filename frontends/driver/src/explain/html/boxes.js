// What the boxes say, and the strip of all parts above them.

const PORT_COLOUR = "#64748b";

// The size of those of `values` that flow along an edge.
function flowing(values) {
  const distinct = [...new Set(values)].map((value) => report.values[value]);
  return distinct.reduce((sum, value) => sum + (value && !value.constant ? value.bytes : 0), 0);
}

function portsBox(title, ports, bytes) {
  const detail = ports.length === 1 ? report.values[ports[0]].name : count(ports.length, "value");
  return { href: `#list=ports&page=${title === "Inputs" ? 0 : data.overview.length - 1}`, title, detail, colour: PORT_COLOUR, bytes };
}

function overviewBox(item) {
  if (item === 0) return portsBox("Inputs", report.inputs, 0);
  if (item > parts.length) return portsBox("Outputs", report.outputs, flowing(report.outputs));
  const part = parts[item - 1];
  const solid = part.backend !== null;
  const ops = [...new Set(part.nodes.map((node) => report.nodes[node].op))].join(", ");
  const work = `${share(part.arithmetic, report.total.arithmetic)} of work`;
  const owner = report.nodes[report.scopes[part.scope]];
  return {
    href: `#part=${part.step}`,
    title: part.name,
    detail: `${count(part.nodes.length, "node")} · ${solid ? work : head(ops, 18)}`,
    note: owner && `in ${bodyName(part.scope)} of ${tail(owner.name, 20)}`,
    colour: colourOf(part.backend),
    solid,
    bytes: flowing(part.inputs),
  };
}

function nodeBox(index) {
  const node = report.nodes[index];
  const served = origins.get(index) ?? [];
  const first = report.rewrites[served[0]];
  return {
    href: `#node=${index}`,
    title: node.op,
    detail: node.name,
    note: first && `added for ${served.length > 1 ? count(served.length, "rewrite") : tail(first.name, 28)}`,
    colour: colourOf(partOf(node)?.backend),
    bytes: flowing(node.inputs),
  };
}

// The number of nodes that run before each part, and at the end in all.
const starts = [0];
for (const part of parts) starts.push(starts.at(-1) + part.nodes.length);

// Parts that are not in view are pale.
function drawRibbon(isInView) {
  const ribbon = $("ribbon");
  [ribbon.width, ribbon.height] = [ribbon.clientWidth * devicePixelRatio, 1];
  const pen = ribbon.getContext("2d");
  const scale = ribbon.width / starts.at(-1);
  for (const part of parts) {
    const inView = isInView(part);
    [pen.fillStyle, pen.globalAlpha] = [colourOf(part.backend), inView ? 1 : 0.3];
    pen.fillRect(starts[part.place] * scale, 0, Math.max(part.nodes.length * scale, inView ? 1 : 0), 1);
  }
}

$("ribbon").onclick = ({ offsetX }) => {
  const node = (offsetX / $("ribbon").clientWidth) * starts.at(-1);
  const part = parts.findLast(({ place }) => starts[place] <= node);
  if (part) location.hash = `part=${part.step}`;
};
