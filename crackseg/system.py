"""Process-level resources: the CPU count and the telemetry settings of dependencies."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

CGROUP_ROOT = Path("/sys/fs/cgroup")
# The files that hold the CPU quota and its period, in cgroup v2 and v1.
CPU_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])
MAX_IMAGE_THREADS = 8  # each holds a decoded image in memory

TELEMETRY_OPT_OUTS = {
    "NO_ALBUMENTATIONS_UPDATE": "1",  # read on import
    "HF_HUB_DISABLE_TELEMETRY": "1",  # read on import, which timm and smp trigger
    "ORT_DISABLE_TELEMETRY": "1",  # read on import
    "WANDB_ERROR_REPORTING": "false",  # read by wandb.init, wandb.setup and wandb.Api
}


def count_usable_cores() -> int:
    """Return the minimum of the CPU affinity, the container's CPU quota and OMP_NUM_THREADS."""
    limits = [os.process_cpu_count() or 1]
    with suppress(ValueError):  # unset or malformed; a list gives one count per nesting level
        limits.append(int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]))
    for names in CPU_QUOTA_FILES:
        with suppress(OSError, ValueError):  # no such cgroup, or a quota of "max"
            quota, period = " ".join((CGROUP_ROOT / name).read_text() for name in names).split()
            limits.append(math.ceil(int(quota) / int(period)))
    return min(limit for limit in limits if limit > 0)


def get_image_thread_count() -> int:
    """Return the number of images to process concurrently."""
    return min(MAX_IMAGE_THREADS, count_usable_cores())


@contextmanager
def disable_telemetry() -> Iterator[None]:
    """Opt out of the telemetry of the libraries that are imported or started within the block.

    Variables that the user has set keep their values. The environment is restored on exit.
    """
    missing = {name: value for name, value in TELEMETRY_OPT_OUTS.items() if name not in os.environ}
    os.environ.update(missing)
    try:
        yield
    finally:
        for name in missing:
            os.environ.pop(name, None)
