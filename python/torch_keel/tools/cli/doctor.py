"""Describe each device, and check that it computes what the CPU does."""

import argparse
import os
import platform
import time
import warnings
from collections.abc import Callable
from dataclasses import asdict
from functools import partial

import torch

from torch_keel import _C, __version__, api
from torch_keel.tools import tuning
from torch_keel.tools.cli import checks, privacy, rates

# No check starts later than this. Those that are left are named.
FULL_SECONDS = 60


def _line(label: str, text: object) -> None:
    print(f"  {label:<30} {privacy.without_folders(str(text))}", flush=True)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    """What the driver got wrong belongs in the report."""
    _line("warning", str(message).partition(" (Triggered internally")[0])


def _describe(index: int) -> None:
    about = api.get_device_properties(index)
    size = _C.format_size
    kind = "integrated GPU" if about.is_integrated else "discrete GPU"
    shapes = ", ".join(f"{dtype} {m}x{n}x{k}" for dtype, m, n, k in about.matrix_shapes)
    print(f"\nkeel:{index}  {about.name}")
    _line("kind", "software: runs on the CPU, and slowly" if about.is_software else kind)
    _line("driver", about.driver)
    _line("memory", size(about.total_memory))
    _line("budget", size(api.get_memory_limit(index)))
    _line("largest tensor", size(about.max_allocation_bytes))
    _line(
        "workgroups", f"{about.max_workgroup_size} threads, {size(about.max_shared_bytes)} shared"
    )
    _line("subgroups", f"{about.subgroup_size} wide" if about.has_subgroups else "not used")
    _line("float16", "native" if about.has_float16 else "converted in software")
    _line("float64", "native sums and products" if about.has_float64 else "in software")
    _line("matrix cores", (shapes or "none") + ", workgroup scope" * about.has_workgroup_matrices)
    _line("tuning", tuning.describe(index))


def _check(check: checks.Check, index: int) -> str:
    start, fallbacks = time.perf_counter(), api.stats(index)["cpu_fallbacks"]
    try:
        check(f"keel:{index}")
    except (AssertionError, IndexError, RuntimeError) as error:
        return "FAILED: " + " ".join(str(error).split())
    if api.stats(index)["cpu_fallbacks"] != fallbacks:
        return "FAILED: part of it ran on the CPU"
    return f"ok ({time.perf_counter() - start:.2f} s)"


def _self_test(index: int, full: bool) -> bool:
    deadline = time.monotonic() + FULL_SECONDS
    passed = True
    for name, check in (checks.FULL if full else checks.QUICK).items():
        if full and time.monotonic() > deadline:
            verdict = "not run: out of time. A second run has the kernels cached"
        elif check is checks.recovery and not _C.recovery_is_on():
            verdict = "not run: recovery is off"
        else:
            verdict = _check(check, index)
        _line(name, verdict)
        passed &= not verdict.startswith("FAILED")
    return passed


def _show_rates(index: int) -> None:
    measures: dict[str, Callable[[int], str]] = {
        "product": partial(rates.product, dtype=torch.float32),
        "product, float16": partial(rates.product, dtype=torch.float16),
        "copy": rates.copy,
    }
    for name, measure in measures.items():
        try:
            _line(f"rate, {name}", measure(index))
        except RuntimeError as error:
            _line(f"rate, {name}", "not measured: " + " ".join(str(error).split()))


def _show_spills(index: int) -> None:
    """Of the kernels that the checks and the rates have used."""
    kernels, spilling = _C.spills(index)
    _line("spills", f"in {len(spilling)} of {kernels} kernels" if kernels else "not reported")
    for name, registers, spilled in spilling:
        _line("", f"{_C.format_size(spilled)}, with {registers} registers: {name}")


def _examine(index: int, options: argparse.Namespace) -> bool:
    _describe(index)
    if options.full:
        for name, value in asdict(api.get_device_properties(index)).items():
            if name.startswith(("has_", "preserves_", "max_push", "multi_")):
                _line(name, value)
    passed = options.no_test or _self_test(index, options.full)
    if options.full:
        _show_rates(index)
        _show_spills(index)
        _line("totals", ", ".join(f"{key} {value:.0f}" for key, value in api.stats(index).items()))
    return passed


def _report(options: argparse.Namespace) -> bool:
    print(f"Keel {__version__}, torch {torch.__version__}, Python {platform.python_version()}")
    print(platform.platform())
    for name, value in sorted(os.environ.items()):
        if name.startswith(("KEEL_", "VK_", "MVK_", "USE_KEEL")):
            print(privacy.setting(name, value))
    try:
        # With no device, opening the first one raises the error that has the remedy.
        passed = [_examine(index, options) for index in range(max(1, api.device_count()))]
    except (RuntimeError, ValueError) as error:
        print(f"\n{privacy.without_folders(str(error))}")
        return False
    print("\nKeel is ready." if all(passed) else "\nDo not train on a device that failed a check.")
    return all(passed)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    depth = parser.add_mutually_exclusive_group()
    depth.add_argument("--no-test", action="store_true", help="skip the self-test")
    depth.add_argument("--full", action="store_true", help="test for a minute, for a bug report")


def run(options: argparse.Namespace) -> int:
    fence = "```\n" if options.full else ""  # so that it can be pasted as Markdown
    print(fence, end="")
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        healthy = _report(options)
    print(fence, end="")
    return int(not healthy)
