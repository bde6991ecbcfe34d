import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crackseg.data import Crack500, DeepCrack, GeneratedCracks
from crackseg.data.samples import Sample
from crackseg.data.splits import hold_out, hold_out_fold
from crackseg.errors import InputError


def create_samples(sizes):
    return [
        Sample(f"{source}-{index}", str(source), None)
        for source, size in enumerate(sizes)
        for index in range(size)
    ]


@given(st.lists(st.integers(1, 9), min_size=2, max_size=30), st.floats(0.01, 0.99), st.integers())
def test_hold_out_partitions_the_samples_by_source(sizes, fraction, seed):
    samples = create_samples(sizes)
    kept, held_out = hold_out(samples, fraction, seed)
    assert kept and held_out
    assert not {sample.source for sample in kept} & {sample.source for sample in held_out}
    assert len(kept) + len(held_out) == len(samples)
    assert set(hold_out(samples[::-1], fraction, seed)[1]) == set(held_out)


@given(st.integers())
def test_one_large_source_does_not_fill_the_validation_set(seed):
    _, held_out = hold_out(create_samples([9, 9] + [1] * 82), 0.1, seed)
    assert len({sample.source for sample in held_out}) == len(held_out) == 10


@given(st.lists(st.integers(1, 9), min_size=5, max_size=30), st.integers(2, 5), st.integers())
def test_folds_partition_the_sources_evenly(sizes, fold_count, seed):
    samples = create_samples(sizes)
    splits = [hold_out_fold(samples, fold_count, index, seed) for index in range(fold_count)]
    assert sorted(s.name for _, fold in splits for s in fold) == sorted(s.name for s in samples)
    for kept, fold in splits:
        assert not {sample.source for sample in kept} & {sample.source for sample in fold}
        assert len(kept) + len(fold) == len(samples)
    assert np.ptp([len(fold) for _, fold in splits]) <= max(sizes)
    assert set(hold_out_fold(samples[::-1], fold_count, 0, seed)[1]) == set(splits[0][1])


@pytest.mark.parametrize(
    ("data_class", "fold_split", "expected_count"),
    [(DeepCrack, "val", 10), (DeepCrack, "test", 13), (Crack500, "val", 6), (Crack500, "test", 9)],
)
def test_each_image_is_held_out_in_one_fold(data_class, fold_split, expected_count):
    folds = [data_class(folds=3, fold=i, fold_split=fold_split).create_splits() for i in range(3)]
    names = [sample.name for splits in folds for sample in splits[fold_split]]
    assert len(names) == len(set(names)) == expected_count
    for splits in folds:
        sources = [{sample.source for sample in samples} for samples in splits.values()]
        assert all(sources) and sum(map(len, sources)) == len(set.union(*sources))


@pytest.mark.parametrize(
    "options",
    [{"fold": 1}, {"fold_split": "test"}, {"folds": 1}, {"folds": 3, "fold": 3}, {"folds": 11}],
)
def test_invalid_folds_are_refused(options):
    with pytest.raises(InputError, match=r"data\.folds"):
        GeneratedCracks(train_images=10, **options).create_splits()
