"""CUDA graphs: work that is recorded without running, and replayed on the same tensors."""

import contextlib
import itertools
import threading
import weakref
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from torch_keel import _C
from torch_keel.capturing.observation import whereabouts

_pools = itertools.count(1)
_graphs: "weakref.WeakSet[CUDAGraph]" = weakref.WeakSet()


class _Thread(threading.local):
    is_capturing = False


_this_thread = _Thread()


def is_current_stream_capturing() -> bool:
    """Whether this thread is capturing a graph."""
    return _this_thread.is_capturing


def graph_pool_handle() -> tuple[int, int]:
    """A token for `pool=`. All of Keel's graphs share the device's memory in any case."""
    return 0, next(_pools)


def host_bytes() -> int:
    return sum(one._graph.host_bytes() for one in list(_graphs) if one._graph)


def _check_capturable(optimizer: torch.optim.Optimizer, *arguments: object) -> None:
    """The step count of such an optimizer is on the host, where no replay would advance it."""
    if _this_thread.is_capturing and not all(
        group.get("capturable", True) for group in optimizer.param_groups
    ):
        raise RuntimeError(
            f"keel: to capture {type(optimizer).__name__}.step() in a graph, make the optimizer "
            "with capturable=True."
        )


class CUDAGraph:
    """As `torch.cuda.CUDAGraph`."""

    def __init__(self, keep_graph: bool = False) -> None:
        self._graph: _C.CudaGraph | None = None
        self._generators: list[torch.Generator] = []
        self._pool = graph_pool_handle()
        self._capturing: contextlib.ExitStack | None = None
        _graphs.add(self)

    def register_generator_state(self, generator: torch.Generator) -> None:
        """Let the graph draw from a generator other than the default one."""
        if generator.device.type != "keel":
            raise ValueError(f"keel: a graph cannot draw from a generator on {generator.device}")
        self._generators.append(generator)

    def capture_begin(
        self, pool: tuple[int, int] | None = None, capture_error_mode: str = "global", **checks: Any
    ) -> None:
        """From now on, this thread's work on the device is recorded and does not run."""
        if self._graph is not None:
            raise RuntimeError("keel: this graph has been captured already. Call reset() first.")
        self._graph = _C.CudaGraph(self._generators, whereabouts)
        self._pool = pool or self._pool
        self._capturing = stack = contextlib.ExitStack()
        stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        stack.enter_context(register_optimizer_step_pre_hook(_check_capturable))
        stack.callback(setattr, _this_thread, "is_capturing", False)
        _this_thread.is_capturing = True

    def capture_end(self) -> None:
        if self._graph is None or self._capturing is None:
            raise RuntimeError("keel: capture_end() needs a capture_begin() before it")
        graph, self._graph = self._graph, None
        self.reset()
        graph.end()
        self._graph = graph

    def instantiate(self) -> None:
        """There is nothing to prepare."""

    def replay(self) -> None:
        if self._graph is None:
            raise RuntimeError("keel: replay() needs a graph whose capture has succeeded")
        self._graph.replay()

    def reset(self) -> None:
        """Forget the work, and let go of the memory that only the graph held."""
        if self._capturing is not None:
            self._capturing.close()
        self._graph = self._capturing = None

    def pool(self) -> tuple[int, int]:
        return self._pool


class graph:
    """As `torch.cuda.graph`: captures the body of a `with` statement."""

    def __init__(
        self,
        cuda_graph: CUDAGraph,
        pool: tuple[int, int] | None = None,
        stream: torch.Stream | None = None,
        capture_error_mode: str = "global",
        **checks: Any,
    ) -> None:
        self.cuda_graph, self.pool = cuda_graph, pool

    def __enter__(self) -> None:
        self.cuda_graph.capture_begin(self.pool)

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        try:
            self.cuda_graph.capture_end()
        except RuntimeError:
            if kind is None:  # otherwise the body's own error says more
                raise
        if kind is not None:
            self.cuda_graph.reset()
