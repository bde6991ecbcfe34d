"""Segmentation of image files into an output directory: the `segment` command."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from crackseg.errors import format_truncated_list, require
from crackseg.inference.predictor import Model
from crackseg.inference.writers import write_segmentation_images
from crackseg.io.files import StrPath
from crackseg.io.image_job import OPTIONAL_KINDS, OUTPUT_SUFFIXES, ImageJob
from crackseg.io.inputs import InputImage, SkippedFile
from crackseg.io.lock import lock_output_directory
from crackseg.io.mask_metadata import read_mask_metadata
from crackseg.io.output_directory import OutputDirectory

if TYPE_CHECKING:
    from torch import nn

# A CPU segments about this many pixels in the time that PyTorch takes to start on CUDA.
MIN_CUDA_PIXEL_COUNT = 10**8


@dataclass(frozen=True)
class SegmentationSummary:
    """The result of `segment_images`. Its dictionaries are keyed by the input image's path.

    Attributes:
        model: The model that was used.
        crack_fractions: The fraction of each segmented image that is crack.
        output_paths: The output files of each segmented image, by kind: "masks", "overlays" and
            "probabilities".
        failures: The error message of each image that failed.
        stale_masks: The masks that an earlier run wrote for images that have now failed.
        skipped: The videos, unsupported images and further frames, which were not processed.
    """

    model: Model
    crack_fractions: dict[Path, float]
    output_paths: dict[Path, dict[str, Path]]
    failures: dict[Path, str]
    stale_masks: list[Path]
    skipped: list[SkippedFile]


def load_model_for_job(
    job: ImageJob,
    source: Model | StrPath | None,
    device: str = "auto",
    threshold: float | None = None,
    net_class: "type[nn.Module] | None" = None,  # noqa: UP037 (inspect.signature evaluates it)
    batched: str | None = None,
) -> Model:
    """Return `source` if it is a Model, or load it on the device and threads that suit `job`."""
    if isinstance(source, Model):
        require(
            (device, threshold, net_class, batched) == ("auto", None, None, None),
            "device, threshold, net_class and batched do not apply to a loaded Model. "
            "Pass them to Model().",
        )
        return source
    is_small_job = sum(job.pixel_counts.values()) < MIN_CUDA_PIXEL_COUNT
    if source is None and device == "auto" and is_small_job and not batched:
        device = "cpu"
    return Model(source, device, threshold, net_class, job.thread_count, batched=batched)


def _require_no_report(outputs: OutputDirectory) -> None:
    previews = (name for name in outputs.manifest if name.startswith("previews/"))
    require(
        not outputs.filter_existing(previews) and not (outputs.path / "cracks.json").exists(),
        f"{outputs.path} holds an inspection report, which would no longer match its masks. "
        "Pass another --out.",
    )


def _require_replaceable(job: ImageJob) -> None:
    """Refuse to replace another image's outputs, or the copy of a manually drawn mask."""
    conflicting_paths = [
        job.outputs.path / name
        for image in job.readable_images
        for kind in OUTPUT_SUFFIXES
        if (name := job.get_output_name(image, kind)) in job.existing_names
        and set(job.outputs.get_source(name)).isdisjoint(image.fingerprints)
    ]
    require(
        not conflicting_paths,
        f"{format_truncated_list(conflicting_paths)} belongs to another image of that name, and "
        "is kept. Pass another --out.",
    )
    manual_paths = [
        path
        for image in job.readable_images
        if (metadata := read_mask_metadata(path := _get_mask_path(job, image)))
        and not metadata.predicted
    ]
    require(
        not manual_paths,
        f"{format_truncated_list(manual_paths)} is a manual mask, and is kept. Pass another --out.",
    )


def _get_mask_path(job: ImageJob, image: InputImage) -> Path:
    return job.outputs.path / job.get_output_name(image, "masks")


def _segment_mosaic_file(model: Model, image: InputImage, job: ImageJob) -> float:
    from crackseg.inference.mosaic import segment_mosaic  # keeps GDAL out of the start-up time
    from crackseg.io.geotiff import open_mosaic

    job.outputs.require_unedited(job.get_output_name(image, "masks"))
    with open_mosaic(image.path, job.outputs) as mosaic:
        outputs = segment_mosaic(model, mosaic, image, job)
    outputs.write_files()
    return outputs.crack_fraction


def segment_images(
    inputs: StrPath | Iterable[StrPath],
    output_directory: StrPath,
    model: Model | StrPath | None = None,
    *,
    overlays: bool = False,
    probabilities: bool = False,
    device: str = "auto",
    threshold: float | None = None,
    net_class: "type[nn.Module] | None" = None,  # noqa: UP037 (inspect.signature evaluates it)
    batched: str | None = None,
) -> SegmentationSummary:
    """Write a mask for each image. An image that fails is listed in the result's `failures`.

    Args:
        inputs: Image files, and directories to search recursively.
        output_directory: Receives one subdirectory for each kind of output.
        model: A loaded Model, a run directory, a model file or an ONNX file. None selects the
            shipped model.
        overlays: Also write each image with its cracks in red.
        probabilities: Also write 8-bit probability maps.
        device: "auto", "cpu" or "cuda".
        threshold: The minimum crack probability. None selects the model's own.
        net_class: The class of the model file's net, if crackseg does not bundle it.
        batched: "fp32" or "fp16" batches tiles and images on the GPU, in that precision.

    Raises:
        InputError: An argument is invalid, or the output would replace a protected file.
    """
    output_directory = Path(output_directory).expanduser()
    is_requested = {"masks": True, "overlays": overlays, "probabilities": probabilities}
    with lock_output_directory(output_directory):
        outputs = OutputDirectory(output_directory)
        _require_no_report(outputs)
        job = ImageJob(inputs, outputs, [kind for kind in is_requested if is_requested[kind]])
        _require_replaceable(job)
        loaded_model = load_model_for_job(job, model, device, threshold, net_class, batched)

        def segment_image(image: InputImage) -> float:
            if image.mosaic_size:
                return _segment_mosaic_file(loaded_model, image, job)
            segmentation = loaded_model.segment(image.path)
            write_segmentation_images(segmentation, image, job, segmentation.mask)
            return segmentation.crack_fraction

        crack_fractions = job.run(segment_image)
    job.log_skipped()

    def find_outputs(image: InputImage) -> dict[str, Path]:
        names = {kind: job.get_output_name(image, kind) for kind in ("masks", *OPTIONAL_KINDS)}
        existing = outputs.filter_existing(names.values())
        return {kind: output_directory / name for kind, name in names.items() if name in existing}

    return SegmentationSummary(
        loaded_model,
        {image.path: fraction for image, fraction in crack_fractions.items()},
        {image.path: find_outputs(image) for image in crack_fractions},
        {image.path: message for image, message in job.failures.items()},
        [
            _get_mask_path(job, image)
            for image in job.failures
            if job.get_output_name(image, "masks") in job.existing_names
        ],
        job.skipped,
    )
