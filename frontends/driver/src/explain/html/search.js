// Finding anything by its name or its operator.

const RESULTS_AT_ONCE = 30;

// Each entry has a `title` and other `names` that find it. Earlier entries are listed first.
function* searchable() {
  for (const { name, step, backend, nodes } of parts) {
    yield { href: `#part=${step}`, title: name, names: [], detail: count(nodes.length, "node"), backend };
  }
  for (const [index, { name, op, kind, absorbed = [] }] of report.rewrites.entries()) {
    const href = `#rewrite=${index}`;
    yield { href, title: name, names: [op], detail: `${op} · ${kind} by bridging` };
    for (const [title, op] of absorbed) yield { href, title, names: [op], detail: `${op} · replaced with ${name}` };
  }
  for (const [index, node] of report.nodes.entries()) {
    const href = `#node=${index}`;
    const part = partOf(node);
    const backend = part?.backend ?? null;
    const results = node.outputs.map((value) => report.values[value]?.name ?? "");
    yield { href, title: node.name, names: [node.op, ...results], detail: `${node.op} · ${part?.name ?? "host"}`, backend };
    for (const title of node.enclosed ?? []) yield { href, title, names: [], detail: `in a body of ${node.name}`, backend };
  }
  const inputs = new Set(report.inputs);
  for (const [index, { name, type, constant, producer }] of report.values.entries()) {
    const role = constant ? "constant" : inputs.has(index) ? "model input" : "input of a body";
    if (producer === null) yield { href: `#value=${index}`, title: name, names: [], detail: `${role} · ${type}` };
  }
}

// Made on first use, since most visits search for nothing.
let entries;

function find(wanted) {
  entries ??= Array.from(searchable(), (entry) => [entry, [entry.title, ...entry.names].map((name) => name.toLowerCase())]);
  const [named, exact, partial] = [[], [], []];
  for (const [entry, names] of entries) {
    if (names[0] === wanted) named.push(entry);
    else if (names.includes(wanted)) exact.push(entry);
    else if (names.some((name) => name.includes(wanted))) partial.push(entry);
  }
  return [...named, ...exact, ...partial];
}

function resultRow({ href, title, detail, backend }) {
  return html("a", { href, tabindex: -1 }, title, soft(backend !== undefined && swatch(backend), detail));
}

function search() {
  const wanted = $("search").value.trim().toLowerCase();
  $("results").hidden = !wanted;
  if (!wanted) return;
  const found = find(wanted);
  put("results", html("div", { class: "soft", role: "status" }, count(found.length, "result")), rows(found, resultRow, RESULTS_AT_ONCE));
  $("results").scrollTop = 0;
}

function moveAmongResults(step) {
  if ($("results").hidden) search();
  const stops = [$("search"), ...$("results").querySelectorAll("a, button")];
  const next = stops[stops.indexOf(document.activeElement) + step];
  if (next?.matches("button")) next.click();
  else next?.focus();
}

$("search").oninput = $("search").onfocus = $("search").onclick = search;
$("finder").onkeydown = (event) => {
  const isTyping = event.target === $("search");
  if (event.key === "ArrowDown" || event.key === "ArrowUp") {
    event.preventDefault();
    moveAmongResults(event.key === "ArrowDown" ? 1 : -1);
  } else if (event.key === "Escape") {
    event.preventDefault();
    $("search").focus();
    $("results").hidden = true;
  } else if (event.key === "Enter" && isTyping && !$("results").hidden) {
    event.preventDefault();
    $("results").querySelector("a")?.click();
  } else if (event.key.length === 1 || event.key === "Backspace") {
    $("search").focus();
  }
};
$("results").onclick = ({ target }) => {
  if (!target.closest("a")) return;
  $("results").hidden = true;
  $("panel").querySelector("h1").focus();
};
for (const type of ["pointerdown", "focusin"]) {
  document.addEventListener(type, ({ target }) => {
    if (!$("finder").contains(target)) $("results").hidden = true;
  });
}
document.onkeydown = (event) => {
  if (event.key !== "/" || $("finder").contains(event.target)) return;
  event.preventDefault();
  $("search").select();
  $("search").focus();
};
