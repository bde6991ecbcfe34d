"""The geometry of randomly warped crops."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackseg.data.mix.cache import CachedImage
from crackseg.data.transforms.crop_augmentation import warp_random_crop


@given(st.integers(0, 2**32), st.floats(0.2, 4))
def test_crop_has_the_requested_scale_and_holds_the_crack_point(seed, scale):
    rows, columns = np.mgrid[:600, :601].astype(np.float32)
    distance = scale * np.hypot(rows - 300, columns - 300)  # in pixels of the crop
    pixels = np.dstack([np.minimum(3 * distance, 255).round().astype(np.uint8)] * 4)
    image = CachedImage("cone", "cone", pixels, [300 * 601 + 300])
    crop = warp_random_crop(image, 48, (scale, scale), 1, np.random.default_rng(seed))
    assert np.array_equal(crop[..., 0], crop[..., 3])
    slope = np.hypot(*np.gradient(crop[..., 3] / 3))
    assert np.median(slope) == pytest.approx(1, rel=0.15)
    assert crop.min() / 3 < 9  # a rotation may move the point a few pixels past the edge


def test_native_crop_is_not_resampled():
    pixels = np.random.default_rng(0).integers(2, size=(90, 71, 4), dtype=np.uint8) * 255
    image = CachedImage("noise", "noise", pixels, [])
    crops = [warp_random_crop(image, 32, (1, 1), 0, np.random.default_rng(i)) for i in range(100)]
    assert 10 <= sum(np.isin(crop, (0, 255)).all() for crop in crops) <= 30
