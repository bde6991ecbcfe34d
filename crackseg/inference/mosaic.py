"""Segmentation of an orthomosaic by windows, into georeferenced files."""

from collections.abc import Callable, Collection
from contextlib import ExitStack

import numpy as np
from numpy.typing import NDArray

from crackseg.inference.predictor import Model
from crackseg.inference.segmentation import Segmentation
from crackseg.io.geotiff import (
    Mosaic,
    Window,
    create_geotiff,
    iterate_row_bands,
    write_core,
    write_description,
)
from crackseg.io.image_job import OPTIONAL_KINDS, ImageJob
from crackseg.io.images import DecodedImage, Mask
from crackseg.io.inputs import InputImage
from crackseg.io.mask_metadata import MaskMetadata, compute_banded_mask_sha256

# Returns a window's mask, and the pixels of its other outputs by kind.
WindowRenderer = Callable[[Window, DecodedImage], tuple[Mask, dict[str, NDArray[np.uint8]]]]


class MosaicOutputs:
    """Writes a mosaic's mask and other outputs to scratch files, until `write_files` is called.

    Attributes:
        paths: The scratch file of each kind, including "masks".
        valid_count: The number of valid pixels.
        crack_fraction: The fraction of the valid pixels that are crack.
    """

    def __init__(
        self,
        mosaic: Mosaic,
        image: InputImage,
        job: ImageJob,
        kinds: Collection[str],
        render: WindowRenderer,
    ) -> None:
        self.image, self.job = image, job
        self.paths = {kind: job.outputs.create_scratch_path() for kind in ("masks", *kinds)}
        with ExitStack() as stack:
            datasets = {
                kind: stack.enter_context(
                    create_geotiff(path, mosaic.georeference, is_color=kind == "overlays")
                )
                for kind, path in self.paths.items()
            }

            def write_window(window: Window, decoded: DecodedImage) -> tuple[int, int]:
                mask, layers = render(window, decoded)
                for kind, pixels in (layers | {"masks": mask * np.uint8(255)}).items():
                    write_core(datasets[kind], window, pixels, decoded.valid_mask)
                core, is_valid = mask[window.inner], decoded.valid_mask
                valid_count = core.size if is_valid is None else is_valid[window.inner].sum()
                return int(np.count_nonzero(core)), int(valid_count)

            counts = mosaic.map_windows(write_window)
        self.valid_count = sum(count for _, count in counts)
        self.crack_fraction = sum(count for count, _ in counts) / max(1, self.valid_count)

    def write_files(self, is_predicted: bool = True) -> None:
        """Write the mask with a MaskMetadata record, and the other files that the job requests."""
        mask_sha256 = compute_banded_mask_sha256(iterate_row_bands(self.paths["masks"]))
        metadata = MaskMetadata(self.image.sha256, mask_sha256, is_predicted)
        write_description(self.paths["masks"], metadata.to_json())
        for kind, path in self.paths.items():
            if kind == "masks" or self.job.is_requested(self.image, kind):
                self.job.write(self.image, kind, path)
            else:
                path.unlink()


def segment_mosaic(
    model: Model,
    mosaic: Mosaic,
    image: InputImage,
    job: ImageJob,
    compute_mask: Callable[[Segmentation], Mask] = lambda segmentation: segmentation.mask,
    scratch_kinds: Collection[str] = (),
) -> MosaicOutputs:
    """Write the mask, the outputs that `job` requests, and `scratch_kinds`."""
    kinds = [k for k in OPTIONAL_KINDS if k in scratch_kinds or job.is_requested(image, k)]
    renderers = {
        "overlays": Segmentation.overlay,
        "probabilities": Segmentation.quantize_probabilities,
    }

    def render_window(
        _: Window, decoded: DecodedImage
    ) -> tuple[Mask, dict[str, NDArray[np.uint8]]]:
        segmentation = model.segment(decoded)
        return compute_mask(segmentation), {kind: renderers[kind](segmentation) for kind in kinds}

    return MosaicOutputs(mosaic, image, job, kinds, render_window)
