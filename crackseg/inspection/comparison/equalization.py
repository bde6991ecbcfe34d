"""Equalization of the sharpness and contrast of two registered images, by their common texture."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, product
from typing import NamedTuple

import cv2
import numpy as np
from scipy.fft import fftfreq, next_fast_len, rfft2, rfftfreq

from crackseg.inspection.comparison.registration import blur_image
from crackseg.io.images import Mask
from crackseg.measure.geometry import Array
from crackseg.system import get_image_thread_count

TILE_SIDE_PX, TILE_MARGIN_PX = 512, 48
BLACK_OFFSET = 2  # gray levels, which keep the noise of a logarithm finite
MIN_FREQUENCY, MAX_FREQUENCY, BIN_SIDE = 0.02, 0.2, 0.025  # in cycles per pixel
PRIOR_STDS = np.array([0.3, 3, 3, 1, 0.5])  # log gain, blur covariance in px², noise imbalance
COMMON_VARIANCE_PX2 = 0.4  # of the blur that both images receive
# Blur acts on some power of the gray levels, from below 1 to the 2.2 of linear light, and a higher
# one narrows a dark line. Each case assumes the end of that range that understates a widening.
BEFORE_BLUR_EXPONENT, AFTER_BLUR_EXPONENT = 0.85, 1.8
RIDGE_SIGMA_PX = 1.5


class EqualizedPair(NamedTuple):
    """Maps on the later image's grid.

    Attributes:
        before: The logarithm of the earlier image, which is as blurred as `after`.
        after: That of the later image.
        gain: The factor that gives `before` the contrast of `after`.
        gain_error: The standard error of its logarithm.
        blur: The sigma in pixels of the blur that the sharper image has received.
        similarity: The local agreement of the two textures, relative to what is typical nearby.
        added_ridges: The strength of dark lines that only `after` has, relative to the noise.
    """

    before: Array
    after: Array
    gain: Array
    gain_error: Array
    blur: Array
    similarity: Array
    added_ridges: Array


def _compute_quadratic_terms(x: Array, y: Array) -> Array:
    """Return the coefficients of a covariance's xx, yy and xy in its Gaussian's log spectrum."""
    return -2 * np.pi**2 * np.stack(np.broadcast_arrays(x**2, y**2, 2 * x * y), axis=-1)


def _fit_transfer(before: Array, after: Array) -> tuple[float, float, Array]:
    """Fit `after = gain * blur(before)` to the spectra, weighted by their coherence.

    Returns:
        The gain, the standard error of its logarithm, and the blur's covariance (2, 2), which is
        negative along a direction in which `before` is more blurred.
    """
    shape = [next_fast_len(side, real=True) for side in after.shape]
    y, x = fftfreq(shape[0])[:, None], rfftfreq(shape[1])
    is_used = ((squares := x**2 + y**2) < MAX_FREQUENCY**2) & (squares > MIN_FREQUENCY**2)
    y, x = np.broadcast_arrays(y, x)
    x, y, first, second = (a[is_used] for a in (x, y, rfft2(before, shape), rfft2(after, shape)))
    bins = np.unique(
        np.floor(x / BIN_SIDE) + np.floor(y / BIN_SIDE) / BIN_SIDE, return_inverse=True
    )[1]
    powers = [np.bincount(bins, np.abs(spectrum) ** 2) + 1e-9 for spectrum in (first, second)]
    cross_powers = np.bincount(bins, (first * second.conj()).real).clip(0)
    coherences = cross_powers**2 / (powers[0] * powers[1])
    terms = [np.bincount(bins, t) / np.bincount(bins) for t in _compute_quadratic_terms(x, y).T]
    # Noise raises a bin's log ratio by `biases` if all of it is in `after`, or lowers it as much.
    biases = -0.5 * np.log(coherences + 1e-6)
    design = np.column_stack([np.ones(len(coherences)), *terms, biases])
    weights = 1 / (0.04**2 + (0.4 * biases) ** 2)
    covariance = np.linalg.inv(design.T * weights @ design + np.diag(PRIOR_STDS**-2))
    log_ratios = 0.5 * np.log(powers[1] / powers[0])
    log_gain, xx, yy, xy, _ = covariance @ design.T @ (weights * log_ratios)
    return np.exp(log_gain), np.sqrt(covariance[0, 0]), np.array([[xx, xy], [xy, yy]])


def _blur_levels(levels: Array, covariance: Array, exponent: float) -> Array:
    """Blur a logarithmic image in the domain of its gray levels to the power `exponent`."""
    covariance = covariance + COMMON_VARIANCE_PX2 * np.eye(2)
    radius = int(3.5 * np.sqrt(covariance.diagonal().max()) + 0.5)
    offsets = np.mgrid[-radius : radius + 1, -radius : radius + 1].T
    kernel = np.exp(-0.5 * np.vecdot(offsets @ np.linalg.inv(covariance), offsets))
    blurred = cv2.filter2D(np.exp(exponent * levels), -1, kernel / kernel.sum())
    return np.asarray(np.log(blurred) / exponent)


def _compute_ridges(levels: Array) -> Array:
    """Return the strength of dark lines: the Hessian's larger eigenvalue."""
    smoothed = blur_image(levels, RIDGE_SIGMA_PX)
    xx, yy, xy = (cv2.Sobel(smoothed, -1, *orders) for orders in ((2, 0), (0, 2), (1, 1)))
    return np.asarray(((xx + yy) / 2 + cv2.magnitude((xx - yy) / 2, xy)).clip(0))


def _equalize_tile(before: Array, after: Array, is_texture: Mask) -> list[Array | float]:
    weights = is_texture.astype(np.float32)
    taper = (2 * cv2.blur(weights, (7, 7), borderType=cv2.BORDER_CONSTANT) - 1).clip(0) * weights

    totals = {side: cv2.blur(weights, (side, side)) + 1e-6 for side in (11, 15)}

    def extract_detail(levels: Array, side: int) -> Array:
        means = cv2.blur(levels * weights, (side, side)) / totals[side]
        return np.asarray((levels - means) * taper)

    images = [np.log(image + np.float32(BLACK_OFFSET)) for image in (before, after)]
    details = [extract_detail(image, 15) for image in images]
    # What only one image shows, such as the edge of a shadow, is left out of the fit.
    ratios = np.subtract(*(np.log(cv2.blur(d**2, (15, 15)).clip(1e-7)) for d in details))
    ratios -= np.median(ratios[is_texture][::7])
    inliers = cv2.blur(np.float32(np.abs(ratios) < 1), (9, 9)) ** 2
    gain, gain_error, covariance = _fit_transfer(*(detail * inliers**2 for detail in details))
    variances, axes = np.linalg.eigh(covariance)
    exponent = BEFORE_BLUR_EXPONENT if variances.sum() > 0 else AFTER_BLUR_EXPONENT
    before, after = (
        _blur_levels(image, axes * (sign * variances).clip(0, 25) @ axes.T, exponent)
        for image, sign in zip(images, (1, -1), strict=True)
    )
    first, second = (blur_image(extract_detail(i, 11), 1) for i in (before * float(gain), after))
    energies = cv2.blur(first**2 + second**2, (7, 7)) + 1e-7
    similarity = 2 * cv2.blur(first * second, (7, 7)) / energies
    typical = np.percentile(similarity[is_texture][::7], 60)
    similarity = np.where(taper > 0.3, similarity / max(float(typical), 0.3), np.nan)
    ridges = _compute_ridges(after - before * float(gain))
    ridges *= (_compute_ridges(after) > ridges / 2) / (
        np.percentile(ridges[is_texture][::7], 75) + 1e-3
    )
    return [before, after, gain, gain_error, np.sqrt(np.abs(variances).max()), similarity, ridges]


def equalize_images(before: Array, after: Array, is_texture: Mask, points: Array) -> EqualizedPair:
    """Equalize two uint8 gray images tile by tile, since focus and perspective vary across them.

    Args:
        before: The earlier image, on the grid of `after`.
        after: The later image.
        is_texture: True where both images are valid and no crack is, since a crack may change.
        points: Only the tiles near these points (N, 2) are processed. The others stay 0.
    """
    pair = EqualizedPair(*np.zeros((7, *after.shape), np.float32))
    edges = [np.linspace(0, n, max(1, round(n / TILE_SIDE_PX)) + 1, dtype=int) for n in after.shape]

    def fill_tile(rows: tuple[int, int], columns: tuple[int, int]) -> None:
        (top, bottom), (left, right) = rows, columns
        distances = np.maximum((left, top) - points, points - (right, bottom)).max(axis=1)
        if (distances < 2 * TILE_MARGIN_PX).any() and is_texture[top:bottom, left:right].any():
            y, x = max(0, top - TILE_MARGIN_PX), max(0, left - TILE_MARGIN_PX)
            window = np.s_[y : bottom + TILE_MARGIN_PX, x : right + TILE_MARGIN_PX]
            results = _equalize_tile(before[window], after[window], is_texture[window])
            for target, result in zip(pair, results, strict=True):
                result = np.broadcast_to(result, after[window].shape)
                target[top:bottom, left:right] = result[top - y : bottom - y, left - x : right - x]

    with ThreadPoolExecutor(get_image_thread_count()) as pool:
        list(pool.map(lambda tile: fill_tile(*tile), product(*map(pairwise, edges))))
    return pair
