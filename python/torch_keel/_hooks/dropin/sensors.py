"""The functions of `torch.cuda` that would ask NVIDIA's management library."""

import os
import time
import warnings
from typing import NamedTuple

import torch

from torch_keel import _C, api
from torch_keel._hooks.dropin.cuda import answer_for
from torch_keel._hooks.patches import Function
from torch_keel.api.devices import DeviceLike, index_of

# A shorter period would hold too few submissions to mean anything. NVIDIA's is as long or longer.
_SHORTEST_PERIOD_SECONDS = 1 / 6


class _Sample(NamedTuple):
    seconds: float
    busy_ms: float = 0
    percent: int = 0


_START = _Sample(time.monotonic())
_latest: dict[int, _Sample] = {}


def utilization(device: DeviceLike = None) -> int:
    """The percentage of the time since the last reading in which this process's kernels ran."""
    index = index_of(device)
    last = _latest.get(index, _START)
    if time.monotonic() - last.seconds >= _SHORTEST_PERIOD_SECONDS:
        busy_ms, now = api.stats(index)["gpu_busy_ms"], time.monotonic()
        share = (busy_ms - last.busy_ms) / 1000 / (now - last.seconds)
        last = _latest[index] = _Sample(now, busy_ms, min(100, round(100 * share)))
    return last.percent


def list_gpu_processes(device: DeviceLike = None) -> str:
    """Vulkan shows a process only itself."""
    used = _C.format_size(api.memory_reserved(device))
    return f"GPU:{index_of(device)}\nprocess {os.getpid():>10d} uses {used} GPU memory"


def _missing_sensor(name: str) -> Function:
    def read(device: DeviceLike = None) -> int:
        index_of(device)
        warnings.warn(f"keel: Vulkan has no sensors, so torch.cuda.{name}() is 0", stacklevel=3)
        return 0

    return read


def install() -> None:
    answer_for(
        torch.cuda,
        utilization=utilization,
        memory_usage=utilization,  # the time in which memory was read or written
        device_memory_used=api.memory_reserved,
        **{name: _missing_sensor(name) for name in ("temperature", "power_draw", "clock_rate")},
    )
    for module in (torch.cuda, torch.cuda.memory):
        answer_for(module, list_gpu_processes=list_gpu_processes)
