/** The page of a comparison: both images under a slider, the growth marks, and the table. */
const images = JSON.parse(getElement("data").textContent);
const viewer = new Viewer(getElement("viewer"));
const MARK_STYLES = [
  { key: "wider_px", color: "#62c9ff", dashes: [9, 6] },
  { key: "new_px", color: "#ffd21f", dashes: [] },
];
let image, earlierLayer, selected;

function getFocusPoints(change) {
  const marks = [...change.new_px, ...change.wider_px];
  return (marks.length ? marks : change.lines).flat();
}

function selectChange(change, shouldZoom) {
  selected = change;
  const rows = [...getElement("changes").rows];
  rows.forEach((row, index) => (row.ariaCurrent = image.changes[index] === change));
  rows[image.changes.indexOf(change)].scrollIntoView({ block: "nearest" });
  const points = getFocusPoints(change);
  if (shouldZoom && points.length) {
    const getCorner = (select) => points.reduce((a, b) => [select(a[0], b[0]), select(a[1], b[1])]);
    viewer.fitBox([...getCorner(Math.min), ...getCorner(Math.max)], 4);
  }
  viewer.redraw();
}

function createRow(change) {
  const notes = [
    change.cause ?? (change.percentage < 80 && `${change.percentage}% compared`),
    change.merged_into && `now part of ${change.merged_into}`,
    change.split_from && `was part of ${change.split_from}`,
  ];
  const status = createElement("span", { class: `status ${change.status}` }, change.status.replace("_", " "));
  const sizes = [change.length, change.width].map(([value, least]) => {
    const text = /[1-9]/.test(value) ? value.replace(/^(?=\d)/, "+") : "0";
    return value ? [text, createElement("span", { class: "muted" }, ` (${least})`)] : ["–"];
  });
  const row = createElement(
    "tr",
    {},
    createElement("td", {}, change.number),
    createElement("td", {}, status, createElement("small", {}, notes.filter(Boolean).join(", "))),
    ...sizes.map((children) => createElement("td", { class: "numeric" }, ...children)),
  );
  row.tabIndex = 0;
  row.onclick = () => selectChange(change, true);
  row.onkeydown = ({ key }) => key === "Enter" && row.click();
  return row;
}

function showImage(index) {
  [image, selected] = [images[index], null];
  viewer.setImage(image.size, image.homography);
  [, earlierLayer] = image.urls.toReversed().map((url) => viewer.addImage(url));
  const empty = createElement("td", { class: "muted" }, "Neither survey has a crack in this image.");
  empty.colSpan = 4;
  const rows = image.changes.length ? image.changes.map(createRow) : [createElement("tr", {}, empty)];
  getElement("changes").replaceChildren(...rows);
}

/** Draw a band's outline around `lines`, which leaves the crack itself visible. */
function drawOutline(lines, lineWidth, color, thickness, dashes = []) {
  const context = viewer.getContext("image");
  const path = new Path2D(lines.map((line) => `M${line[0]}L${line.join(" ")}`).join(""));
  const inner = lineWidth + 4 + 8 / viewer.zoom;
  const stroke = (strokeStyle, width, globalCompositeOperation, pattern) => {
    const lineCap = pattern.length ? "butt" : "round";
    Object.assign(context, { strokeStyle, lineWidth: width, globalCompositeOperation, lineCap, lineJoin: "round" });
    context.setLineDash(pattern.map((length) => length / viewer.zoom));
    context.stroke(path);
  };
  stroke("#000a", inner + (2 * thickness + 2) / viewer.zoom, "source-over", dashes);
  stroke(color, inner + (2 * thickness) / viewer.zoom, "source-over", dashes);
  stroke("#000", inner, "destination-out", []);
  context.globalCompositeOperation = "source-over";
}

function drawLabel(text, [x, y], textAlign) {
  const context = viewer.getContext("screen");
  Object.assign(context, { font: "600 14px system-ui", textAlign, lineWidth: 4, lineJoin: "round" });
  Object.assign(context, { strokeStyle: "#000", fillStyle: "#fff" });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

function drawMarks() {
  if (selected) drawOutline(selected.lines, selected.line_width, "#fff", 1);
  for (const { key, color, dashes } of MARK_STYLES) {
    for (const change of image.changes.filter((change) => change[key].length)) {
      drawOutline(change[key], change.line_width, color, 3, dashes);
    }
  }
  for (const change of image.changes) {
    const points = getFocusPoints(change);
    if (!points.length) continue;
    const [x, y] = viewer.toScreen(points[points.length >> 1]);
    const offset = (change.line_width / 2 + 2) * viewer.zoom + 10;
    drawLabel(change.number, [x + offset, y - offset], "left");
  }
}

viewer.addEventListener("viewchange", () => {
  if (!image) return;
  const [width, height] = viewer.screenSize;
  const boundary = (width * getElement("slider").value) / 100;
  const hiddenWidth = image.size[0] - 0.5 - viewer.toImage([boundary, 0])[0];
  earlierLayer.style.clipPath = `inset(0 ${Math.max(0, hiddenWidth)}px 0 0)`;
  if (getElement("marks").ariaPressed === "true") drawMarks();
  Object.assign(viewer.getContext("screen"), { fillStyle: "#fff" }).fillRect(boundary - 1, 0, 2, height);
  drawLabel("Before", [boundary - 8, 22], "right");
  drawLabel("After", [boundary + 8, 22], "left");
});

viewer.addEventListener("tap", ({ detail }) => {
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  const change = image.changes.find(({ lines, new_px, line_width }) => {
    context.lineWidth = line_width + 32 / viewer.zoom;
    const path = new Path2D([...lines, ...new_px].map((line) => `M${line.join(" ")}`).join(""));
    return context.isPointInStroke(path, ...detail);
  });
  if (change) selectChange(change, false);
});

getElement("slider").oninput = () => viewer.redraw();
getElement("image").onchange = ({ target }) => showImage(target.selectedIndex);
getElement("zoom-in").onclick = () => viewer.zoomBy(1.5);
getElement("zoom-out").onclick = () => viewer.zoomBy(1 / 1.5);
getElement("fit").onclick = () => viewer.fitImage();
getElement("marks").onclick = ({ target }) => {
  target.ariaPressed = target.ariaPressed !== "true";
  viewer.redraw();
};
addEventListener("keydown", (event) => {
  const isForControl = event.target.matches("select") || (event.target.matches("input") && event.key.length > 1);
  if (isForControl || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key.toLowerCase() === "m") getElement("marks").click();
  else if (viewer.handleKey(event)) event.preventDefault();
});

for (const { name, changes } of images) {
  const count = changes.filter((change) => change.new_px.length || change.wider_px.length).length;
  getElement("image").add(new Option(count ? `${name} (${count} changed)` : name));
}
if (images.length) showImage(0);
