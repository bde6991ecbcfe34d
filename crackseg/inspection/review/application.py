"""The effect of a review on an image's cracks. It needs no raster, and changes no other crack."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from crackseg.inspection.results import ImageResult
from crackseg.inspection.review.ownership import NO_CRACK, CenterlineIndex
from crackseg.inspection.review.schema import Polygon
from crackseg.measure import Trace, assemble_cracks
from crackseg.measure.geometry import Array

MAX_CELL_DISTANCE_PX = 1  # from its own crack's centerline; other cells are of omitted cracks


def _is_inside(points: Array, regions: Iterable[Polygon]) -> Array:
    is_inside = np.zeros(len(points), bool)
    for region in regions:
        polygon = np.array(region, np.float32)
        is_in_box = ((polygon.min(axis=0) <= points) & (points <= polygon.max(axis=0))).all(axis=1)
        for index in np.flatnonzero(is_in_box & ~is_inside):
            is_inside[index] = cv2.pointPolygonTest(polygon, points[index].tolist(), False) >= 0
    return is_inside


class _Cells:
    """The cells of all traces, each with the number of its crack."""

    def __init__(self, traces: Sequence[Trace], result: ImageResult) -> None:
        self._cells = np.concatenate(traces)
        self._trace_indices = np.repeat(np.arange(len(traces)), [*map(len, traces)])
        self.points = self._cells["vertices"][:, 1]
        index = CenterlineIndex.from_cracks(result.numbered_cracks)
        self.numbers = index.find_numbers(self.points, MAX_CELL_DISTANCE_PX)

    def select_traces(self, is_selected: Array) -> list[Trace]:
        """Return the runs of consecutive selected cells."""
        indices = np.flatnonzero(is_selected)
        is_break = (np.diff(indices) > 1) | (np.diff(self._trace_indices[indices]) > 0)
        return np.split(self._cells[indices], np.flatnonzero(is_break) + 1) if len(indices) else []


def apply_review(
    result: ImageResult, traces: Sequence[Trace], min_length_px: float, min_length_mm: float
) -> ImageResult:
    """Set the rejected cracks aside, and measure the others outside the excluded regions."""
    review, original = result.review, result.numbered_cracks
    if not (review and original):
        return result
    rejected_numbers = review.select_numbers("rejected") & original.keys()
    kept = {number: crack for number, crack in original.items() if number not in rejected_numbers}
    cells = _Cells(traces, result)
    is_excluded = _is_inside(cells.points, review.excluded_regions)
    clipped_numbers = set(cells.numbers[is_excluded].tolist()) - rejected_numbers - {NO_CRACK}
    excluded = {}
    for number in sorted(clipped_numbers):
        remainder = cells.select_traces((cells.numbers == number) & ~is_excluded)
        arguments = remainder, result.calibration, min_length_px, min_length_mm
        if clipped := assemble_cracks(*arguments, merge_all=True).cracks:
            kept[number] = clipped[0]
        else:
            excluded[number] = kept.pop(number)

    schedule = result.schedule
    if any(original[number].pattern == "network" for number in rejected_numbers | clipped_numbers):
        remainder = cells.select_traces(np.isin(cells.numbers, [*kept]) & ~is_excluded)
        networks = assemble_cracks(remainder, result.calibration)  # only for their areas
        schedule = networks._replace(omitted_count=schedule.omitted_count)
    numbers = sorted(kept, key=lambda number: -(kept[number].get_size("max_width") or 0))
    return replace(
        result,
        schedule=schedule._replace(cracks=[kept[number] for number in numbers]),
        numbers=numbers,
        rejected_cracks={number: original[number] for number in sorted(rejected_numbers)},
        excluded_cracks=excluded,
    )
