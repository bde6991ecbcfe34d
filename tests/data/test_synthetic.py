"""Generated cracks and distractors agree with their labels."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import distance_transform_edt

from crackseg.data.datamodules.generated import generate_sample
from crackseg.data.synthetic import synthesis
from crackseg.data.synthetic.canvas import Canvas
from crackseg.data.synthetic.cracks import draw_crack
from crackseg.data.synthetic.masonry import draw_masonry
from crackseg.data.synthetic.scenes import DISTRACTOR_PROBABILITIES, synthesize_scene
from crackseg.data.synthetic.synthesis import synthesize_sample

SEEDS = st.integers(0, 2**32)


def create_canvas(seed):
    pixels, mask = np.full((96, 96, 3), 0.5, np.float32), np.zeros((96, 96), bool)
    return Canvas(pixels, mask, np.random.default_rng(seed))


@given(SEEDS, st.integers(32, 130))
def test_scene_is_deterministic_and_leaves_its_input_unchanged(seed, size):
    image, mask = generate_sample(size, 0)
    first, second = (synthesize_scene(image, mask, np.random.default_rng(seed)) for _ in range(2))
    assert [(array.shape, array.dtype) for array in first] == [
        (image.shape, "u1"),
        (mask.shape, bool),
    ]
    actual = (*second, *generate_sample(size, 0))
    assert all(map(np.array_equal, (*first, image, mask), actual, strict=True))


@given(SEEDS)
def test_label_covers_the_drawn_crack(seed):
    draw_crack(canvas := create_canvas(seed))
    darkening = 0.5 - canvas.pixels[..., 0]
    is_far = cv2.dilate(canvas.mask.view(np.uint8), np.ones((9, 9))) == 0
    assert np.abs(darkening[4:-4, 4:-4][is_far[4:-4, 4:-4]]).max(initial=0) < 0.02
    assert not canvas.mask.any() or darkening[canvas.mask].mean() > 0


@pytest.mark.parametrize("draw", DISTRACTOR_PROBABILITIES | synthesis.DISTRACTOR_PROBABILITIES)
def test_distractor_is_visible_and_unlabeled(draw):
    canvases = [create_canvas(seed) for seed in range(20)]
    for canvas in canvases:
        draw(canvas)
        assert np.isfinite(canvas.pixels).all()
        assert not canvas.mask.any()
    assert np.mean([np.ptp(canvas.pixels) > 0.02 for canvas in canvases]) > 0.7


@given(SEEDS)
def test_joint_crack_darkens_only_near_its_label(seed):
    def draw(crack_probability):
        pixels, mask = np.full((96, 96, 3), 0.5, np.float32), np.zeros((96, 96), np.bool_)
        draw_masonry(canvas := Canvas(pixels, mask, np.random.default_rng(seed)), crack_probability)
        return canvas

    intact, cracked = draw(0), draw(1)
    assert not intact.mask.any()
    assert cracked.pixels[cracked.mask].mean() < intact.pixels[cracked.mask].mean()
    is_far = distance_transform_edt(~cracked.mask) > 6
    np.testing.assert_allclose(cracked.pixels[is_far], intact.pixels[is_far], rtol=0, atol=1e-4)


@given(SEEDS, st.booleans())
def test_synthesis_is_deterministic_and_leaves_its_input_unchanged(seed, has_crack):
    image, mask = generate_sample(48, 0)
    inputs = image.copy(), mask & has_crack
    first, second = (synthesize_sample(*inputs, np.random.default_rng(seed)) for _ in range(2))
    np.testing.assert_equal((first, inputs), (second, (image, mask & has_crack)))
