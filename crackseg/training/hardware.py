"""Hardware detection, and the fastest settings for each device. See docs/speed.md."""

import ctypes
import platform
import re
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.accelerators import CUDAAccelerator, MPSAccelerator

from crackseg.system import count_usable_cores

CPUINFO_PATH = Path("/proc/cpuinfo")
# From glibc's malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4


def get_device_type(accelerator: object) -> str:
    """Return the device type that a Trainer selects for `accelerator`."""
    if accelerator not in ("auto", "gpu"):
        return str(accelerator)
    if MPSAccelerator.is_available():
        return "mps"
    return "cuda" if CUDAAccelerator.is_available() else "cpu"


def select_precision(device_type: str) -> str:
    """Return mixed precision if it is native. Emulation is several times slower than float32."""
    if device_type == "cuda" and torch.cuda.is_available():
        has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return "bf16-mixed" if has_bf16 else "16-mixed"
    if device_type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16"):
        return "bf16-mixed"
    return "32-true"


def get_memory_format(device: torch.device) -> torch.memory_format:
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def keep_freed_memory() -> None:
    """Make glibc reuse freed tensors, instead of unmapping them and page-faulting again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, -1)


def synchronize_device(device: torch.device) -> None:
    """Block until the kernels queued on `device` have finished."""
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def _get_cpu_name() -> str:
    """Return the full brand string where Linux has it, as the records of all releases do."""
    text = CPUINFO_PATH.read_text() if CPUINFO_PATH.exists() else ""
    match = re.search(r"^model name\s*: (.+)", text, re.MULTILINE)
    return match[1].strip() if match else str(torch.cpu.get_capabilities().get("cpu_name"))


def describe_hardware(device: torch.device) -> dict[str, Any]:
    """Return the `hardware` section of results.json."""
    return {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "cpu": _get_cpu_name(),
        "cpu_instructions": torch.backends.cpu.get_cpu_capability(),
        "cpu_cores": count_usable_cores(),
        "threads": torch.get_num_threads(),
        "system": f"{platform.system()} {platform.machine()}",
    }
