// The side panel for the whole model: a summary, and lists of its partitions, rewrites and ports.

const LIST_ROWS_AT_ONCE = 50;

// What partitions can be sorted by, with the figure to compare and its words.
const COLUMNS = new Map([
  ["arithmetic", [(part) => part.arithmetic, (work) => share(work, report.total.arithmetic)]],
  ["boundary", [(part) => part.boundary_bytes, size]],
  ["weights", [(part) => part.weight_bytes, size]],
  ["nodes", [(part) => part.nodes.length, number]],
]);
const SORTS = ["order", ...COLUMNS.keys()];
const LISTS = new Map([
  ["summary", ["Summary", summary]],
  ["partitions", ["Partitions", partitionList]],
  ["rewrites", ["Rewrites", rewriteList]],
  ["ports", ["Ports", portList]],
]);

function modelPanel({ list = "summary", sort = "arithmetic" }, page) {
  const tab = ([key, [title]]) => html("a", { href: `#list=${key}&page=${page}`, "aria-current": key === list }, title);
  const bridged = report.unbridged_partitions !== null && `, bridged from ${count(report.unbridged_partitions, "partition")}`;
  const [, contents] = LISTS.get(list);
  return [
    heading(modelName),
    soft(count(report.total.nodes, "node"), bridged),
    html("nav", { class: "tabs", "aria-label": "Lists" }, [...LISTS].map(tab)),
    contents(sort, page),
  ];
}

function adviceRow({ partitions, words }) {
  const gain = html("span", { class: "gain" }, `${number(report.partitions.length)} → ${number(partitions)}`);
  return html("div", { class: "row advice" }, gain, html("span", {}, words));
}

function causeRow(index) {
  const { breaks, nodes } = report.causes[index];
  const title = [prose(sentences.causes[index]), soft(`${count(breaks, "break")}, ${count(nodes.length, "node")}`)];
  return row(folded(title, nodes, (node) => row(nodeLink(node))));
}

// The bound is the sum of the main graph's, which a path proves, and those of the bodies.
function proof({ partitions, lower_bound: bound, forcing_path: path }, backend) {
  const verdict = bound === partitions ? "Provably minimal" : `Not proven minimal, but at least ${number(bound)}`;
  const inMain = Math.ceil(path.length / 2);
  const inBodies = report.partitions.filter((part) => part.backend === backend && part.scope > 0);
  const leaves = `a path leaves it ${count(inMain - 1, "time")}, which forces ${number(inMain)}`;
  const step = (node, at) => row(swatch(partOf(report.nodes[node])?.backend), nodeLink(node), at % 2 === 1 && " breaks it");
  const inBody = (part) => row(partLink(part), bodyNote(part.scope));
  return html(
    "div",
    { class: "proof soft" },
    `${verdict} ${sentences.premises[backend]}:`,
    inMain > 0 && folded(inMain > 1 ? leaves : "the main graph needs 1", path, step),
    inBodies.length > 0 && folded(`bodies of control flow need ${number(bound - inMain)}`, inBodies, inBody),
  );
}

function backendRow(backend, index) {
  const { name, partitions, taken, caveat } = backend;
  return row(
    swatch(index),
    html("b", {}, name),
    ` takes ${count(taken.nodes, "node")} in ${count(partitions, "partition")}`,
    partitions > 1 && proof(backend, index),
    caveat && html("p", { class: "soft" }, "Note: ", prose(caveat)),
  );
}

function summary() {
  const covered = (field) => share(report.backends.reduce((sum, { taken }) => sum + taken[field], 0), report.total[field]);
  const advice = sentences.advice.map(([partitions, condition]) => ({ partitions, words: prose(condition) }));
  if ((report.bridged_partitions ?? Infinity) < report.partitions.length) {
    advice.push({ partitions: report.bridged_partitions, words: ["with ", html("b", {}, "--bridge")] });
  }
  return [
    figures(tally(report.partitions.length, "partition"), [covered("nodes"), "of nodes"], [covered("arithmetic"), "of arithmetic"]),
    section("Backends", report.backends, backendRow),
    section("Advice for fewer partitions", advice, adviceRow),
    section("Shapes", sentences.shapes, (line) => row(line.startsWith(" ") ? html("code", {}, line.trim()) : prose(line))),
    section("Breaks by cause", [...report.causes.keys()].filter((index) => report.causes[index].breaks), causeRow),
    section("On the host", report.host_groups, hostRow),
  ];
}

function partitionList(sort, page) {
  if (!report.partitions.length) return soft("No backend takes a node.");
  const [measure] = COLUMNS.get(sort) ?? [(part) => -part.place];
  const sorted = report.partitions.toSorted((a, b) => measure(b) - measure(a));
  const title = (key) => html("a", { href: `#list=partitions&sort=${key}&page=${page}`, "aria-current": key === sort }, key);
  const cells = (part) => [...COLUMNS.values()].map(([figure, words]) => html("span", {}, words(figure(part))));
  return [
    html("nav", { class: "columns", "aria-label": "Sort by" }, SORTS.map(title)),
    rows(sorted, (part) => html("div", { class: "row columns" }, partLink(part), cells(part)), LIST_ROWS_AT_ONCE),
  ];
}

function rewriteList() {
  if (!report.rewrites.length) return soft(prose("No node was rewritten. `--bridge` does so where that helps."));
  return rows([...report.rewrites.keys()], rewriteRow, LIST_ROWS_AT_ONCE);
}

function portList() {
  return [section("Inputs", report.inputs, portRow), section("Outputs", report.outputs, portRow)];
}
