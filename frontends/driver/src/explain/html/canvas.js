// Drawing a picture.

const [boxWidth, boxHeight] = data.box_size;

// An edge runs straight through each layer that it crosses, and bends between layers.
function edgePath(route, [endX, endY]) {
  const half = boxHeight / 2;
  let [x, y] = [route[0][0], route[0][1] + half];
  let path = `M${x} ${y}`;
  for (const [nextX, nextY] of [...route.slice(1).filter((point) => point[1] < endY), [endX, endY]]) {
    const middle = (y + nextY - half) / 2;
    path += `C${x} ${middle} ${nextX} ${middle} ${nextX} ${nextY - half}v${boxHeight}`;
    [x, y] = [nextX, nextY + half];
  }
  return path;
}

function drawBox({ href, title, detail, note, colour, solid }, [x, y]) {
  const [left, top] = [x - boxWidth / 2, y - boxHeight / 2];
  return svg(
    "a",
    { href, class: solid ? "box solid" : "box", style: `--colour: ${colour}` },
    svg("title", {}, [title, detail, note].filter(Boolean).join("\n")),
    svg("rect", { x: left, y: top, width: boxWidth, height: boxHeight, rx: 9 }),
    svg("text", { x: left + 13, y: top + 21, class: "title" }, head(title, 24)),
    svg("text", { x: left + 13, y: top + 38, class: "detail" }, tail(detail, 31)),
    note && svg("text", { x: left + 4, y: top + boxHeight + 13, class: "note" }, head(note, 38)),
  );
}

// `describe` gives an item's box, with the bytes that it reads. A dashed stub marks those from other pictures.
function draw(picture, describe) {
  const { routes, edges } = data.layouts[picture.layout];
  const heaviest = Math.max(1, ...picture.bytes);
  const items = routes.map((_, index) => describe(picture.first + index));
  const touching = routes.map(() => []);
  const entering = routes.map(() => 0);
  const paths = edges.map(([from, to], index) => {
    const bytes = picture.bytes[index];
    const width = 1.2 + 5 * Math.sqrt(bytes / heaviest);
    const path = svg("path", { class: "edge", d: edgePath(routes[from], routes[to][0]), "stroke-width": width });
    path.append(svg("title", {}, `${items[from].title} → ${items[to].title}: ${size(bytes)}`));
    touching[from].push(path);
    touching[to].push(path);
    entering[to] += bytes;
    return path;
  });
  const marks = routes.flatMap(([[x, y]], index) => {
    const [top, elsewhere] = [y - boxHeight / 2, items[index].bytes > entering[index]];
    const label = svg("text", { class: "bytes", x: x + boxWidth / 2 - 4, y: top - 5, "text-anchor": "end" });
    label.append(items[index].bytes ? `${size(items[index].bytes)} in` : "");
    return elsewhere ? [label, svg("path", { class: "stub", d: `M${x - boxWidth / 2 + 20} ${top}v-16` })] : [label];
  });
  const boxes = items.map((item, index) => {
    const box = drawBox(item, routes[index][0]);
    box.onpointerenter = box.onpointerleave = ({ type }) => {
      for (const path of touching[index]) {
        if (path.classList.toggle("lit", type === "pointerenter")) $("scene").firstChild.append(path);
      }
    };
    return box;
  });
  // Keys visit the boxes in reading order.
  const position = (index) => routes[index][0];
  const order = [...boxes.keys()].sort((a, b) => position(a)[1] - position(b)[1] || position(a)[0] - position(b)[0]);
  put("scene", svg("g", {}, paths), marks, order.map((index) => boxes[index]));
}
