import os
import sys
from itertools import islice
from types import SimpleNamespace

import pytest
import torch
from lightning.pytorch.utilities import CombinedLoader

from crackseg.data import GeneratedCracks
from crackseg.data.datamodules import base
from crackseg.data.loader import InfiniteSampler, ResumableLoader


class CountingDataset:
    """An item is its index, the worker's process, and the number of items that it has loaded."""

    load_count = 0

    def __getitem__(self, index):
        self.load_count += 1
        return torch.tensor([index, os.getpid(), self.load_count])


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_workers_continue_into_the_next_epoch_unless_the_start_changes():
    starts = iter([0, 4, 6, 2, 6])
    options = {"num_workers": 1, "multiprocessing_context": "fork"}
    loader = ResumableLoader(CountingDataset(), 2, InfiniteSampler(4), starts.__next__, **options)
    indices, pids, load_counts = torch.cat([*loader, *islice(loader, 1), *loader]).T.tolist()
    assert indices == list(range(10))
    assert len(set(pids)) == 1
    assert load_counts == list(range(1, 11))  # no prefetched batch was discarded
    assert torch.cat(list(loader))[:, 0].tolist() == [2, 3, 4, 5]
    CombinedLoader(loader).reset()  # stops the workers, as at the end of a fit
    assert torch.cat(list(loader))[:, 0].tolist() == [6, 7, 8, 9]


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(("is_compiled", "expected"), [(False, 8), (True, 16)])
def test_default_worker_count_on_cuda(is_compiled, expected, monkeypatch):
    monkeypatch.setattr(base, "count_usable_cores", lambda: 64)
    monkeypatch.setattr(base, "suggested_max_num_workers", lambda _: 64)
    data = GeneratedCracks(train_images=4, test_images=1, image_size=48)
    data.setup("fit")
    data.trainer = SimpleNamespace(
        **{"global_rank": 0, "world_size": 1, "num_devices": 1, "global_step": 0, "ckpt_path": ""},
        strategy=SimpleNamespace(root_device=torch.device("cuda")),
        lightning_module=SimpleNamespace(compiled=is_compiled),
    )
    assert data.train_dataloader().num_workers == expected
