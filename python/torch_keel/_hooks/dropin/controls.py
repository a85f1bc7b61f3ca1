"""The controls of CUDA's profiler, caches and allocator, which a script may use to no effect."""

import contextlib
import warnings
from collections.abc import Iterator
from types import SimpleNamespace
from typing import NoReturn

import torch

from torch_keel._hooks.dropin.cuda import answer_for
from torch_keel._hooks.patches import drop_in, returning

_NVTX_CALLS = ("mark", "range_push", "range_pop", "range_start", "range_end")


class _Runtime:
    """What `torch.cuda.cudart()` gives."""

    cudaError = SimpleNamespace(success=0)
    cudaProfilerStart = cudaProfilerStop = staticmethod(returning(0))

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"keel: {name} is a call to CUDA's driver, which Keel does not use")


class _PlanCache(SimpleNamespace):
    def __getitem__(self, device: object) -> "_PlanCache":
        return self


@contextlib.contextmanager
def _no_context(*args: object, **kwargs: object) -> Iterator[None]:
    yield


def _no_memory_history(*args: object, **kwargs: object) -> None:
    message = "keel: CUDA's memory snapshots are not kept. `keel run --report` shows allocations."
    warnings.warn(message, stacklevel=3)


def install() -> None:
    cuda, nothing = torch.cuda, returning(None)
    for module in (cuda, cuda.memory):
        answer_for(
            module,
            _cudart=_Runtime(),
            _dump_snapshot=_no_memory_history,
            _record_memory_history=_no_memory_history,
            caching_allocator_enable=nothing,
            cudart=returning(_Runtime()),
            get_sync_debug_mode=returning(0),
            ipc_collect=nothing,
            memory_snapshot=lambda *pool: [],
            set_sync_debug_mode=nothing,
        )
    drop_in.set(cuda.nvtx, **{name: returning(0) for name in _NVTX_CALLS})
    drop_in.set(cuda.profiler, start=nothing, stop=nothing)
    drop_in.set(torch.autograd.profiler, emit_nvtx=_no_context)
    drop_in.set(torch._C, _cuda_clearCublasWorkspaces=nothing)
    drop_in.set(torch.backends.cuda, cufft_plan_cache=_PlanCache(size=0, max_size=0, clear=nothing))
