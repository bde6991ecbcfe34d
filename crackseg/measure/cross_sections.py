"""Sampling of an image across its cracks, and filters along their segments."""

import cv2
import numpy as np

from crackseg.io.images import Mask, RGBImage
from crackseg.io.inpainting import inpaint
from crackseg.measure.geometry import Array, sample_nearest

LEVEL_COUNT = 7
MAX_REMAP_SIZE = 32_000  # cv2.remap rejects larger sources and maps


def _interpolate_pixels(pixels: Array, x: Array, y: Array) -> Array:
    """Interpolate bilinearly at float32 coordinates of shape (N, M), replicating the border."""
    if len(x) <= MAX_REMAP_SIZE and max(pixels.shape) <= MAX_REMAP_SIZE:
        return np.asarray(cv2.remap(pixels, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE))
    top, left = (int(np.clip(c.min(), 0, n - 1)) for c, n in zip((y, x), pixels.shape, strict=True))
    crop = pixels[top : max(0, int(y.max())) + 2, left : max(0, int(x.max())) + 2]
    halves = zip(np.array_split(x - left, 2), np.array_split(y - top, 2), strict=True)
    return np.vstack([_interpolate_pixels(crop, *half) for half in halves if len(half[0])])


def compute_line_coordinates(points: Array, directions: Array, offsets: Array) -> Array:
    """Return `points` + `offsets` * `directions` as x and y, of shape (2, N, len(offsets))."""
    lines = np.empty((2, len(points), 2), np.float32)
    lines[..., 0], lines[..., 1] = points.T, directions.T
    return np.asarray(lines @ np.array([np.ones_like(offsets), offsets], np.float32))


class GrayPyramid:
    """A Gaussian pyramid of an image's gray levels, with the invalid pixels inpainted."""

    def __init__(self, image: RGBImage, valid_mask: Mask | None) -> None:
        self.shape, self._valid_mask = image.shape[:2], valid_mask
        pixels = image if valid_mask is None else inpaint(image, valid_mask)
        self._levels: list[Array] = [cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)]
        for _ in range(LEVEL_COUNT - 1):
            self._levels.append(cv2.pyrDown(self._levels[-1]))

    @staticmethod
    def select_levels(steps: Array) -> Array:
        """Return the coarsest levels whose pixels are no larger than `steps`."""
        return np.asarray(np.log2(steps).clip(0, LEVEL_COUNT - 1), int)

    def sample_level(self, level: int, coordinates: Array) -> Array:
        """Return float32 gray levels of shape (N, M) at image `coordinates` of shape (2, N, M)."""
        scaled = coordinates * np.float32(0.5**level)
        return _interpolate_pixels(self._levels[level], *scaled).astype(np.float32)

    def contains(self, coordinates: Array) -> Array:
        """Return whether the pixels nearest to `coordinates` are inside the image and valid."""
        (height, width), (x, y) = self.shape, coordinates
        is_inside = (x > -0.5) & (x < width - 0.5) & (y > -0.5) & (y < height - 0.5)
        if self._valid_mask is not None:
            is_inside &= sample_nearest(self._valid_mask, x, y)
        return np.asarray(is_inside)


class SegmentFilter:
    """Sliding windows over consecutive samples. A window shifts to stay within its segment."""

    def __init__(self, segment_indices: Array) -> None:
        counts = np.bincount(segment_indices)
        # For each sample: its segment's first sample and sample count, and its index within it.
        self.starts: Array = (counts.cumsum() - counts)[segment_indices]
        self.counts: Array = counts[segment_indices]
        self.positions: Array = np.arange(len(segment_indices)) - self.starts

    def compute_maxima(self, values: Array) -> Array:
        """Return the maximum of `values`, of shape (N,), over each sample's whole segment."""
        maxima = np.full(len(values), -np.inf)
        np.maximum.at(maxima, self.starts, values)
        return np.asarray(maxima[self.starts])

    def count_at_least(self, values: Array, thresholds: Array) -> Array:
        """Return how many `values` in each sample's segment reach its threshold. NaN is 0."""
        # Complex numbers sort by their real part first, which keeps the segments apart.
        keys, queries = self.starts + 1j * np.nan_to_num([values, thresholds])
        return np.asarray(self.starts + self.counts - np.sort(keys).searchsorted(queries))

    def _locate_windows(self, size: int) -> tuple[Array, Array]:
        sizes = np.minimum(size, self.counts)
        return self.starts + (self.positions - size // 2).clip(0, self.counts - sizes), sizes

    def compute_means(self, values: Array, size: int, rows: Array | slice = slice(None)) -> Array:
        """Return the moving average of `values`, of shape (N,) or (N, M), at `rows`."""
        firsts, sizes = (array[rows] for array in self._locate_windows(size))
        sums = cv2.integral(values.reshape(len(values), -1), sdepth=cv2.CV_64F)
        means = np.diff(sums[firsts + sizes] - sums[firsts]) / sizes[:, None]
        return np.asarray(means.reshape(-1, *values.shape[1:]), np.float32)

    def compute_medians(self, values: Array, size: int) -> Array:
        """Return the moving median of `values`, of shape (N,). It is NaN where most values are."""
        firsts, sizes = self._locate_windows(size)
        offsets = np.arange(size)[:, None]
        windows = np.where(offsets < sizes, values.take(firsts + offsets, mode="clip"), np.nan)
        counts = size - np.isnan(windows).sum(axis=0)
        ranks = np.where(2 * counts >= sizes, counts // 2, -1)  # NaN sorts last
        return np.asarray(np.sort(windows, axis=0)[ranks, np.arange(len(values))])
