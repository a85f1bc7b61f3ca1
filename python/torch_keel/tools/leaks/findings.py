"""What a leak report says, as data and as text."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from torch_keel import _C
from torch_keel.tools.leaks.sites import Line, Site

MOST_SITES_SHOWN = 8


@dataclass(frozen=True)
class Leak:
    variable: str | None  # None if no variable of the running code leads to it
    added_at: list[Line]
    sites: list[Site]
    graph_nodes: int  # of the autograd graphs that the variable keeps
    graph_holds_memory: bool
    # Where the tensors that keep those graphs were made.
    graph_ends_at: list[Line] = field(default_factory=list)

    @property
    def bytes(self) -> int:
        return sum(site.bytes for site in self.sites)

    def __str__(self) -> str:
        kept = [f"{_C.format_size(self.bytes)} of device memory"] * bool(self.sites)
        kept += [f"{self.graph_nodes:,} autograd graph nodes"] * bool(self.graph_nodes)
        holder = f"`{self.variable}`" if self.variable else "Something outside your variables"
        lines = [f"{holder} keeps {' and '.join(kept)}."]
        lines += [f"  added to at {line}" for line in self.added_at]
        if not self.added_at and not self.sites:
            lines += [f"  through a tensor made at {line}" for line in self.graph_ends_at]
        for site in self.sites[:MOST_SITES_SHOWN]:
            tensors = f"{site.blocks:,} tensors" if site.blocks > 1 else "one growing tensor"
            lines.append(f"  {_C.format_size(site.bytes)} in {tensors} made at {site.line}")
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
