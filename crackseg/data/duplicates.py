"""Detection of duplicate images, also after resizing or recompression."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from crackseg.io.images import RGBImage

Descriptor = NDArray[Any]

THUMBNAIL_SIZE = 24
MIN_CORRELATION = 0.95
BITS_PER_BAND = 18


def compute_pixel_sha256(pixels: NDArray[Any]) -> str:
    """Hash decoded pixels, so that file names, metadata and lossless formats do not matter."""
    digest = hashlib.sha256(repr(pixels.shape).encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()


def compute_descriptor(image: RGBImage) -> Descriptor:
    """Return a thumbnail's horizontal gradients as a unit vector, which is robust to lighting."""
    step = max(1, min(image.shape[:2]) // (16 * THUMBNAIL_SIZE))
    green = image[::step, ::step, 1].astype(np.float32)
    gradients = np.diff(
        cv2.resize(green, (THUMBNAIL_SIZE + 1, THUMBNAIL_SIZE), interpolation=cv2.INTER_AREA)
    ).ravel()
    gradients = gradients - gradients.mean()
    return np.asarray(gradients / max(1, np.linalg.norm(gradients)), np.float16)


def get_roboflow_source(path: Path) -> str | None:
    """Return the original name of an image, which Roboflow keeps in its augmented copies."""
    return match[1] if (match := re.fullmatch(r"(.+)\.rf\.[0-9a-f]{32}", path.stem)) else None


def find_near_duplicates(descriptors: Sequence[Descriptor]) -> Iterator[tuple[int, int]]:
    """Yield pairs of indices, in linear time by locality-sensitive hashing of the signs."""
    first_indices: dict[tuple[int, bytes], int] = {}
    for index, descriptor in enumerate(descriptors):
        bands = np.packbits((descriptor > 0).reshape(BITS_PER_BAND, -1).T[:12], axis=1)
        candidates = {first_indices.setdefault(key, index) for key in enumerate(map(bytes, bands))}
        for other in sorted(candidates - {index}):
            if descriptor.astype(np.float32) @ descriptors[other] >= MIN_CORRELATION:
                yield other, index
                break


def merge_groups(groups: Sequence[str], edges: Iterable[tuple[int, int]]) -> list[str]:
    """Return each item's group after union-find. An edge (i, j) renames j's group to i's."""
    parents: dict[str, str] = {}

    def find_root(group: str) -> str:
        while group in parents:
            group = parents[group]
        return group

    for i, j in edges:
        if (root := find_root(groups[i])) != (child := find_root(groups[j])):
            parents[child] = root
    return [*map(find_root, groups)]
