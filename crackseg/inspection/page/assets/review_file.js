/** Saving and loading of review.json, whose schema is in review/schema.py. */
const REVIEW_FORMAT_VERSION = 1;

/** Download the reviews that are given as a list of [image, fields]. */
function downloadReview(reviews, fileName) {
  const savedAt = new Date().toISOString();
  const photos = reviews.map((pair) => ({ ...buildReview(...pair), saved_at: savedAt }));
  const text = JSON.stringify({ format_version: REVIEW_FORMAT_VERSION, photos }, null, 1);
  const href = URL.createObjectURL(new Blob([text, "\n"], { type: "application/json" }));
  createElement("a", { href, download: fileName }).click();
}

function isValidReview(review, image) {
  const hasOnlyKeys = (record, template) => Object.keys(record).every((key) => key in template);
  const isPoint = (point) => point.length === 2 && point.every(Number.isFinite);
  const isValidCrack = (crack) =>
    hasOnlyKeys(crack, { number: 0, ...EMPTY_CRACK_REVIEW }) &&
    Number.isInteger(crack.number) &&
    crack.number >= 1 &&
    [null, "accepted", "rejected"].includes(crack.decision ?? null) &&
    typeof (crack.note ?? "") === "string" &&
    Number.isFinite(crack.gauge_mm ?? 0) &&
    (crack.gauge_mm ?? 0) >= 0;
  return (
    hasOnlyKeys(review, { ...buildReview(image, {}), saved_at: null }) &&
    typeof (review.reviewed ?? false) === "boolean" &&
    (review.cracks ?? []).every(isValidCrack) &&
    (review.excluded_regions ?? []).every((region) => region.length >= 3 && region.every(isPoint))
  );
}

/** Return the file's `reviews` as [image, fields], and the names of its other entries. */
async function readReviewFile(file, store) {
  const bytes = await file.bytes();
  const encoding = { 0xff: "utf-16le", 0xfe: "utf-16be" }[bytes[0]] ?? "utf-8";
  const content = JSON.parse(new TextDecoder(encoding, { fatal: true }).decode(bytes));
  if (content?.format_version !== REVIEW_FORMAT_VERSION || !Array.isArray(content.photos)) {
    throw new Error(`expected format_version ${REVIEW_FORMAT_VERSION} and a list of photos`);
  }
  const reviews = new Map();
  const refusedNames = [];
  for (const review of content.photos) {
    const image = store.findImage({
      photo: review.photo,
      imageSha256: review.image_sha256,
      runSha256: review.run_sha256,
    });
    if (!image) {
      refusedNames.push(review.photo);
    } else if (isValidReview(review, image) && !reviews.has(image)) {
      reviews.set(image, flattenReview(review));
    } else {
      throw new Error(`the entry of ${review.photo} is invalid or repeated`);
    }
  }
  return { reviews: [...reviews], refusedNames };
}

/** Replace the reviews of the images that `file` lists. Return a message for the user. */
async function loadReviewFile(file, store) {
  let content;
  try {
    content = await readReviewFile(file, store);
  } catch (error) {
    return `${file.name} is not a valid review (${error.message}). Load a file that this page has saved.`;
  }
  const { reviews, refusedNames } = content;
  const conflictCount = reviews.filter(([image, fields]) => {
    const state = store.getState(image);
    return state.isUnsaved && !isSameReview(image, state.fields, fields);
  }).length;
  if (conflictCount && !confirm(`Replace the unsaved decisions on ${formatCount(conflictCount, "image")}?`)) {
    return "Nothing was loaded.";
  }
  if (reviews.length) store.replace(reviews);
  store.markSaved(reviews.map(([image]) => image));
  const message = `Loaded the review of ${formatCount(reviews.length, "image")}.`;
  if (!refusedNames.length) return message;
  const names = refusedNames.slice(0, 5).join(", ") + (refusedNames.length > 5 ? ", …" : "");
  return `${message} Not loaded, because they were made for another image or run: ${names} (${refusedNames.length}).`;
}
