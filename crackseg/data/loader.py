"""The DataLoader that divides an infinite dataset into epochs."""

from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import Any

from torch.utils.data import DataLoader, Dataset, DistributedSampler

from crackseg.data.batch import Batch


class InfiniteSampler(DistributedSampler[int]):
    """Yields this rank's shard of all indices from `start` on. An epoch has `length` of them.

    Lightning does not replace a `DistributedSampler`, so this works with its default settings.
    """

    start = 0

    def __init__(self, length: int, rank: int = 0, world_size: int = 1) -> None:
        super().__init__(range(length), world_size, rank, shuffle=False)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[int]:
        return count(self.start + self.rank, self.num_replicas)


class ResumableLoader(DataLoader[Batch]):
    """Yields one epoch per iteration, from the dataset index `get_start()` on.

    The workers prefetch beyond the end of an epoch, so the next one starts without a delay.
    """

    sampler: InfiniteSampler

    def __init__(
        self,
        dataset: Dataset[Batch],
        batch_size: int,
        sampler: InfiniteSampler,
        get_start: Callable[[], int],
        **options: Any,
    ) -> None:
        has_workers = bool(options.get("num_workers"))
        super().__init__(
            dataset, batch_size, sampler=sampler, persistent_workers=has_workers, **options
        )
        self.get_start, self.global_batch_size = get_start, batch_size * sampler.num_replicas
        self.next_index = 0

    def __iter__(self) -> Iterator[Batch]:  # type: ignore[override]
        # `_iterator` is None without workers, and after Lightning has stopped them.
        start, batches = self.get_start(), self._iterator
        if batches is None or start != self.next_index:
            self.sampler.start = self.next_index = start
            batches = super().__iter__()
        for batch in islice(batches, len(self)):
            self.next_index += self.global_batch_size
            yield batch
