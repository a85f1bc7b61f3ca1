"""The report: one HTML page with no scripts and nothing to fetch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from itertools import pairwise

from torch_keel import _C
from torch_keel.leaks.sites import Site
from torch_keel.monitor.history import MIB, History, Sample, busy_percent

MOST_SITES = 15
Points = Sequence[tuple[float, float]]

_WIDTH, _HEIGHT = 480, 210
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 464, 34, 182
_COLOURS = ("#1769aa", "#d9730d")
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 1000px;
       margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.4em; overflow-wrap: anywhere } h2 { font-size: 1.1em; margin-top: 1.6em }
svg { width: 480px; max-width: 100% } pre { background: #f5f5f5; padding: 1em; overflow-x: auto }
.warning { background: #fff3d6; border-left: 4px solid #d9730d; padding: .5em 1em }
table { border-collapse: collapse; width: 100% }
td, th { text-align: left; padding: .25em .8em .25em 0; border-bottom: 1px solid #ddd }
"""


@dataclass
class Run:
    command: str
    outcome: str
    history: History
    last: Sample
    sites: list[Site]  # when tracked memory was highest
    failure: str = ""  # a traceback
    leaks: str = ""


def _ticks(highest: float) -> list[float]:
    """Round values from zero to at least `highest`."""
    highest = highest or 4
    power = 10.0 ** math.floor(math.log10(highest / 4))
    step = next(power * k for k in (1, 2, 5, 10) if 5 * power * k >= highest)
    return [step * k for k in range(math.ceil(highest / step) + 1)]


def _text(x: float, y: float, words: str, anchor: str, colour: str = "#555") -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return f'<text {place} fill="{colour}">{escape(words)}</text>'


def plot(title: str, series: dict[str, Points], seconds: float, least_top: float = 0) -> str:
    """Up to two lines over time, on an axis that starts at zero."""
    levels = _ticks(max([least_top, *(y for points in series.values() for _, y in points)]))
    unit, name = (3600, "h") if seconds > 18_000 else (60, "min") if seconds > 300 else (1, "s")

    def x_of(time: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * time / seconds

    def y_of(value: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * value / levels[-1]

    parts = [f'<g font-size="14" font-weight="bold">{_text(_LEFT, 20, title, "start", "#222")}</g>']
    for level in levels:
        parts.append(f'<path d="M{_LEFT} {y_of(level):.1f}H{_RIGHT}" stroke="#ddd"/>')
        parts.append(_text(_LEFT - 6, y_of(level) + 4, f"{level:,g}", "end"))
    for tick in _ticks(seconds / unit):
        if tick * unit <= seconds:
            parts.append(_text(x_of(tick * unit), _BOTTOM + 17, f"{tick:g} {name}", "middle"))
    for index, (label, points) in enumerate(series.items()):
        path = " ".join(f"{x_of(x):.1f},{y_of(y):.1f}" for x, y in points)
        pen = f'fill="none" stroke="{_COLOURS[index]}" stroke-width="1.5"'
        parts.append(f'<polyline points="{path}" {pen}/>')
        parts.append(
            _text(_RIGHT - 75 * (len(series) - 1 - index), 20, label, "end", _COLOURS[index])
        )
    frame = f'viewBox="0 0 {_WIDTH} {_HEIGHT}" font-family="sans-serif" font-size="12"'
    return f'<svg role="img" aria-label="{escape(title)}" {frame}>{"".join(parts)}</svg>'


def plots(run: Run) -> list[str]:
    samples = [*run.history.samples, run.last]
    seconds = run.last.seconds

    def line(name: str, unit: float = 1) -> Points:
        values = ((sample.seconds, getattr(sample, name)) for sample in samples)
        return [(time, value / unit) for time, value in values if value is not None]

    memory = {"live": line("allocated", MIB), "reserved": line("reserved", MIB)}
    # A submission counts when it ends, so neighbouring samples alone would be noisy.
    busy = [
        (b.seconds, busy_percent(a, b)) for a, b in pairwise(samples[:: 1 + len(samples) // 100])
    ]
    return [
        plot("Device memory, MiB", memory, seconds),
        plot("Host memory, MiB", {"": line("resident", MIB)}, seconds),
        plot("Step time, ms", {"": line("step_ms")}, seconds),
        plot("GPU busy, %", {"": busy}, seconds, least_top=100),
        plot("CPU fallbacks so far", {"": line("fallbacks")}, seconds, least_top=4),
        plot("Recoveries so far", {"": line("recoveries")}, seconds, least_top=4),
    ]


def _site_table(sites: list[Site]) -> str:
    rows = "".join(
        f"<tr><td>{_C.format_size(site.bytes)}<td>{site.blocks:,}"
        f"<td>{'<b>growing</b>' if site.growing else ''}"
        f"<td>{escape(site.line.place)}<td><code>{escape(site.line.text)}</code>"
        for site in sites[:MOST_SITES]
    )
    head = "<tr><th>Live<th>Tensors<th><th>Made at<th>Source"
    return f"<table>{head}{rows}</table>" if rows else "<p>No tensor was seen on the device.</p>"


def render(run: Run) -> str:
    last, title = run.last, escape(f"keel run {run.command}")
    warnings = run.history.warnings()
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>',
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>',
        f"<h1>{title}</h1>",
        f"<p>{escape(run.outcome)} after {last.seconds:,.1f} s and {last.steps:,} optimizer steps, "
        f"with {last.fallbacks:,} CPU fallbacks and {last.recoveries:,} recoveries.</p>",
        *(f'<p class="warning">{escape(warning)}</p>' for warning in warnings),
        f"<pre>{escape(run.failure)}</pre>" if run.failure else "",
        *plots(run),
        "<h2>Top allocation sites, at the highest sample</h2>",
        _site_table(run.sites),
        f"<h2>Leaks</h2><pre>{escape(run.leaks)}</pre>" if run.leaks else "",
    ]
    return "\n".join(filter(None, parts)) + "\n</html>\n"
