// Moving around in the picture, with a mouse, fingers or keys.

const MARGIN = 36;
// The buttons lie over this much of the picture's foot.
const CONTROLS_HEIGHT = 56;
const ZOOM_STEP = 1.3;
const [LEAST_SCALE, READABLE_SCALE, MOST_SCALE] = [0.02, 0.8, 4];
const camera = { x: 0, y: 0, scale: 1 };

const allBoxes = () => [...$("scene").querySelectorAll(".box")];

function look(x, y, scale = camera.scale) {
  Object.assign(camera, { x, y, scale });
  $("scene").setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
}

// Shows the whole picture or, if that would take a scale below `least`, its start.
function fit(least) {
  const view = $("canvas").getBoundingClientRect();
  const all = $("scene").getBBox();
  const room = { width: view.width - MARGIN, height: view.height - MARGIN / 2 - CONTROLS_HEIGHT };
  const scale = Math.max(least, Math.min(1.1, room.width / all.width, room.height / all.height));
  const boxes = allBoxes().map((box) => box.getBBox());
  const highest = boxes.filter(({ y }) => y === boxes[0].y || (y - all.y) * scale < view.height);
  const left = Math.min(...highest.map(({ x }) => x));
  const right = Math.max(...highest.map(({ x, width }) => x + width));
  const middle = (right - left) * scale > view.width ? boxes[0].x + boxes[0].width / 2 : (left + right) / 2;
  const top = MARGIN / 2 + Math.max(0, room.height - all.height * scale) / 2;
  look(view.width / 2 - middle * scale, top - all.y * scale, scale);
}

// Keeps the point at `x` and `y` of the window in its place. By default that is the picture's middle.
function zoom(factor, x, y) {
  const view = $("canvas").getBoundingClientRect();
  const fixedX = x === undefined ? view.width / 2 : x - view.left;
  const fixedY = y === undefined ? view.height / 2 : y - view.top;
  const ratio = Math.min(MOST_SCALE, Math.max(LEAST_SCALE, camera.scale * factor)) / camera.scale;
  look(fixedX - (fixedX - camera.x) * ratio, fixedY - (fixedY - camera.y) * ratio, camera.scale * ratio);
}

function isVisible(box) {
  const view = $("canvas").getBoundingClientRect();
  const { left, right, top, bottom } = box.getBoundingClientRect();
  return left >= view.left && right <= view.right && top >= view.top && bottom <= view.bottom;
}

// Centres a box along each axis on which it is cut off.
function reveal(box) {
  const view = $("canvas").getBoundingClientRect();
  const { left, right, top, bottom } = box.getBoundingClientRect();
  const shift = (start, end, from, to) => (start < from || end > to ? (from + to - start - end) / 2 : 0);
  const dx = shift(left, right, view.left, view.right);
  const dy = shift(top, bottom, view.top, view.bottom - CONTROLS_HEIGHT);
  look(camera.x + dx, camera.y + dy);
}

// The pointers that are down, each with its last position.
const pointers = new Map();

// Their centre, which pans, and their distance from it, which zooms.
function grip() {
  const all = [...pointers.values()];
  const mean = (measure) => all.reduce((sum, pointer) => sum + measure(pointer), 0) / all.length;
  const x = mean((pointer) => pointer.clientX);
  const y = mean((pointer) => pointer.clientY);
  return { x, y, spread: mean((pointer) => Math.hypot(pointer.clientX - x, pointer.clientY - y)) };
}

$("canvas").onpointerdown = (down) => {
  if (down.button === 0) pointers.set(down.pointerId, down);
};
window.onpointerup = window.onpointercancel = ({ pointerId }) => {
  pointers.delete(pointerId);
};
$("canvas").onpointermove = (move) => {
  const last = pointers.get(move.pointerId);
  if (!last || !move.buttons) return;
  if (move.pointerType !== "touch" && !$("canvas").hasPointerCapture(move.pointerId)) {
    if (Math.hypot(move.clientX - last.clientX, move.clientY - last.clientY) <= 4) return;
    // Capturing the pointer keeps the end of a drag from being a click on a box.
    $("canvas").setPointerCapture(move.pointerId);
  }
  const before = grip();
  pointers.set(move.pointerId, move);
  const after = grip();
  look(camera.x + after.x - before.x, camera.y + after.y - before.y);
  if (before.spread && after.spread) zoom(after.spread / before.spread, after.x, after.y);
};
$("canvas").ondragstart = () => false;
$("canvas").onwheel = (wheel) => {
  wheel.preventDefault();
  if (wheel.ctrlKey || wheel.metaKey) zoom(Math.exp(-wheel.deltaY / 300), wheel.clientX, wheel.clientY);
  else look(camera.x - wheel.deltaX, camera.y - wheel.deltaY);
};
$("zoom-in").onclick = () => zoom(ZOOM_STEP);
$("zoom-out").onclick = () => zoom(1 / ZOOM_STEP);
$("fit").onclick = () => fit(LEAST_SCALE);

// The picture is one Tab stop, and the arrow keys move it from box to box.
function makeTabStop(stop) {
  for (const box of allBoxes()) box.setAttribute("tabindex", box === stop ? 0 : -1);
}

$("stage").addEventListener("focusin", ({ target }) => {
  if (!target.matches(".box")) return;
  makeTabStop(target);
  // A box that moved under a pressed pointer would miss its click.
  if (target.matches(":focus-visible")) reveal(target);
});
$("stage").onkeydown = (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey || !event.target.matches(".box")) return;
  const boxes = allBoxes();
  const at = boxes.indexOf(event.target);
  const moves = { ArrowDown: at + 1, ArrowRight: at + 1, ArrowUp: at - 1, ArrowLeft: at - 1, Home: 0, End: boxes.length - 1 };
  const box = boxes[moves[event.key]];
  if (!box) return;
  event.preventDefault();
  box.focus({ preventScroll: true });
  reveal(box);
};
