"""A source decoded once into a memory-mapped file, so that a crop reads only its own pixels."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from tqdm import tqdm

from crackseg.data.duplicates import (
    Descriptor,
    compute_descriptor,
    compute_pixel_sha256,
    find_near_duplicates,
    merge_groups,
)
from crackseg.data.mix.sources import Source, list_samples
from crackseg.data.mix.weak_labels import CENTERLINE_VALUE, encode_label_plane
from crackseg.data.samples import Sample
from crackseg.io.files import write_atomically, write_text
from crackseg.io.images import Mask
from crackseg.io.mask_metadata import compute_mask_sha256
from crackseg.system import get_image_thread_count

CACHE_VERSION = 2  # incremented whenever the label planes change
MAX_CRACK_POINTS = 64


@dataclass(frozen=True)
class CachedImage:
    name: str
    group: str  # equal for images that must stay in one split
    pixels: NDArray[np.uint8]  # (H, W, 4): RGB and the label plane
    crack_points: list[int]  # raster indices, evenly spread over the cracks
    image_sha256: str = ""
    mask_sha256: str = ""


def select_crack_points(mask: Mask) -> list[int]:
    """Return up to MAX_CRACK_POINTS raster indices, evenly spread over the mask's pixels."""
    points = np.flatnonzero(mask)
    return list(points[:: 1 + len(points) // MAX_CRACK_POINTS].tolist())


def _compute_fingerprint(source: Source, root: Path) -> str:
    settings = source.labels, source.layout, source.reading, source.group_pattern
    files = [
        (path, (status := path.stat()).st_size, status.st_mtime_ns)
        for path in sorted(root.rglob("*", recurse_symlinks=True))
        if path.is_file()
    ]
    state = CACHE_VERSION, settings, source.top_fraction, files
    return hashlib.sha256(ascii(state).encode()).hexdigest()


def _decode_sample(source: Source, sample: Sample) -> tuple[NDArray[np.uint8], dict[str, Any]]:
    """Return the fields of a CachedImage that follow from the pixels."""
    image, mask = sample.load_inpainted()
    row_count = max(1, round(source.top_fraction * len(image)))
    pixels = np.dstack([image, encode_label_plane(image, mask, source.labels)])[:row_count]
    return pixels, {
        "crack_points": select_crack_points(pixels[..., 3] >= CENTERLINE_VALUE),
        "image_sha256": compute_pixel_sha256(image),
        "mask_sha256": compute_mask_sha256(mask),
    }


def _assign_groups(
    samples: Sequence[Sample], descriptors: Sequence[Descriptor], pattern: str | None
) -> list[str]:
    """Merge the dataset's own groups, the matches of `pattern`, and near-duplicates."""
    first_indices: dict[str, int] = {}
    edges = list(find_near_duplicates(descriptors))
    for index, sample in enumerate(samples):
        if pattern and (match := re.search(pattern, sample.name)):
            edges.append((first_indices.setdefault(match[0], index), index))
    groups = merge_groups([sample.source for sample in samples], edges)
    names: dict[str, str] = {}  # a group is named after its first sample
    return [names.setdefault(group, s.source) for group, s in zip(groups, samples, strict=True)]


def _write_pixels(source: Source, root: Path, path: Path) -> list[dict[str, Any]]:
    """Write all images of the source to `path`, and return their index entries."""
    samples, thread_count = list_samples(source, root), get_image_thread_count()
    entries, descriptors = [], []
    with ThreadPoolExecutor(thread_count) as pool, path.open("wb") as file:
        decoded = pool.map(partial(_decode_sample, source), samples, buffersize=thread_count)
        progress = tqdm(decoded, f"Decoding {root}", len(samples), leave=False, disable=None)
        for pixels, fields in progress:
            entries.append({"offset": file.tell(), "shape": pixels.shape, **fields})
            descriptors.append(compute_descriptor(pixels[..., :3]))
            file.write(pixels.data)
    groups = _assign_groups(samples, descriptors, source.group_pattern)
    return [
        {"name": sample.name, "group": group, **entry}
        for sample, group, entry in zip(samples, groups, entries, strict=True)
    ]


def _map_images(path: Path, entries: list[dict[str, Any]]) -> Iterator[CachedImage]:
    buffer = np.memmap(path, mode="r")
    for entry in entries:
        pixels = np.ndarray(entry.pop("shape"), np.uint8, buffer, entry.pop("offset"))
        yield CachedImage(pixels=pixels, **entry)


def load_source(source: Source, root: Path, cache_directory: Path) -> list[CachedImage]:
    """Map the images in `root`. They are decoded first if any file or setting has changed."""
    cache_directory.mkdir(parents=True, exist_ok=True, mode=0o700)
    key = hashlib.sha256(ascii((root.resolve(), source.labels)).encode()).hexdigest()[:16]
    pixel_path, index_path = cache_directory / f"{key}.bin", cache_directory / f"{key}.json"
    fingerprint = _compute_fingerprint(source, root)
    with FileLock(cache_directory / f"{key}.lock"):
        is_cached = index_path.exists() and pixel_path.exists()
        index = json.loads(index_path.read_text()) if is_cached else {}
        if index.get("fingerprint") != fingerprint:
            index_path.unlink(missing_ok=True)
            with write_atomically(pixel_path) as temporary_path:
                entries = _write_pixels(source, root, temporary_path)
            index = {"fingerprint": fingerprint, "images": entries}
            write_text(index_path, json.dumps(index))
        return list(_map_images(pixel_path, index["images"]))
