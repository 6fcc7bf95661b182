"""Work that any way of doing a job must do, to be timed alone."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
from harness import Floor

_THREADED_CELLS = 2**19


@cache
def _threads():
    return ThreadPoolExecutor(os.cpu_count())


def memory(*arrays, outputs=0):
    """Reads each array once, and fills so many new columns, on every core."""
    flat = [array.ravel(order="K") for array in arrays]
    shares = os.cpu_count() if sum(map(len, flat)) > _THREADED_CELLS else 1
    parts = [np.array_split(array, shares) for array in flat]

    def run():
        filled = [np.array_split(np.empty(len(arrays[0])), shares) for _ in range(outputs)]

        def share(number):
            for part in parts:
                part[number].max()
            for part in filled:
                part[number].fill(1.0)

        list(_threads().map(share, range(shares))) if shares > 1 else share(0)

    return Floor("memory", run)


def blas(x):
    return Floor("BLAS", lambda: x.T @ x)
