"""Records how a workload trains, and judges one device's record against another's.

Two right devices round differently, so neither is the truth. A run in higher precision stands in
for it, and the distance of PyTorch's own device from that run says how much rounding can explain.

One such distance is not enough. When rounding flips a ReLU or a maximum, the error jumps: on
mnist_cnn, the CPU's two convolution libraries end 3e-7 and 1e-3 from float64. So the baseline also
runs from weights that are nudged by as much as a float32 dot product rounds, and its worst counts.
"""

import math
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from ...bench.workloads import WORKLOADS, Size

GRADIENT_SAMPLE = 2**16
# Rounding errors add up like a random walk, so a few runs give only their scale.
ALLOWED_FACTOR = 5
NUDGE = 1e-6
NUDGED_RUNS = 3


@dataclass
class Trajectory:
    losses: list[float] = field(default_factory=list)
    gradients: dict[str, Tensor] = field(default_factory=dict)  # samples, from the first step
    checksums: list[int] = field(default_factory=list)  # of all weights' bits after each step

    def repeats(self, other: "Trajectory") -> bool:
        """Whether the steps that both ran gave the same bits."""
        steps = min(len(self.losses), len(other.losses))
        return (
            self.losses[:steps] == other.losses[:steps]
            and self.checksums[:steps] == other.checksums[:steps]
            and all(torch.equal(g, other.gradients[name]) for name, g in self.gradients.items())
        )


@dataclass
class Reference:
    exact: Trajectory  # in higher precision
    rounded: list[Trajectory]  # in the workload's own


def _sample(tensor: Tensor) -> Tensor:
    stride = (tensor.numel() // GRADIENT_SAMPLE) | 1  # odd, so that it visits every column
    return tensor.flatten()[::stride].to("cpu", torch.float64, copy=True)


class Recorder:
    """Builds a workload once. Every trajectory starts from the same weights and seed."""

    def __init__(self, name: str, device: str, size: Size, **options: Any) -> None:
        self.job = WORKLOADS[name](device, size, **options)
        self._start = {
            key: t.to("cpu", copy=True) for key, t in self.job.model.state_dict().items()
        }

    def reference(self, steps: int, wider: torch.dtype) -> Reference:
        """This converts the model to `wider` for good, so it is a recorder's last use."""
        rounded = [self.record(steps)]
        if next(self.job.model.parameters()).dtype == torch.float32:  # narrower ones would not move
            rounded += [self.record(steps, nudge_seed=seed) for seed in range(NUDGED_RUNS)]
        with self._precision(wider):
            return Reference(self.record(steps), rounded)

    def record(
        self, steps: int, *, fixed_batch: bool = False, nudge_seed: int | None = None
    ) -> Trajectory:
        job, trajectory = self.job, Trajectory()
        job.optimizer.state.clear()
        job.model.load_state_dict(self._start)
        if nudge_seed is not None:
            torch.manual_seed(nudge_seed)
            for weight in job.model.parameters():
                weight.detach().addcmul_(weight.detach(), torch.randn_like(weight), value=NUDGE)
        torch.manual_seed(0)

        def keep_gradients(*_: object) -> None:
            trajectory.gradients = trajectory.gradients or {
                name: _sample(weight.grad)
                for name, weight in job.model.named_parameters()
                if weight.grad is not None
            }

        with job.optimizer.register_step_pre_hook(keep_gradients):
            for step in range(steps):
                loss = job.step(*job.batch(0 if fixed_batch else step))
                trajectory.losses.append(loss.item())
                trajectory.checksums.append(self._checksum())
        return trajectory

    def _checksum(self) -> int:
        sums = [weight.detach().view(torch.int16).sum() for weight in self.job.model.parameters()]
        return hash(tuple(torch.stack(sums).tolist()))

    @contextmanager
    def _precision(self, dtype: torch.dtype) -> Iterator[None]:
        self.job.model.to(dtype)
        # The models' own casts, and autocast, would round again.
        without_autocast = getattr(self.job.loss, "__wrapped__", self.job.loss)

        def loss(*batch: Tensor) -> Tensor:
            return without_autocast(*(t.to(dtype) if t.is_floating_point() else t for t in batch))

        with (
            mock.patch.object(Tensor, "float", lambda tensor: tensor.to(dtype)),
            mock.patch.object(self.job, "loss", loss),
        ):
            yield


@dataclass(frozen=True)
class Deviation:
    """Relative distances from the run in higher precision."""

    what: str
    error: float
    baseline_error: float

    @property
    def ratio(self) -> float:
        return self.error / self.baseline_error if math.isfinite(self.error) else math.inf

    @property
    def is_rounding(self) -> bool:
        return self.ratio <= ALLOWED_FACTOR


_EPSILON = torch.finfo(torch.float32).eps


def loss_deviations(got: Trajectory, reference: Reference) -> list[Deviation]:
    """A step's error is often near zero by chance, so its scale is the baseline's worst so far.

    That looks two steps ahead, since a jump does not come at the same step in every run.
    """

    def errors(run: Trajectory) -> list[float]:
        pairs = zip(run.losses, reference.exact.losses, strict=True)
        return [abs(loss / true - 1) for loss, true in pairs]

    scales = [max(step) for step in zip(*map(errors, reference.rounded), strict=True)]
    return [
        Deviation(f"loss {step}", error, max(_EPSILON, *scales[: step + 3]))
        for step, error in enumerate(errors(got))
    ]


def gradient_deviations(got: Trajectory, reference: Reference) -> list[Deviation]:
    """One for each parameter. A small one can be exact by luck, so the typical error is a floor."""

    def error(run: Trajectory, name: str) -> float:
        true = reference.exact.gradients[name]
        return float((run.gradients[name] - true).norm() / true.norm().clamp(min=1e-30))

    names = reference.exact.gradients
    scales = {name: max(error(run, name) for run in reference.rounded) for name in names}
    floor = max(_EPSILON, statistics.median(scales.values()))
    return [
        Deviation(f"gradient of {name}", error(got, name), max(floor, scales[name]))
        for name in names
    ]
