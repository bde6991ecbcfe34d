"""The loop that decodes, validates and caches samples."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import accumulate

import numpy as np
from tqdm import tqdm

from crackseg.data.annotations.options import add_options_hint
from crackseg.data.annotations.pairs import ImageLabelPair
from crackseg.data.duplicates import compute_descriptor, compute_pixel_sha256
from crackseg.data.samples import CACHE_PIXELS, Sample
from crackseg.data.validation.labels import LabeledImage, validate_labels
from crackseg.errors import InputError, format_truncated_list, require
from crackseg.io.files import compute_sha256
from crackseg.io.images import get_size
from crackseg.io.mask_metadata import compute_mask_sha256
from crackseg.system import get_image_thread_count


def _load_sample(sample: Sample) -> Sample:
    if sample.image_sha256:
        return replace(sample, cached=sample.load_arrays())
    if isinstance(pair := sample.load, ImageLabelPair):
        image, label = pair.read()
        mask = label.mask
        sample = LabeledImage(
            sample.name,
            sample.source or compute_sha256(pair.image_path),
            pair,
            sample.split,
            pair=pair,
            dimensions=get_size(image),
            descriptor=compute_descriptor(image),
            foreground_value=label.foreground_value,
            crack_pixel_count=int(np.count_nonzero(mask)),
            polygon_areas=label.polygon_areas,
            negative_points=label.negative_points,
        )
    else:
        image, mask = sample.load_arrays()
    return replace(
        sample,
        cached=(image, mask),
        pixel_count=image.size // 3,
        image_sha256=compute_pixel_sha256(image),
        mask_sha256=compute_mask_sha256(mask),
        ignored_count=int(np.count_nonzero(np.ma.getmask(mask))),
    )


def load_samples(
    samples: Sequence[Sample], max_cached_pixels: int
) -> Iterator[Sample | InputError]:
    """Decode `samples` in threads, and yield each with its size and hashes, or its error.

    A sample of an `ImageLabelPair` becomes a `LabeledImage`, whose source defaults to the SHA-256
    of its image file. A sample that was loaded before is decoded again only if it fits the cache.

    Args:
        samples: The samples to load.
        max_cached_pixels: The first samples keep their arrays, up to this total pixel count.
    """

    def try_load(sample: Sample, cumulative_pixel_count: int) -> Sample | InputError:
        if sample.pixel_count and cumulative_pixel_count > max_cached_pixels:
            return sample
        try:
            return _load_sample(sample)
        except InputError as error:
            return error.with_traceback(None)  # the traceback would keep the arrays alive

    thread_count, pixel_count = get_image_thread_count(), 0
    with ThreadPoolExecutor(thread_count) as pool:
        cumulative_counts = accumulate(sample.pixel_count for sample in samples)
        results = pool.map(try_load, samples, cumulative_counts, buffersize=4 * thread_count)
        for result in tqdm(results, "Loading", len(samples), leave=False, disable=None, delay=1):
            if isinstance(result, Sample):
                pixel_count += result.pixel_count
                if pixel_count > max_cached_pixels:
                    result = replace(result, cached=None)
            yield result


@add_options_hint()
def validate_samples(
    samples: Sequence[Sample], max_cached_pixels: int = CACHE_PIXELS
) -> list[Sample]:
    """Return the results of `load_samples`.

    Raises:
        InputError: Lists the samples that cannot be loaded, or names an ambiguity of the labels.
    """
    results = list(load_samples(samples, max_cached_pixels))
    errors = [result for result in results if isinstance(result, InputError)]
    require(not errors, format_truncated_list(errors, "\n", max_items=10))
    # `validate_dataset` has judged its labels as a whole, and a subset might fail by chance.
    if not any(isinstance(sample, LabeledImage) for sample in samples):
        validate_labels([result for result in results if isinstance(result, LabeledImage)])
    return [result for result in results if isinstance(result, Sample)]


def describe_leaks(samples: Iterable[tuple[str | None, Sample]]) -> Iterator[str]:
    """Name each image file whose pixels also occur in another split, given (split, sample)."""
    first_occurrences: dict[str, tuple[str | None, LabeledImage]] = {}
    for split, sample in samples:
        if isinstance(sample, LabeledImage):
            first_split, first = first_occurrences.setdefault(sample.image_sha256, (split, sample))
            if first_split != split:
                yield f"{first.pair.image_path} equals {sample.pair.image_path}. Remove one."


def validate_splits(splits: Mapping[str, Sequence[Sample]]) -> None:
    """Raise InputError if validated image files leak across splits, or none trains on a crack."""
    leaks = [*describe_leaks((split, sample) for split in splits for sample in splits[split])]
    require(not leaks, f"Images occur in several splits: {format_truncated_list(leaks, ' ')}")
    require(
        any(not isinstance(s, LabeledImage) or s.crack_pixel_count for s in splits["train"]),
        "No training mask contains a crack. Check the masks, or change --data.split_seed.",
    )
