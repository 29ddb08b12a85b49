// What is open is the address's fragment, so links and the back button work: `#page=2`, `#part=5`, `#node=9`.
//
// A view has the `pictures` that can be paged through, the `page` that is open, a way to `describe` their
// items, the address of the `chosen` box, the parts that are `inView`, the `crumbs` and the `panel`.

const pageOf = (pictures, item) => pictures.findLastIndex(({ first }) => first <= item);

// The overview, open at `page` or else at the part that the user has just left.
function modelView(query) {
  const left = partsByStep[query.at];
  const page = Number(query.page ?? (left ? pageOf(data.overview, left.place + 1) : 0));
  return {
    pictures: data.overview,
    page,
    describe: overviewBox,
    chosen: left && `#part=${left.step}`,
    inView: (part) => pageOf(data.overview, part.place + 1) === page,
    crumbs: [link("#", modelName)],
    panel: () => modelPanel(query, page),
  };
}

function partView(part) {
  return {
    pictures: data.insides[part.place],
    page: 0,
    describe: (item) => nodeBox(part.nodes[item]),
    inView: (other) => other === part,
    crumbs: [link(`#at=${part.step}`, modelName), link(`#part=${part.step}`, part.name)],
    panel: () => partPanel(part),
  };
}

// The picture that holds a node. For none, or one that reaches no output, it is the overview.
function around(index) {
  const part = report.nodes[index] && partOf(report.nodes[index]);
  if (!part) return modelView({});
  const view = partView(part);
  return { ...view, page: pageOf(view.pictures, part.nodes.indexOf(index)), chosen: `#node=${index}` };
}

const detailView = (view, name, panel) => ({ ...view, crumbs: [...view.crumbs, html("span", {}, name)], panel });

function valueView(index) {
  const { name, producer } = report.values[index];
  return detailView(around(producer ?? readersOf([index])[0]), name, () => valuePanel(index));
}

function rewriteView(index) {
  const rewrite = report.rewrites[index];
  const holders = new Set(rewrite.nodes.map((node) => partOf(report.nodes[node])));
  const own = rewrite.nodes.length > 0 && {
    pictures: data.rewrites[index],
    describe: (item) => nodeBox(rewrite.nodes[item]),
    inView: (part) => holders.has(part),
  };
  const crumbs = [link("#", modelName), link("#list=rewrites", "Rewrites")];
  return detailView({ ...modelView({}), ...own, crumbs }, rewrite.name, () => rewritePanel(rewrite));
}

// The view at an address, or null if there is none.
function viewAt(query) {
  const lengths = new Map(Object.entries({ node: report.nodes, value: report.values, rewrite: report.rewrites, part: parts, at: parts }));
  const isKnown = ([key, text]) => {
    if (key === "list") return LISTS.has(text);
    if (key === "sort") return SORTS.includes(text);
    return /^(0|[1-9]\d*)$/.test(text) && (key === "page" || text < lengths.get(key)?.length);
  };
  if (!Object.entries(query).every(isKnown)) return null;
  const node = Number(query.node);
  let view;
  if (query.node) view = detailView(around(node), report.nodes[node].name, () => nodePanel(node));
  else if (query.value) view = valueView(Number(query.value));
  else if (query.rewrite) view = rewriteView(query.rewrite);
  else if (query.part) view = partView(partsByStep[query.part]);
  else view = modelView(query);
  view.page = Number(query.page ?? view.page);
  return view.pictures[view.page] ? view : null;
}

function unknownView() {
  const view = modelView({});
  const notice = html("p", { class: "notice", role: "alert" }, `This report has nothing at ${location.hash}, so here is the overview.`);
  return { ...view, panel: () => [notice, view.panel()] };
}

function pager({ pictures, page }, query) {
  if (pictures.length < 2) return [];
  const turn = (to, words) => pictures[to] && link(`#${new URLSearchParams({ ...query, page: to })}`, words);
  return [turn(page - 1, "‹ Earlier"), html("span", {}, html("span", { class: "wide" }, "Page "), `${page + 1} of ${pictures.length}`), turn(page + 1, "Later ›")];
}

// What the user left behind at each entry of the history. The panel's own elements keep their lists open.
const visits = new Map();
let current = {};

function leave() {
  visits.set(current.key, { panel: [...$("panel").children], scroll: $("panel").scrollTop, camera: { ...camera }, focus: document.activeElement });
}

// A keyboard's user carries on from the link that they followed, or its like, or else from the new view's start.
function moveFocus(from, areaId) {
  const area = $(areaId);
  const links = [...(area?.querySelectorAll("a") ?? [])];
  const like = links.find((other) => other.textContent === from.textContent && other.closest("nav, #scene"));
  const start = area?.querySelector(".box[tabindex='0']") ?? (areaId === "pager" && links[0]);
  (like || start || $("panel").querySelector("h1")).focus({ preventScroll: true });
}

function show() {
  const focused = document.activeElement;
  const areaId = focused.closest("#scene, #pager, #panel")?.id;
  const isFirst = !current.view;
  if (!isFirst) leave();
  if (!history.state) history.replaceState(Math.random(), "");
  const visit = visits.get(history.state);
  const query = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const known = viewAt(query);
  const view = known ?? unknownView();

  const picture = view.pictures[view.page];
  if (picture !== current.picture) {
    draw(picture, view.describe);
    fit(READABLE_SCALE);
  }
  current = { key: history.state, view, picture };
  const boxes = allBoxes();
  const chosen = boxes.find((box) => box.getAttribute("href") === view.chosen);
  for (const box of boxes) box.classList.toggle("chosen", box === chosen);
  makeTabStop(chosen ?? boxes[0]);
  if (chosen || !boxes.some(isVisible)) reveal(chosen ?? boxes[0]);

  drawRibbon(view.inView);
  put("pager", pager(view, known ? query : {}));
  put("crumbs", view.crumbs);
  put("panel", visit?.panel ?? [view.panel(), assumptions()]);
  $("panel").scrollTop = visit?.scroll ?? 0;
  const backends = report.backends.map(({ name }) => name).join(", ");
  document.title = [...view.crumbs.map((crumb) => crumb.textContent).reverse(), backends, "Subgraft"].filter(Boolean).join(" · ");

  if (visit?.focus.isConnected && visit.focus !== document.body) visit.focus.focus({ preventScroll: true });
  else if (!isFirst) moveFocus(visit?.focus ?? focused, visit?.focus.matches(".box") ? "scene" : areaId);
  if (visit) look(visit.camera.x, visit.camera.y, visit.camera.scale);
}

// In a notebook's frame a link is relative to the notebook's address, and would load that in place of this page.
document.onclick = (click) => {
  const href = click.target.closest("a")?.getAttribute("href");
  if (!href || location.href.split("#")[0] !== "about:srcdoc") return;
  click.preventDefault();
  location.hash = href;
};

const legend = report.backends.map(({ name }, index) => html("span", {}, swatch(index), name));
put("legend", legend, html("span", {}, swatch(null), "host"));
window.onresize = () => drawRibbon(current.view.inView);
window.onhashchange = show;
show();
