"""The results of measuring. An unresolved value is None, as are millimeters without a scale.

Coordinates are (x, y) in pixels, with the origin at the center of the top left pixel. `low` and
`high` are the ends of a 90% interval, which in millimeters includes the error of the scale.
"""

import math
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple

import numpy as np

from crackseg.measure.geometry import Array

Pattern = Literal["single", "branched", "network"]
Unit = Literal["mm", "px"]


class WidthProfile(NamedTuple):
    """The N samples along a segment, in one unit. Unresolved widths are NaN, and unbounded inf."""

    points_px: Array  # (N, 2)
    distances: Array  # along the centerline, from its first vertex
    lengths: Array  # of the part of the segment that is nearest to each sample
    widths: Array
    lower_bounds: Array
    upper_bounds: Array


@dataclass(frozen=True, kw_only=True)
class Measurements:
    """What is measured alike on a segment and on a crack."""

    length_px: float
    mean_width_px: float | None
    p95_width_px: float | None
    max_width_px: float | None
    width_bound_px: float | None  # the maximum's high, over unresolved samples too
    mask_width_px: float  # the mask's mean width, which usually exceeds the crack's
    area_px2: int
    mean_width_low_px: float | None
    mean_width_high_px: float | None
    p95_width_low_px: float | None
    p95_width_high_px: float | None
    max_width_low_px: float | None
    gap_length_px: float  # the part of the length that bridges gaps in the mask

    length_mm: float | None = None
    mean_width_mm: float | None = None
    p95_width_mm: float | None = None
    max_width_mm: float | None = None
    width_bound_mm: float | None = None
    mask_width_mm: float | None = None
    area_mm2: float | None = None
    mean_width_low_mm: float | None = None
    mean_width_high_mm: float | None = None
    p95_width_low_mm: float | None = None
    p95_width_high_mm: float | None = None
    max_width_low_mm: float | None = None
    gap_length_mm: float | None = None

    width_from: str  # "mask", "photo", or why the width is unresolved
    resolved_fraction: float  # of the length
    widest_at_px: tuple[float, float] | None
    direction_deg: float | None  # counterclockwise from the x axis, in [0, 180)
    confidence: float | None  # the model's mean probability along the centerline

    @property
    def unit(self) -> Unit:
        return "px" if self.length_mm is None else "mm"

    def get_size(self, name: str) -> float | None:
        """Return a size such as "max_width" in `unit`."""
        size: float | None = getattr(self, f"{name}_{self.unit}")
        return size

    def to_dict(self, include_centerline: bool = True) -> dict[str, Any]:
        """Return rounded, JSON-serializable values. Keys in millimeters require a scale."""
        return {
            item.name: round_value(getattr(self, item.name), "_mm" in item.name)
            for item in fields(self)
            if item.repr and (self.unit == "mm" or "_mm" not in item.name)
        }


def round_value(value: Any, is_mm: bool) -> Any:
    """Round floats to 0.001 px, or to six digits in millimeters, since scales differ widely."""
    if isinstance(value, tuple):
        return [round_value(item, is_mm) for item in value]
    if isinstance(value, float):
        return float(f"{value:.6g}") if is_mm else round(value, 3)
    return value


def _serialize_array(values: Array, decimals: int) -> list[Any]:
    return np.where(np.isfinite(values), values.round(decimals), None).tolist()  # type: ignore[no-any-return, call-overload]


@dataclass(frozen=True, kw_only=True)
class Segment(Measurements):
    """A part of a crack between two endpoints or junctions."""

    centreline_px: Array = field(repr=False, compare=False)  # (M, 2)
    profile: WidthProfile = field(repr=False, compare=False)  # in `unit`

    def to_dict(self, include_centerline: bool = True) -> dict[str, Any]:
        """With `include_centerline`, the result has the profile. Its crack has the centerline."""
        record, profile = super().to_dict(), self.profile
        if include_centerline:
            scale = (self.length_mm or self.length_px) / self.length_px
            decimals = 2 - math.floor(math.log10(scale) + 1e-6)
            names = "distance", "width", "width_low", "width_high"
            columns = zip(names, (profile.distances, *profile[3:]), strict=True)
            record["profile"] = {"point_px": profile.points_px.round(1).tolist()} | {
                f"{name}_{self.unit}": _serialize_array(values, decimals)
                for name, values in columns
            }
        return record


@dataclass(frozen=True, kw_only=True)
class Crack(Measurements):
    """A main line with its short branches, a network, or a component of a mask without an image."""

    branch_count: int
    pattern: Pattern
    segments: list[Segment] = field(repr=False, compare=False)  # longest first
    mm_per_px: float | None = field(default=None, repr=False)  # nominal

    @property
    def centreline_px(self) -> list[Array]:
        """The polyline of each segment."""
        return [segment.centreline_px for segment in self.segments]

    def to_dict(self, include_centerline: bool = True) -> dict[str, Any]:
        """With `include_centerline`, the result has the centerlines and the segments."""
        record = super().to_dict() | {"segment_count": len(self.segments)}
        if include_centerline:
            record["centreline_px"] = [line.round(2).tolist() for line in self.centreline_px]
            record["segments"] = [segment.to_dict() for segment in self.segments]
        return record


class CrackSchedule(NamedTuple):
    """The cracks of one image."""

    cracks: list[Crack]  # in descending order of maximum width, then of area
    omitted_count: int  # of cracks under the minimum length
    network_area_px2: float  # the sum of the convex hulls of all networks
    network_area_mm2: float | None

    @property
    def pattern(self) -> Pattern | None:
        """The most complex pattern of any crack."""
        patterns: tuple[Pattern, ...] = "network", "branched", "single"
        return next((p for p in patterns if any(c.pattern == p for c in self.cracks)), None)
