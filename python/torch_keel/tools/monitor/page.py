"""The report: one HTML page with no scripts and nothing to fetch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from itertools import pairwise

from torch_keel import _C
from torch_keel.tools.leaks.sites import Site
from torch_keel.tools.monitor.history import MIB, History, Sample, busy_percent

MOST_SITES = 15
Points = Sequence[tuple[float, float]]

_WIDTH, _HEIGHT = 480, 210
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 464, 34, 182
_COLOURS = ("#1769aa", "#d9730d")
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 1000px;
       margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.4em; overflow-wrap: anywhere } h2 { font-size: 1.1em; margin-top: 1.6em }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 400px), 1fr)) }
pre { background: #f5f5f5; padding: 1em; white-space: pre-wrap; overflow-wrap: anywhere }
pre, code { font: 13px/1.5 ui-monospace, monospace }
.warning { background: #fff3d6; border-left: 4px solid #d9730d; padding: .5em 1em }
.table { overflow-x: auto } table { border-collapse: collapse; width: 100% }
td, th { text-align: left; padding: .25em 1em .25em 0; border-bottom: 1px solid #ddd;
         vertical-align: baseline }
tr > :nth-child(-n + 2) { text-align: right; white-space: nowrap } td b { color: #b35900 }
td:nth-child(4) { min-width: 13em; overflow-wrap: anywhere }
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


def plot(
    title: str,
    series: dict[str, Points],
    seconds: float,
    least_top: float = 0,
    most_top: float = math.inf,
) -> str:
    """Up to two lines over time, on an axis that starts at zero."""
    highest = max([least_top, *(y for points in series.values() for _, y in points)])
    levels = _ticks(min(highest, most_top))
    if highest > levels[-1]:
        title += f" (spikes reach {highest:,.0f})"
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
        path = " ".join(f"{x_of(x):.1f},{y_of(min(y, levels[-1])):.1f}" for x, y in points)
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
    # One slow step, as when kernels compile, would flatten the trend that this plot is for.
    steps = line("step_ms")
    usual = sorted(y for _, y in steps)[len(steps) * 9 // 10] if steps else 0
    return [
        plot("Device memory, MiB", memory, seconds),
        plot("Host memory, MiB", {"": line("resident", MIB)}, seconds),
        plot("Step time, ms", {"": steps}, seconds, most_top=2 * usual),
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
    table = f'<div class="table"><table>{head}{rows}</table></div>'
    return table if rows else "<p>No tensor was seen on the device.</p>"


def _count(number: int, one: str, many: str) -> str:
    return f"{number:,} {many}" if number > 1 else f"1 {one}" if number else f"no {many}"


def _summary(run: Run) -> str:
    last = run.last
    peak = max(sample.reserved for sample in (*run.history.samples, last))
    memory = (
        f"Device memory reached {_C.format_size(peak)} of a limit of {_C.format_size(last.limit)}."
    )
    return (
        f"<p>{escape(run.outcome)} after {last.seconds:,.1f} s and "
        f"{_count(last.steps, 'optimizer step', 'optimizer steps')}, with "
        f"{_count(last.fallbacks, 'CPU fallback', 'CPU fallbacks')} and "
        f"{_count(last.recoveries, 'recovery', 'recoveries')}. {memory if peak else ''}</p>"
    )


def render(run: Run) -> str:
    title = escape(f"keel run {run.command}")
    warnings = run.history.warnings()
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>',
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>',
        f"<h1>{title}</h1>",
        _summary(run),
        *(f'<p class="warning">{escape(warning)}</p>' for warning in warnings),
        f"<pre>{escape(run.failure)}</pre>" if run.failure else "",
        f"<h2>Leaks</h2><pre>{escape(run.leaks)}</pre>" if run.leaks else "",
        '<h2>Over time</h2><div class="plots">',
        *plots(run),
        "</div>",
        "<h2>Top allocation sites, when the most was live</h2>",
        _site_table(run.sites),
    ]
    return "\n".join(filter(None, parts)) + "\n</html>\n"
