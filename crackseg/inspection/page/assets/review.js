/** The review tool: its tables and its selection, rendered from the store. */
const { unit, limit, legend, images } = JSON.parse(getElement("index").textContent);
images.forEach((image, index) => (image.rank = index + 1));

const store = new ReviewStore(images);
const viewer = new Viewer(getElement("viewer"));
const overlay = new Overlay(viewer, legend);
let pendingLoad = null; // of the selected image's record

const getFields = (image = imageTable.selected) => (image ? store.getState(image).fields : {});
const getCrackField = (name, crack = crackTable.selected) => getFields()[`${crack?.number}.${name}`];

// The records leave gauge readings out of their statuses, so that a reading can be changed here.
const isGaugeOverLimit = (number, image) => unit === "mm" && limit && getFields(image)[`${number}.gauge_mm`] > limit;
const getStatus = (number, image = imageTable.selected) =>
  isGaugeOverLimit(number, image) ? "yes" : image.statuses[number];
const getLegendEntry = (crack) => (isGaugeOverLimit(crack.number) ? legend.at(-1) : crack.legend);

/** Return "rejected" or "excluded" for a crack that does not count. */
function getRemovalReason(number, image = imageTable.selected) {
  if (getFields(image)[`${number}.decision`] === "rejected") return "rejected";
  return image.excludedNumbers.includes(Number(number)) ? "excluded" : null;
}

function countCracks(image, ...statuses) {
  const isCounted = (number) =>
    !getRemovalReason(number, image) && (!statuses.length || statuses.includes(getStatus(number, image)));
  return Object.keys(image.statuses).filter(isCounted).length;
}

const IMAGE_FILTERS = {
  all: () => true,
  overLimit: (image) => countCracks(image, "yes"),
  notWithinLimit: (image) => countCracks(image, "yes", "unknown"),
  cracked: (image) => countCracks(image),
  crackFree: (image) => !countCracks(image),
  unreviewed: (image) => !getFields(image).reviewed,
  reviewed: (image) => getFields(image).reviewed,
};
const CRACK_FILTERS = {
  all: () => true,
  overLimit: (crack) => getStatus(crack.number) === "yes",
  notWithinLimit: (crack) => getStatus(crack.number) !== "no",
  undecided: (crack) => !getCrackField("decision", crack) && !getRemovalReason(crack.number),
  accepted: (crack) => getCrackField("decision", crack) === "accepted",
  rejected: (crack) => getCrackField("decision", crack) === "rejected",
};

const RANK_COLUMN = { label: "Rank", title: "By confidence, width and extent", getValue: (row) => row.rank };
const SIZE_COLUMNS = [
  { label: `Width ${unit}`, title: "Maximum width", getValue: (row) => row.width, render: (row) => row.widthText },
  { label: `Length ${unit}`, getValue: (row) => row.length, render: (row) => row.lengthText },
].map((column) => ({ ...column, isDescending: true }));

const imageTable = new DataTable(getElement("image-table"), {
  columns: [
    {
      ...RANK_COLUMN,
      render: (image) => [getFields(image).reviewed ? createElement("b", { title: "Reviewed" }, "✓ ") : "", image.rank],
    },
    { label: "Image", className: "name", getValue: (image) => image.photo },
    limit
      ? { label: "Over limit", isDescending: true, getValue: (image) => countCracks(image, "yes") }
      : { label: "Cracks", isDescending: true, getValue: (image) => countCracks(image) },
    ...SIZE_COLUMNS,
  ],
  isIncluded: (image) =>
    image.photo.toLowerCase().includes(getElement("image-search").value.toLowerCase()) &&
    IMAGE_FILTERS[getElement("image-filter").value](image),
  onSelect: (image) => selectImage(image),
});

const crackTable = new DataTable(getElement("crack-table"), {
  columns: [
    RANK_COLUMN,
    {
      label: "Crack",
      className: "",
      getValue: (crack) => crack.number,
      render: (crack) => [createSwatch(getLegendEntry(crack)), createElement("b", {}, crack.number)],
    },
    ...SIZE_COLUMNS,
    {
      label: "Conf.",
      title: "The model's confidence",
      isDescending: true,
      getValue: (crack) => crack.confidence,
      render: (crack) => crack.confidence?.toFixed(2) ?? "",
    },
    {
      label: "Review",
      className: "name",
      isDescending: true,
      getValue: (crack) =>
        [
          getRemovalReason(crack.number) ?? getCrackField("decision", crack),
          getCrackField("note", crack) && "note",
          getCrackField("gauge_mm", crack) != null && "gauge",
        ]
          .filter(Boolean)
          .join(", "),
    },
  ],
  isIncluded: (crack) => CRACK_FILTERS[getElement("crack-filter").value](crack),
  isRemoved: (crack) => getRemovalReason(crack.number),
  onSelect: (crack) => selectCrack(crack, true),
});

/** Resolve to an image's record, or to undefined if its script is missing. */
function loadRecord(image) {
  return new Promise((resolve) => {
    const script = createElement("script", { src: `${image.directory}/record.js` });
    script.onload = script.onerror = () => {
      script.remove();
      resolve(script.record);
    };
    document.head.append(script);
  });
}

/** Show `image`, and select the crack that `findCrack` returns from its listed cracks. */
async function selectImage(image, findCrack = (cracks) => cracks[0]) {
  if (!image) return;
  const reportMissingFile = () =>
    setBanner(
      "message",
      `The files of ${image.photo} are missing or belong to another run. Reload the page, and keep report.html in its directory.`,
    );
  overlay.record = overlay.draftRegion = crackTable.selected = null;
  crackTable.rows = [];
  imageTable.select(image);
  const load = (pendingLoad = loadRecord(image));
  const record = await load;
  if (load !== pendingLoad) return;
  pendingLoad = null;
  if (record?.runSha256 === image.runSha256) {
    overlay.setRecord(record, image.directory).onerror = reportMissingFile;
    record.cracks.forEach((crack, index) => (crack.rank = index + 1));
    crackTable.rows = record.cracks;
  } else {
    viewer.setImage([1, 1]);
    reportMissingFile();
  }
  const tileHint = record?.tiles ? ". Full resolution only near the cracks" : "";
  getElement("image-name").textContent = getElement("image-name").title = image.photo;
  getElement("image-details").textContent = (record?.details ?? "") + tileHint;
  selectCrack(findCrack(crackTable.listRows()));
}

function selectCrack(crack, shouldZoom = false) {
  crackTable.select(crack);
  overlay.markedPoint = null;
  if (crack && shouldZoom) viewer.fitBox(crack.box, 3);
  renderSelection(true);
  // history.state persists across a reload.
  history.replaceState({ photo: imageTable.selected?.photo, number: crack?.number }, "");
}

/** Select the adjacent crack, which may be in the adjacent image. */
function stepCrack(offset) {
  const crack = crackTable.getNeighbor(offset);
  if (crack) selectCrack(crack, true);
  else selectImage(imageTable.getNeighbor(offset), (cracks) => cracks.at(offset > 0 ? 0 : -1));
}

const findCrackByNumber = (number) => crackTable.rows.find((crack) => crack.number === number);
const getButton = (action) => document.querySelector(`[data-action="${action}"]`);

/** An input that is being typed in keeps its text, unless `isNewSelection`. */
function renderSelection(isNewSelection = false) {
  const crack = crackTable.selected;
  const { reviewed, regions } = getFields();
  Object.assign(overlay, { selectedCrack: crack, regions: regions ?? [] });
  viewer.redraw();
  getElement("region-prompt").hidden = !overlay.draftRegion;
  getElement("regions").replaceChildren(...overlay.regions.map(createRegionButton));
  const pressedStates = {
    accept: getCrackField("decision") === "accepted",
    reject: getCrackField("decision") === "rejected",
    toggleReviewed: reviewed,
    toggleOverlay: overlay.isVisible,
    toggleRegion: overlay.draftRegion,
  };
  for (const [action, state] of Object.entries(pressedStates)) getButton(action).ariaPressed = Boolean(state);
  for (const control of getElement("detail-panel").querySelectorAll("button, input, textarea")) {
    control.disabled = !crack;
  }
  for (const [id, name] of [
    ["note", "note"],
    ["gauge", "gauge_mm"],
  ]) {
    const input = getElement(id);
    if (input === document.activeElement && document.hasFocus() && !isNewSelection) continue;
    input.value = getCrackField(name) ?? "";
    input.setCustomValidity("");
  }
  renderCrack(crack);
}

function renderCrack(crack) {
  const [heading, summary, profile] = ["crack-heading", "crack-summary", "profile"].map(getElement);
  profile.toggleAttribute("hidden", !crack);
  if (!crack) {
    heading.textContent = overlay.record?.cracks.length === 0 ? "No crack was detected" : "No crack is selected";
    summary.textContent = "";
    return;
  }
  const entry = getLegendEntry(crack);
  heading.replaceChildren(`Crack ${crack.number} (${crack.pattern}): `, createSwatch(entry), entry.label);
  const width = crack.width === null ? `unresolved, ${crack.widthFrom}` : `${crack.widthText} ${unit}`;
  summary.textContent = `Width ${width} (${crack.intervalText}), length ${crack.lengthText} ${unit}`;
  const onPoint = (point, isClick) => {
    overlay.markedPoint = point;
    if (isClick) viewer.setView(point, Math.max(viewer.zoom, 1));
    viewer.redraw();
  };
  const gauge = unit === "mm" ? (getCrackField("gauge_mm") ?? null) : null;
  drawProfile(profile, crack, { unit, limit, gauge, onPoint });
}

function createRegionButton(region, index) {
  const button = createElement("button", {}, `Remove region ${index + 1}`);
  button.onclick = () => editImage({ regions: overlay.regions.toSpliced(index, 1) });
  button.onfocus = button.onpointerenter = () => {
    overlay.markedPoint = region[0];
    viewer.redraw();
  };
  return button;
}

const countImages = (flag) => images.filter((image) => store.getState(image)[flag]).length;

function renderStatus() {
  const [unsavedCount, unappliedCount] = ["isUnsaved", "isUnapplied"].map(countImages);
  const otherRunCount = store.findOtherRuns().length;
  const reviewedCount = images.filter(IMAGE_FILTERS.reviewed).length;
  getElement("progress").textContent = `${reviewedCount} of ${formatCount(images.length, "image")} reviewed`;
  getElement("save-status").textContent = unsavedCount
    ? `Not saved: ${formatCount(unsavedCount, "image")}`
    : unappliedCount
      ? "Saved, not yet applied"
      : "";
  getButton("saveReview").classList.toggle("primary", unsavedCount > 0);
  getButton("undo").disabled = !store.undoStack.length;
  getElement("storage-warning").hidden = !store.hasStorageError;
  setBanner(
    "unapplied-warning",
    unappliedCount
      ? `Draft: decisions on ${formatCount(unappliedCount, "image")} are not applied to this report. Save the review, and run crackseg inspect again with --review review.json.`
      : "",
  );
  setBanner(
    "other-runs",
    otherRunCount
      ? `This browser has unsaved decisions on ${formatCount(otherRunCount, "image")} from another run, which do not apply here.`
      : "",
  );
}

function renderTab() {
  const isReport = location.hash.length > 1 || !images.length;
  getElement("review").hidden = isReport;
  getButton("showReport").ariaPressed = isReport;
  getButton("showReview").ariaPressed = !isReport;
  if (isReport) getElement(location.hash.slice(1))?.scrollIntoView();
}
