/** The review tool's actions, the keys and buttons that run them, and its start. */
function editImage(edits, mergeKey) {
  if (overlay.record) store.edit([[imageTable.selected, edits]], mergeKey);
}

function editCrack(name, value, shouldMerge = false) {
  if (!crackTable.selected) return;
  const field = `${crackTable.selected.number}.${name}`;
  editImage({ [field]: value }, shouldMerge && `${imageTable.selected.rank} ${field}`);
}

const toggleDecision = (decision) => editCrack("decision", getCrackField("decision") === decision ? null : decision);

/** Undo or redo, and show the crack that it changes. */
function revertStep(source, target) {
  if (!source.length) return;
  const [[image, edits]] = store.revertStep(source, target);
  const number = parseInt(Object.keys(edits)[0]);
  if (image !== imageTable.selected) selectImage(image, (cracks) => findCrackByNumber(number) ?? cracks[0]);
  else selectCrack(findCrackByNumber(number) ?? crackTable.selected);
}

function setDraftRegion(corners) {
  overlay.draftRegion = overlay.record && corners;
  viewer.element.focus();
  renderSelection();
}

function addCorner(point) {
  const corner = point.map((value, axis) =>
    Math.max(-0.5, Math.min(Math.round(value * 10) / 10, viewer.size[axis] - 0.5)),
  );
  if (String(corner) !== String(overlay.draftRegion.at(-1))) setDraftRegion([...overlay.draftRegion, corner]);
}

function focusInput(id) {
  getElement(id).focus();
  if (id !== "note") getElement(id).select();
}

const ACTIONS = {
  nextCrack: () => stepCrack(1),
  previousCrack: () => stepCrack(-1),
  nextImage: () => selectImage(imageTable.getNeighbor(1)),
  previousImage: () => selectImage(imageTable.getNeighbor(-1)),
  accept: () => toggleDecision("accepted"),
  reject: () => toggleDecision("rejected"),
  editNote: () => focusInput("note"),
  editGauge: () => focusInput("gauge"),
  searchImages: () => focusInput("image-search"),
  toggleReviewed: () => editImage({ reviewed: !getFields().reviewed }),
  undo: () => revertStep(store.undoStack, store.redoStack),
  redo: () => revertStep(store.redoStack, store.undoStack),

  toggleRegion: () => setDraftRegion(overlay.draftRegion ? null : []),
  cancelRegion: () => setDraftRegion(null),
  addCorner: () => addCorner(viewer.center),
  removeCorner: () => setDraftRegion(overlay.draftRegion.slice(0, -1)),
  finishRegion() {
    if (overlay.draftRegion.length < 2) return;
    editImage({ regions: [...overlay.regions, completeRegion(overlay.draftRegion)] });
    setDraftRegion(null);
  },

  zoomIn: () => viewer.zoomBy(1.5),
  zoomOut: () => viewer.zoomBy(1 / 1.5),
  fitImage: () => viewer.fitImage(),
  showActualSize: () => viewer.setView(viewer.center, 1),
  zoomToWidestPoint() {
    const crack = crackTable.selected;
    if (crack) viewer.setView(crack.anchor, Math.min(4, 120 / crack.widthPx));
  },
  toggleOverlay() {
    overlay.isVisible = !overlay.isVisible;
    renderSelection();
  },

  saveReview() {
    const isListed = (image) => image.review || !isSameReview(image, getFields(image), {});
    downloadReview(
      images.filter(isListed).map((image) => [image, getFields(image)]),
      "review.json",
    );
    store.markSaved(images);
    setBanner(
      "message",
      "To apply the review, repeat your crackseg inspect command with --review and the downloaded file. If the browser has numbered its copies, pass the newest.",
    );
  },
  saveOtherRuns() {
    // A file lists a name once, so each click saves one run of each image.
    const reviews = [...new Map(store.findOtherRuns().map((pair) => [pair[0].photo, pair])).values()];
    downloadReview(reviews, "review-of-another-run.json");
    store.markSaved(reviews.map(([image]) => image));
  },
  loadReview: () => getElement("review-file").click(),
  discardEdits() {
    const edited = images.filter((image) => store.getState(image).isUnapplied);
    if (
      edited.length &&
      confirm(`Discard the decisions on ${formatCount(edited.length, "image")} that are not applied?`)
    ) {
      store.replace(edited.map((image) => [image, flattenReview(image.review)]));
    }
  },
  showReview: () => (location.hash = ""),
  showReport: () => (location.hash = "summary"),
  showHelp: () => getElement("help").showModal(),
  closeMessage: () => setBanner("message", ""),
  print: () => print(),
};

const KEY_ACTIONS = {
  j: "nextCrack",
  k: "previousCrack",
  J: "nextImage",
  K: "previousImage",
  PageDown: "nextImage",
  PageUp: "previousImage",
  a: "accept",
  r: "reject",
  n: "editNote",
  g: "editGauge",
  x: "toggleRegion",
  m: "toggleReviewed",
  u: "undo",
  U: "redo",
  s: "saveReview",
  o: "toggleOverlay",
  z: "zoomToWidestPoint",
  "/": "searchImages",
  "?": "showHelp",
};
const CONTROL_KEY_ACTIONS = { z: "undo", Z: "redo", y: "redo", s: "saveReview" };
const REGION_KEY_ACTIONS = {
  " ": "addCorner",
  Backspace: "removeCorner",
  Enter: "finishRegion",
  Escape: "cancelRegion",
};

/** An action waits for the record that is loading, so that quick keystrokes reach the next image. */
async function runAction(name) {
  while (pendingLoad) await pendingLoad;
  ACTIONS[name]();
}

function handleKeyDown(event) {
  if (getElement("review").hidden || getElement("help").open || event.altKey || event.isComposing) return;
  const { target, shiftKey } = event;
  // Shift selects an action, and Caps Lock does not.
  const key = event.key.length > 1 ? event.key : shiftKey ? event.key.toUpperCase() : event.key.toLowerCase();
  const hasControl = event.ctrlKey || event.metaKey;
  if (target.matches("input, textarea") && !(hasControl && key === "s")) {
    if (key !== "Escape" && (key !== "Enter" || shiftKey)) return;
    event.preventDefault();
    if (key === "Escape" || target.reportValidity()) viewer.element.focus();
    return;
  }
  if (target.matches("select") && key.length > 1) return;
  const regionAction =
    overlay.draftRegion && (key === "Escape" || !target.matches("button")) && REGION_KEY_ACTIONS[key];
  const action = hasControl ? CONTROL_KEY_ACTIONS[key] : regionAction || KEY_ACTIONS[key];
  if (action || (!hasControl && viewer.handleKey(event))) event.preventDefault();
  if (action && (!event.repeat || /^(next|previous)/.test(action))) runAction(action);
}

addEventListener("keydown", handleKeyDown);
addEventListener("hashchange", renderTab);
addEventListener("click", ({ target }) => {
  const action = target.closest("[data-action]")?.dataset.action;
  if (action) runAction(action);
});
addEventListener("beforeunload", (event) => {
  if (store.hasStorageError && countImages("isUnsaved")) event.preventDefault();
});
store.addEventListener("change", () => {
  imageTable.render();
  crackTable.render();
  renderSelection();
  renderStatus();
});
viewer.addEventListener("tap", ({ detail: point }) => {
  if (overlay.draftRegion) addCorner(point);
  else if (overlay.record) selectCrack(overlay.findCrack(point) ?? crackTable.selected);
});
getElement("note").oninput = ({ target }) => editCrack("note", target.value.toWellFormed(), true);
getElement("gauge").onfocus = ({ target }) => (target.initialReading = getCrackField("gauge_mm") ?? null);
getElement("gauge").onblur = ({ target }) => {
  if (!target.validity.valid)
    setBanner("message", `The gauge reading "${target.value}" was not recorded. ${target.validationMessage}`);
};
getElement("gauge").oninput = ({ target }) => {
  const match = target.value.match(/^\s*(\d{1,6}[.,]?\d*|[.,]\d+)?\s*(mm)?\s*$/);
  target.setCustomValidity(match ? "" : "Enter a width in mm, such as 0.35.");
  const reading = match?.[1] ? Number(match[1].replace(",", ".")) : null;
  editCrack("gauge_mm", match ? reading : target.initialReading, true);
};
getElement("image-search").oninput = getElement("image-filter").onchange = () => {
  const rows = imageTable.listRows(null);
  if (!rows.length || rows.includes(imageTable.selected)) imageTable.select(imageTable.selected);
  else selectImage(rows[0]);
};
getElement("crack-filter").onchange = () => selectCrack(crackTable.listRows(null)[0]);
getElement("review-file").onchange = async ({ target }) => {
  setBanner("message", await loadReviewFile(target.files[0], store));
  target.value = "";
};

overlay.isRemoved = (crack) => getRemovalReason(crack.number);
overlay.getLegendEntry = getLegendEntry;
imageTable.rows = images;
getElement("toolbar").hidden = false;
renderTab();
renderStatus();
const { photo: restoredPhoto, number: restoredNumber } = history.state ?? {};
selectImage(
  images.find((image) => image.photo === restoredPhoto) ?? images[0],
  (cracks) => findCrackByNumber(restoredNumber) ?? cracks[0],
);
