"""Concurrent processing of input images, with a memory bound and per-image error handling."""

import logging
import math
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from crackseg.errors import InputError, format_count, require
from crackseg.io.files import StrPath
from crackseg.io.images import count_pixels, warn_of_unread_frames
from crackseg.io.inputs import InputImage, find_input_images
from crackseg.io.output_directory import OutputDirectory
from crackseg.system import count_usable_cores, get_image_thread_count

logger = logging.getLogger(__name__)

OUTPUT_SUFFIXES = {
    "masks": ".png",
    "probabilities": ".png",
    "overlays": ".jpg",
    "previews": ".jpg",
    "full_size": ".jpg",
    "registered": ".jpg",
    "labelme": ".json",
    "reviewed": ".png",
}
OPTIONAL_KINDS = ("overlays", "probabilities")
MAX_CONCURRENT_PIXELS = 60_000_000
MAX_PAIRED_PIXELS = MAX_CONCURRENT_PIXELS // 2  # a larger image is processed alone


def format_failures(errors: Collection[str], image_count: int) -> str:
    """Return a heading that counts the failed images, followed by one line per error message."""
    heading = f"{len(errors)} of {format_count(image_count, 'image')} failed:"
    return "\n  ".join([heading, *sorted(errors)])


def _count_input_pixels(image: InputImage) -> int:
    """Raises InputError if the header is invalid."""
    if not image.mosaic_size:
        return count_pixels(image.path)
    from crackseg.io.geotiff import read_georeference  # keeps GDAL out of the start-up time

    return math.prod(read_georeference(image.path).size)


class ImageJob:
    """Finds the input images, and writes each kind of output to a subdirectory of that name.

    Args:
        inputs: Image files, and directories to search recursively.
        outputs: The output directory, whose lock the caller must hold.
        kinds: The keys of `OUTPUT_SUFFIXES` to write for each image.
        excluded_directories: Directories that are not searched.

    Attributes:
        images: All input images.
        readable_images: The images with a valid header, which `run` processes.
        skipped: The files and frames in `inputs` that are not processed.
        failures: The error message of each image that has failed.
        existing_names: The manifest's files that existed when the job was created.
        thread_count: The number of images that are processed concurrently.
    """

    def __init__(
        self,
        inputs: StrPath | Iterable[StrPath],
        outputs: OutputDirectory,
        kinds: Sequence[str],
        excluded_directories: Sequence[Path] = (),
    ) -> None:
        inputs = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        self.inputs = [Path(path).expanduser() for path in inputs]
        require(bool(self.inputs), "inputs is empty. Pass image files or directories.")
        self.outputs, self.kinds = outputs, kinds
        outputs.remove_temporary_files()
        excluded = [*excluded_directories, *(outputs.path / kind for kind in kinds)]
        self.images, self.skipped = find_input_images(self.inputs, outputs, excluded)
        outputs.require_free(
            self.get_output_name(image, kind) for image in self.images for kind in kinds
        )
        self.existing_names = set(outputs.filter_existing(outputs.manifest))
        self.failures: dict[InputImage, str] = {}
        self.pixel_counts: dict[InputImage, int] = {}
        for image in self.images:
            with self._record_failure(image):
                self.pixel_counts[image] = _count_input_pixels(image)
        self.readable_images = list(self.pixel_counts)
        capacity = MAX_CONCURRENT_PIXELS // max(self.pixel_counts.values(), default=1)
        self.thread_count = max(1, min(get_image_thread_count(), len(self.pixel_counts), capacity))

    def get_output_name(self, image: InputImage, kind: str) -> str:
        """Return the POSIX path of an output, relative to the output directory."""
        is_georeferenced = image.mosaic_size and kind in ("masks", "reviewed", *OPTIONAL_KINDS)
        return f"{kind}/{image.name}{'.tif' if is_georeferenced else OUTPUT_SUFFIXES[kind]}"

    def is_requested(self, image: InputImage, kind: str) -> bool:
        """Return whether to write an output. An unedited earlier one is updated with its mask."""
        name = self.get_output_name(image, kind)
        return kind in self.kinds or (
            name in self.existing_names and not self.outputs.is_edited(name)
        )

    def write(self, image: InputImage, kind: str, content: bytes | Path) -> None:
        self.outputs.write(self.get_output_name(image, kind), content, image.fingerprints)

    @contextmanager
    def _record_failure(self, image: InputImage) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.failures[image] = str(error)
        except OSError as error:
            self.failures[image] = f"{image.path}: {error}. Fix that, or pass another --out."
        except MemoryError:
            self.failures[image] = f"{image.path} does not fit into memory. Split it into tiles."

    def run[Result](self, process: Callable[[InputImage], Result]) -> dict[InputImage, Result]:
        """Call `process` on each readable image. Return the successful results, in input order."""
        results: dict[InputImage, Result] = {}

        def process_image(image: InputImage) -> None:
            # `skipped` already lists the unread frames.
            with self._record_failure(image), warn_of_unread_frames.set(False):
                results[image] = process(image)

        # The other images run at least in pairs, even if a large one limits `thread_count` to 1.
        large = [image for image, count in self.pixel_counts.items() if count > MAX_PAIRED_PIXELS]
        small = [image for image, count in self.pixel_counts.items() if count <= MAX_PAIRED_PIXELS]
        small_worker_count = min(max(2, self.thread_count), count_usable_cores())
        with tqdm(total=len(self.pixel_counts), unit="image", disable=None, leave=False) as bar:
            pool = ThreadPoolExecutor(small_worker_count)
            try:
                # The large images run in this thread, where a signal can interrupt them.
                for _ in chain(pool.map(process_image, small), map(process_image, large)):
                    bar.update()
            finally:
                pool.shutdown(cancel_futures=True)
        return {image: results[image] for image in self.readable_images if image in results}

    def log_skipped(self) -> None:
        """Log one warning that lists `skipped`, if there are any."""
        if self.skipped:
            lines = "".join(f"\n  {file.path}: {file.reason}" for file in self.skipped)
            logger.warning("%s not inspected:%s", format_count(len(self.skipped), "file"), lines)
