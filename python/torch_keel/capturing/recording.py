"""A recorded call, ready to be replayed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torch_keel import _C
from torch_keel.capturing.optimizers import Scalars
from torch_keel.capturing.results import Results


@dataclass
class Segment:
    """A stretch of tape, and the optimizer or scheduler whose real step() follows it."""

    scalars: list[Scalars] = field(default_factory=list)
    stepper: int | None = None  # a node


@dataclass
class Recording:
    program: _C.Program
    segments: list[Segment]
    results: Results
    notes: list[str]

    def difference(self, other: "Recording") -> str | None:
        if found := self.program.difference(other.program):
            return found
        if self.segments != other.segments:
            return "it stepped other optimizers or schedulers"
        if not self.results.is_like(other.results):
            return "the Python values that it returns changed"
        return None

    def replay(self, binding: _C.Binding) -> Any:
        run = _C.ProgramRun(self.program, binding)
        for segment in self.segments:
            numbers: list[float] = []
            for scalars in segment.scalars:
                numbers += scalars.advance(run)
            run.run_segment(numbers)
            if segment.stepper is not None:
                stepper = run.object(segment.stepper)
                step: Callable[[object], object] = type(stepper).step
                step(stepper)
        return self.results.build(run.results())
