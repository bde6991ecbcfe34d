/**
 * A chart of the width along a crack's segments, which follow each other from the longest.
 * `onPoint(point, isClick)` receives the image point under the pointer, or null.
 */
function drawProfile(svg, crack, { unit, limit, gauge, onPoint }) {
  const [left, top, right, bottom] = [34, 18, 340, 120];
  let totalLength = 0;
  // Each run has samples of one segment that are all resolved, or all unresolved.
  const runs = [];
  for (const segment of crack.segments) {
    segment.samples.forEach(([distance, width, low, high], index) => {
      const isResolved = !Number.isNaN(width);
      if (!index || runs.at(-1).isResolved !== isResolved) runs.push({ isResolved, samples: [] });
      const point = segment.points[index + 1];
      runs.at(-1).samples.push({ distance: totalLength + distance, width, low, high, point });
    });
    totalLength += segment.length;
  }
  const samples = runs.flatMap((run) => run.samples);
  const maxBound = samples.reduce((max, { high }) => (high < Infinity ? Math.max(max, high) : max), 0);
  const maxWidth = 1.1 * Math.max(Math.min(maxBound, 1.6 * (crack.width ?? Infinity)), crack.width, limit, gauge) || 1;
  const getX = (distance) => (left + ((right - left) * distance) / totalLength).toFixed(1);
  const getY = (width) => (bottom - (bottom - top) * Math.min(width / maxWidth, 1)).toFixed(1);
  const formatNumber = (value) => String(Number(value.toPrecision(3)));
  const listTicks = (max) => {
    const power = 10 ** Math.floor(Math.log10(max / 4));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= max / 4);
    return Array.from({ length: Math.floor(max / step) + 1 }, (_, index) => index * step);
  };
  const addPath = (className, d) => svg.appendChild(createElement("path", { class: className, d }));
  const addText = (text, x, y, anchor, className = "") =>
    svg.appendChild(createElement("text", { x, y, "text-anchor": anchor, class: className }, text));
  const joinPoints = (run, getWidth) =>
    run.map((sample) => `${getX(sample.distance)} ${getY(getWidth(sample))}`).join("L");

  svg.replaceChildren();
  for (const [className, isResolved] of [
    ["unresolved", false],
    ["interval", true],
  ]) {
    const bands = runs
      .filter((run) => run.isResolved === isResolved)
      .map((run) => {
        const upper = joinPoints(run.samples, ({ high }) => high || Infinity);
        return `M${upper}L${joinPoints(run.samples.toReversed(), ({ low }) => (isResolved ? low : 0))}Z`;
      });
    addPath(className, bands.join(""));
  }
  for (const width of listTicks(maxWidth)) {
    addPath("grid-line", `M${left} ${getY(width)}H${right}`);
    addText(formatNumber(width), left - 5, Number(getY(width)) + 4, "end");
  }
  for (const distance of listTicks(totalLength).filter((tick) => tick < 0.75 * totalLength)) {
    addText(formatNumber(distance), getX(distance), bottom + 14, "middle");
  }
  addText(`${unit} along`, right, bottom + 14, "end");
  const lines = runs.filter((run) => run.isResolved).map((run) => joinPoints(run.samples, ({ width }) => width));
  addPath("width", lines.map((line) => `M${line}h0`).join(""));
  const widest = samples.reduce((best, other) => (other.width > (best?.width ?? 0) ? other : best), null);
  if (widest) addPath("width maximum", `M${joinPoints([widest], ({ width }) => width)}h0`);
  for (const [name, width, other] of [
    ["limit", limit, gauge],
    ["gauge", gauge, limit],
  ]) {
    if (width == null) continue;
    addPath(name, `M${left} ${getY(width)}H${right}`);
    const isLower = other != null && (width < other || (width === other && name === "limit"));
    addText(name, right + 3, Number(getY(width)) + (isLower ? 9 : 0), "start", name);
  }
  const hasUnresolved = runs.some((run) => !run.isResolved);
  const caption = `Width in ${unit} with its 90% interval${hasUnresolved ? ". Gray: unresolved" : ""}`;
  const readout = addText(samples.length ? caption : "Too short for a width profile", left, 10, "start");
  const cursor = addPath("cursor", "");

  svg.onpointermove = svg.onclick = (event) => {
    if (!samples.length) return;
    const { x } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    const getOffset = ({ distance }) => Math.abs(distance - ((x - left) / (right - left)) * totalLength);
    const sample = samples.reduce((best, other) => (getOffset(other) < getOffset(best) ? other : best));
    const { width, low, high } = sample;
    const interval = `${formatNumber(low)} ${high < Infinity ? `to ${formatNumber(high)}` : "or more"}`;
    readout.textContent = Number.isNaN(width) ? "Unresolved" : `${formatNumber(width)} ${unit} (${interval})`;
    cursor.setAttribute("d", `M${getX(sample.distance)} ${top}V${bottom}`);
    onPoint(sample.point, event.type === "click");
  };
  svg.onpointerleave = ({ pointerType }) => {
    if (pointerType === "touch" || !samples.length) return;
    readout.textContent = caption;
    cursor.setAttribute("d", "");
    onPoint(null, false);
  };
}
