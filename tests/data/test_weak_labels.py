"""Supervision from loose and centerline masks."""

import numpy as np
import torch

from crackseg.data.mix.weak_labels import PixelLabel, decode_label_plane, encode_label_plane
from crackseg.training.losses import CropDiceLoss
from crackseg.training.supervision import resolve_weak_labels


def test_loose_mask_supervises_position_but_not_width():
    image, mask = np.full((60, 80, 3), 150, np.uint8), np.zeros((60, 80), np.bool_)
    mask[22:39] = True
    image[29:32, :40] = 20  # dark enough to be labeled pixel by pixel
    labels = decode_label_plane(encode_label_plane(image, mask, "loose"), "loose")
    assert np.flatnonzero(labels[:, 10] == PixelLabel.CRACK).tolist() == [29, 30, 31]
    assert np.flatnonzero(labels[:, 60] == PixelLabel.NEAR_CRACK).tolist() == [29, 30, 31]
    assert np.flatnonzero(labels[:, 60]).tolist() == list(range(20, 41))

    def compute_loss(rows):
        logits = torch.full((1, 60, 30), -20.0)
        logits[:, rows] = 20
        return CropDiceLoss()(*resolve_weak_labels(logits, torch.tensor(labels[None, :, 50:])))

    assert max(compute_loss(slice(32, 33)), compute_loss(slice(24, 37))) < 1e-4
    assert min(compute_loss(slice(37, 39)), compute_loss(slice(10, 33))) > 0.2


def test_centerline_mask_is_three_pixels_wide_within_an_ignored_band():
    mask = np.zeros((21, 21), np.bool_)
    mask[10] = True
    plane = encode_label_plane(np.zeros((21, 21, 3), np.uint8), mask, "centerline")
    expected = [0] * 6 + [3] * 3 + [1] * 3 + [3] * 3 + [0] * 6
    assert decode_label_plane(plane, "centerline")[:, 10].tolist() == expected
