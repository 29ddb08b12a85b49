// The data, and the means to show it. Text enters the page as text nodes alone, never as markup.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const { report, sentences } = data;
const modelName = data.name || "Model";

// A part's `step` is its address, and its `place` is its position in running order.
const partsByStep = [...report.partitions, ...report.host_stretches].sort((a, b) => a.step - b.step);
const parts = data.order.map((step, place) => Object.assign(partsByStep[step], { place }));

// For each node that bridging added, the rewrites that it serves.
const origins = new Map();
for (const [index, rewrite] of report.rewrites.entries()) {
  for (const node of rewrite.nodes) {
    if (!origins.has(node)) origins.set(node, []);
    origins.get(node).push(index);
  }
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS($("canvas").namespaceURI, tag), attributes, children);

function put(id, ...children) {
  $(id).replaceChildren();
  fill($(id), {}, children);
}

const soft = (...children) => html("div", { class: "soft" }, ...children);
const link = (href, ...children) => html("a", { href }, ...children);
const colourOf = (backend) => data.colours[backend] ?? data.host_colour;
const swatch = (backend) => html("span", { class: "swatch", style: `--colour: ${colourOf(backend)}` });
const partOf = (node) => report.partitions[node.partition] ?? report.host_stretches[node.host_stretch];
const bodyName = (scope) => report.scope_names[scope] ?? "a body";

// Reasons put names between backticks.
const prose = (text) => text.split(/`([^`]*)`/).map((piece, at) => (at % 2 ? html("code", {}, piece) : piece));

const head = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const tail = (text, most) => (text.length > most ? `…${text.slice(1 - most)}` : text);
const number = (n) => n.toLocaleString("en");
const plural = (n, noun) => (n === 1 ? noun : `${noun}s`);
const count = (n, noun) => `${number(n)} ${plural(n, noun)}`;

function share(part, whole) {
  const percent = Math.floor((1000 * part) / Math.max(whole, 1)) / 10;
  return part && !percent ? "<0.1%" : `${percent.toFixed(percent < 100 ? 1 : 0)}%`;
}

function size(bytes) {
  let power = 0;
  // A larger figure would be rounded to 1000.0.
  while (bytes / 1000 ** power >= 999.95) power += 1;
  return power ? `${(bytes / 1000 ** power).toFixed(1)} ${"kMGTPE"[power - 1]}B` : `${bytes} B`;
}
