"""Draws the workloads' speeds from a report of `keel bench --json`.

python benchmarks/draw_speed.py report.json [docs/images/speed.svg]
"""

import argparse
import json
import math
from html import escape
from pathlib import Path
from typing import Any

WIDTH, LEFT, RIGHT, TOP = 760, 130, 720, 92
BAR, GAP = 15, 13
# The colour of each mode's bars, and what they compare.
SERIES = {
    "eager": ("#1769aa", "eager, both sides"),
    "apple": ("#9db9d1", "Keel on Apple's features"),
    "tf32": ("#d9730d", "{} with TF32"),
    "capture": ("#3a8f5b", "capture / graph"),
    "compile": ("#8862b0", "torch.compile, both"),
}

Speeds = dict[str, float]  # by mode


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def gather(report: dict[str, Any]) -> dict[str, Speeds]:
    """A row for each workload, and one for the modes that have a mean over all of them."""
    sections = {"eager": report} | report.get("modes", {})
    sections = {mode: sections[mode] for mode in SERIES if mode in sections}
    rows = {
        name: {
            mode: section["entries"][name]["speed"]
            for mode, section in sections.items()
            if "speed" in section["entries"].get(name, {})
        }
        for name in report["workloads"]
    }
    means = {
        mode: math.prod(row[mode] for row in rows.values()) ** (1 / len(rows))
        for mode in sections
        if rows and all(mode in row for row in rows.values())
    }
    return {name: row for name, row in (rows | {"geometric mean": means}).items() if row}


def legend(rows: dict[str, Speeds], baseline: str) -> list[str]:
    parts, x = [], 16.0
    for mode, (colour, words) in SERIES.items():
        if any(mode in row for row in rows.values()):
            label = words.format(baseline)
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
        for mode, speed in row.items():
            bars.append(box(LEFT, y, scale * speed, BAR - 2, SERIES[mode][0]))
            bars.append(text(LEFT + scale * speed + 4, y + 11, f"{speed:.2f}"))
            y += BAR
        y += GAP
    title = f"Training speed against PyTorch {baseline}, {report['keel']['name']}"
    parts = [
        box(0, 0, WIDTH, y + 24, "#fff"),
        text(16, 26, title, 'font-size="16" font-weight="bold"'),
        text(16, 46, f"{baseline}'s time for a step over Keel's. Above 1, Keel is faster."),
        *legend(rows, baseline),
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
        parser.error("the report has no workload that ran beside a baseline")
    options.picture.write_text(draw(report))


if __name__ == "__main__":
    main()
