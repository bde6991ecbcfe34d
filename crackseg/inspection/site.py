"""Whether the results in an output directory belong to the images that are being inspected."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

import cv2
import numpy as np
from numpy.typing import NDArray

from crackseg.errors import InputError
from crackseg.io.image_job import ImageJob
from crackseg.io.images import IMAGE_SUFFIXES, read_image
from crackseg.io.inputs import fingerprint_path

THUMBNAIL_SIZE = (48, 48)
# Of the Laplacian's signs. It is near 0 for unrelated images, and annotations barely reduce it.
MIN_TEXTURE_CORRELATION = 0.5


def _compute_texture_signs(path: Path) -> NDArray[np.float32]:
    """Return the signs of a thumbnail's Laplacian, which do not depend on exposure or lighting."""
    green = read_image(path)[..., 1].astype(np.float32)
    thumbnail = cv2.resize(green, THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
    laplacian = cv2.Laplacian(thumbnail, cv2.CV_32F)[1:-1, 1:-1]
    return np.asarray(np.sign(laplacian.round(2)), np.float32)


def _matches_preview(image_path: Path, preview_path: Path) -> bool:
    """Return whether an image is the previewed one, perhaps retouched, resized or rotated."""
    try:
        signs, expected = map(_compute_texture_signs, (image_path, preview_path))
    except InputError:
        return False
    return any(
        np.mean(np.rot90(signs, turn_count) * expected) > MIN_TEXTURE_CORRELATION
        for turn_count in range(4)
    )


def _is_mostly_replaced(job: ImageJob, sources: Mapping[str, Sequence[str]]) -> bool:
    """Return whether most images differ, as when a memory card's paths are reused."""
    current_contents = {image.fingerprints[1] for image in job.readable_images}
    previous_contents = {content for _, content in sources.values()}
    required_count = min(len(previous_contents), len(current_contents)) / 2
    retained_contents = previous_contents & current_contents
    image_paths = {image.fingerprints[0]: image.path for image in job.readable_images}
    for name, (path, content) in sources.items():
        if (
            len(retained_contents) < required_count
            and content not in retained_contents
            and name.startswith("previews/")
            and path in image_paths
            and _matches_preview(image_paths[path], job.outputs.path / name)
        ):
            retained_contents.add(content)
    return len(retained_contents) < required_count


def _generate_source_paths(output_name: str, input_directory: Path) -> Iterator[Path]:
    """Yield each path under `input_directory` whose image could have been given `output_name`."""
    parts = PurePosixPath(output_name).with_suffix("").parts[1:]
    for start in range(len(parts)):
        stem = input_directory.joinpath(*parts[start:])
        for suffix in ("", *IMAGE_SUFFIXES, *map(str.upper, IMAGE_SUFFIXES)):
            yield Path(f"{stem}{suffix}")


def find_other_site_outputs(job: ImageJob, sources: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the outputs whose image is neither among the job's, nor was removed from among them.

    The manifest holds fingerprints and no paths, because the directory is shared. A removed
    image is therefore recognized by reconstructing its path from its output's name.

    Args:
        job: The current images.
        sources: The path and content fingerprints of the image behind each existing output.
    """
    current_contents = {image.fingerprints[1] for image in job.readable_images}
    orphaned = {
        name: path for name, (path, content) in sources.items() if content not in current_contents
    }
    if _is_mostly_replaced(job, sources):
        return list(orphaned)

    current_paths = {fingerprint_path(image.absolute_path) for image in job.images}
    inputs = {Path(os.path.abspath(path)) for path in job.inputs}  # noqa: PTH100 (keeps symlinks)
    searched_directories = set(filter(Path.is_dir, inputs))
    directories = searched_directories | {path.parent for path in inputs - searched_directories}

    def is_removed(name: str) -> bool:
        return any(
            fingerprint_path(path) == orphaned[name]
            and (directory in searched_directories or not path.exists())
            for directory in directories
            for path in _generate_source_paths(name, directory)
        )

    # One output that is named after its image identifies all others, some of which are not.
    site_paths = set(current_paths)
    for name, path in orphaned.items():
        if path not in site_paths and is_removed(name):
            site_paths.add(path)
    return [name for name, path in orphaned.items() if path not in site_paths]
