/**
 * Zoom and pan by mouse, touch and keyboard, with a scale bar.
 *
 * Image coordinates have their origin at the center of the top left pixel, as in cracks.json.
 * Screen coordinates are CSS pixels from the top left of the viewer's element.
 * Events: "viewchange" once per frame, and "tap" with the image point as `detail`.
 */
class Viewer extends EventTarget {
  static MAX_ZOOM = 16;
  static MAX_TAP_DISTANCE = 8;
  static MAX_SCALE_BAR_LENGTH = 140;
  static MIN_HOMOGENEOUS_WEIGHT = 1 / 4; // as in Calibration.is_measurable

  size = [1, 1];
  center = [0, 0];
  zoom = 1; // screen pixels per image pixel
  #homography = null;
  #fittedBox = null; // is fitted again after a resize, until the user zooms or pans
  #pointers = new Map();
  #dragDistance = 0;
  #frameRequest = 0;

  /** `content` is laid out in image pixels. `canvas` covers the screen, and is above it. */
  constructor(element) {
    super();
    this.element = element;
    element.classList.add("viewer");
    [this.content, this.canvas, this.scaleBar] = ["div", "canvas", "div"].map((tag) =>
      element.appendChild(document.createElement(tag)),
    );
    this.content.className = "viewer-content";
    this.scaleBar.className = "scale-bar";
    this.scaleBar.append(document.createElement("span"), document.createElement("i"));
    element.addEventListener("wheel", (event) => this.#handleWheel(event), { passive: false });
    element.addEventListener("pointerdown", (event) => this.#handlePointerDown(event));
    element.addEventListener("pointermove", (event) => this.#handlePointerMove(event));
    element.addEventListener("pointerup", (event) => this.#handlePointerEnd(event));
    element.addEventListener("pointercancel", (event) => this.#handlePointerEnd(event));
    new ResizeObserver(() => (this.#fittedBox ? this.fitBox(...this.#fittedBox) : this.redraw())).observe(element);
  }

  get screenSize() {
    return [this.element.clientWidth, this.element.clientHeight];
  }

  /** The [left, top, right, bottom] of the screen, in image coordinates. */
  get visibleBox() {
    return [...this.toImage([0, 0]), ...this.toImage(this.screenSize)];
  }

  /** Empty `content` and fit an image of `size`. `homography` maps it to mm: 3 rows, or null. */
  setImage(size, homography = null) {
    this.size = size;
    this.#homography = homography;
    this.content.replaceChildren();
    Object.assign(this.content.style, { width: `${size[0]}px`, height: `${size[1]}px` });
    this.fitImage();
  }

  /** Append an <img> that is stretched over the given pixels, by default all, and return it. */
  addImage(url, [left, top, width, height] = [0, 0, ...this.size]) {
    const image = Object.assign(new Image(), { src: url, alt: "", draggable: false });
    for (const [name, value] of Object.entries({ left, top, width, height })) {
      image.style[name] = `${value}px`;
    }
    return this.content.appendChild(image);
  }

  toScreen(point) {
    const size = this.screenSize;
    return point.map((value, axis) => (value - this.center[axis]) * this.zoom + size[axis] / 2);
  }

  toImage(point) {
    const size = this.screenSize;
    return point.map((value, axis) => (value - size[axis] / 2) / this.zoom + this.center[axis]);
  }

  /** Show `center` in the middle of the screen. It stays within the image. */
  setView(center, zoom = this.zoom) {
    this.#fittedBox = null;
    this.zoom = this.#clampZoom(zoom);
    this.center = center.map((value, axis) => Math.max(-0.5, Math.min(value, this.size[axis] - 0.5)));
    this.redraw();
  }

  fitBox(box, maxZoom = Viewer.MAX_ZOOM, margin = 48) {
    const [left, top, right, bottom] = box;
    const [width, height] = this.screenSize.map((side) => Math.max(1, side - 2 * margin));
    const zoom = Math.min(width / (right - left), height / (bottom - top), maxZoom);
    this.setView([(left + right) / 2, (top + bottom) / 2], zoom);
    this.#fittedBox = [box, maxZoom, margin];
  }

  fitImage() {
    this.fitBox([-0.5, -0.5, this.size[0] - 0.5, this.size[1] - 0.5], Viewer.MAX_ZOOM, 0);
  }

  /** Zoom by `factor` around the image point `anchor`. */
  zoomBy(factor, anchor = this.center) {
    const zoom = this.#clampZoom(this.zoom * factor);
    const scale = this.zoom / zoom;
    this.setView(
      anchor.map((value, axis) => value + (this.center[axis] - value) * scale),
      zoom,
    );
  }

  /** Move the view by a distance in screen pixels. */
  panBy(offset) {
    this.setView(this.center.map((value, axis) => value + offset[axis] / this.zoom));
  }

  /** Apply a keydown event: arrows (finer with Shift), +, -, 0 and 1. Return whether it was one. */
  handleKey({ key, shiftKey }) {
    const step = shiftKey ? 8 : 64;
    const action = {
      ArrowLeft: () => this.panBy([-step, 0]),
      ArrowRight: () => this.panBy([step, 0]),
      ArrowUp: () => this.panBy([0, -step]),
      ArrowDown: () => this.panBy([0, step]),
      "+": () => this.zoomBy(1.5),
      "=": () => this.zoomBy(1.5),
      "-": () => this.zoomBy(1 / 1.5),
      0: () => this.fitImage(),
      1: () => this.setView(this.center, 1),
    }[key];
    action?.();
    return Boolean(action);
  }

  /** Clear `canvas` and dispatch "viewchange" in the next frame. */
  redraw() {
    this.#frameRequest ||= requestAnimationFrame(() => {
      this.#frameRequest = 0;
      const [left, top] = this.toScreen([-0.5, -0.5]);
      this.content.style.transform = `translate(${left}px, ${top}px) scale(${this.zoom})`;
      [this.canvas.width, this.canvas.height] = this.screenSize.map((side) => side * devicePixelRatio);
      this.#updateScaleBar();
      this.dispatchEvent(new Event("viewchange"));
    });
  }

  /** Return the canvas's context, set to draw in "image" or in "screen" coordinates. */
  getContext(coordinates) {
    const context = this.canvas.getContext("2d");
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    if (coordinates === "image") context.transform(this.zoom, 0, 0, this.zoom, ...this.toScreen([0, 0]));
    return context;
  }

  #clampZoom(zoom) {
    const fitZooms = this.screenSize.map((side, axis) => Math.max(1, side) / this.size[axis]);
    return Math.min(Math.max(zoom, Math.min(1, Math.min(...fitZooms) / 2)), Viewer.MAX_ZOOM);
  }

  /** Return the mm per image pixel along x and y at `center`, or null near the horizon. */
  #computeScales() {
    const [x, y] = this.center;
    const [u, v, weight] = this.#homography.map((row) => row[0] * x + row[1] * y + row[2]);
    if (weight < Viewer.MIN_HOMOGENEOUS_WEIGHT) return null;
    return [0, 1].map((axis) => {
      const [du, dv, dWeight] = this.#homography.map((row) => row[axis]);
      return Math.hypot(du - (u / weight) * dWeight, dv - (v / weight) * dWeight) / weight;
    });
  }

  #updateScaleBar() {
    const [label, bar] = this.scaleBar.children;
    const scales = this.#homography ? this.#computeScales() : [1, 1];
    bar.hidden = !scales;
    if (!scales) {
      label.textContent = "No scale this close to the horizon";
      return;
    }
    const maxLength = (Viewer.MAX_SCALE_BAR_LENGTH / this.zoom) * scales[0];
    const power = 10 ** Math.floor(Math.log10(maxLength));
    const length = power * ([5, 2].find((digit) => digit * power <= maxLength) ?? 1);
    const hasPerspective = this.#homography?.[2].slice(0, 2).some(Boolean);
    const isUniform = !hasPerspective && Math.abs(scales[0] / scales[1] - 1) < 0.01;
    label.textContent = `${Number(length.toPrecision(1))} ${this.#homography ? "mm" : "px"}`;
    if (!isUniform) label.textContent += " horizontally, at the center of the view";
    bar.style.width = `${(length / scales[0]) * this.zoom}px`;
  }

  #getScreenPoint(event) {
    const { left, top } = this.element.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  #handleWheel(event) {
    event.preventDefault();
    // A touchpad's pinch arrives as small steps with ctrlKey.
    const delta = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 4 : 1);
    const factor = Math.exp(-Math.max(-200, Math.min(delta, 200)) / 400);
    this.zoomBy(factor, this.toImage(this.#getScreenPoint(event)));
  }

  #handlePointerDown(event) {
    if (event.button || event.target.closest("button, input, a")) return;
    this.element.setPointerCapture(event.pointerId);
    this.#dragDistance = this.#pointers.size ? Infinity : 0;
    this.#pointers.set(event.pointerId, this.#getScreenPoint(event));
  }

  #handlePointerMove(event) {
    const previous = this.#pointers.get(event.pointerId);
    if (!previous) return;
    const point = this.#getScreenPoint(event);
    const getDistance = ([x, y], [otherX, otherY]) => Math.hypot(x - otherX, y - otherY);
    this.#dragDistance += getDistance(point, previous);
    this.#pointers.set(event.pointerId, point);
    // In a pinch, the image point under the other finger stays there.
    const other = [...this.#pointers.values()].find((candidate) => candidate !== point);
    if (other) {
      const [span, previousSpan] = [point, previous].map((end) => getDistance(end, other) || 1);
      this.zoomBy(span / previousSpan, this.toImage(other));
    } else {
      this.panBy([previous[0] - point[0], previous[1] - point[1]]);
    }
  }

  #handlePointerEnd(event) {
    const isTap = event.type === "pointerup" && this.#dragDistance <= Viewer.MAX_TAP_DISTANCE;
    if (this.#pointers.delete(event.pointerId) && isTap) {
      this.dispatchEvent(new CustomEvent("tap", { detail: this.toImage(this.#getScreenPoint(event)) }));
    }
  }
}
