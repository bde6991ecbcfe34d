"""The size of an orthomosaic's pixels on the ground."""

import numpy as np
from rasterio import warp
from rasterio._err import CPLE_BaseError  # what warp.transform raises; it has no public name
from rasterio.errors import CRSError

from crackseg.errors import InputError, require
from crackseg.io.geotiff import Georeference
from crackseg.measure.calibration import Calibration
from crackseg.measure.geometry import Array

GEOCENTRIC_CRS = "EPSG:4978"
STEP_PX = 100  # of the finite differences
MAX_GRID_DISTORTION = 0.005  # up to which map distances are used, as surveyors do in UTM


def _compute_affine(steps_mm: Array) -> Array:
    """Return the 2x2 matrix that has the metric of a pixel's two edges, and keeps the x axis."""
    return np.asarray(np.linalg.cholesky(steps_mm @ steps_mm.T).T)


def _compute_ground_affine(georeference: Georeference, point: Array) -> Array:
    pixels = point + np.array([(0, 0), (STEP_PX, 0), (0, STEP_PX)])
    xs, ys = georeference.transform @ tuple(pixels.T)
    meters = np.transpose(warp.transform(georeference.crs, GEOCENTRIC_CRS, xs, ys, np.zeros(3)))
    require(bool(np.isfinite(meters).all()), "its coordinates are outside its CRS")
    return _compute_affine(1000 * (meters[1:] - meters[0]) / STEP_PX)


def _compute_distortion(affine: Array, reference: Array) -> float:
    """Return the largest relative difference between the two in any direction."""
    return float(np.abs(np.linalg.svdvals(affine @ np.linalg.inv(reference)) - 1).max())


def calibrate_from_georeference(georeference: Georeference) -> Calibration:
    """Return the scale at the center. Its error is the projection's variation over the mosaic.

    Raises:
        InputError: The CRS gives no ground units. The message is a clause that names the cause.
    """
    size, transform, crs = georeference
    require(bool(crs), "it has no CRS")
    fractions = np.array([(0.5, 0.5), (0, 0), (1, 0), (0, 1), (1, 1)])
    try:
        unit_name, meters_per_unit = crs.units_factor
        require(unit_name != "unknown", "its CRS has no unit")
        grid = _compute_affine(1000 * meters_per_unit * np.array(transform.column_vectors[:2]))
        affines = [grid]
        if crs.is_geographic or crs.is_projected:  # and not the local CRS of a facade
            affines = [_compute_ground_affine(georeference, point) for point in fractions * size]
    except (CPLE_BaseError, CRSError, np.linalg.LinAlgError) as error:
        raise InputError(f"its georeferencing is invalid ({error})") from error
    homography = np.eye(3)
    is_true_to_scale = _compute_distortion(grid, affines[0]) <= MAX_GRID_DISTORTION
    homography[:2, :2] = grid if is_true_to_scale else affines[0]
    variation = max(_compute_distortion(affine, homography[:2, :2]) for affine in affines)
    return Calibration.from_homography(homography, np.zeros(2), "georeferencing", variation)
