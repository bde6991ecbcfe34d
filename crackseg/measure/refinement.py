"""Refinement of a predicted mask by its logits: hysteresis, bridges, and the removal of specks.

Every decision that needs the logits is recorded in the mask, so that measuring the saved mask
again gives the same cracks.
"""

import cv2
import numpy as np

from crackseg.io.images import Mask, RGBImage
from crackseg.measure.blas import limit_blas_threads
from crackseg.measure.bridges import find_bridges
from crackseg.measure.centerlines import Centerlines, extract_centerlines
from crackseg.measure.components import Components
from crackseg.measure.geometry import Array, expand_ranges, sample_nearest
from crackseg.measure.graph import label_nodes

# Logits are relative to the threshold's, for a model whose background is at least this far below
# it. They shrink for a less decisive model or a low threshold, so that weak pixels stay rare.
BACKGROUND_LOGIT, BRIDGE_LOGIT, WEAK_LOGIT, CONFIDENT_LOGIT = -7.0, -4.5, -2.0, 4.0
WEAK_KERNEL, HALO_KERNEL = np.ones((3, 3), np.uint8), np.ones((7, 7), np.uint8)
BACKGROUND_GRID = np.s_[::7, ::7]  # the pixels that estimate the background's logit
# Evidence is in pixels of confident centerline.
MIN_EVIDENCE_IN_IMAGE_SIDES, MIN_EVIDENCE_RANGE_PX = 0.055, (15, 75)
# This is added, so that a round spot is a speck. A wide gap can be short, so the width is capped.
MIN_EVIDENCE_IN_WIDTHS, MAX_SPECK_WIDTH_PX = 3.5, 50
MAX_EVIDENCE_IN_IMAGE_SIDES = 0.4  # so that a crack across a small image is no speck
# A slender line that is confident throughout is a crack in an image of any size.
MIN_LINE_CONFIDENCE, MIN_LINE_LENGTH_PX, MIN_LINE_LENGTH_IN_WIDTHS = 0.85, 40, 5
MIN_SPECK_SIZE_PX = 12  # smaller specks are not counted


def _apply_hysteresis(mask: Array, is_weak: Array) -> Mask:
    """Add the weak pixels to a 0/1 mask, except the halo that would only widen it."""
    # The closing joins the isolated pixels that a net gives where it is uncertain.
    is_weak = cv2.morphologyEx(is_weak, cv2.MORPH_CLOSE, WEAK_KERNEL)
    is_distant = np.greater(is_weak, cv2.dilate(mask, HALO_KERNEL)).view(np.uint8)
    is_added: Array = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, HALO_KERNEL)
    is_added |= cv2.dilate(is_distant, HALO_KERNEL)
    return np.asarray(mask | (is_weak & is_added)).view(np.bool_)


def _compute_evidence(centerlines: Centerlines, logits: Array, low: float, high: float) -> Array:
    """Return each centerline's length, with weights from 0 at logit `low` to 1 at `high`."""
    lengths = centerlines.polylines.lengths
    counts = (lengths // 2).astype(int) + 1
    indices, ranks = expand_ranges(counts)
    steps = (lengths / counts)[indices]
    points = centerlines.polylines.interpolate(indices, (ranks + 0.5) * steps)
    weights = np.interp(sample_nearest(logits, *points.T), (low, high), (0, 1))
    return np.bincount(indices, weights * steps)


def _select_cracks(
    components: Components, centerlines: Centerlines, groups: Array, evidence: Array
) -> Array:
    """Return whether each group of components is a crack. `groups` is indexed by label."""
    evidence = np.bincount(groups[centerlines.labels], evidence)
    lengths = np.bincount(groups[centerlines.labels], centerlines.polylines.lengths)
    widths = (np.bincount(groups, components.areas) / lengths.clip(1)).clip(max=MAX_SPECK_WIDTH_PX)
    # A spot at the image border may be the end of a crack that is mostly outside.
    boundary = components.boundary_indices
    is_on_border = components.compute_border_distances(components.unravel_indices(boundary)) < 1
    widths[groups[components.labels.take(boundary[is_on_border])]] /= 2
    side = np.sqrt(np.prod(components.image_size))
    base = np.clip(MIN_EVIDENCE_IN_IMAGE_SIDES * side, *MIN_EVIDENCE_RANGE_PX)
    cap = MAX_EVIDENCE_IN_IMAGE_SIDES * min(components.image_size)
    is_line = lengths >= np.maximum(MIN_LINE_LENGTH_PX, MIN_LINE_LENGTH_IN_WIDTHS * widths)
    is_line &= evidence >= MIN_LINE_CONFIDENCE * lengths
    return np.asarray(is_line | (evidence >= (base + MIN_EVIDENCE_IN_WIDTHS * widths).clip(0, cap)))


@limit_blas_threads()
def refine_mask(
    mask: Mask, logits: Array, photo: RGBImage | None = None, valid_mask: Mask | None = None
) -> Mask:
    """Return a predicted mask with its cracks completed and its specks erased.

    Args:
        mask: The pixels whose logit reaches the threshold, of shape (height, width).
        logits: The model's output, of the same shape.
        photo: The image, which can also support a bridge.
        valid_mask: False pixels are never crack.
    """
    mask = np.ascontiguousarray(mask if valid_mask is None else mask & valid_mask)
    if not mask.any():
        return mask
    # The threshold's logit lies between these two, and is 0 unless the user has changed it.
    threshold = min(logits[mask].min(), logits.max(where=~mask, initial=0))
    is_valid = True if valid_mask is None else valid_mask[BACKGROUND_GRID]
    background_logits = logits[BACKGROUND_GRID][~mask[BACKGROUND_GRID] & is_valid]
    background = np.median(background_logits) if len(background_logits) else -np.inf
    scale = np.clip((background - threshold) / BACKGROUND_LOGIT, 1e-3, 1)
    is_weak = logits >= np.float32(threshold + scale * WEAK_LOGIT)
    extended = _apply_hysteresis(mask.view(np.uint8), is_weak.view(np.uint8))
    components = Components(extended, valid_mask)
    centerlines = extract_centerlines(components)
    bridges = find_bridges(centerlines, photo, logits, threshold + scale * BRIDGE_LOGIT)
    bridged_labels = centerlines.labels[bridges.ends // 2]
    groups = label_nodes(bridged_labels, len(components.areas))
    evidence = _compute_evidence(
        centerlines, logits, threshold, threshold + scale * CONFIDENT_LOGIT
    )
    is_kept = _select_cracks(components, centerlines, groups, evidence)[groups]

    padded = np.zeros_like(components.raster)
    padded.put(components.indices, is_kept[components.labels.take(components.indices)])
    refined: Array = padded[1:-1, 1:-1] & extended
    for index in np.flatnonzero(is_kept[bridged_labels[:, 0]]):
        (start, stop), radius = bridges.points[index], bridges.radii[index]
        # Overlap both endpoints, so that rounding leaves no gap.
        overlaps = centerlines.polylines.interpolate_from_ends(
            bridges.ends[index], np.full(2, radius + 1)
        )
        vertices = np.rint([overlaps[0], start, stop, overlaps[1]]).astype(np.int32)
        cv2.polylines(refined, [vertices], False, 1, max(2, int(radius)))
    return refined.view(np.bool_) if valid_mask is None else refined.view(np.bool_) & valid_mask


def locate_specks(mask: Mask, refined_mask: Mask) -> Array:
    """Return the (N, 2) centers of the components of `mask` that `refined_mask` has lost."""
    is_erased = np.greater(mask, refined_mask, order="C").view(np.uint8)
    contours = cv2.findContours(is_erased, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    corners, sizes = np.hsplit(np.array([*map(cv2.boundingRect, contours)]).reshape(-1, 4), 2)
    return np.asarray((corners + (sizes - 1) / 2)[np.hypot(*sizes.T) >= MIN_SPECK_SIZE_PX])
