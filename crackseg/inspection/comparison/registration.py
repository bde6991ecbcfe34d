"""Registration of two images of one surface: a homography, and a smooth flow that corrects it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import fftfreq, rfft2, rfftfreq
from scipy.ndimage import map_coordinates

from crackseg.errors import require
from crackseg.io.images import Mask, Size, get_size
from crackseg.measure.calibration import compute_jacobians, project_points
from crackseg.measure.geometry import Array

FEATURE_SIDE_PX, FLOW_SIDE_PX = 1024, 1200  # larger images are reduced to these
MAX_FEATURE_COUNT, MAX_DISTANCE_RATIO, MIN_INLIER_COUNT = 2000, 0.9, 8
MAX_SCALE_RATIO, MAX_SIDE_PX = 4, 32766  # the latter is the limit of cv2.remap
# The flow is too smooth to follow the opening of a crack, so it cannot cancel a change.
FLOW_SIGMA_PX, FLOW_STEP_PX = 36, 4
PATCH_SIDE_PX, MAX_PATCH_COUNT, MIN_COHERENCE, MIN_COHERENCE_MARGIN = 64, 40, 0.35, 0.15
MIN_MATCHED_FRACTION, MIN_MATCHED_COUNT = 0.35, 3


def blur_image(image: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), sigma) if sigma > 0 else image


def _reduce_image(image: Array, max_side: float) -> tuple[Array, Array]:
    """Return the reduced image, and the homography from the coordinates of `image` to its own."""
    size = np.array(get_size(image))
    reduced_size = np.rint(size * min(1, max_side / size.max())).clip(1).astype(int)
    x, y = reduced_size / size
    scaling = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
    return cv2.resize(image, reduced_size.tolist(), interpolation=cv2.INTER_AREA), scaling


def _extract_texture(gray: Array, sigma: float = 1) -> Array:
    """Return a band of the image with unit local variance, which is invariant to the lighting."""
    smoothed = blur_image(gray.astype(np.float32), sigma)
    band = smoothed - blur_image(smoothed, 3 * sigma)
    return np.asarray(band / np.sqrt(blur_image(band**2, 4 * sigma) + 0.1))


def _quantize_texture(texture: Array) -> Array:
    return np.asarray((128 + 45 * texture).clip(0, 255), np.uint8)


def _correlate_locally(first: Array, second: Array, side: int) -> Array:
    product, *squares = (
        cv2.blur(a * b, (side, side)) for a, b in ((first, second), (first,) * 2, (second,) * 2)
    )
    return np.asarray(product / np.sqrt(np.abs(squares[0] * squares[1]) + 1e-4))


def _detect_features(gray: Array, valid_mask: Mask) -> tuple[Array, Array]:
    reduced, scaling = _reduce_image(gray, FEATURE_SIDE_PX)
    levels = np.log(reduced + np.float32(8))
    contrast = levels - cv2.blur(levels, (41, 41))
    contrast /= cv2.blur(np.abs(contrast), (41, 41)) + 0.005
    detector = cv2.SIFT.create(MAX_FEATURE_COUNT, enable_precise_upscale=True)
    mask = _reduce_image(valid_mask.view(np.uint8), FEATURE_SIDE_PX)[0]
    keypoints, descriptors = detector.detectAndCompute(_quantize_texture(0.7 * contrast), mask)
    require(len(keypoints) >= MIN_INLIER_COUNT, "one of the images shows no texture")
    points = np.array([keypoint.pt for keypoint in keypoints])
    descriptors = np.sqrt(descriptors / descriptors.sum(axis=1, keepdims=True).clip(1))  # RootSIFT
    return project_points(np.linalg.inv(scaling), points), descriptors


@dataclass(frozen=True, eq=False)
class Registration:
    """The mapping between the pixel coordinates of the later and the earlier image.

    Attributes:
        homography: From the later image to the earlier one.
        size: The width and height of the later image.
        scale: The pixels of the earlier image per pixel of the later one, amid their overlap.
        flow: A grid (rows, columns, 2) over the later image, of the displacements that are added
            to its coordinates before `homography` is applied.
    """

    homography: Array
    size: Size
    scale: float
    flow: Array

    def _map_to_after(self, points: Array) -> Array:
        targets = mapped = project_points(np.linalg.inv(self.homography), points)
        for _ in range(3):
            x, y = ((mapped + 0.5) / self.size * get_size(self.flow) - 0.5).T
            flow = [map_coordinates(f, (y, x), order=1, mode="nearest") for f in self.flow.T.mT]
            mapped = targets - np.transpose(flow)
        return mapped

    def map_lines(self, lines: Iterable[Array]) -> list[Array]:
        """Map polylines of the earlier image, without their vertices near the later horizon."""
        inverse = np.linalg.inv(self.homography)  # its weight is 1 amid the overlap
        kept = (line[line @ inverse[2, :2] + inverse[2, 2] > 0.1] for line in lines)
        return [self._map_to_after(line) for line in kept if len(line) > 1]

    def _compute_map(self, size: Size) -> Array:
        """Return the earlier image's coordinates for the later image's pixels, at any `size`."""
        points: Array = cv2.resize(self.flow, size)
        x, y = ((np.arange(n) + 0.5) * m / n - 0.5 for n, m in zip(size, self.size, strict=True))
        points[..., 0] += x.astype(np.float32)
        points[..., 1] += y.astype(np.float32)[:, None]
        return cv2.perspectiveTransform(points, self.homography)

    def warp_before(self, image: Array, valid_mask: Mask, size: Size) -> tuple[Array, Mask]:
        """Resample the earlier image on the later one's grid at `size`, and return the overlap."""
        ratio = self.scale * self.size[0] / size[0]
        points = self._compute_map(size)
        overlap = cv2.remap(valid_mask.view(np.uint8), points, None, cv2.INTER_NEAREST).view(bool)
        if ratio > 1.2:  # prevents aliasing
            image, scaling = _reduce_image(image, 1.2 * max(get_size(image)) / ratio)
            points = cv2.transform(points, scaling[:2])
        warped = cv2.remap(image, points, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        return warped, overlap


def _fit_homography(before: Array, after: Array, masks: tuple[Mask, Mask]) -> Registration:
    before_points, before_descriptors = _detect_features(before, masks[0])
    after_points, after_descriptors = _detect_features(after, masks[1])
    # The ratio test drops the features of a repeating pattern, which have several equal matches.
    distances = 1 - after_descriptors @ before_descriptors.T  # half of their squares
    best, second = np.partition(distances, 1)[:, :2].T
    indices = np.flatnonzero(best < MAX_DISTANCE_RATIO**2 * second)
    matches = dict(zip(distances[indices].argmin(axis=1), indices, strict=True))
    require(len(matches) >= MIN_INLIER_COUNT, "too few features match")
    sources, targets = after_points[[*matches.values()]], before_points[[*matches]]
    tolerance = max(3, max(before.shape) / 200)
    homography, is_inlier = cv2.findHomography(
        sources, targets, cv2.USAC_MAGSAC, tolerance, maxIters=20000
    )
    require(
        homography is not None and int(is_inlier.sum()) >= MIN_INLIER_COUNT,
        "too few features match",
    )
    center = sources[is_inlier.ravel() > 0].mean(axis=0)
    homography /= homography[2] @ (*center, 1)
    area_ratio = np.linalg.det(compute_jacobians(homography, center))
    require(
        MAX_SCALE_RATIO**-2 < area_ratio < MAX_SCALE_RATIO**2,
        f"the best match is mirrored, or over {MAX_SCALE_RATIO} times as large or as small",
    )
    flow = np.zeros((1, 1, 2), np.float32)
    return Registration(homography, get_size(after), float(np.sqrt(area_ratio)), flow)


def _estimate_flow(before: Array, overlap: Mask, after: Array, sigma: float) -> Array:
    """Return the smoothed optical flow between two textures, on a grid of FLOW_STEP_PX."""
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    estimator.setFinestScale(1)
    estimator.setPatchSize(12)
    estimator.setPatchStride(6)
    estimator.setVariationalRefinementIterations(0)
    flow = estimator.calc(_quantize_texture(after), _quantize_texture(before), None)  # type: ignore[call-overload]
    warped = cv2.remap(before, flow, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP)
    weights = np.square((_correlate_locally(warped, after, 15) - 0.4).clip(0) * overlap)[..., None]
    sums = _reduce_image(np.dstack([flow * weights, weights]), max(after.shape) / FLOW_STEP_PX)[0]
    sums = blur_image(sums, sigma / FLOW_STEP_PX)
    return np.asarray(sums[..., :2] / (sums[..., 2:] + 0.002))


def _compute_coherence(first: Array, second: Array) -> float:
    """Return the mean cosine of two patches' phase differences, which no strong edge dominates."""
    side = len(first)
    spectra = rfft2(np.array([first, second]) * np.outer(*[np.hanning(side)] * 2))
    frequencies = np.hypot(fftfreq(side)[:, None], rfftfreq(side))
    products = (spectra[0] * spectra[1].conj())[(frequencies > 0.04) & (frequencies < 0.22)]
    return float(np.mean(products.real / (np.abs(products) + 1e-3)))


def _is_patch_matched(before: Array, after: Array, top: int, left: int) -> bool:
    """A patch must agree better than with any nearby one, as mortar joints alone do not."""
    side = PATCH_SIDE_PX
    patch = after[top : top + side, left : left + side]
    y, x = min(top, 2 * side), min(left, 2 * side)
    region = before[top - y : top + 3 * side, left - x : left + 3 * side]
    scores = cv2.matchTemplate(region, patch, cv2.TM_CCORR)
    cv2.circle(scores, (x, y), side // 8, -np.inf, cv2.FILLED)
    own, runner_up = (
        _compute_coherence(patch, region[row : row + side, column : column + side])
        for column, row in ((x, y), cv2.minMaxLoc(scores)[3])
    )
    return own > max(MIN_COHERENCE, runner_up + MIN_COHERENCE_MARGIN)


def _verify_textures(before: Array, overlap: Mask, after: Array) -> None:
    side, step = PATCH_SIDE_PX, PATCH_SIDE_PX // 2
    padded = np.pad(overlap, (0, side))
    corners = np.argwhere(
        sliding_window_view(padded, (side, side))[::step, ::step].all(axis=(2, 3))
    )
    corners = np.random.default_rng(0).permutation(step * corners)[:MAX_PATCH_COUNT]
    count = sum(_is_patch_matched(before, after, *corner) for corner in corners.tolist())
    require(
        count >= max(MIN_MATCHED_COUNT, MIN_MATCHED_FRACTION * len(corners)),
        "their textures do not agree",
    )


def _refine_registration(
    registration: Registration, before: Array, after: Array, masks: tuple[Mask, Mask]
) -> Registration:
    """Add the flow, and verify the result on the texture."""
    max_side = min(FLOW_SIDE_PX, max(after.shape) * min(1, registration.scale))
    (reduced, scaling), (is_valid, _) = (
        _reduce_image(image, max_side) for image in (after, masks[1].view(np.uint8))
    )
    texture, factor = _extract_texture(reduced), float(scaling[0, 0])

    def warp_texture() -> tuple[Array, Mask]:
        warped, overlap = registration.warp_before(before, masks[0], get_size(reduced))
        return _extract_texture(warped), overlap & (is_valid > 0)

    for _ in range(2):
        flow = _estimate_flow(*warp_texture(), texture, FLOW_SIGMA_PX * max(factor, 0.5))
        registration = replace(registration, flow=registration.flow + flow / factor)
    _verify_textures(*warp_texture(), texture)
    return registration


def register_images(before: Array, after: Array, masks: tuple[Mask, Mask]) -> Registration:
    """Register two uint8 gray images, whose valid pixels are `masks`.

    Raises:
        InputError: They show no common surface. The message is the cause, as a clause.
    """
    sides = *before.shape, *after.shape
    require(
        min(sides) >= 2 * PATCH_SIDE_PX and max(sides) <= MAX_SIDE_PX,
        f"their sides are not between {2 * PATCH_SIDE_PX} and {MAX_SIDE_PX} px",
    )
    return _refine_registration(_fit_homography(before, after, masks), before, after, masks)
