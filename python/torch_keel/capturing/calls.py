"""A captured call, ready to be replayed."""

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
class CapturedCall:
    transcript: _C.Transcript
    segments: list[Segment]
    results: Results
    # The nodes, with their names, that the call uses after a step() that might replace them.
    used_late: dict[int, str]
    notes: list[str]

    def difference(self, other: "CapturedCall") -> str | None:
        if found := self.transcript.difference(other.transcript):
            return found
        if self.segments != other.segments:
            return "it stepped other optimizers or schedulers"
        if not self.results.is_like(other.results):
            return "the Python values that it returns changed"
        return None

    def resembles(self, other: "CapturedCall") -> bool:
        """As far as calls under different guards can be compared."""
        same_tape = self.transcript.has_tape_of(other.transcript)
        return same_tape and self.notes == other.notes and self.results.is_like(other.results)

    def replay(self, match: _C.Match) -> Any:
        playback = _C.Playback(self.transcript, match)
        for segment in self.segments:
            numbers: list[float] = []
            for scalars in segment.scalars:
                numbers += scalars.advance(playback)
            playback.run_segment(numbers)
            if segment.stepper is not None:
                self._step(playback, playback.object(segment.stepper))
        return self.results.build(playback.results())

    def _step(self, playback: _C.Playback, stepper: Any) -> None:
        step: Callable[[object], object] = type(stepper).step
        step(stepper)
        if self.used_late and (node := playback.find_replaced([*self.used_late])) is not None:
            raise RuntimeError(
                f"keel: {type(stepper).__name__}.step() replaced {self.used_late[node]} in the "
                "middle of a replay, and the captured function goes on to use it. The call has run "
                "up to and including that step(). Call step() outside the function."
            )
