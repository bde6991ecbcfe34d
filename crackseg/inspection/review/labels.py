"""The effect of a review on a mask, as one `ReviewLabel` for each pixel."""

from collections.abc import Mapping

import cv2
import numpy as np
from numpy.typing import NDArray

from crackseg.data.annotations.review_labels import ReviewLabel
from crackseg.inspection.review.ownership import CenterlineIndex
from crackseg.inspection.review.schema import ImageReview
from crackseg.io.images import Mask
from crackseg.measure import Crack
from crackseg.measure.geometry import Array

SUBPIXEL_BITS = 4
# Until the whole image is reviewed, the background is known only this near to a decided crack,
DECIDED_MARGIN_PX = 32
# and not this near to an undecided one.
UNDECIDED_MARGIN_PX = 4


def _draw_squares(points: Array, shape: tuple[int, ...], radius: int) -> Mask:
    canvas = np.zeros(shape, np.uint8)
    canvas[*points.T[::-1]] = 1
    return np.asarray(cv2.dilate(canvas, np.ones((2 * radius + 1,) * 2, np.uint8)) > 0)


class ReviewLabeler:
    """Labels an image's mask, or each window of a mosaic's, given the cracks before the review."""

    def __init__(self, review: ImageReview, cracks: Mapping[int, Crack]) -> None:
        self._review, self._all = review, CenterlineIndex.from_cracks(cracks)
        self._rejected_numbers = review.select_numbers("rejected")
        kept = {n: crack for n, crack in cracks.items() if n not in self._rejected_numbers}
        self._kept = CenterlineIndex.from_cracks(kept)
        widths = [segment.mask_width_px for crack in kept.values() for segment in crack.segments]
        self._kept_radii = np.array(widths)[self._kept.line_indices] / 2

    def _is_on_kept_crack(self, points: Array) -> Array:
        """At a junction, the nearest centerline alone would cut a notch into the kept crack."""
        max_radius = self._kept_radii.max(initial=0)
        distances, indices = self._kept.tree.query(points, distance_upper_bound=max_radius)
        return np.asarray(distances <= np.append(self._kept_radii, 0)[indices])

    def _draw_regions(self, shape: tuple[int, ...], origin: tuple[int, int]) -> Mask:
        canvas = np.zeros(shape, np.uint8)
        for region in self._review.excluded_regions:  # together, their overlaps would stay empty
            vertices = np.rint(np.subtract(region, origin) * 2**SUBPIXEL_BITS).astype(np.int32)
            cv2.fillPoly(canvas, [vertices], 1, shift=SUBPIXEL_BITS)
        return canvas.view(np.bool_)

    def label_pixels(
        self,
        mask: Mask,
        valid_mask: Mask | None,
        is_predicted: bool,
        origin: tuple[int, int] = (0, 0),
    ) -> tuple[NDArray[np.uint8], Mask]:
        """Return the labels, and `mask` without its rejected and excluded pixels.

        Args:
            mask: The mask that was measured.
            valid_mask: False pixels are ignored.
            is_predicted: False if a person has drawn or corrected it, and so has checked it all.
            origin: The x and y of its top left pixel in the image.
        """
        points, numbers = self._all.assign_pixels(mask, origin)
        labels = mask * np.uint8(ReviewLabel.CRACK)
        if is_predicted and not self._review.reviewed:
            decided_numbers = self._rejected_numbers | self._review.select_numbers("accepted")
            is_decided = np.isin(numbers, [*decided_numbers])
            is_known = _draw_squares(points[is_decided], mask.shape, DECIDED_MARGIN_PX)
            is_known &= ~_draw_squares(points[~is_decided], mask.shape, UNDECIDED_MARGIN_PX)
            labels[~is_known] = ReviewLabel.IGNORED
        if valid_mask is not None:
            labels[~valid_mask] = ReviewLabel.IGNORED
        rejected = points[np.isin(numbers, [*self._rejected_numbers])]
        rejected = rejected[~self._is_on_kept_crack(rejected + origin)]
        labels[*rejected.T[::-1]] = ReviewLabel.REJECTED
        is_excluded = self._draw_regions(mask.shape, origin)
        labels[is_excluded] = np.where(mask[is_excluded], ReviewLabel.EXCLUDED, ReviewLabel.IGNORED)
        remainder = mask & ~is_excluded
        remainder[*rejected.T[::-1]] = False
        return labels, remainder
