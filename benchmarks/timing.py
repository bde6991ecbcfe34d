"""Timers for functions and subprocesses."""

import gc
import statistics
import subprocess
import sys
import timeit
from typing import NamedTuple

# A child inherits its parent's ru_maxrss, so a small launcher process starts the command.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Usage(NamedTuple):
    seconds: float
    peak_gb: float

    def to_row(self):
        return {"seconds": round(self.seconds, 2), "peak GB": round(self.peak_gb, 2)}


def time_function(function, repeat_count, warmup_count=1):
    """Return the median wall time in seconds of `repeat_count` calls."""
    seconds = timeit.repeat(function, gc.enable, repeat=warmup_count + repeat_count, number=1)
    return statistics.median(seconds[warmup_count:])


def time_python(*arguments, cwd=None):
    """Return the wall time and peak resident memory of `python ARGUMENTS`."""
    command = [sys.executable, "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    seconds, max_rss = map(float, subprocess.check_output(command, cwd=cwd).split())
    return Usage(seconds, max_rss / (2**30 if sys.platform == "darwin" else 2**20))


def time_command(*arguments, cwd=None):
    """Return the wall time and peak resident memory of `crackseg ARGUMENTS`."""
    return time_python("-m", "crackseg", *arguments, cwd=cwd)
