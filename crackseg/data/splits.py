"""Deterministic splitting of samples by source."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence

from crackseg.data.samples import Sample
from crackseg.errors import require


def _shuffle_sources(sources: Iterable[str], seed: int | str) -> list[str]:
    """Hashes, unlike a random generator, give the same order in every version of every library."""
    return sorted(sources, key=lambda source: hashlib.sha256(f"{seed} {source}".encode()).digest())


def _partition_samples(
    samples: Sequence[Sample], held_out: set[str]
) -> tuple[list[Sample], list[Sample]]:
    return (
        [sample for sample in samples if sample.source not in held_out],
        [sample for sample in samples if sample.source in held_out],
    )


def hold_out(
    samples: Sequence[Sample], fraction: float, seed: int | str, min_kept_sources: int = 1
) -> tuple[list[Sample], list[Sample]]:
    """Return the kept and the held-out samples, such that no source occurs in both.

    Args:
        samples: The samples to split. Their order does not affect the split.
        fraction: The target fraction to hold out. Above 0, at least one source is held out.
        seed: Selects the sources.
        min_kept_sources: The number of sources that must remain.
    """
    if fraction == 0:
        return list(samples), []
    sizes = Counter(sample.source for sample in samples)
    require(
        len(sizes) > min_kept_sources,
        f"Holding images out needs more than {min_kept_sources} distinct source images, got "
        f"{len(sizes)}. Add images, or pass --data.val_fraction=0.",
    )
    order = _shuffle_sources(sizes, seed)
    remaining = round(fraction * len(samples))
    held_out: set[str] = set()
    # Large sources come last, so that no single source dominates the score.
    order.sort(key=lambda source: sizes[source] > max(1, remaining / 4))
    for source in order:
        if sizes[source] <= remaining and len(held_out) < len(sizes) - min_kept_sources:
            held_out.add(source)
            remaining -= sizes[source]
    return _partition_samples(samples, held_out or {min(order, key=sizes.__getitem__)})


def hold_out_fold(
    samples: Sequence[Sample], fold_count: int, fold_index: int, seed: int
) -> tuple[list[Sample], list[Sample]]:
    """Return the samples outside and inside one fold. Each source is in exactly one fold."""
    sizes = Counter(sample.source for sample in samples)
    require(
        len(sizes) >= fold_count,
        f"data.folds={fold_count} exceeds the {len(sizes)} distinct source images. Lower it.",
    )
    folds: list[set[str]] = [set() for _ in range(fold_count)]
    fold_sizes = [0] * fold_count
    # Adding the largest remaining source to the smallest fold balances the sample counts.
    for source in sorted(_shuffle_sources(sizes, seed), key=lambda source: -sizes[source]):
        smallest = fold_sizes.index(min(fold_sizes))
        folds[smallest].add(source)
        fold_sizes[smallest] += sizes[source]
    return _partition_samples(samples, folds[fold_index])
