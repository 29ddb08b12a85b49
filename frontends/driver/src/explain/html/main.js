// Showing the view at the address, as the user left it if they come back to it.

// What was left behind at each entry of the history. The panel's own elements keep their lists open.
const visits = new Map();
let current = null;

function leave() {
  visits.set(current.key, {
    panel: [...$("panel").children],
    scroll: $("panel").scrollTop,
    camera: { ...camera },
    focus: whereFocusIs(),
  });
}

function whereFocusIs() {
  const element = document.activeElement;
  return { element, area: element.closest("#scene, #pager, #panel") };
}

// A keyboard's user carries on from the same element, or else from its like, or else from the new view's start.
function moveFocus({ element, area }) {
  const controls = [...(area?.querySelectorAll(".box, nav a") ?? [])];
  const candidates = [
    element.isConnected && element !== document.body && element,
    controls.find((control) => control.textContent === element.textContent),
    area === $("pager") && controls[0],
    area?.querySelector(".box[tabindex='0']"),
    $("panel").querySelector("h1"),
  ];
  candidates.find(Boolean).focus({ preventScroll: true });
}

function showPicture(view) {
  const picture = view.pictures[view.page];
  if (picture !== current?.view.pictures[current.view.page]) {
    draw(picture, view.describe);
    fit(READABLE_SCALE);
  }
  const boxes = allBoxes();
  const chosen = boxes.find((box) => box.getAttribute("href") === view.chosen);
  for (const box of boxes) box.classList.toggle("chosen", box === chosen);
  makeTabStop(chosen ?? boxes[0]);
  if (chosen || !boxes.some(isVisible)) reveal(chosen ?? boxes[0]);
  drawRibbon(view.inView);
}

// Tabs are cut off at the end, so the most specific name comes first.
function titleOf(view) {
  const crumbs = view.crumbs.map((crumb) => crumb.textContent).reverse();
  const backends = report.backends.map(({ name }) => name).join(", ");
  return [...crumbs, backends, "Subgraft"].filter(Boolean).join(" · ");
}

function show() {
  const focus = whereFocusIs();
  if (current) leave();
  // The key must differ from those that entries got before a reload.
  if (!history.state) history.replaceState(Math.random(), "");
  const visit = visits.get(history.state);
  const query = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const known = viewAt(query);
  const view = known ?? unknownView();

  showPicture(view);
  put("pager", pager(view, known ? query : {}));
  put("crumbs", view.crumbs);
  put("panel", visit?.panel ?? [view.panel(), assumptions()]);
  $("panel").scrollTop = visit?.scroll ?? 0;
  document.title = titleOf(view);

  // Focus may move the camera, so that is put back last.
  if (current) moveFocus(visit?.focus ?? focus);
  if (visit) look(visit.camera.x, visit.camera.y, visit.camera.scale);
  current = { key: history.state, view };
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
