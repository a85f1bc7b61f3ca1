"""How fast a device multiplies and copies, for `keel doctor --full`."""

import time
from collections.abc import Callable

import torch

from torch_keel import _C, api

# Work is doubled until it takes this long, so that starting it and waiting for it hardly count.
LONG_ENOUGH_SECONDS = 0.02
SIDES = (256, 512, 1024, 2048, 4096, 8192)
# Smaller copies would stay in a cache.
COPY_BYTES = (2**26, 2**28, 2**30)


def _best_seconds(work: Callable[[], object], index: int) -> float:
    """The first run compiles, so the best of the three after it."""
    times = []
    for _ in range(4):
        api.synchronize(index)
        start = time.perf_counter()
        work()
        api.synchronize(index)
        times.append(time.perf_counter() - start)
    return min(times[1:])


def _fits(size: int, index: int) -> bool:
    """Whether a few tensors of that many bytes leave most of the memory alone."""
    largest = api.get_device_properties(index).max_allocation_bytes
    return size <= min(largest, api.get_memory_limit(index) // 8)


def _product_seconds(side: int, dtype: torch.dtype, index: int) -> float:
    a, b, out = (torch.rand(side, side, dtype=dtype, device=f"keel:{index}") for _ in range(3))
    return _best_seconds(lambda: torch.mm(a, b, out=out), index)


def _copy_seconds(size: int, index: int) -> float:
    source, target = (torch.ones(size // 4, device=f"keel:{index}") for _ in range(2))
    return _best_seconds(lambda: target.copy_(source), index)


def _grow(sizes: list[int], seconds_for: Callable[[int], float]) -> tuple[int, float]:
    for size in sizes:
        seconds = seconds_for(size)
        if seconds >= LONG_ENOUGH_SECONDS:
            break
    return size, seconds


def product(index: int, dtype: torch.dtype) -> str:
    sides = [side for side in SIDES if _fits(side * side * dtype.itemsize, index)]
    if not sides:
        return "not measured: the memory limit is too low"
    side, seconds = _grow(sides, lambda side: _product_seconds(side, dtype, index))
    return f"{2 * side**3 / seconds / 1e9:,.1f} GFLOPS at {side} cubed"


def copy(index: int) -> str:
    sizes = [size for size in COPY_BYTES if _fits(size, index)]
    if not sizes:
        return "not measured: the memory limit is too low"
    size, seconds = _grow(sizes, lambda size: _copy_seconds(size, index))
    return f"{2 * size / seconds / 1e9:,.1f} GB/s, read and written, for {_C.format_size(size)}"
