"""The limit on BLAS threads while cracks are measured.

After each matrix product, OpenBLAS's threads busy-wait for the next one. The products here are
small and frequent, so those threads would take half of the CPU time from the net and other images.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_get_controller = cache(ThreadpoolController)  # scanning the loaded libraries takes milliseconds
_lock, _limit, _caller_count = threading.Lock(), ExitStack(), 0


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Use one BLAS thread. The limit is process-wide, so the last concurrent caller restores it."""
    global _caller_count
    with _lock:
        if not _caller_count:
            _limit.enter_context(_get_controller().limit(limits=1, user_api="blas"))
        _caller_count += 1
    try:
        yield
    finally:
        with _lock:
            _caller_count -= 1
            if not _caller_count:
                _limit.close()
