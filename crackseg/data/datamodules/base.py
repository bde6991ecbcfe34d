"""The LightningDataModule that every dataset extends."""

import math
import os
import signal
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import batched, product, starmap
from typing import Any, Literal

import cv2
import numpy as np
import torch
from lightning import LightningDataModule
from lightning.fabric.utilities.data import suggested_max_num_workers
from torch.utils.data import DataLoader, Dataset, DistributedSampler, Subset, default_collate

from crackseg.data.batch import Batch, EvaluationBatch
from crackseg.data.crops import (
    Augmentation,
    RandomCropDataset,
    Transform,
    TransformedDataset,
)
from crackseg.data.loader import InfiniteSampler, ResumableLoader
from crackseg.data.samples import Sample, scale_sample
from crackseg.data.splits import hold_out, hold_out_fold
from crackseg.data.transforms.five_crops import FiveCrops
from crackseg.data.transforms.scaling import validate_scales
from crackseg.data.validation.samples import validate_samples, validate_splits
from crackseg.errors import require
from crackseg.system import count_usable_cores

Splits = dict[str, list[Sample]]

MIN_CROP_SIZE = 32
MAX_WORKERS, MAX_COMPILED_WORKERS = 8, 16  # a compiled step consumes batches faster
EVALUATION_SPLITS = {"validate": "val", "test": "test", "predict": "test"}


def _initialize_worker(worker_id: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the Trainer handles Ctrl-C
    cv2.setNumThreads(0)  # the workers already occupy the cores


class FullImageDataset(Dataset[EvaluationBatch]):
    """Batches of images at their native size, multiplied by `brightness`. One may be empty."""

    def __init__(
        self,
        batches: Sequence[Sequence[Sample]],
        brightness: float,
        five_crops: FiveCrops | None = None,
    ) -> None:
        self.batches, self.brightness, self.five_crops = batches, brightness, five_crops

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> EvaluationBatch:
        items = []
        for sample in self.batches[index]:
            image, mask = sample.load_inpainted()
            image = np.asarray(cv2.convertScaleAbs(image, alpha=self.brightness), np.uint8)
            items.append(Batch.from_arrays(image, mask, sample.name))
        if not items:
            return EvaluationBatch(torch.empty(0, dtype=torch.uint8), torch.empty(0), ())
        windows = self.five_crops.select_windows(mask) if self.five_crops else None
        images, masks, names = default_collate(items)
        return EvaluationBatch(images, masks, names, windows)


class CrackData(LightningDataModule, ABC):
    """Serves random crops for training, and full images for validation, test and prediction.

    Args:
        batch_size: The number of crops in a batch, over all devices.
        crop_size: The side of a training crop, in pixels.
        augmentation: The built-in augmentation of the crops.
        five_crops: The crop protocol of the fusion paper, or null to train on random crops.
        steps_per_epoch: The number of batches in an epoch. By default, one crop per sample.
        val_fraction: The fraction of training images that is held out if the dataset has no
            validation split. With 0 there is no validation, and the last epoch is selected.
        split_seed: The seed of that split. It is separate from the run's, so runs share a split.
        brightness: A factor on the values of the test images, which are then clipped.
        workers: The number of DataLoader workers. By default up to 8 on CUDA, or 16 with
            `model.compiled`, and otherwise 0.
        transforms: albumentations transforms for each training crop, after `augmentation`.
        val_scales: Validate on a copy of each validation image at each of these factors. [1, 2]
            adds copies with cracks of twice the width. By default the native scale only.
        folds: The number of folds for cross-validation by source image. `split_seed` assigns them.
        fold: The index of the fold that is held out, from 0 to `folds` - 1.
        fold_split: With val, the training and validation images are divided, and the fold is the
            validation split. With test, all images are divided, and the fold is the test split.
    """

    title: str
    is_public = False  # whether its images may be sent to wandb by default
    labels = "pixels"  # or "images"
    needs_teacher = False  # whether some training images are unlabeled
    evaluation_batch_size = 1  # in validation and test
    fit_splits: Sequence[str] = ("train", "val", "test")  # that `setup("fit")` decodes and checks

    def __init__(
        self,
        batch_size: int = 8,
        crop_size: int = 256,
        augmentation: Augmentation = Augmentation(),  # noqa: B008
        five_crops: FiveCrops | None = None,
        steps_per_epoch: int | None = None,
        val_fraction: float = 0.1,
        split_seed: int = 0,
        brightness: float = 1.0,
        workers: int | None = None,
        transforms: list[Transform] | None = None,
        val_scales: list[float] | None = None,
        folds: int | None = None,
        fold: int = 0,
        fold_split: Literal["val", "test"] = "val",
    ) -> None:
        super().__init__()
        for name, value, minimum in (
            ("batch_size", batch_size, 1),
            ("crop_size", crop_size, MIN_CROP_SIZE),
            ("steps_per_epoch", steps_per_epoch, 1),
            ("workers", workers, 0),
            ("folds", folds, 2),
        ):
            is_valid = value is None or value >= minimum
            require(is_valid, f"Expected data.{name} >= {minimum}, got {value}.")
        require(0 <= val_fraction < 1, f"Expected 0 <= data.val_fraction < 1, got {val_fraction}.")
        require(0 < brightness < math.inf, f"Expected data.brightness > 0, got {brightness}.")
        require(
            0 <= fold < folds if folds else (fold, fold_split) == (0, "val"),
            f"Expected 0 <= data.fold < data.folds, got fold={fold} and folds={folds}.",
        )
        require(
            self.labels == "pixels" or not (val_scales or augmentation.whole_images),
            "data.val_scales and data.augmentation.whole_images need masks. Remove them.",
        )
        self.batch_size, self.crop_size, self.augmentation = batch_size, crop_size, augmentation
        self.five_crops, self.steps_per_epoch, self.workers = five_crops, steps_per_epoch, workers
        self.val_fraction, self.split_seed, self.brightness = val_fraction, split_seed, brightness
        self.transforms = transforms
        self.val_scales = validate_scales("data.val_scales", val_scales)
        self.folds, self.fold, self.fold_split = folds, fold, fold_split
        self.splits: Splits = {}
        self._validated_splits: set[str] = set()
        self._seed: int | None = None
        self._batch_count = 0  # of the training batches consumed so far

    @property
    def seed(self) -> int:
        """The seed of the training crops. Unless assigned, that of `seed_everything`, or 0."""
        return int(os.environ.get("PL_GLOBAL_SEED", 0)) if self._seed is None else self._seed

    @seed.setter
    def seed(self, value: int) -> None:
        self._seed = value

    @abstractmethod
    def parts(self) -> Splits:
        """Return the samples of the splits "train" and "test", and of "val" if there is one."""

    def create_splits(self) -> Splits:
        """Return all three splits, after applying `folds` and `val_fraction` to `parts`."""
        splits, seed = self.parts(), self.split_seed
        train, val, test = splits["train"], splits.get("val", []), splits["test"]
        if self.folds and self.fold_split == "test":
            train, test = hold_out_fold(train + val + test, self.folds, self.fold, seed)
            train, val = hold_out(train, self.val_fraction, seed)
        elif self.folds:
            train, val = hold_out_fold(train + val, self.folds, self.fold, seed)
        elif not val or not self.val_fraction:
            train, val = hold_out(train + val, self.val_fraction, seed)
        return {"train": train, "val": val, "test": test}

    def setup(self, stage: str) -> None:
        self.splits = self.splits or self.create_splits()
        required = self.fit_splits if stage == "fit" else [EVALUATION_SPLITS[stage]]
        pending = [split for split in required if split not in self._validated_splits]
        validated = iter(validate_samples([s for split in pending for s in self.splits[split]]))
        for split in pending:
            self.splits[split] = [next(validated) for _ in self.splits[split]]
        self._validated_splits.update(pending)
        if stage == "fit":
            if not self.is_public:  # a published split is used as it is
                validate_splits(self.splits)
            require(
                bool(self.training_samples and (self.validation_samples or not self.val_fraction)),
                "No training or validation crop has enough crack pixels. "
                "Lower --data.five_crops.min_crack_pixels.",
            )

    def _setup_without_trainer(self, stage: str) -> None:
        if self.trainer is None:
            self.prepare_data()
            self.setup(stage)

    def get_split_names(self) -> dict[str, list[str]]:
        """Return the sample names of each split."""
        return {split: [sample.name for sample in items] for split, items in self.splits.items()}

    def get_split_hashes(self) -> dict[str, list[list[str]]]:
        """Return the image hash and the mask hash of each sample, which are empty until read."""
        return {
            split: [[sample.image_sha256, sample.mask_sha256] for sample in samples]
            for split, samples in self.splits.items()
        }

    @cached_property
    def training_samples(self) -> list[Sample]:
        samples = self.splits["train"]
        return self.five_crops.create_training_crops(samples) if self.five_crops else samples

    @cached_property
    def validation_samples(self) -> list[Sample]:
        crops = self.five_crops
        return [
            s for s in self.splits["val"] if not crops or crops.select_windows(s.load_arrays()[1])
        ]

    def create_train_dataset(self) -> Dataset[Batch]:
        """Return the infinite training dataset."""
        reorient = self.five_crops is None  # its training crops include every orientation
        return RandomCropDataset(
            self.training_samples, self.crop_size, self.augmentation, self.seed, reorient
        )

    def state_dict(self) -> dict[str, Any]:
        return {"batch_count": self._batch_count}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._batch_count = state_dict["batch_count"]

    def on_before_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        """Count the consumed training batches, since the workers prefetch beyond them."""
        if self.trainer and self.trainer.training:
            # Dropout then differs between ranks, and repeats when a run is resumed.
            seed = hash((self.seed, self._batch_count, self.trainer.global_rank))
            # torch.manual_seed would format a stack trace for each uninitialized backend.
            torch.default_generator.manual_seed(seed)
            if (device := self.trainer.strategy.root_device).type in ("cuda", "mps"):
                torch.get_device_module(device).manual_seed(seed)
            self._batch_count += 1
        return batch

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        if isinstance(batch, EvaluationBatch) and self.labels == "pixels":
            return batch  # full images are tiled and scored on the CPU
        return super().transfer_batch_to_device(batch, device, dataloader_idx)

    def _get_epoch_length(self) -> int:
        return self.steps_per_epoch or math.ceil(len(self.training_samples) / self.batch_size)

    def _start_epoch(self) -> int:
        """Return the dataset index of the epoch's first crop."""
        start = self._batch_count * self.batch_size
        if not (self.trainer and self.trainer.training):  # no hook will count the batches
            self._batch_count += self._get_epoch_length()
        return start

    def _get_rank_and_world_size(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def require_divisible_batch(self, world_size: int) -> None:
        require(
            self.batch_size % world_size == 0,
            f"data.batch_size={self.batch_size} is not a multiple of the {world_size} processes. "
            "Change it or trainer.devices.",
        )

    def train_dataloader(self) -> DataLoader[Batch]:
        self._setup_without_trainer("fit")
        trainer, (rank, world_size) = self.trainer, self._get_rank_and_world_size()
        self.require_divisible_batch(world_size)
        if not (trainer and (trainer.ckpt_path or trainer.global_step)):
            self._batch_count = 0
        dataset, length = self.create_train_dataset(), self._get_epoch_length() * self.batch_size
        if self.transforms:
            dataset = TransformedDataset(dataset, self.transforms, self.seed)
        if getattr(trainer, "overfit_batches", 0):  # every epoch repeats the same crops
            shard = Subset(dataset, range(rank, length, world_size))
            return DataLoader(shard, self.batch_size // world_size)
        options: dict[str, Any] = {"num_workers": self.workers or 0}
        if trainer and trainer.strategy.root_device.type == "cuda":
            # On a CPU the net needs every core, and cropping takes 1% of a step.
            options["pin_memory"] = True
            if self.workers is None:
                suggested = suggested_max_num_workers(trainer.num_devices)
                is_compiled = getattr(trainer.lightning_module, "compiled", False)
                limit = MAX_COMPILED_WORKERS if is_compiled else MAX_WORKERS
                options["num_workers"] = min(limit, suggested, count_usable_cores())
        if options["num_workers"] and sys.platform == "linux":
            # Any other start method copies all decoded images into each worker.
            options["multiprocessing_context"] = "fork"
        return ResumableLoader(
            dataset,
            self.batch_size // world_size,
            InfiniteSampler(length, rank, world_size),
            self._start_epoch,
            worker_init_fn=_initialize_worker,
            **options,
        )

    def _create_evaluation_loader(
        self, samples: list[Sample], stage: str, brightness: float
    ) -> DataLoader[EvaluationBatch]:
        """Return this rank's shard. An integer batch limit applies to all ranks together."""
        rank, world_size = self._get_rank_and_world_size()
        batches = list(batched(samples, self.evaluation_batch_size, strict=False))
        if isinstance(limit := getattr(self.trainer, f"limit_{stage}_batches", None), int):
            batches = batches[:limit]
        # DistributedSampler would pad with duplicates, which bias the metrics.
        batches += [()] * (-len(batches) % world_size)
        dataset = FullImageDataset(batches, brightness, self.five_crops)
        sampler = DistributedSampler[int](dataset, world_size, rank, shuffle=False)
        return DataLoader(dataset, batch_size=None, sampler=sampler)

    def val_dataloader(self) -> DataLoader[EvaluationBatch]:
        self._setup_without_trainer("validate")
        samples = list(starmap(scale_sample, product(self.validation_samples, self.val_scales)))
        return self._create_evaluation_loader(samples, "val", brightness=1)

    def test_dataloader(self) -> DataLoader[EvaluationBatch]:
        self._setup_without_trainer("test")
        return self._create_evaluation_loader(self.splits["test"], "test", self.brightness)

    def predict_dataloader(self) -> DataLoader[EvaluationBatch]:
        """Return the test images."""
        self._setup_without_trainer("predict")
        return self._create_evaluation_loader(self.splits["test"], "predict", self.brightness)
