"""Draws the everyday jobs' speeds from a report of `keel bench --json`.

python benchmarks/draw_speed.py report.json [docs/images/speed.svg]
"""

import argparse
import json
import statistics
from html import escape
from pathlib import Path
from typing import Any

from torch_keel.tools.bench.entries import GROUPS

WIDTH, LEFT, RIGHT, TOP = 760, 140, 720, 92
BAR, GAP = 15, 13
# The colour of each measure's bars, and its name.
SERIES = {"speed": ("#1769aa", "by the clock"), "gpu_speed": ("#d9730d", "in GPU time")}

Speeds = dict[str, float]  # by measure


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def gather(report: dict[str, Any]) -> dict[str, Speeds]:
    """A row for each job that has every measure, and one for their means."""
    entries = {name: report["entries"].get(name, {}) for name in GROUPS["everyday"]}
    rows = {
        name: {key: entry[key] for key in SERIES}
        for name, entry in entries.items()
        if SERIES.keys() <= entry.keys()
    }
    if not rows:
        return {}
    means = {key: statistics.geometric_mean(row[key] for row in rows.values()) for key in SERIES}
    return rows | {"geometric mean": means}


def legend() -> list[str]:
    parts, x = [], 16.0
    for colour, label in SERIES.values():
        parts += [box(x, 60, 11, 11, colour), text(x + 15, 70, label)]
        x += 28 + 6.4 * len(label)
    return parts


def draw(report: dict[str, Any]) -> str:
    rows, baseline = gather(report), report["baseline"]["device"].upper()
    widest = max(1, *(speed for row in rows.values() for speed in row.values()))
    scale = (RIGHT - LEFT) / widest
    bars, y = [], TOP
    for name, row in rows.items():
        bars.append(text(LEFT - 8, y + BAR * len(row) / 2 + 4, name, 'text-anchor="end"'))
        for measure, speed in row.items():
            bars.append(box(LEFT, y, scale * speed, BAR - 2, SERIES[measure][0]))
            bars.append(text(LEFT + scale * speed + 4, y + 11, f"{speed:.2f}"))
            y += BAR
        y += GAP
    title = f"Speed against PyTorch {baseline}, {report['keel']['name']}"
    parts = [
        box(0, 0, WIDTH, y + 24, "#fff"),
        text(16, 26, title, 'font-size="16" font-weight="bold"'),
        text(16, 46, f"{baseline}'s time for a step over Keel's. Above 1, Keel is faster."),
        *legend(),
        f'<path d="M{LEFT + scale:.1f} {TOP - 6}V{y}" stroke="#888" stroke-dasharray="4 3"/>',
        text(LEFT + scale, y + 14, "equal", 'text-anchor="middle"'),
        *bars,
    ]
    frame = f'viewBox="0 0 {WIDTH} {y + 24}" font-family="sans-serif" font-size="12" fill="#222"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="{escape(title)}" {frame}>'
    )
    return "\n".join([head, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("report", type=Path)
    usual = Path(__file__).parents[1] / "docs/images/speed.svg"
    parser.add_argument("picture", type=Path, nargs="?", default=usual)
    options = parser.parse_args()
    report = json.loads(options.report.read_text())
    if not gather(report):
        parser.error("the report has no everyday job that ran beside CUDA")
    options.picture.write_text(draw(report))


if __name__ == "__main__":
    main()
