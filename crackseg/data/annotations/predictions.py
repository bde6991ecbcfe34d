"""Detection of masks that crackseg predicted and nobody has edited."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from pathlib import Path

from crackseg.data.annotations.options import AnnotationOptions, add_options_hint
from crackseg.data.annotations.rasterization import Annotation, rasterize_annotation
from crackseg.errors import InputError, format_truncated_list, require
from crackseg.io.mask_metadata import (
    compute_mask_sha256,
    is_unreviewed_prediction,
    read_mask_metadata,
)
from crackseg.io.output_directory import MANIFEST_NAME, OutputDirectory
from crackseg.system import get_image_thread_count


def find_recorded_outputs(paths: Sequence[Path]) -> set[Path]:
    """Return the `paths` that the manifest of an enclosing output directory lists as unchanged."""
    resolved_paths = {path: path.resolve() for path in paths}
    targets, recorded = {*resolved_paths.values()}, set[Path]()
    for directory in {parent for path in targets for parent in path.parents}:
        if (directory / MANIFEST_NAME).is_file():
            outputs = OutputDirectory(directory)
            names = (name for name in outputs.manifest if directory / name in targets)
            recorded |= {directory / name for name in names if not outputs.is_edited(name)}
    return {path for path, resolved in resolved_paths.items() if resolved in recorded}


def is_unedited_export(annotation: Annotation) -> bool:
    """Return whether `inspect` exported `annotation` from a prediction that it still equals."""
    if not (annotation.size and annotation.metadata and annotation.metadata.predicted):
        return False
    try:
        label = rasterize_annotation(annotation, annotation.size, AnnotationOptions())
    except InputError:  # an export has no such shape
        return False
    return compute_mask_sha256(label.mask) == annotation.metadata.mask_sha256


def find_unreviewed_predictions(paths: Sequence[Path]) -> set[Path]:
    """Return the `paths` that a manifest or their own PNG metadata marks as unedited outputs."""
    with ThreadPoolExecutor(get_image_thread_count()) as pool:
        marked = set(compress(paths, pool.map(is_unreviewed_prediction, paths)))
    # The manifest also lists the copies of manual masks that `inspect --masks` writes.
    return marked | {
        path
        for path in find_recorded_outputs(paths)
        if (metadata := read_mask_metadata(path)) is None or metadata.predicted
    }


@add_options_hint()
def require_reviewed_masks(paths: Sequence[Path]) -> None:
    predictions = sorted(find_unreviewed_predictions(paths))
    require(
        not predictions,
        f"These masks are unreviewed predictions: {format_truncated_list(predictions)}. "
        "Correct them, or pass --accept_predictions.",
    )
