// The pieces that panels are made of.

const ROWS_AT_ONCE = 12;

const row = (...children) => html("div", { class: "row" }, ...children);
const nodeLink = (index) => link(`#node=${index}`, report.nodes[index].name || report.nodes[index].op);
const partLink = (part) => link(`#part=${part.step}`, swatch(part.backend), part.name);
const heading = (...children) => html("h1", { tabindex: -1 }, ...children);
const figures = (...pairs) =>
  html("div", { class: "figures" }, pairs.map(([figure, label]) => html("div", {}, html("b", {}, figure), label)));
const tally = (n, noun) => [number(n), plural(n, noun)];

// Rows are made when they are asked for, since a list can have a hundred thousand.
function rows(items, show, atOnce = ROWS_AT_ONCE, from = 0) {
  const end = Math.min(items.length, from * 2 + atOnce);
  const shown = items.slice(from, end).map((item, index) => show(item, from + index));
  if (end === items.length) return shown;
  const more = html("button", { class: "more" }, `Show more (${number(items.length - end)} left)`);
  more.onclick = () => {
    const added = rows(items, show, atOnce, end);
    more.replaceWith(...added);
    // The button had the focus, which would fall back to the top of the page.
    const next = added[0].querySelector("a, summary") ?? fill(added[0], { tabindex: -1 }, []);
    next.focus();
  };
  return [...shown, more];
}

const section = (title, items, show) => items.length > 0 && [html("h2", {}, title), rows(items, show)];
const folded = (summary, items, show) => html("details", {}, html("summary", {}, summary), rows(items, show));

function nodeRow(index) {
  const node = report.nodes[index];
  const part = partOf(node);
  return row(nodeLink(index), soft(`${node.op} · `, part ? partLink(part) : "on the host"));
}

// Every panel shows sizes or shares, so this stays in view at its foot.
function assumptions() {
  const notes = folded("Sizes and shares rest on assumed lengths", sentences.assumptions, (note) => row(prose(note)));
  return sentences.assumptions.length > 0 && html("footer", { class: "soft" }, notes);
}

function symbolsIn(type) {
  const meanings = [...new Set(type.match(/\$\d+/g))].map((symbol) => sentences.meanings[symbol]);
  return meanings.filter(Boolean).map((meaning) => soft(prose(meaning)));
}

function valueRow(index, showsOrigin) {
  const value = report.values[index];
  if (!value) return row(soft("omitted"));
  const origin = value.constant ? " · constant" : showsOrigin && value.producer !== null && [" · from ", nodeLink(value.producer)];
  return row(link(`#value=${index}`, value.name), soft(html("code", {}, value.type), ` · ${size(value.bytes)}`, origin), symbolsIn(value.type));
}

const portRow = (index) => valueRow(index, true);

function outcome({ kind, op, nodes }) {
  const ops = new Set(nodes.map((node) => report.nodes[node].op));
  if (!nodes.length) return `${op}, ${kind === "folded" ? "folded into constants" : `${kind} to no node`}`;
  return `${op}, ${kind} to ${count(nodes.length, "node")}: ${[...ops].join(", ")}`;
}

const rewriteRow = (index) => row(link(`#rewrite=${index}`, report.rewrites[index].name), soft(outcome(report.rewrites[index])));

function hostRow({ op, refusals, nodes }) {
  const reasons = refusals.map(({ backend, reason }) => soft(`${report.backends[backend].name}: `, prose(reason)));
  return row(folded([html("b", {}, op), ` × ${number(nodes.length)}`, reasons], nodes, (node) => row(nodeLink(node))));
}

function bodyNote(scope) {
  return report.scopes[scope] !== null && soft("In a body of ", nodeLink(report.scopes[scope]), ` (${bodyName(scope)})`);
}
