"""`torch.keel.leak_report()`."""

import gc
import sys
import traceback
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable
from dataclasses import replace

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

from torch_keel import _C
from torch_keel.tools.leaks.findings import MOST_SITES_SHOWN, Leak, LeakReport
from torch_keel.tools.leaks.graphs import Graph, all_tensors, graph_behind
from torch_keel.tools.leaks.sites import (
    Block,
    Line,
    Site,
    blocks_of,
    in_each_third,
    live_sites,
)
from torch_keel.tools.leaks.statements import joins_tensors
from torch_keel.tools.leaks.variables import Scope, Variable, scopes_of, variables_in

FEWEST_STEPS = 4
MOST_STEPS_KEPT = 64


def _sequence_number() -> int:
    number: int = torch._C._autograd._get_sequence_nr()
    return number


def _without(site: Site, blocks: set[Block]) -> Site:
    sizes = [block.bytes for block in blocks if block.line == site.line]
    return replace(site, blocks=site.blocks - len(sizes), bytes=site.bytes - sum(sizes))


def _piles_up(site: Site, blocks: set[Block]) -> bool:
    """The loop's own variables hold the latest block from a line that leaks, but no more."""
    births = (block.born for block in blocks if block.line == site.line)
    return site.piling is not None and in_each_third(births, *site.piling)


def _graph_ends(tensors: list[Tensor]) -> list[Line]:
    with torch._C.DisableTorchFunction():
        ends = blocks_of(tensor for tensor in tensors if not tensor.is_leaf)
    return sorted({block.line for block in ends})[:MOST_SITES_SHOWN]


def _is_extended_at(site: Site, variable: Variable) -> bool:
    """Every line swells while the batches get longer, so that alone proves nothing."""
    swells = site.swells and not site.growing
    return swells and joins_tensors(site.line) and bool(variable.adding_lines)


class Tracker:
    """Tracks allocations from its creation until `stop`."""

    def __init__(self) -> None:
        self.steps = 0
        self._first_node = _sequence_number()
        self._step_ends = deque([self._first_node], maxlen=MOST_STEPS_KEPT)
        self._hook = register_optimizer_step_post_hook(self._count_step)
        _C.track_sites(True)

    def _count_step(self, *_: object) -> None:
        self.steps += 1
        _C.count_step()
        if (end := _sequence_number()) != self._step_ends[-1]:
            self._step_ends.append(end)

    def stop(self) -> None:
        self._hook.remove()
        _C.track_sites(False)

    def _links_steps(self, chain: list[int]) -> bool:
        """Whether one graph has gone on through several steps, up to the last few."""
        ends = list(self._step_ends)
        steps = {bisect_right(ends, number) for number in chain}
        return len(steps) >= FEWEST_STEPS and in_each_third(chain, min(chain), _sequence_number())

    def _grows(self, graph: Graph) -> bool:
        spans_the_run = in_each_third(graph.sequence_numbers, self._first_node, _sequence_number())
        return spans_the_run or any(map(self._links_steps, graph.chains))

    def _leak_in(
        self, variable: Variable, graph: Graph, sites: list[Site], named: set[Block]
    ) -> Leak | None:
        """`sites` are those that may be growing, and `named` the blocks of all variables."""
        own = variable.blocks
        lines, saved_from = ({block.line for block in each} for each in (own, graph.saved))
        direct = [
            site
            for site in sites
            if site.line in lines and (_piles_up(site, own) or _is_extended_at(site, variable))
        ]
        if not direct and not self._grows(graph):
            return None
        held = [site for site in sites if site.growing and site.line in saved_from]
        others = named - own - graph.saved
        shares = [_without(site, others) for site in sites if site in direct or site in held]
        return Leak(
            variable.name,
            variable.adding_lines,
            shares,
            len(graph.sequence_numbers),
            bool(held),
            _graph_ends(variable.tensors),
        )

    def _find_leaks(self, variables: list[Variable]) -> list[Leak]:
        sites = [site for site in live_sites() if site.growing or site.swells]
        named = {block for variable in variables for block in variable.blocks}
        leaks = []
        nodes: set[int] = set()
        explained: set[Line] = set()
        for variable in variables:
            graph = graph_behind(variable.tensors)
            if leak := self._leak_in(variable, graph, sites, named):
                nodes.update(graph.sequence_numbers)
                explained.update(site.line for site in leak.sites)
                if not variable.is_bounded or any(map(self._links_steps, graph.chains)):
                    leaks.append(leak)
        unexplained = [site for site in sites if site.growing and site.line not in explained]
        reached = {id(tensor) for variable in variables for tensor in variable.tensors}
        strays = [tensor for tensor in all_tensors() if id(tensor) not in reached]
        return leaks + self._unnamed_leaks(strays, nodes, unexplained, named)

    def _unnamed_leaks(
        self, strays: list[Tensor], nodes: set[int], sites: list[Site], named: set[Block]
    ) -> list[Leak]:
        """One for all that no variable explains, if there is any. `nodes` are explained."""
        # Blocks can also pile up in as many variables.
        shares = [site if _piles_up(site, named) else _without(site, named) for site in sites]
        shares = [site for site in shares if site.blocks >= FEWEST_STEPS]
        graph = graph_behind(strays, nodes)
        if not self._grows(graph):
            return [Leak(None, [], shares, 0, False)] if shares else []
        holds = not {block.line for block in graph.saved}.isdisjoint(site.line for site in shares)
        return [Leak(None, [], shares, len(graph.sequence_numbers), holds, _graph_ends(strays))]

    def report(self, scopes: Iterable[Scope]) -> LeakReport:
        """`scopes` have the variables that may be to blame."""
        if 0 < self.steps < FEWEST_STEPS:
            return LeakReport(f"keel: too few steps to tell. Run at least {FEWEST_STEPS}.")
        gc.collect()
        leaks = self._find_leaks(list(variables_in(scopes)))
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
