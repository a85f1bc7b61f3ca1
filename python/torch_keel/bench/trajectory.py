"""Records how a workload trains, and judges one device's record against another's.

Two right devices round differently, so neither is the truth. A run in higher precision stands in
for it, and the distance of PyTorch's own device from that run says how much rounding can explain.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from .workloads import WORKLOADS, Size

GRADIENT_SAMPLE = 2**16
# Rounding errors add up like a random walk, so one run's error gives only their scale.
ALLOWED_FACTOR = 10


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


def _widen(value: Any, dtype: torch.dtype) -> Any:
    if isinstance(value, dict):
        return {key: _widen(item, dtype) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_widen(item, dtype) for item in value]
    return value.to(dtype) if value.is_floating_point() else value


def _sample(tensor: Tensor) -> Tensor:
    stride = (tensor.numel() // GRADIENT_SAMPLE) | 1  # odd, so that it visits every column
    return tensor.flatten()[::stride].to("cpu", torch.float64, copy=True)


class Recorder:
    """Builds a workload once. Every recording starts from the same weights and seed."""

    def __init__(self, name: str, device: str, size: Size, **options: Any) -> None:
        self.job = WORKLOADS[name](device, size, **options)
        self._start = {
            key: t.to("cpu", copy=True) for key, t in self.job.model.state_dict().items()
        }

    def record(
        self, steps: int, *, fixed_batch: bool = False, widen: torch.dtype | None = None
    ) -> Trajectory:
        """With `widen`, the model is converted to that type, and stays so."""
        job, trajectory = self.job, Trajectory()
        job.optimizer.state.clear()
        job.model.load_state_dict(self._start)
        torch.manual_seed(0)

        def keep_gradients(*_: object) -> None:
            trajectory.gradients = trajectory.gradients or {
                name: _sample(weight.grad)
                for name, weight in job.model.named_parameters()
                if weight.grad is not None
            }

        with job.optimizer.register_step_pre_hook(keep_gradients), self._precision(widen):
            for step in range(steps):
                batch = job.batch(0 if fixed_batch else step)
                loss = job.step(*(_widen(batch, widen) if widen else batch))
                trajectory.losses.append(loss.item())
                trajectory.checksums.append(self._checksum())
        return trajectory

    def _checksum(self) -> int:
        sums = [weight.detach().view(torch.int16).sum() for weight in self.job.model.parameters()]
        return hash(tuple(torch.stack(sums).tolist()))

    @contextmanager
    def _precision(self, dtype: torch.dtype | None) -> Iterator[None]:
        if dtype is None:
            yield
            return
        self.job.model.to(dtype)
        # The models' own casts, and autocast, would round again.
        without_autocast = getattr(self.job.loss, "__wrapped__", self.job.loss)
        with (
            mock.patch.object(Tensor, "float", lambda tensor: tensor.to(dtype)),
            mock.patch.object(self.job, "loss", without_autocast),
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


def loss_deviations(got: Trajectory, baseline: Trajectory, exact: Trajectory) -> list[Deviation]:
    """A step's error is often near zero by chance, so its scale is the baseline's worst nearby."""

    def errors(run: Trajectory) -> list[float]:
        return [abs(loss / true - 1) for loss, true in zip(run.losses, exact.losses, strict=True)]

    scales = errors(baseline)
    return [
        Deviation(f"loss {step}", error, max(_EPSILON, *scales[: step + 3]))
        for step, error in enumerate(errors(got))
    ]


def gradient_deviations(
    got: Trajectory, baseline: Trajectory, exact: Trajectory
) -> list[Deviation]:
    """One for each parameter. A small one can be exact by luck, so the typical error is a floor."""

    def errors(run: Trajectory) -> dict[str, float]:
        return {
            name: float((run.gradients[name] - true).norm() / true.norm().clamp(min=1e-30))
            for name, true in exact.gradients.items()
        }

    scales = errors(baseline)
    typical = sorted(scales.values())[len(scales) // 2]
    return [
        Deviation(f"gradient of {name}", error, max(_EPSILON, typical, scales[name]))
        for name, error in errors(got).items()
    ]
