"""The callback that renders test predictions beside their labels."""

from typing import Any, NamedTuple

import numpy as np
from lightning import Callback, LightningModule, Trainer
from PIL import Image, ImageOps

from crackseg.io.image_grid import GridCell, make_image_grid
from crackseg.io.images import Mask, RGBImage
from crackseg.runs.directory import RunDirectory
from crackseg.training.distributed import gather_objects

BATCH_COUNT, MAX_EXAMPLES_PER_BATCH = 6, 4
PANEL_SIZE, THUMBNAIL_SIZE = (384, 384), (256, 256)
# From the Okabe-Ito palette, which is safe for color vision deficiency.
TRUE_POSITIVE_COLOR = (0, 158, 115)
FALSE_POSITIVE_COLOR = (213, 94, 0)
FALSE_NEGATIVE_COLOR = (86, 180, 233)
COLUMN_TITLES = ("image", "label", "prediction", "green TP, blue FN, orange FP")


class Example(NamedTuple):
    """A test image. For a classifier, `label` and `prediction` have the shape (1, 1)."""

    name: str
    image: RGBImage
    label: Mask
    prediction: Mask

    @property
    def has_masks(self) -> bool:
        return self.label.shape == self.image.shape[:2]

    @property
    def caption(self) -> str:
        if self.has_masks:
            return self.name
        return f"{self.name}: predicted {'cracked' if self.prediction.any() else 'crack-free'}"

    def render_panels(self) -> list[Image.Image]:
        if not self.has_masks:
            return [ImageOps.contain(Image.fromarray(self.image), THUMBNAIL_SIZE)]
        errors = self.image // 2
        errors[self.label] = FALSE_NEGATIVE_COLOR
        errors[self.prediction] = FALSE_POSITIVE_COLOR
        errors[self.label & self.prediction] = TRUE_POSITIVE_COLOR
        masks = [mask * np.uint8(255) for mask in (self.label, self.prediction)]
        arrays = self.image, *masks, errors
        return [ImageOps.contain(Image.fromarray(array), PANEL_SIZE) for array in arrays]


class PredictionVisualizer(Callback):
    """Collects examples from evenly spaced test batches of a `CrackData`."""

    def __init__(self) -> None:
        self._batches: dict[int, list[Example]] = {}  # by the batch index over all ranks

    @property
    def examples(self) -> list[Example]:
        return [example for index in sorted(self._batches) for example in self._batches[index]]

    def on_test_start(self, trainer: Trainer, module: LightningModule) -> None:
        unpadded_count = sum(map(bool, trainer.test_dataloaders.dataset.batches))  # type: ignore[union-attr]
        count = min(unpadded_count, sum(trainer.num_test_batches) * trainer.world_size)
        self._selected_indices = np.linspace(0, count - 1, BATCH_COUNT).round()

    def on_test_batch_end(
        self,
        trainer: Trainer,
        module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        *_: Any,
    ) -> None:
        index = batch_idx * trainer.world_size + trainer.global_rank
        if index in self._selected_indices:
            images, masks, names, *_ = batch
            arrays = (t[:MAX_EXAMPLES_PER_BATCH].cpu().numpy() for t in (images, masks, outputs))
            self._batches[index] = list(map(Example, names, *arrays, strict=False))

    def on_test_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._batches = dict(gather_objects(trainer, list(self._batches.items())))

    def save(self, run: RunDirectory, title: str) -> None:
        """Write the grid of all examples and, for segmentation, each example's own files."""
        rows: list[list[GridCell]] = [
            [
                (panel, "" if column else example.caption)
                for example in self._batches[index]
                for column, panel in enumerate(example.render_panels())
            ]
            for index in sorted(self._batches)
        ]
        has_masks = self.examples[0].has_masks
        grid = make_image_grid(title, COLUMN_TITLES if has_masks else (), rows)
        grid.save(run.prediction_grid, compress_level=3)
        for index, row in enumerate(rows if has_masks else ()):
            for (panel, _), path in zip(row, run.get_example_paths(index), strict=False):
                path.parent.mkdir(exist_ok=True)
                panel.save(path)
