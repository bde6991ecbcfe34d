import sys
from functools import partial

import albumentations as A
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from crackseg.data import CrackData, GeneratedCracks
from crackseg.data.batch import Batch
from crackseg.data.crops import (
    CROPS_PER_LOAD,
    Augmentation,
    RandomCropDataset,
    TransformedDataset,
)
from crackseg.data.loader import InfiniteSampler, ResumableLoader
from crackseg.data.samples import Sample
from crackseg.data.transforms.five_crops import FiveCrops


def create_sample(image, mask):
    return Sample("a", "a", lambda: (image, mask), (image, mask))


NOISE = np.random.default_rng(0).integers(256, size=(90, 70, 3), dtype=np.uint8)
SAMPLE = create_sample(NOISE, NOISE[..., 0] > 127)


def get_crop_bytes(seed=0, workers=0, start=0, rank=0, world_size=1):
    loader = ResumableLoader(
        RandomCropDataset([SAMPLE], 32, Augmentation(), seed),
        batch_size=4 // world_size,
        sampler=InfiniteSampler(16, rank, world_size),
        get_start=lambda: start,
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,
    )
    return [image.numpy().tobytes() for images, _, _ in loader for image in images]


def test_crops_depend_on_seed_and_index_only():
    first = get_crop_bytes()
    assert len({*first, *get_crop_bytes(start=16), *get_crop_bytes(seed=1)}) == 48
    assert get_crop_bytes(workers=2) == first


def test_ranks_share_the_same_global_batch():
    global_batches = get_crop_bytes()
    assert [get_crop_bytes(rank=rank, world_size=2) for rank in (0, 1)] == [
        global_batches[::2],
        global_batches[1::2],
    ]


@given(st.integers(0, 10**6), st.sampled_from([32, 80, 128]), st.floats(0, 1))
def test_mask_stays_aligned_with_the_image(index, size, on_crack):
    image, mask, _ = RandomCropDataset([SAMPLE], size, Augmentation(on_crack), 0)[index]
    assert image.shape == (size, size, 3)
    assert torch.equal(image[..., 0] > 127, mask)


def test_transforms_are_seeded_per_item_and_keep_weak_labels_aligned():
    labels = torch.tensor(NOISE[..., 0] // 64)
    items = [Batch(torch.tensor(NOISE), labels, "a")] * 8
    dataset = TransformedDataset(items, [A.RandomCrop(32, 32), A.D4()], seed=0)
    crops = [dataset[index] for index in range(8)]
    assert all(torch.equal(image[..., 0] // 64, mask) for image, mask, _ in crops)
    assert len({image.numpy().tobytes() for image, _, _ in crops}) == 8
    assert torch.equal(dataset[3][0], crops[3][0])


def test_all_eight_orientations_occur():
    crops = RandomCropDataset(
        [create_sample(NOISE[:32, :32], NOISE[:32, :32, 0] > 127)], 32, Augmentation(), 0
    )
    assert len({crops[index].images.numpy().tobytes() for index in range(80)}) == 8


def test_on_crack_zoom_and_lighting():
    mask = np.zeros((400, 400), bool)
    mask[200:208, 200:208] = True
    gray = np.full((400, 400, 3), 100, np.uint8)
    crops = RandomCropDataset(
        [create_sample(gray, mask)], 64, Augmentation(1, zoom=2, lighting=1.5), 0
    )
    areas, gray_levels = zip(
        *((crops[n].masks.sum(), crops[n].images.max()) for n in range(60)), strict=True
    )
    assert 0 < min(areas) < 32 and 128 < max(areas) <= 256
    assert 65 <= min(gray_levels) < 80 and 130 < max(gray_levels) <= 151


def test_five_crops_are_the_corners_and_centre_that_hold_enough_crack():
    mask = np.zeros((90, 70), bool)
    mask[0, :5] = mask[45, 33:38] = mask[-1, -4:] = True
    protocol = FiveCrops(size=32, min_crack_pixels=5, mirror=True)
    assert protocol.select_windows(mask) == [np.s_[0:32, 0:32], np.s_[29:61, 19:51]]
    crops = [
        crop.load_arrays() for crop in protocol.create_training_crops([create_sample(NOISE, mask)])
    ]
    assert len({image.tobytes() for image, _ in crops}) == len(crops) == 16
    assert {label.sum() for _, label in crops} == {5}


def test_each_large_image_is_decoded_once_per_pass():
    loads = []

    def load(index):
        loads.append(index)
        return SAMPLE.load_arrays()

    samples = [Sample(str(n), str(n), partial(load, n), pixel_count=12_000_000) for n in range(64)]
    crops = RandomCropDataset(samples, 32, Augmentation(), 0)
    names = [crops[index].names for index in range(64 * CROPS_PER_LOAD)]
    assert sorted(loads) == list(range(64))
    assert len(set(names[:8])) == 8
    assert RandomCropDataset(samples, 32, Augmentation(), 0)[777].names == names[777]


@pytest.mark.skipif(sys.platform != "linux", reason="fork is unsafe elsewhere")
def test_workers_share_the_decoded_images():
    class InMemory(CrackData):
        def parts(self):
            return {"train": [SAMPLE], "test": [SAMPLE]}  # whose loader cannot be pickled

    data = InMemory(batch_size=2, crop_size=32, val_fraction=0, workers=1)
    assert [batch.images.shape for batch in data.train_dataloader()] == [(2, 32, 32, 3)]


def test_a_whole_image_is_resized_to_the_crop_size():
    mask = np.zeros((128, 64), bool)
    mask[:32, :16] = True
    sample = create_sample(np.dstack([mask * np.uint8(255)] * 3), mask)
    dataset = RandomCropDataset([sample], 32, Augmentation(zoom=2, whole_images=1), 0, False)
    for image, crop_mask, _ in map(dataset.__getitem__, range(4)):
        assert crop_mask[:8, :8].all() and crop_mask.sum() == 64
        assert torch.equal(image[..., 0] > 127, crop_mask)


def test_val_scales_add_enlarged_copies_to_validation_only():
    data = GeneratedCracks(train_images=10, test_images=1, image_size=48, val_scales=[1, 2])
    native, enlarged = data.val_dataloader()
    assert enlarged.images.shape == (1, 96, 96, 3)
    assert enlarged.masks.sum() / native.masks.sum() == pytest.approx(4, rel=0.1)
    assert (enlarged.masks[:, ::2, ::2] == native.masks).float().mean() > 0.98
    assert [batch.masks.shape for batch in data.test_dataloader()] == [(1, 48, 48)]
