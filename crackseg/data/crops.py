"""Infinite datasets of training crops.

Item `index` depends only on `(seed, index)`. The result is therefore independent of the number of
workers and ranks, and resuming needs only the number of batches consumed.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import Dataset

from crackseg.data.batch import Batch
from crackseg.data.mix.weak_labels import PixelLabel
from crackseg.data.samples import CACHE_PIXELS, Sample
from crackseg.data.synthetic.scenes import synthesize_scene
from crackseg.errors import require
from crackseg.io.images import Mask, RGBImage
from crackseg.system import disable_telemetry

with disable_telemetry():
    import albumentations as A

Transform: TypeAlias = A.BasicTransform | A.BaseCompose  # noqa: UP040 (evaluated by jsonargparse)

# The window of a synthetic scene relative to the crop size. Downscaling yields thin cracks.
SCENE_SCALE_RANGE = (0.7, 2.8)
MAX_CRACK_POINTS = 256  # cached per image
LARGE_IMAGE_PIXELS, MAX_GROUP_PIXELS = 1_000_000, 100_000_000
MAX_GROUP_SIZE, CROPS_PER_LOAD = 16, 24


@dataclass
class Augmentation:
    """The built-in augmentation, in addition to flips and rotations by multiples of 90 degrees.

    Args:
        on_crack: The fraction of crops that are placed over a crack pixel instead of uniformly.
        zoom: The maximum factor by which a crop is enlarged or reduced.
        lighting: The maximum factor on brightness, contrast and saturation.
        scenes: The fraction of crops that get a synthetic background, cracks, joints, stains and
            shadows.
        whole_images: The fraction of crops that are a whole image, resized to the crop size.
    """

    on_crack: float = 0.0
    zoom: float = 1.0
    lighting: float = 1.0
    scenes: float = 0.0
    whole_images: float = 0.0

    def __post_init__(self) -> None:
        for name in ("on_crack", "scenes", "whole_images"):
            value = getattr(self, name)
            require(0 <= value <= 1, f"Expected 0 <= data.augmentation.{name} <= 1, got {value}.")
        for name, value in (("zoom", self.zoom), ("lighting", self.lighting)):
            require(value >= 1, f"Expected data.augmentation.{name} >= 1, got {value}.")


@lru_cache(maxsize=2)
def _get_permutation(length: int, seed: int, epoch: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, 0, epoch]).permutation(length)


class InfiniteDataset(Dataset[Batch], ABC):
    """Infinite map-style dataset. Samples are reshuffled in each pass over them.

    Decoding a large image takes longer than a training step. If such images exceed the cache, they
    are loaded in small groups, and each yields `CROPS_PER_LOAD` items.
    """

    def __init__(self, samples: Sequence[Sample], seed: int) -> None:
        self.samples, self.seed = samples, seed
        self._has_ignored_pixels = any(sample.ignored_count for sample in samples)
        sizes = [sample.pixel_count for sample in samples]
        self.group_size = self.crops_per_load = 1
        if sum(sizes) > max(CACHE_PIXELS, LARGE_IMAGE_PIXELS * len(sizes)):
            self.group_size = max(1, min(MAX_GROUP_SIZE, MAX_GROUP_PIXELS // max(sizes)))
            self.crops_per_load = CROPS_PER_LOAD
        self._decoded: dict[int, tuple[RGBImage, Mask]] = {}  # an LRU cache of one group

    @abstractmethod
    def augment_sample(self, sample_index: int, rng: np.random.Generator) -> tuple[RGBImage, Mask]:
        """Return a random training example from one sample."""

    def load_sample(self, sample_index: int) -> tuple[RGBImage, Mask]:
        pixels = self._decoded.pop(sample_index, None) or self.samples[sample_index].load_arrays()
        self._decoded[sample_index] = pixels
        if len(self._decoded) > self.group_size:
            del self._decoded[next(iter(self._decoded))]
        return pixels

    def __getitem__(self, index: int) -> Batch:
        group_index = index // (self.group_size * self.crops_per_load)
        position = group_index * self.group_size + index % self.group_size
        epoch, offset = divmod(position, len(self.samples))
        sample_index = int(_get_permutation(len(self.samples), self.seed, epoch)[offset])
        image, mask = self.augment_sample(
            sample_index, np.random.default_rng([self.seed, 1, index])
        )
        item = Batch.from_arrays(image, mask, self.samples[sample_index].name)
        if not self._has_ignored_pixels:
            return item
        labels = np.ma.filled(mask.astype(np.uint8), PixelLabel.IGNORE)
        return item._replace(masks=torch.tensor(np.ascontiguousarray(labels)))


class ReorientedImageDataset(InfiniteDataset):
    """Full square images with image-level labels, randomly flipped and rotated."""

    transform = A.D4()

    def augment_sample(self, sample_index: int, rng: np.random.Generator) -> tuple[RGBImage, Mask]:
        image, mask = self.load_sample(sample_index)
        self.transform.set_random_seed(int(rng.integers(2**63)))
        return self.transform(image=image)["image"], mask


class RandomCropDataset(InfiniteDataset):
    """Square crops of side `size`. With `reorient`, they are randomly flipped and rotated."""

    def __init__(
        self,
        samples: Sequence[Sample],
        size: int,
        augmentation: Augmentation,
        seed: int,
        reorient: bool = True,
    ) -> None:
        super().__init__(samples, seed)
        self.size, self.augmentation = size, augmentation
        self._crack_points: dict[int, NDArray[np.uint32]] = {}
        self.pad = A.PadIfNeeded(size, size, border_mode=cv2.BORDER_REFLECT)
        factors = (1 / augmentation.lighting, augmentation.lighting)
        self.pipeline = A.Compose(
            [
                self.pad,
                A.Resize(size, size, cv2.INTER_LINEAR, cv2.INTER_LINEAR, "image_mask"),
                A.D4(p=float(reorient)),
                A.ColorJitter(factors, factors, factors, hue=0, p=float(factors[1] > 1)),
            ]
        )

    def _sample_window(
        self, sample_index: int, mask: Mask, side: int, rng: np.random.Generator
    ) -> tuple[slice, ...]:
        max_corner = np.maximum(0, np.subtract(mask.shape, side))
        corner = rng.integers(max_corner + 1)
        if rng.random() < self.augmentation.on_crack:
            if sample_index not in self._crack_points:  # scanning a large mask is slow
                points = np.flatnonzero(mask)
                stride = 1 + len(points) // MAX_CRACK_POINTS
                points = np.r_[points[::stride], self.samples[sample_index].negative_points]
                self._crack_points[sample_index] = points.astype(np.uint32)
            if len(cached_points := self._crack_points[sample_index]):
                point = divmod(int(rng.choice(cached_points)), mask.shape[1])
                corner = np.clip(point - rng.integers(side, size=2), 0, max_corner)
        return tuple(slice(start, start + side) for start in corner)

    def augment_sample(self, sample_index: int, rng: np.random.Generator) -> tuple[RGBImage, Mask]:
        image, mask = self.load_sample(sample_index)
        # Zooming through the window size avoids resizing the full image.
        is_scene, zoom = rng.random() < self.augmentation.scenes, self.augmentation.zoom
        low, high = SCENE_SCALE_RANGE if is_scene else (1 / zoom, zoom)
        side = round(self.size * low * (high / low) ** rng.random())
        window = self._sample_window(sample_index, mask, side, rng)
        # Without whole images no number is drawn, which keeps the crops of earlier releases.
        if (fraction := self.augmentation.whole_images) and rng.random() < fraction:
            window, side = np.s_[:, :], min(mask.shape)
        self.pad.min_height = self.pad.min_width = side
        self.pipeline.set_random_seed(int(rng.integers(2**63)))
        plane = np.ma.getdata(mask)[window] * np.uint8(255)
        is_ignored = np.ma.getmask(mask[window])
        if is_ignored.any():  # a synthetic scene would paint over the ignored pixels
            planes = np.dstack([plane, is_ignored * np.uint8(255)])
            result = self.pipeline(image=image[window], mask=planes)
            plane, ignored_plane = np.moveaxis(result["mask"], 2, 0)
            return result["image"], np.ma.MaskedArray(plane >= 128, ignored_plane > 0)
        result = self.pipeline(image=image[window], mask=plane)
        # Scenes keep the label of a crack that has shrunk below half a pixel.
        mask_threshold = 64 if is_scene and side > self.size else 128
        image, mask = result["image"], result["mask"] >= mask_threshold
        return synthesize_scene(image, mask, rng) if is_scene else (image, mask)


class TransformedDataset(Dataset[Batch]):
    """Applies albumentations transforms to the items of `dataset`, seeded by `(seed, index)`."""

    def __init__(
        self,
        dataset: Dataset[Batch],
        transforms: Sequence[Transform],
        seed: int,
    ) -> None:
        self.dataset, self.pipeline, self.seed = dataset, A.Compose(list(transforms)), seed

    def __getitem__(self, index: int) -> Batch:
        image, mask, name = self.dataset[index]
        inputs = {"image": image.numpy()}
        if mask.shape == image.shape[:2]:  # an image-level label is not transformed
            inputs["mask"] = mask.byte().numpy()
        rng = np.random.default_rng([self.seed, 2, index])
        self.pipeline.set_random_seed(int(rng.integers(2**63)))
        result = self.pipeline(**inputs)
        require(
            result["image"].dtype == np.uint8,
            f"Expected data.transforms to return uint8 arrays, got {result['image'].dtype}. "
            "Remove Normalize and ToTensorV2: the net normalizes its input.",
        )
        if "mask" in result:
            mask = torch.from_numpy(result["mask"].copy()).to(mask.dtype)
        return Batch(torch.from_numpy(result["image"].copy()), mask, name)
