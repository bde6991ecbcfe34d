/** What a Viewer shows of one image's record: its pixels and tiles, outlines, labels and regions. */
class Overlay {
  static CLEARANCE = 4; // between a crack and its outline, in screen pixels
  static MAX_LABEL_COUNT = 60;
  static MAX_SPECK_COUNT = 300;
  static MAX_OUTLINE_PART_COUNT = 3000;
  static REMOVED_COLOR = "#8b939c";
  static MAX_TILE_COUNT = 64; // bounds the memory of decoded tiles

  record = null;
  isVisible = true;
  selectedCrack = null;
  isRemoved = () => false;
  getLegendEntry = (crack) => crack.legend;
  regions = [];
  draftRegion = null; // the corners so far, while a region is being drawn
  markedPoint = null;
  #labels = [];
  #tiles = new Map();

  /** `legend` has an entry for each of the outlines' levels. */
  constructor(viewer, legend) {
    Object.assign(this, { viewer, legend });
    viewer.addEventListener("viewchange", () => this.record && this.#draw());
  }

  /** Show `record`, whose tiles are in `directory`. Return the <img> of the whole image. */
  setRecord(record, directory) {
    Object.assign(this, { record, directory, markedPoint: null });
    this.#tiles.clear();
    this.viewer.setImage(record.size, record.homography);
    return this.viewer.addImage(record.url);
  }

  /** Return the crack whose label or centerline is at the image point, if any. */
  findCrack(point) {
    const [screenX, screenY] = this.viewer.toScreen(point);
    const label = this.#labels.find(({ x, y }) => Math.hypot(x - screenX, y - screenY) < 16);
    let nearest = { crack: label?.crack, distance: label ? -Infinity : 3 + 20 / this.viewer.zoom };
    for (const crack of this.record.cracks) {
      for (const { points, parts } of crack.segments) {
        for (const [start, stop, , width] of parts) {
          for (const [x, y] of points.slice(start, stop)) {
            const distance = Math.hypot(x - point[0], y - point[1]) - width / 2;
            if (distance < nearest.distance) nearest = { crack, distance };
          }
        }
      }
    }
    return nearest.crack;
  }

  #intersectsView([left, top, right, bottom], view) {
    return left <= view[2] && right >= view[0] && top <= view[3] && bottom >= view[1];
  }

  #draw() {
    const view = this.viewer.visibleBox;
    this.#updateTiles(view);
    this.#labels = [];
    if (this.isVisible) {
      const cracks = this.record.cracks.filter((crack) => this.#intersectsView(crack.box, view));
      this.#drawCracks(cracks, view);
      this.#drawRegion(this.record.uninspectedContours, "#becde680");
      for (const region of this.regions) this.#drawRegion([region], "#33415c80");
      const specks = this.record.specks.filter((point) => this.#intersectsView([...point, ...point], view));
      if (specks.length <= Overlay.MAX_SPECK_COUNT) for (const point of specks) this.#drawCircle(point, 10, 1);
      this.#drawLabels(cracks);
    }
    if (this.markedPoint) this.#drawCircle(this.markedPoint, 18, 2);
    if (this.draftRegion) this.#drawDraft();
  }

  #updateTiles(view) {
    let boxes = (this.record.tiles ?? []).filter(([left, top, width, height]) =>
      this.#intersectsView([left, top, left + width, top + height], view),
    );
    if (boxes.length > Overlay.MAX_TILE_COUNT) boxes = [];
    for (const [box, image] of this.#tiles) {
      if (boxes.includes(box)) continue;
      image.remove();
      this.#tiles.delete(box);
    }
    for (const box of boxes.filter((candidate) => !this.#tiles.has(candidate))) {
      this.#tiles.set(box, this.viewer.addImage(`${this.directory}/tile_${box[0]}_${box[1]}.jpg`, box));
    }
  }

  #drawCracks(cracks, view) {
    const listSegments = (list) =>
      list.flatMap((crack) =>
        crack.segments.filter(({ box }) => this.#intersectsView(box, view)).map((segment) => ({ crack, segment })),
      );
    const isAffordable = (items) =>
      items.reduce((count, { segment }) => count + segment.parts.length, 0) <= Overlay.MAX_OUTLINE_PART_COUNT;
    const selected = listSegments(cracks.filter((crack) => crack === this.selectedCrack));
    const others = listSegments(cracks.filter((crack) => crack !== this.selectedCrack));
    const outlined = [others, selected].filter(isAffordable).flat();
    this.#drawOutlines(outlined);
    this.#drawCenterlines([others, selected].filter((items) => !isAffordable(items)).flat());
  }

  /** Append points `start` to `stop` to `path`, without those that are too close to tell apart. */
  #addPolyline(path, points, start, stop) {
    const stride = Math.ceil(1 / (2 * this.viewer.zoom));
    path.moveTo(...points[start]);
    for (let index = start + stride; index < stop - 1; index += stride) path.lineTo(...points[index]);
    path.lineTo(...points[stop - 1]);
  }

  #getColor(crack, entry = this.getLegendEntry(crack)) {
    return this.isRemoved(crack) ? Overlay.REMOVED_COLOR : entry.color;
  }

  /** One-pixel lines are many times faster than outlines, for a distant view of dense cracking. */
  #drawCenterlines(items) {
    const context = this.viewer.getContext("image");
    context.lineWidth = 1 / (this.viewer.zoom * devicePixelRatio);
    for (const [crack, group] of Map.groupBy(items, (item) => item.crack)) {
      context.beginPath();
      for (const { segment } of group) this.#addPolyline(context, segment.points, 0, segment.points.length);
      context.strokeStyle = this.#getColor(crack);
      context.stroke();
    }
  }

  /** Stroke each part with a border and in color, and then erase the middle of those strokes. */
  #drawOutlines(items) {
    const strokes = items.flatMap(({ crack, segment }) =>
      segment.parts.map(([start, stop, level, width]) => {
        const path = new Path2D();
        this.#addPolyline(path, segment.points, start, stop);
        const color = this.#getColor(crack, this.legend[level]);
        return { path, level, width, color, isSelected: crack === this.selectedCrack };
      }),
    );
    strokes.sort((first, second) => first.isSelected - second.isSelected || first.level - second.level);
    const context = this.viewer.getContext("image");
    const strokeAll = (getStyle) => {
      for (const stroke of strokes) {
        const [margin, color] = getStyle(stroke);
        context.lineWidth = stroke.width + (2 * (Overlay.CLEARANCE + margin)) / this.viewer.zoom;
        context.strokeStyle = color;
        context.stroke(stroke.path);
      }
    };
    context.save();
    context.lineCap = context.lineJoin = "round";
    strokeAll(({ isSelected }) => (isSelected ? [5, "#fff"] : [2.75, "#000"]));
    strokeAll(({ isSelected, color }) => [isSelected ? 3 : 2, color]);
    context.globalCompositeOperation = "destination-out";
    strokeAll(() => [0, "#000"]);
    context.restore();
  }

  #strokeWithContrast(context, path, lineWidth) {
    for (const [color, width] of [
      ["#000", lineWidth + 2],
      ["#fff", lineWidth],
    ]) {
      Object.assign(context, { strokeStyle: color, lineWidth: width }).stroke(path);
    }
  }

  #drawRegion(contours, color) {
    const context = this.viewer.getContext("screen");
    const path = new Path2D();
    for (const points of contours.filter((contour) => contour.length)) {
      path.moveTo(...this.viewer.toScreen(points[0]));
      for (const point of points) path.lineTo(...this.viewer.toScreen(point));
      path.closePath();
    }
    context.fillStyle = color;
    context.fill(path, "evenodd");
    this.#strokeWithContrast(context, path, 1);
  }

  #drawCircle(point, radius, lineWidth) {
    const path = new Path2D();
    path.arc(...this.viewer.toScreen(point), radius, 0, 2 * Math.PI);
    this.#strokeWithContrast(this.viewer.getContext("screen"), path, lineWidth);
  }

  #drawDraft() {
    this.#drawRegion([completeRegion(this.draftRegion)], "#33415c50");
    for (const point of this.draftRegion) this.#drawCircle(point, 4, 2);
    const [x, y] = this.viewer.toScreen(this.viewer.center);
    const cross = new Path2D(`M${x - 16} ${y}h32M${x} ${y - 16}v32`);
    this.#strokeWithContrast(this.viewer.getContext("screen"), cross, 2);
  }

  /** Put each number beside its crack's widest point, where it covers no crack and no other label. */
  #drawLabels(cracks) {
    const context = this.viewer.getContext("screen");
    const [width, height] = this.viewer.screenSize;
    const ordered = new Set([this.selectedCrack ?? cracks[0], ...cracks.slice(0, Overlay.MAX_LABEL_COUNT)]);
    Object.assign(context, { font: "600 13px system-ui", textAlign: "center", textBaseline: "middle" });
    for (const crack of cracks.length ? ordered : []) {
      const [anchorX, anchorY] = this.viewer.toScreen(crack.anchor);
      const distance = 26 + (crack.widthPx * this.viewer.zoom) / 2;
      const label = [1, -1, 2, -2]
        .map((factor) => crack.normal.map((value) => value * factor * distance))
        .map(([offsetX, offsetY]) => ({ crack, x: anchorX + offsetX, y: anchorY + offsetY }))
        .filter(({ x, y }) => x > 12 && y > 12 && x < width - 12 && y < height - 12)
        .find(({ x, y }) => this.#labels.every((other) => Math.hypot(other.x - x, other.y - y) > 28));
      if (!label) continue;
      this.#labels.push(label);
      const halfWidth = context.measureText(crack.number).width / 2 + 7;
      const isSelected = crack === this.selectedCrack;
      const path = new Path2D();
      path.roundRect(label.x - halfWidth, label.y - 10, 2 * halfWidth, 20, 4);
      this.#strokeWithContrast(context, path, isSelected ? 4 : 0.1);
      context.fillStyle = isSelected ? "#0b5394" : this.#getColor(crack);
      context.fill(path);
      context.fillStyle = isSelected ? "#fff" : "#000";
      context.fillText(crack.number, label.x, label.y + 1);
    }
  }
}

/** Return a region's polygon. Two corners span a rectangle. */
function completeRegion(corners) {
  if (corners.length !== 2) return corners;
  const [[left, top], [right, bottom]] = corners;
  return [
    [left, top],
    [right, top],
    [right, bottom],
    [left, bottom],
  ];
}
