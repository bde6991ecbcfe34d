/**
 * The review of each image, as flat fields: "reviewed", "regions", "3.decision", "3.note" and
 * "3.gauge_mm". localStorage holds only the fields that were edited. They override the review
 * that the report has applied, so they carry over to a new report of the same run. Once they were
 * applied they override no review, since a later one may come from another browser.
 */
const STORAGE_PREFIX = "crackseg-review-1 ";
const EMPTY_CRACK_REVIEW = { decision: null, note: "", gauge_mm: null };

/** All file:// pages may share one storage, so a key identifies the image and the run. */
const getStorageKey = ({ photo, imageSha256, runSha256 }) =>
  STORAGE_PREFIX + JSON.stringify({ photo, imageSha256, runSha256 });

/** Return the hashes of the image's run and of those whose crack numbers it continues. */
const listRuns = (image) => [image.runSha256, ...(image.earlierRuns ?? []).toReversed()];

const isEmptyValue = (value) => value == null || value === false || value.length === 0;

/** Convert an entry of review.json to fields. */
function flattenReview(review) {
  const fields = { reviewed: review?.reviewed, regions: review?.excluded_regions };
  for (const crack of review?.cracks ?? []) {
    for (const name in EMPTY_CRACK_REVIEW) fields[`${crack.number}.${name}`] = crack[name];
  }
  return fields;
}

/** Convert fields to an entry of review.json. Equal reviews have equal JSON. */
function buildReview(image, fields) {
  const cracks = {}; // integer keys iterate in ascending order
  for (const [field, value] of Object.entries(fields)) {
    const [number, name] = field.split(".");
    if (name && !isEmptyValue(value)) {
      (cracks[number] ??= { number: Number(number), ...EMPTY_CRACK_REVIEW })[name] = value;
    }
  }
  return {
    photo: image.photo,
    image_sha256: image.imageSha256,
    run_sha256: image.runSha256,
    reviewed: fields.reviewed ?? false,
    cracks: Object.values(cracks),
    excluded_regions: fields.regions ?? [],
  };
}

const isSameReview = (image, first, second) =>
  JSON.stringify(buildReview(image, first)) === JSON.stringify(buildReview(image, second));

/** Dispatches "change". `images` are the index's entries. */
class ReviewStore extends EventTarget {
  hasStorageError = false;
  undoStack = [];
  redoStack = [];
  #entries = new Map(); // by storage key: {edits, saveState: "never" | "saved" | "outdated", wasApplied}
  #states = new Map(); // by image: a cache of getState

  constructor(images) {
    super();
    this.images = images;
    this.imagesByPhoto = new Map(images.map((image) => [image.photo, image]));
    this.#accessStorage(() => Object.keys(localStorage).forEach((key) => this.#readEntry(key)));
    for (const image of images) {
      const entry = image.review && this.#findEntry(image);
      const isApplied = entry?.saveState === "saved" && !this.getState(image).isUnapplied;
      if (isApplied) this.#writeEntry(image, { ...entry, wasApplied: true });
    }
    addEventListener("storage", ({ key }) => {
      this.#accessStorage(() => this.#readEntry(key));
      this.#states.clear();
      this.dispatchEvent(new Event("change"));
    });
  }

  /** Return the image that decisions made under these identifiers apply to, if any. */
  findImage({ photo, imageSha256, runSha256 }) {
    const image = this.imagesByPhoto.get(photo);
    return image && image.imageSha256 === imageSha256 && listRuns(image).includes(runSha256) ? image : null;
  }

  /** Return the current `fields`, and whether they differ from the report and from the file. */
  getState(image) {
    if (!this.#states.has(image)) {
      const entry = this.#findEntry(image);
      const applied = flattenReview(image.review);
      const fields = { ...applied, ...entry?.edits };
      const isUnapplied = Boolean(entry) && !isSameReview(image, fields, applied);
      const isUnsaved = entry?.saveState === "outdated" || (isUnapplied && entry.saveState === "never");
      this.#states.set(image, { fields, isUnapplied, isUnsaved });
    }
    return this.#states.get(image);
  }

  /**
   * Apply a list of [image, edits] as one undo step.
   * Consecutive steps with the same `mergeKey`, such as the keystrokes of a note, are merged.
   */
  edit(changes, mergeKey = null) {
    const inverse = this.#applyChanges(changes);
    if (!mergeKey || this.undoStack.at(-1)?.mergeKey !== mergeKey) {
      this.undoStack.push({ changes: inverse, mergeKey });
    }
    this.redoStack.length = 0;
    this.dispatchEvent(new Event("change"));
  }

  /** Replace whole reviews, given as a list of [image, fields]. */
  replace(reviews) {
    const clearFields = (image) =>
      Object.fromEntries(Object.keys(this.getState(image).fields).map((field) => [field, null]));
    this.edit(reviews.map(([image, fields]) => [image, { ...clearFields(image), ...fields }]));
  }

  /** Revert the last step of `source`, and record that in `target`. Return the step's changes. */
  revertStep(source, target) {
    const { changes } = source.pop();
    target.push({ changes: this.#applyChanges(changes) });
    this.dispatchEvent(new Event("change"));
    return changes;
  }

  /** Record that a file has the current reviews of `images`. */
  markSaved(images) {
    for (const image of images) {
      const entry = this.#findEntry(image);
      if (entry) this.#writeEntry(image, { ...entry, saveState: "saved" });
    }
    this.dispatchEvent(new Event("change"));
  }

  /** Return [image, fields] for the unsaved edits of another run, name or version of these images. */
  findOtherRuns() {
    const hashes = new Set(this.images.map((image) => image.imageSha256));
    return [...this.#entries].flatMap(([key, { edits, saveState }]) => {
      const image = JSON.parse(key.slice(STORAGE_PREFIX.length));
      const isOtherRun = (this.imagesByPhoto.has(image.photo) || hashes.has(image.imageSha256)) && !this.findImage(image);
      const isUnsaved = saveState !== "saved" && !Object.values(edits).every(isEmptyValue);
      return isOtherRun && isUnsaved ? [[image, edits]] : [];
    });
  }

  #applyChanges(changes) {
    return changes.map(([image, edits]) => {
      const { fields } = this.getState(image);
      const entry = this.#findEntry(image) ?? { saveState: "never" };
      const saveState = entry.saveState === "never" ? "never" : "outdated";
      this.#writeEntry(image, { edits: { ...entry.edits, ...edits }, saveState });
      return [image, Object.fromEntries(Object.keys(edits).map((field) => [field, fields[field]]))];
    });
  }

  #findEntry(image) {
    const entry = listRuns(image)
      .map((runSha256) => this.#entries.get(getStorageKey({ ...image, runSha256 })))
      .find(Boolean);
    return entry?.wasApplied && image.review ? undefined : entry;
  }

  #readEntry(key) {
    const entry = key?.startsWith(STORAGE_PREFIX) && JSON.parse(localStorage.getItem(key));
    if (entry) this.#entries.set(key, entry);
  }

  #writeEntry(image, entry) {
    const key = getStorageKey(image);
    this.#entries.set(key, entry);
    this.#states.delete(image);
    const text = JSON.stringify(entry, (_, value) => value ?? null); // keeps undefined fields
    this.#accessStorage(() => localStorage.setItem(key, text));
  }

  /** The storage may be disabled or full. The entries then remain in memory. */
  #accessStorage(operation) {
    try {
      operation();
    } catch {
      this.hasStorageError = true;
    }
  }
}
