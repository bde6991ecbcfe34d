"""The decisions on registered images, in which the changes are known exactly."""

import cv2
import numpy as np
import pytest

from crackseg.inspection.comparison.changes import iterate_changes
from crackseg.inspection.comparison.identity import Lineage
from crackseg.measure import measure
from tests.inspection.comparison.survey import X, Y, compute_coverage, render_texture


def render_surface(crack, depth=0.7):
    return cv2.GaussianBlur(
        render_texture(0) * (1 - depth * compute_coverage([crack])), (0, 0), 0.6
    )


def assess_crack(before, after, crack):
    noise = np.random.default_rng(0).normal(0, 1, (2, *X.shape))
    images = tuple((np.array([before, after]) + noise).clip(0, 255).astype(np.uint8))
    (measured,) = measure(compute_coverage([crack]) > 0.3, None, np.dstack(3 * [images[1]]))
    cracks, lines, overlap = {1: measured}, {1: measured.centreline_px}, np.ones(X.shape, bool)
    (change,) = iterate_changes(images, overlap, cracks, lines, Lineage([1], {}, {}), None)
    return change


def test_an_opening_along_half_of_a_short_crack_is_found():
    crack = 120, 270, 150, 9
    before = render_surface(crack)
    shifts = 0.7 * (150 + 3 * np.sin(X / 17) < Y) * (X > 195)
    after = cv2.remap(before, np.float32(X), np.float32(Y - shifts), cv2.INTER_LANCZOS4)
    change = assess_crack(before, after, crack)
    assert change.status == "wider"
    assert change.width_change_px == pytest.approx(0.7, abs=0.2)


def test_a_strain_across_a_crack_is_not_an_opening():
    crack = 60, 340, 150, 4
    before = render_surface(crack)
    shifts = 0.03 * (Y - 150).clip(-30, 30)
    after = cv2.remap(before, np.float32(X), np.float32(Y - shifts), cv2.INTER_LANCZOS4)
    assert assess_crack(before, after, crack).status == "unchanged"


def test_a_deep_crack_that_was_blurred_in_linear_light_is_unchanged():
    crack = 60, 340, 150, 6
    after = render_surface(crack, depth=0.93)
    before = cv2.GaussianBlur(after**2.9, (0, 0), 1.3) ** (1 / 2.9)
    assert assess_crack(before, after, crack).status == "unchanged"


def test_the_lobe_of_a_stain_is_not_an_extension():
    crack = 60, 340, 150, 3
    stain = cv2.circle(np.zeros(X.shape), (200, 165), 32, 1, cv2.FILLED)
    cv2.line(stain, (200, 165), (200, 217), 1, 7)
    before = render_surface(crack)
    after = before * (1 - 0.3 * cv2.GaussianBlur(stain, (0, 0), 2))
    assert assess_crack(before, after, crack).status == "unchanged"
