"""A benchmark report as text."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ...bench.zoo import JOBS
from .trials import MODES, SIDES

if TYPE_CHECKING:
    from rich.table import Table

Record = dict[str, Any]

GIB = 2**30
PROFILE_ROWS = 40


def _time(result: Record) -> str:
    if "error" in result:
        return "failed"
    ms = result["ms"]
    amount = f"{1e3 * ms:.2f} µs" if ms < 0.1 else f"{ms:.3f} ms" if ms < 10 else f"{ms:.1f} ms"
    return f"{amount} ±{result['spread'] / 2:.0%}"


def _gpu_time(result: Record) -> str:
    return f"{result['gpu_ms']:.3g} ms" if "gpu_ms" in result else ""


def _compile_time(result: Record) -> str:
    return f"{result['compile_seconds']:.0f} s" if "compile_seconds" in result else ""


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
    head = f"{device:<5} {name:<22}"
    if "error" in result:
        return f"{head} {result['error']}"
    counts = [f"{count:.3g} {key}" for key, count in result.get("per_step", {}).items() if count]
    if "gpu_ms" in result:
        counts.insert(0, f"{_gpu_time(result)} on the GPU")
    if "compile_seconds" in result:
        counts.append(f"compiled in {_compile_time(result)}")
    if "weights" in result:
        counts.append(f"weights {result['weights']}")
    memory = _memory(result) and f"{_memory(result)} GiB"
    lines = [f"{head} " + ", ".join(filter(None, [_time(result), _rate(result), memory, *counts]))]
    if kernels := result.get("profile"):
        total = sum(row["ms"] for row in kernels)
        lines.append(f"{total:14.3f} ms in {len(kernels)} kernels, run one at a time:")
        for row in kernels[:PROFILE_ROWS]:
            lines.append(f"{row['ms']:14.3f} ms {row['calls']:6.0f}x  {row['kernel']}")
    return "\n".join(lines)


def _table(report: Record, section: Record) -> "Table":
    from rich import box
    from rich.table import Table

    sides = [side for side in SIDES if report[side]]
    devices = [report[side]["device"] for side in sides]
    table = Table("entry", box=box.MARKDOWN)
    entries = section["entries"].values()

    def for_each_side(heading: str, show: Callable[[Record], str]) -> dict[str, list[str]]:
        return {
            heading.format(device): [show(entry[side]) for entry in entries]
            for side, device in zip(sides, devices, strict=True)
        }

    def speeds(key: str) -> list[str]:
        return [f"{entry[key]:.2f}" if key in entry else "" for entry in entries]

    columns = {
        **for_each_side("{}", _time),
        "speed": speeds("speed"),
        **for_each_side("{} on GPU", _gpu_time),
        "GPU speed": speeds("gpu_speed"),
        "keel's rate": [_rate(entry["keel"]) for entry in entries],
        **for_each_side("{} GiB", _memory),
        "against eager": speeds("eager_speed"),
        **for_each_side("{} compiles", _compile_time),
    }
    columns = {heading: cells for heading, cells in columns.items() if any(cells)}
    for heading in columns:
        table.add_column(heading, justify="right")
    for row in zip(section["entries"], *columns.values(), strict=True):
        table.add_row(*row)
    return table


def _conclusions(section: Record) -> Iterator[str]:
    if section["geometric_mean"] is not None:
        yield f"Geometric mean of the workloads' speeds: {section['geometric_mean']:.2f}"
    jobs = {name: entry for name, entry in section["entries"].items() if name in JOBS}
    for key, measure in (("speed", "by the clock"), ("gpu_speed", "in GPU time")):
        if (mean := section["zoo_means"][key]) is not None:
            least, slowest = min((entry[key], name) for name, entry in jobs.items())
            yield (
                f"Geometric mean of the speeds of {len(jobs)} zoo jobs, {measure}: {mean:.2f}. "
                f"The slowest is {slowest}, at {least:.2f}"
            )
    for dtype, mean in section.get("gemm_means", {}).items():
        yield f"Geometric mean of the models' {dtype} products: {mean:.2f}"
    for name, entry in section["entries"].items():
        if "same_bits" in entry:
            bits = "the same" if entry["same_bits"] else "DIFFERENT"
            yield f"{name}: {bits} weights with and without fusion"


def print_table(report: Record) -> None:
    from rich.console import Console

    console = Console(highlight=False, markup=False)
    if not console.is_terminal:
        console.width = 180
    abouts = [report[side] for side in SIDES if report[side]]
    names = " beside ".join(f"{about['device']} ({about['name']})" for about in abouts)
    console.print(f"\n{names}, size {report['size']}, torch {report['keel']['torch']}")
    console.print(_table(report, report))
    console.print(
        "Times are medians of a step, ± half their range. GiB: peak allocated / reserved."
    )
    if baseline := report["baseline"]:
        console.print(
            f"Speed is {baseline['device']}'s time over Keel's, so above 1 Keel is faster."
        )
    console.print(*_conclusions(report), sep="\n")
    for name, libraries in report["skipped"].items():
        console.print(f"Skipped {name}, which needs {' and '.join(libraries)}")
    for mode, section in report.get("modes", {}).items():
        console.print(f"\nMode {mode}: {MODES[mode]}", _table(report, section), sep="\n")
        console.print(*_conclusions(section), sep="\n")
