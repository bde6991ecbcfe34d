"""The mapping from pixel coordinates to millimeters in the plane of the surface."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from crackseg.errors import require
from crackseg.measure.geometry import Array

ScaleSource = Literal["given", "points", "corners", "marker", "georeferencing"]
MAX_DEPTH_RATIO = 4  # of a measurable point to the reference point


def validate_scale(mm_per_px: float | None) -> None:
    require(
        mm_per_px is None or 1e-6 <= mm_per_px <= 1e6,
        f"Expected 1e-6 <= mm_per_px <= 1e6, got mm_per_px={mm_per_px}.",
    )


def _compute_weights(homography: Array, points: Array) -> Array:
    """Return the homogeneous coordinate, which is inversely proportional to a point's depth."""
    return np.asarray(points @ homography[2, :2] + homography[2, 2])


def project_points(homography: Array, points: Array) -> Array:
    projected = points @ homography[:2, :2].T + homography[:2, 2]
    return np.asarray(projected / _compute_weights(homography, points)[..., None])


def compute_jacobians(homography: Array, points: Array) -> Array:
    """Return the derivative of a homography at each point, with shape (..., 2, 2)."""
    jacobians = (
        homography[:2, :2] - project_points(homography, points)[..., None] * homography[2, :2]
    )
    return np.asarray(jacobians / _compute_weights(homography, points)[..., None, None])


def _compute_area_scales(homography: Array, points: Array) -> Array:
    return np.asarray(abs(np.linalg.det(homography) / _compute_weights(homography, points) ** 3))


def _compute_width_scales(homography: Array, points: Array, tangents: Array) -> Array:
    """A strip's width is its area over its length, also where the mapping shears it."""
    mapped = compute_jacobians(homography, points) @ np.asarray(tangents, float)[..., None]
    length_scales = np.linalg.norm(mapped[..., 0], axis=-1)
    return np.asarray(_compute_area_scales(homography, points) / length_scales)


@dataclass(frozen=True, eq=False)
class Calibration:
    """A uniform scale, an affine mapping or a homography, with its error.

    Points and unit tangents have shape (..., 2), and the points must be measurable.
    Errors are relative half-widths of 90% intervals.

    Attributes:
        homography: Maps (x, y, 1) in pixels to the plane in millimeters, with shape (3, 3).
        mm_per_px: The nominal scale: the square root of a pixel's area at the marker, or at the
            center of whatever else gave the scale.
        source: What gave the scale.
        uniform_error: The error that is the same at every point.
        perturbations: `homography` displaced by each independent error of its fit.
    """

    homography: Array
    mm_per_px: float
    source: ScaleSource = "given"
    uniform_error: float = 0
    perturbations: tuple[Array, ...] = ()

    @classmethod
    def from_scale(cls, mm_per_px: float, source: ScaleSource = "given", error: float = 0) -> Self:
        validate_scale(mm_per_px)
        return cls(np.diag([mm_per_px, mm_per_px, 1.0]), mm_per_px, source, error)

    @classmethod
    def from_homography(
        cls,
        homography: Array,
        reference_point: Array,
        source: ScaleSource,
        uniform_error: float = 0,
        perturbations: Iterable[Array] = (),
    ) -> Self:
        """Normalize `homography` at `reference_point`, the pixel that has the nominal scale."""
        homography = homography / _compute_weights(homography, reference_point)
        validate_scale(scale := float(np.sqrt(_compute_area_scales(homography, reference_point))))
        return cls(homography, scale, source, uniform_error, tuple(perturbations))

    def is_measurable(self, points: Array) -> Array:
        """Return False beyond the horizon, and near it, where the scale diverges."""
        return _compute_weights(self.homography, points) >= 1 / MAX_DEPTH_RATIO

    def convert_to_mm(self, points: Array) -> Array:
        """Return the points' coordinates in the plane, whose origin and rotation are arbitrary."""
        return project_points(self.homography, points)

    def compute_area_scales(self, points: Array) -> Array:
        """Return the square millimeters per square pixel at each point."""
        return _compute_area_scales(self.homography, points)

    def compute_width_scales(self, points: Array, tangents: Array) -> Array:
        """Return the millimeters per pixel of a width that was measured normal to `tangents`."""
        return _compute_width_scales(self.homography, points, tangents)

    def compute_relative_errors(self, points: Array, tangents: Array) -> Array:
        """Return the error of `compute_width_scales`."""
        scales = self.compute_width_scales(points, tangents)
        variances = np.full(scales.shape, self.uniform_error**2, float)
        for homography in self.perturbations:
            variances += (_compute_width_scales(homography, points, tangents) / scales - 1) ** 2
        return np.asarray(np.sqrt(variances))
