"""The live panel.

It takes the terminal's last rows out of the scrolling region. The script's output is not
redirected, so progress bars, C libraries and child processes print as they always do.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

from torch_keel import _C
from torch_keel.tools.monitor.history import History, Sample, busy_percent

ROWS = 6
PLAIN_SECONDS = 10
_BARS = "▁▂▃▄▅▆▇█"
_TEXT_WIDTH = 52
_STDERR = 2
_SAVE, _RESTORE, _RESET = "\x1b7", "\x1b8", "\x1b[0m"
_DIM, _CYAN, _YELLOW = "\x1b[2m", "\x1b[36m", "\x1b[33m"


def _sparkline(values: Sequence[float], width: int) -> str:
    """The whole run, from zero to its highest value."""
    count = min(width, len(values))
    edges = [len(values) * k // count for k in range(count + 1)] if count > 0 else []
    means = [sum(values[start:end]) / (end - start) for start, end in pairwise(edges)]
    top = max(means, default=0) or 1
    return "".join(_BARS[round(mean / top * (len(_BARS) - 1))] for mean in means)


def _figures(history: History, now: Sample) -> list[tuple[str, str, Sequence[float]]]:
    """Each row's label, its present value and its past."""
    samples, size = history.samples, _C.format_size
    times = [sample.step_ms for sample in (*samples, now) if sample.step_ms is not None]
    step = f"{times[-1]:,.2f} ms, step {now.steps:,}" if times else "no optimizer steps yet"
    device = f"{size(now.allocated)} live, {size(now.reserved)} reserved"
    busy = busy_percent(samples[max(0, len(samples) - 5)], now)
    return [
        ("device", device, [sample.allocated for sample in samples]),
        ("host", size(now.resident), [sample.resident for sample in samples]),
        ("step time", step, times),
        ("GPU busy", f"{busy:.0f}%", [busy_percent(*pair) for pair in pairwise(samples)]),
    ]


def _events(now: Sample) -> str:
    return f"CPU fallbacks {now.fallbacks:,}, recoveries {now.recoveries:,}"


def render(history: History, now: Sample, width: int) -> list[str]:
    minutes, seconds = divmod(int(now.seconds), 60)
    limit = f", limit {_C.format_size(now.limit)}" if now.limit else ""
    title = f"── keel {minutes}:{seconds:02}{limit}, {_events(now)} ".ljust(width, "─")
    rows = [_DIM + title[:width]]
    for label, value, past in _figures(history, now):
        text = f" {label:<10} {value}".ljust(_TEXT_WIDTH)[:width]
        rows.append(text + _CYAN + _sparkline(past, width - len(text)))
    if rising := ", ".join(history.trends()):
        rows.append(_YELLOW + f" Trending upward: {rising}"[:width])
    else:
        rows.append(_DIM + " No upward trend"[:width])
    return rows


def _write(text: str) -> None:
    """One system call, so that the script's output cannot land in the middle."""
    with suppress(OSError):
        os.write(_STDERR, text.encode())


class Panel:
    """Without a terminal that has room, it prints a line now and then instead."""

    def __init__(self) -> None:
        self._size: os.terminal_size | None = None
        self._next_line = 0.0

    def draw(self, history: History, now: Sample) -> None:
        usable = os.isatty(_STDERR) and os.environ.get("TERM") != "dumb"
        size = os.get_terminal_size(_STDERR) if usable else None
        if size is None or size.lines < 2 * ROWS:
            self.close()
            self._print_line(history, now)
            return
        top = size.lines - ROWS
        text = ""
        if size != self._size:
            # Scroll to make room, so that the cursor stays above the panel.
            text = "\x1b[J" + "\x1bD" * ROWS + f"\x1b[{ROWS}A"
            text = f"{_SAVE}\x1b[r{_RESTORE}{text}{_SAVE}\x1b[1;{top}r{_RESTORE}"
            self._size = size
        rows = enumerate(render(history, now, size.columns - 1), top + 1)
        drawn = "".join(f"\x1b[{row};1H{_RESET}{line}{_RESET}\x1b[K" for row, line in rows)
        _write(text + _SAVE + drawn + _RESTORE)

    def _print_line(self, history: History, now: Sample) -> None:
        if now.seconds >= self._next_line + PLAIN_SECONDS:
            self._next_line = now.seconds
            figures = [f"{label} {value}" for label, value, _ in _figures(history, now)]
            _write(f"keel {now.seconds:.0f} s: {'; '.join(figures)}; {_events(now)}\n")

    def close(self) -> None:
        if self._size is not None:
            _write(f"{_SAVE}\x1b[r{_RESTORE}\x1b[J")
            self._size = None
