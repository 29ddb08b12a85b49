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
  const lists = { node: report.nodes, value: report.values, rewrite: report.rewrites, part: parts, at: parts };
  const isKnown = ([key, text]) => {
    if (key === "list") return LISTS.has(text);
    if (key === "sort") return SORTS.includes(text);
    const isNumber = /^(0|[1-9]\d*)$/.test(text);
    return isNumber && (key === "page" || lists[key]?.[text] !== undefined);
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
  const position = html("span", {}, html("span", { class: "wide" }, "Page "), `${page + 1} of ${pictures.length}`);
  return [turn(page - 1, "‹ Earlier"), position, turn(page + 1, "Later ›")];
}
