from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from crackseg.measure import measure
from crackseg.measure.blas import limit_blas_threads


def get_numpy_thread_count():
    [library] = [item for item in threadpool_info() if "numpy" in item["filepath"]]
    return library["num_threads"]


def test_limit_holds_until_the_last_caller_exits():
    with threadpool_limits(2, "blas"):
        first, second = limit_blas_threads(), limit_blas_threads()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert get_numpy_thread_count() == 1
        assert get_numpy_thread_count() == 2


def test_concurrent_measuring_restores_the_thread_count():
    mask = np.zeros((64, 64), bool)
    mask[30:34, 5:60] = True
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        assert [len(cracks) for cracks in pool.map(measure, [mask] * 8)] == [1] * 8
        assert get_numpy_thread_count() == 2
