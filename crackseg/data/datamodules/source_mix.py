"""The datamodule that mixes any number of sources."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path
from torch.utils.data import Dataset

from crackseg.data.annotations.options import add_options_hint
from crackseg.data.batch import Batch
from crackseg.data.datamodules.base import CrackData, Splits
from crackseg.data.download import get_dataset_directory
from crackseg.data.mix.cache import CachedImage, load_source
from crackseg.data.mix.dataset import MixedCropDataset
from crackseg.data.mix.hard_negatives import MINING_THRESHOLD, oversample_hard_negatives
from crackseg.data.mix.sources import Source, download_source
from crackseg.data.mix.weak_labels import TIGHT_THRESHOLD
from crackseg.data.samples import Sample
from crackseg.data.splits import hold_out
from crackseg.errors import InputError, require
from crackseg.inference.predictor import Model
from crackseg.io.images import Mask, RGBImage


def _read_cached_image(image: CachedImage) -> tuple[RGBImage, Mask]:
    return image.pixels[..., :3].copy(), image.pixels[..., 3] >= TIGHT_THRESHOLD


def _make_sample(image: CachedImage) -> Sample:
    sample = Sample(image.name, image.group, partial(_read_cached_image, image))
    return replace(sample, image_sha256=image.image_sha256, mask_sha256=image.mask_sha256)


def _interleave(lists: Sequence[list[Sample]]) -> list[Sample]:
    """Alternate between the lists, so that a limit on the batch count covers every source."""
    return list(filter(None, chain.from_iterable(zip_longest(*lists))))


class SourceMix(CrackData):
    """Draws each training crop from one of several sources, by weight.

    Each source is split by groups of related images. Only tight and crack-free sources are scored.

    Args:
        sources: The sources by name.
        root: The directory that their roots are relative to. By default $CRACKSEG_DATA.
        exclude: Names of sources to leave out, as in a leave-one-source-out experiment.
        test_fraction: The fraction of each scored source that is held out for the test.
        max_held_out_images: The limit on each source's validation images, and on its test images.
        wide_gap_fraction: The fraction of all crops that show a generated wide gap on a
            crack-free source.
        hard_negative_model: A run directory, model file or ONNX file. The crack-free training
            images on which it predicts cracks are oversampled, with crops around those pixels.
        cache_directory: Where decoded images are stored, at 4 bytes a pixel. By default,
            `decoded` in crackseg's directory in the user's cache.
    """

    def __init__(
        self,
        sources: dict[str, Source],
        root: str | None = None,
        exclude: Sequence[str] = (),
        test_fraction: float = 0.1,
        max_held_out_images: int = 60,
        wide_gap_fraction: float = 0.0,
        hard_negative_model: str | None = None,
        cache_directory: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        unknown = sorted(set(exclude) - set(sources))
        require(not unknown, f"data.exclude names {unknown}, which data.sources lacks.")
        self.sources = {name: source for name, source in sources.items() if name not in exclude}
        require(
            any(source.labels == "tight" for source in self.sources.values()),
            "data.sources needs a source with labels=tight, to learn widths from and to score.",
        )
        require(
            0 < test_fraction < 1 and max_held_out_images >= 1,
            "Expected 0 < data.test_fraction < 1 and data.max_held_out_images >= 1, "
            f"got {test_fraction} and {max_held_out_images}.",
        )
        augmentation = self.augmentation
        require(
            (self.five_crops, self.folds) == (None, None)
            and (augmentation.zoom, augmentation.scenes, augmentation.whole_images) == (1, 0, 0),
            "SourceMix splits and scales each source by its own settings. Remove data.five_crops, "
            "data.folds, and zoom, scenes and whole_images from data.augmentation.",
        )
        has_backgrounds = any(source.labels == "crack_free" for source in self.sources.values())
        require(
            0 <= wide_gap_fraction <= has_backgrounds,
            "Expected data.wide_gap_fraction from 0 to 1 with a crack_free source and 0 without, "
            f"got {wide_gap_fraction}.",
        )
        require(
            has_backgrounds or not hard_negative_model,
            "data.hard_negative_model needs a source with labels=crack_free.",
        )
        self.wide_gap_fraction, self.hard_negative_model = wide_gap_fraction, hard_negative_model
        self.root, self.title = get_dataset_directory("", root), " + ".join(self.sources)
        self.needs_teacher = any(source.labels == "unlabelled" for source in self.sources.values())
        self.test_fraction, self.max_held_out_images = test_fraction, max_held_out_images
        self.cache_directory = Path(cache_directory or user_cache_path("crackseg") / "decoded")

    def _get_root(self, name: str) -> Path:
        return self.root / Path(self.sources[name].root or name).expanduser()

    def prepare_data(self) -> None:
        for name, source in self.sources.items():
            download_source(source, self._get_root(name))
        missing = [name for name in self.sources if not self._get_root(name).is_dir()]
        require(
            not missing,
            f"There is no directory {', '.join(str(self._get_root(name)) for name in missing)}. "
            "Correct data.root or the source's root, or list the source in data.exclude.",
        )

    @cached_property
    def images(self) -> dict[str, dict[str, CachedImage]]:
        """The images of each source, by sample name."""
        cache_directory = self.cache_directory.expanduser()
        images = {}
        for name, source in self.sources.items():
            with add_options_hint(f"An option --NAME is data.sources.{name}.reading.NAME."):
                loaded = load_source(source, self._get_root(name), cache_directory)
            renamed = (replace(image, name=f"{name}/{image.name}") for image in loaded)
            images[name] = {image.name: image for image in renamed}
        return images

    def _split_source(self, name: str) -> tuple[list[Sample], list[Sample], list[Sample]]:
        train = list(map(_make_sample, self.images[name].values()))
        max_fraction = self.max_held_out_images / len(train)
        test_fraction = self.test_fraction * self.sources[name].has_exact_labels
        try:
            train, val = hold_out(train, min(self.val_fraction, max_fraction), self.split_seed)
            train, test = hold_out(train, min(test_fraction, max_fraction), self.split_seed)
        except InputError as error:
            raise InputError(f"data.sources.{name}: {error}") from error
        return train, val, test

    def parts(self) -> Splits:
        splits = zip(*map(self._split_source, self.sources), strict=True)
        return dict(zip(("train", "val", "test"), map(_interleave, splits), strict=True))

    def setup(self, stage: str) -> None:
        self.splits = self.splits or self.parts()

    @cached_property
    def validation_samples(self) -> list[Sample]:
        scored = [self.images[name] for name, s in self.sources.items() if s.has_exact_labels]
        return [s for s in self.splits["val"] if any(s.name in images for images in scored)]

    @cached_property
    def training_images(self) -> dict[str, list[CachedImage]]:
        """The images of each source that crops are drawn from, uniformly."""
        names = {sample.name for sample in self.splits["train"]}
        model_path, images = self.hard_negative_model, {}
        model = model_path and Model(model_path, "cpu", MINING_THRESHOLD)
        for name, source in self.sources.items():
            images[name] = [image for image in self.images[name].values() if image.name in names]
            if model and source.labels == "crack_free":
                images[name] = oversample_hard_negatives(images[name], model)
        return images

    def create_train_dataset(self) -> Dataset[Batch]:
        sources = [(source, self.training_images[name]) for name, source in self.sources.items()]
        return MixedCropDataset(
            sources, self.crop_size, self.augmentation, self.seed, self.wide_gap_fraction
        )
