"""Calibration against lines and strips that OpenCV maps between the image and the plane."""

import cv2
import numpy as np
import pytest

from crackseg.measure.calibration import Calibration

HOMOGRAPHY = np.array([[0.3, 0.1, 5], [-0.05, 0.5, 9], [4e-4, -3e-4, 1]])


def map_points(points):
    return cv2.perspectiveTransform(np.array([points], float), HOMOGRAPHY)[0]


@pytest.mark.parametrize("angle", np.radians([0, 30, 90, 125]))
def test_width_scale_is_the_distance_between_the_mapped_edges(angle):
    point, tangent = np.array([700.0, 400.0]), np.array([np.cos(angle), np.sin(angle)])
    normal = np.array([-tangent[1], tangent[0]])
    start, end, opposite = map_points([point, point + tangent, point + 1e-3 * normal])
    distance = abs(np.linalg.det([end - start, opposite - start])) / np.linalg.norm(end - start)
    calibration = Calibration(HOMOGRAPHY, 0.4)
    assert calibration.convert_to_mm(point) == pytest.approx(start)
    assert calibration.compute_width_scales(point, tangent) == pytest.approx(1e3 * distance, 1e-4)


def test_uniform_error_and_perturbations_add_in_quadrature():
    calibration = Calibration(
        HOMOGRAPHY, 0.4, "marker", 0.03, (HOMOGRAPHY * [[1.04], [1.04], [1]],)
    )
    points = np.array([[10.0, 20.0], [200.0, 50.0]])
    assert calibration.compute_relative_errors(points, np.eye(2)) == pytest.approx([0.05, 0.05])
