"""`torch.keel.leak_report()`."""

import gc
import sys
import traceback
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from torch_keel import _C
from torch_keel.leaks.graphs import graph_behind
from torch_keel.leaks.sites import LIBRARY_PREFIXES, Line, Site, line_that_made, live_sites
from torch_keel.leaks.variables import Scope, Variable, scopes_of, variables_in

FEWEST_STEPS = 4
MOST_SITES_SHOWN = 8


@dataclass(frozen=True)
class Leak:
    variable: str | None  # None if no variable of the running code leads to it
    added_at: list[Line]
    sites: list[Site]
    graph_nodes: int  # of the autograd graphs that the variable keeps
    graph_holds_memory: bool

    @property
    def bytes(self) -> int:
        return sum(site.bytes for site in self.sites)

    def __str__(self) -> str:
        kept = [f"{_C.format_size(self.bytes)} of device memory"] * bool(self.sites)
        kept += [f"{self.graph_nodes:,} autograd graph nodes"] * bool(self.graph_nodes)
        holder = f"`{self.variable}`" if self.variable else "Something outside your variables"
        lines = [f"{holder} keeps {' and '.join(kept)}."]
        lines += [f"  added to at {line}" for line in self.added_at]
        for site in self.sites[:MOST_SITES_SHOWN]:
            size = _C.format_size(site.bytes)
            lines.append(f"  {size} in {site.blocks:,} tensors made at {site.line}")
        if len(self.sites) > MOST_SITES_SHOWN:
            lines.append(f"  and less from {len(self.sites) - MOST_SITES_SHOWN} other lines")
        if self.graph_holds_memory:
            lines.append("  An autograd graph holds this memory for a backward() that never ran.")
            lines.append("  Evaluate under torch.no_grad(), or keep only .detach() or .item().")
        elif self.graph_nodes:
            lines.append("  Keep .detach() or .item() instead, and the graph is freed.")
        return "\n".join(lines)


class LeakReport(str):
    """The text of a report. `leaks` has the same findings as data, and is empty in a clean loop."""

    leaks: list[Leak]

    def __new__(cls, text: str, leaks: Iterable[Leak] = ()) -> "LeakReport":
        report = super().__new__(cls, text)
        report.leaks = list(leaks)
        return report

    def __repr__(self) -> str:
        return str(self)


class Tracker:
    """Tracks allocations from its creation until `stop`."""

    def __init__(self) -> None:
        self.steps = 0
        self._first_node = torch._C._autograd._get_sequence_nr()
        self._hook = register_optimizer_step_post_hook(self._count_step)
        _C.track_sites(list(LIBRARY_PREFIXES))

    def _count_step(self, *_: object) -> None:
        self.steps += 1

    def stop(self) -> None:
        self._hook.remove()
        _C.track_sites(None)

    def _spans_the_run(self, sequence_numbers: list[int]) -> bool:
        """Whether graph nodes date from early, midway and late in the tracked time."""
        length = max(1, torch._C._autograd._get_sequence_nr() - self._first_node)
        return {3 * (n - self._first_node) // length for n in sequence_numbers} >= {0, 1, 2}

    def _leak_in(self, variable: Variable, growing: dict[Line, Site]) -> Leak | None:
        graph = graph_behind(variable.tensors)
        made = [line_that_made(tensor) for tensor in variable.tensors]
        graph_grows = self._spans_the_run(graph.sequence_numbers)
        # The loop's own variables hold the latest tensor from a line that leaks, but no more.
        direct = {line for line in growing if made.count(line) >= 3}
        if not direct and not graph_grows:
            return None
        sites = [site for line, site in growing.items() if line in direct | graph.saved_from]
        nodes, holds = len(graph.sequence_numbers), bool(graph.saved_from & growing.keys())
        return Leak(variable.name, variable.adding_lines(), sites, nodes, holds)

    def report(self, scopes: Iterable[Scope]) -> LeakReport:
        """`scopes` have the variables that may be to blame."""
        if 0 < self.steps < FEWEST_STEPS:
            return LeakReport(f"keel: too few steps to tell. Run at least {FEWEST_STEPS}.")
        gc.collect()
        growing = {site.line: site for site in live_sites() if site.growing}
        leaks = list(filter(None, (self._leak_in(v, growing) for v in variables_in(scopes))))
        explained = {site for leak in leaks for site in leak.sites}
        if rest := [site for site in growing.values() if site not in explained]:
            leaks.append(Leak(None, [], rest, 0, False))
        period = f"in {self.steps:,} steps" if self.steps else "since tracking began"
        if not leaks:
            return LeakReport(f"keel: nothing has kept growing {period}.")
        leaks.sort(key=lambda leak: (-leak.bytes, -leak.graph_nodes))
        title = f"keel: memory has kept growing {period}."
        return LeakReport("\n\n".join([title, *map(str, leaks)]), leaks)


_tracker: Tracker | None = None


def tracker() -> Tracker:
    """The process's tracker, started if need be."""
    global _tracker
    _tracker = _tracker or Tracker()
    return _tracker


def leak_report() -> LeakReport:
    """Say what has grown from step to step, which lines made it, and which variable keeps it.

    The first call switches tracking on. Call again from the loop's scope some steps later.
    """
    if _tracker is None:
        tracker()
        return LeakReport("keel: tracking is on. Call leak_report() again after some steps.")
    return _tracker.report(scopes_of(frame for frame, _ in traceback.walk_stack(sys._getframe(1))))


def stop_leak_tracking() -> None:
    """Switch tracking off, and forget what was tracked."""
    global _tracker
    if _tracker is not None:
        _tracker.stop()
        _tracker = None
