"""The infinite dataset of training crops from a mix of sources."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch.utils.data import Dataset

from crackseg.data.batch import Batch
from crackseg.data.crops import Augmentation
from crackseg.data.mix.cache import CachedImage
from crackseg.data.mix.sources import Source
from crackseg.data.mix.weak_labels import decode_label_plane
from crackseg.data.synthetic.camera import simulate_camera
from crackseg.data.synthetic.canvas import Canvas
from crackseg.data.synthetic.synthesis import synthesize_sample
from crackseg.data.synthetic.wide_gaps import synthesize_wide_gap
from crackseg.data.transforms.crop_augmentation import (
    Labels,
    jitter_colors,
    replace_half_plane,
    transplant_cracks,
    warp_random_crop,
)
from crackseg.io.images import RGBImage

TRANSPLANT_PROBABILITY = 0.12  # of a tight crop
HALF_PLANE_PROBABILITY = 0.15
DEGRADATION_PROBABILITY = 0.25  # of shadows, blur, noise and JPEG artifacts


class MixedCropDataset(Dataset[Batch]):
    """Infinite map-style dataset. Item `index` depends only on `(seed, index)`.

    Its masks are uint8 arrays of `PixelLabel`.
    """

    def __init__(
        self,
        sources: Sequence[tuple[Source, Sequence[CachedImage]]],
        crop_size: int,
        augmentation: Augmentation,
        seed: int,
        wide_gap_fraction: float = 0.0,
    ) -> None:
        self.sources, self.crop_size = sources, crop_size
        self.augmentation, self.seed = augmentation, seed
        self.wide_gap_fraction = wide_gap_fraction
        self.weights = np.array([source.weight for source, _ in sources])
        self.background_weights = self.weights * [s.labels == "crack_free" for s, _ in sources]

    def _sample_crop(
        self, weights: np.ndarray, rng: np.random.Generator
    ) -> tuple[Source, str, RGBImage, Labels]:
        source, images = self.sources[rng.choice(len(weights), p=weights / weights.sum())]
        image = images[int(rng.integers(len(images)))]
        crop = warp_random_crop(
            image, self.crop_size, source.scale, self.augmentation.on_crack, rng
        )
        rgb = np.asarray(cv2.cvtColor(crop, cv2.COLOR_RGBA2RGB), np.uint8)
        return source, image.name, rgb, decode_label_plane(crop[..., 3].copy(), source.labels)

    def __getitem__(self, index: int) -> Batch:
        rng = np.random.default_rng([self.seed, index])
        if self.wide_gap_fraction and rng.random() < self.wide_gap_fraction:
            _, name, background, _ = self._sample_crop(self.background_weights, rng)
            image, mask = synthesize_wide_gap(background, rng)
            return Batch(torch.from_numpy(image), torch.from_numpy(mask.view(np.uint8)), name)
        source, name, image, labels = self._sample_crop(self.weights, rng)
        has_backgrounds = self.background_weights.any()
        is_synthetic = rng.random() < source.synthetic
        if is_synthetic:
            image, mask = synthesize_sample(image, labels.view(np.bool_), rng)
            labels = mask.view(np.uint8)
        elif source.labels == "tight" and has_backgrounds and rng.random() < TRANSPLANT_PROBABILITY:
            background = self._sample_crop(self.background_weights, rng)[2]
            image = transplant_cracks(image, labels, background, rng)
        if has_backgrounds and rng.random() < HALF_PLANE_PROBABILITY:
            other = self._sample_crop(self.background_weights, rng)[2:]
            image, labels = replace_half_plane((image, labels), other, rng)
        if not is_synthetic and rng.random() < DEGRADATION_PROBABILITY:
            image = simulate_camera(Canvas.from_image(image, labels != 0, rng))
        elif not is_synthetic:
            image = jitter_colors(image, self.augmentation.lighting, rng)
        return Batch(torch.from_numpy(image), torch.from_numpy(labels), name)
