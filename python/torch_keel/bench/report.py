"""A benchmark report as text."""

from typing import Any

Record = dict[str, Any]

GIB = 2**30
PROFILE_ROWS = 40


def _time(result: Record) -> str:
    if "error" in result:
        return "failed"
    ms = result["ms"]
    amount = f"{1e3 * ms:.2f} µs" if ms < 0.1 else f"{ms:.3f} ms" if ms < 10 else f"{ms:.1f} ms"
    return f"{amount} ±{result['spread'] / 2:.0%}"


def _rate(result: Record) -> str:
    if "tflops" in result:
        return f"{result['tflops']:.3g} TFLOP/s"
    return f"{result['gb_per_second']:.0f} GB/s" if "gb_per_second" in result else ""


def _memory(result: Record) -> str:
    if "peak_allocated" not in result:
        return ""
    return f"{result['peak_allocated'] / GIB:.2f} / {result['peak_reserved'] / GIB:.2f}"


def describe(device: str, name: str, result: Record) -> str:
    """One result, with its profile if it has one."""
    head = f"{device:<5} {name:<15}"
    if "error" in result:
        return f"{head} {result['error']}"
    counts = [f"{count:.3g} {key}" for key, count in result.get("per_step", {}).items() if count]
    memory = _memory(result) and f"{_memory(result)} GiB"
    lines = [f"{head} " + ", ".join(filter(None, [_time(result), _rate(result), memory, *counts]))]
    if kernels := result.get("profile"):
        total = sum(row["ms"] for row in kernels)
        lines.append(f"{total:14.3f} ms in {len(kernels)} kernels, run one at a time:")
        for row in kernels[:PROFILE_ROWS]:
            lines.append(f"{row['ms']:14.3f} ms {row['calls']:6.0f}x  {row['kernel']}")
    return "\n".join(lines)


def print_table(report: Record) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    sides = [side for side in ("keel", "baseline") if report[side]]
    devices = [report[side]["device"] for side in sides]
    names = " beside ".join(f"{report[side]['device']} ({report[side]['name']})" for side in sides)
    table = Table("entry", box=box.MARKDOWN)
    for heading in (*devices, "speed", "keel's rate", *(f"{name} GiB" for name in devices)):
        table.add_column(heading, justify="right")
    for name, entry in report["entries"].items():
        speed = f"{entry['speed']:.2f}" if "speed" in entry else ""
        times, memory = ([show(entry[side]) for side in sides] for show in (_time, _memory))
        table.add_row(name, *times, speed, _rate(entry["keel"]), *memory)

    console = Console(highlight=False, markup=False)
    if not console.is_terminal:
        console.width = 140
    console.print(f"\n{names}, size {report['size']}, torch {report['keel']['torch']}")
    console.print(table)
    console.print(
        "Times are medians of a step, ± half their range. GiB: peak allocated / reserved."
    )
    if report["baseline"]:
        console.print(f"Speed is {devices[1]}'s time over Keel's, so above 1 Keel is faster.")
    if report["geometric_mean"] is not None:
        console.print(f"Geometric mean of the workloads' speeds: {report['geometric_mean']:.2f}")
