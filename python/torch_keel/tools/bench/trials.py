"""The modes in which an entry can be measured, and what each asks of the two sides."""

from dataclasses import dataclass
from typing import Any, Literal

from ...bench.zoo import JOBS

Side = Literal["keel", "baseline"]
SIDES: tuple[Side, Side] = ("keel", "baseline")

MODES = {
    "tf32": "the baseline may convolve in TF32, as CUDA does by default",
    "capture": "torch.keel.capture beside a CUDA graph",
    "compile": "torch.compile on both sides",
    "reduce-overhead": "torch.compile in that mode on both sides",
    "apple": "Keel with KEEL_EMULATE=apple",
    "unfused": "Keel with KEEL_FUSE=0",
}
MODES_OF_WORKLOADS = ("tf32", "capture")
# These are for the zoo too. Each has its arguments for torch.compile.
COMPILED: dict[str, dict[str, Any]] = {
    "compile": {},
    "reduce-overhead": {"mode": "reduce-overhead"},
}
# Its logits exceed the largest allocation there, so both sides get half of each batch.
HALVED_FOR_APPLE = ("llama15m",)

_KEEL_SETTINGS = {"apple": {"KEEL_EMULATE": "apple"}, "unfused": {"KEEL_FUSE": "0"}}


@dataclass(frozen=True)
class Trial:
    """One measurement."""

    side: Side
    mode: str
    name: str

    @staticmethod
    def of(side: Side, mode: str, name: str) -> "Trial":
        """A side that the mode leaves as it is has its eager trial, which is measured once."""
        if side == "keel":
            differs = mode != "tf32"
        else:
            is_halved = mode == "apple" and name in HALVED_FOR_APPLE
            differs = mode in MODES_OF_WORKLOADS or mode in COMPILED or is_halved
        return Trial(side, mode if differs else "eager", name)

    @property
    def environment(self) -> dict[str, str]:
        return _KEEL_SETTINGS.get(self.mode, {}) if self.side == "keel" else {}

    @property
    def process(self) -> tuple[str, ...]:
        """Trials share a process if they can. But torch.compile is slow and keeps state, and the
        profiler that gives CUDA's GPU time for the zoo slows every later launch."""
        if self.mode in COMPILED:
            return self.side, self.name, self.mode
        return self.side, *self.environment, *([self.name] if self.name in JOBS else [])
