"""The status and the sizes of each crack's change, from the two registered images."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from crackseg.inspection.comparison.candidates import sample_cracks
from crackseg.inspection.comparison.growth import (
    compute_least_length,
    find_new_sections,
    is_line_in_before,
    measure_widening,
)
from crackseg.inspection.comparison.identity import Lineage, compute_tolerance
from crackseg.inspection.comparison.results import CrackChange, Status
from crackseg.inspection.comparison.sections import SPACING_PX
from crackseg.inspection.review.ownership import NO_CRACK, CenterlineIndex
from crackseg.io.images import Mask, get_size
from crackseg.measure import Calibration, Crack
from crackseg.measure.geometry import Array, compute_norms, sample_nearest

MIN_COMPARED_FRACTION = 0.25
MAX_OLD_FRACTION = 0.3  # of the new length, for a crack to count as new and not as longer


def _split_polylines(points: Array) -> list[Array]:
    breaks = np.flatnonzero(compute_norms(np.diff(points, axis=0)) > 3 * SPACING_PX) + 1
    return np.split(points, breaks) if len(points) else []


def _compute_scales(calibration: Calibration, sections: Array) -> tuple[float, float]:
    """Return the mean millimeters per pixel along the sections' centerline, and across it."""
    across = calibration.compute_width_scales(sections["point"], sections["tangent"])
    along = calibration.compute_area_scales(sections["point"]) / across
    return float(along.mean()), float(across.mean())


def _assess_crack(
    change: CrackChange,
    sections: Array,
    extensions: Array,
    earlier_points: KDTree,
    earlier_length: float | None,
    calibration: Calibration | None,
) -> CrackChange:
    """Fill in `change`. `earlier_length` is None if the earlier survey did not find the crack."""
    lines = np.concatenate([sections, extensions])
    is_new = find_new_sections(lines, len(sections), earlier_points)
    added, others = lines[is_new], sections[~is_new[: len(sections)]]
    # Where the model missed a crack, only the earlier image can show that it was there.
    old = others[others["is_visible"] & (is_line_in_before(others) | (earlier_length is not None))]
    total_count = max(len(others), (earlier_length or 0) / SPACING_PX) + len(added)
    fraction = float((len(old) + len(added)) / max(total_count, 1))

    length, widening = float(SPACING_PX * len(added)), measure_widening(old)
    is_wider = widening is not None and widening.significance >= 1
    if not (length or is_wider or fraction >= MIN_COMPARED_FRACTION):
        return replace(change, compared_fraction=fraction, cause="out of view or not discernible")
    reference = added if length else old
    least_length = compute_least_length(reference)
    least_length = min(least_length, length or np.inf)
    sizes = {"length_change": length, "least_length_change": least_length}
    status: Status = "longer" if length else "unchanged"
    if earlier_length is None and len(old) < MAX_OLD_FRACTION * len(added):
        status, widening, is_wider = "new", None, False
    if widening:
        sizes |= {"width_change": widening.change, "least_width_change": widening.least_change}
        if is_wider and widening.significance > length / least_length:
            status = "wider"
    values = {f"{name}_px": size for name, size in sizes.items()}
    if calibration:
        along = _compute_scales(calibration, reference)[0]
        across = _compute_scales(calibration, widening.sections if widening else reference)[1]
        values |= {
            f"{n}_mm": size * (along if "length" in n else across) for n, size in sizes.items()
        }
    return replace(
        change,
        **values,  # type: ignore[arg-type]
        status=status,
        compared_fraction=fraction,
        new_px=_split_polylines(added["point"]),
        wider_px=_split_polylines(widening.sections["point"]) if widening and is_wider else [],
    )


def iterate_changes(
    images: tuple[Array, Array],
    overlap: Mask,
    cracks: Mapping[int, Crack],
    earlier: Mapping[int, Sequence[Array]],
    lineage: Lineage,
    calibration: Calibration | None,
) -> Iterator[CrackChange]:
    """Yield the change of each later crack, and of each earlier one that has merged into it.

    Args:
        images: The earlier and the later gray image, on the latter's grid.
        overlap: True where both are valid.
        cracks: The later cracks, by their numbers from `lineage`.
        earlier: The earlier centerlines in the later image's coordinates, by number.
        lineage: From `match_cracks`.
        calibration: The later image's scale.
    """
    lengths = {
        number: sum(compute_norms(np.diff(line, axis=0)).sum() for line in lines)
        for number, lines in earlier.items()
    }
    tree = CenterlineIndex(earlier).tree
    samples = sample_cracks(*images, overlap, [*cracks.values()]) if cracks else []
    for (number, crack), (sections, extensions) in zip(cracks.items(), samples, strict=True):
        merged = {
            n: earlier[n] for n, successor in lineage.merged_into.items() if successor == number
        }
        owners = CenterlineIndex(merged).find_numbers(sections["point"], compute_tolerance(crack))
        for part, lines in merged.items():
            change = CrackChange(number=part, merged_into=number, centreline_px=[*lines])
            own = sections[owners == part]
            yield _assess_crack(change, own, extensions[:0], tree, lengths[part], calibration)
        origin = lineage.split_from.get(number)
        change = CrackChange(number=number, split_from=origin, centreline_px=crack.centreline_px)
        # After a split or a merge, the earlier length is not that of these sections.
        is_regrouped = origin or merged or number in lineage.split_from.values()
        length = 0 if is_regrouped else lengths.get(number)
        yield _assess_crack(
            change, sections[owners == NO_CRACK], extensions, tree, length, calibration
        )


def describe_absent_crack(number: int, lines: Sequence[Array], overlap: Mask) -> CrackChange:
    """Return the row of an earlier crack that no later one holds."""
    points = CenterlineIndex({number: lines}).points
    is_in_view = ((points >= 0) & (points < get_size(overlap))).all(axis=1)
    is_in_view &= sample_nearest(overlap, *points.T)
    cause = "not found again" if 2 * is_in_view.sum() > len(points) else "out of view"
    return CrackChange(number=number, cause=cause, centreline_px=[*lines])
