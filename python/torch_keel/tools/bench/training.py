"""A reference workload in one of the modes of `keel bench`."""

import hashlib
import itertools
from collections.abc import Callable

import torch
from torch import Tensor

from ...bench.workloads import WORKLOADS, Size, Workload, synchronize
from .entries import Task, allow_tf32
from .trials import COMPILED, HALVED_FOR_APPLE

BATCHES = 4
FIRST_STEPS = 3

Step = Callable[..., object]


def _cuda_graph(job: Workload) -> Step:
    """Like Keel's captured step, it takes any batch and returns a loss of its own."""
    for group in job.optimizer.param_groups:
        if "capturable" in group:
            group["capturable"] = True
    inputs = job.batch(0)
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(FIRST_STEPS):
            job.step(*inputs)
    with torch.cuda.graph(graph):
        loss = job.step(*inputs)

    def step(*batch: Tensor) -> Tensor:
        for target, source in zip(inputs, batch, strict=True):
            target.copy_(source)
        graph.replay()
        return loss.clone()

    return step


def _captured(job: Workload) -> Step:
    if job.device.type == "cuda":
        return _cuda_graph(job)
    if job.device.type != "keel":
        return job.step
    step: Step = torch.get_device_module(job.device).capture(job.step)
    for i in range(2 * FIRST_STEPS):
        step(*job.batch(i))
    return step


class Training:
    def __init__(self, name: str, mode: str, device: torch.device, size: Size) -> None:
        self._name, self._mode = name, mode
        self._job = WORKLOADS[name](device, size)
        if mode in COMPILED:
            self._job.loss = torch.compile(self._job.loss, **COMPILED[mode])
        self._parked: list[tuple[Tensor, Tensor]] = []

    def task(self, *, captured: bool = True) -> Task:
        # Detection is measured with PyTorch's defaults, under which cuDNN convolves in TF32.
        allow_tf32(self._name == "maskrcnn" or self._mode == "tf32")
        drawn = [self._job.batch(i) for i in range(BATCHES)]
        if self._mode == "apple" and self._name in HALVED_FOR_APPLE:
            drawn = [tuple(part[: len(part) // 2] for part in batch) for batch in drawn]
        batches = itertools.cycle(drawn)
        step = _captured(self._job) if captured and self._mode == "capture" else self._job.step
        return Task(lambda: step(*next(batches)), period=BATCHES if self._name == "maskrcnn" else 1)

    def _take_first_steps(self) -> None:
        task = self.task(captured=False)
        for _ in range(max(FIRST_STEPS, task.period)):
            task.step()
            synchronize(self._job.device)

    def rehearse(self) -> None:
        """Compile what the steps need. The first weights then wait on the host, for `resume`."""
        model = self._job.model
        tensors = [tensor.data for tensor in (*model.parameters(), *model.buffers())]
        self._parked = [(tensor, tensor.to("cpu", copy=True)) for tensor in tensors]
        self._take_first_steps()
        self._job.optimizer.state.clear()
        for tensor in tensors:
            tensor.untyped_storage().resize_(0)

    def resume(self) -> None:
        while self._parked:
            tensor, values = self._parked.pop()
            tensor.untyped_storage().resize_(values.nbytes)
            tensor.copy_(values)

    def fingerprint(self) -> str:
        """A hash of the weights after the first steps, from a sum of each one's bits."""
        self._take_first_steps()
        sums = [weight.detach().view(torch.int16).sum() for weight in self._job.model.parameters()]
        return hashlib.sha256(repr(torch.stack(sums).tolist()).encode()).hexdigest()[:16]
