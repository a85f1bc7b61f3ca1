"""Checks that the full-size workloads train on Keel as they do on CUDA.

    python benchmarks/follow_cuda.py [NAME ...]

From equal weights, Keel's first gradients and 20 losses must be as near a run in higher precision
as CUDA's are (see torch_keel/tools/bench/trajectory.py), and a second run must give the same bits.
That run is in float64, or in float32 for the bfloat16 workloads, which would not fit otherwise.
"""

import argparse
import gc
import importlib
import math
import multiprocessing
import os
import pickle
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import torch

if TYPE_CHECKING:
    from torch_keel.bench import workloads
    from torch_keel.tools.bench import trajectory
else:
    # Importing torch_keel would take the accelerator from CUDA, so load its folder without it.
    _package = sys.modules["keel_bench"] = ModuleType("keel_bench")
    _package.__path__ = [str(Path(__file__).parents[1] / "python/torch_keel")]
    from keel_bench.bench import workloads
    from keel_bench.tools.bench import trajectory

STEPS = 20
BFLOAT16 = ("llama110m", "gemma2b")
# Rounding changes which boxes Mask R-CNN keeps, so only its first loss is compared.
FIRST_LOSS_TOLERANCE = 1e-3

Runs = tuple[trajectory.Trajectory, trajectory.Trajectory]


def on_baseline(name: str, options: argparse.Namespace) -> trajectory.Reference:
    torch.backends.cudnn.allow_tf32 = False
    recorder = trajectory.Recorder(name, options.baseline, options.size)
    if name == "maskrcnn":
        return trajectory.Reference(recorder.record(1), [])
    wider = torch.float32 if name in BFLOAT16 else torch.float64
    return recorder.reference(STEPS, wider)


def on_keel(name: str, options: argparse.Namespace) -> Runs:
    os.environ["KEEL_FALLBACK"] = "error"
    importlib.import_module("torch_keel")
    recorder = trajectory.Recorder(name, "keel", options.size)
    return recorder.record(options.gemma_steps if name == "gemma2b" else STEPS), recorder.record(5)


def run_and_release(side: Callable[..., object], name: str, options: argparse.Namespace) -> bytes:
    """Leave the GPU's memory to the other process. The pool would share each tensor by a file."""
    try:
        return pickle.dumps(side(name, options))
    finally:
        gc.collect()
        if torch.accelerator.is_available():
            torch.accelerator.empty_cache()


def judge(name: str, keel: Runs, baseline: trajectory.Reference) -> list[tuple[bool, str]]:
    run, again = keel
    curve = f"{len(run.losses)} finite losses, {run.losses[0]:.5f} to {run.losses[-1]:.5f}"
    verdicts = [(all(map(math.isfinite, run.losses)), curve), (again.repeats(run), "same bits")]
    if name == "maskrcnn":
        error = abs(run.losses[0] / baseline.exact.losses[0] - 1)
        verdicts.append((error <= FIRST_LOSS_TOLERANCE, f"first loss is off by {error:.1e}"))
        verdicts.append((sum(run.losses[-5:]) < sum(run.losses[:5]), "the loss falls"))
        return verdicts
    start = trajectory.Trajectory(run.losses[:STEPS], run.gradients)
    for compare in (trajectory.gradient_deviations, trajectory.loss_deviations):
        worst = max(compare(start, baseline), key=lambda deviation: deviation.ratio)
        text = (
            f"{worst.what} is off by {worst.error:.1e}, the baseline by {worst.baseline_error:.1e}"
        )
        verdicts.append((worst.is_rounding, f"at worst, {text}"))
    return verdicts


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", default=list(workloads.WORKLOADS))
    add("--size", choices=("tiny", "full"), default="full")
    add("--baseline", choices=("cuda", "cpu"), default="cuda")
    add("--gemma-steps", type=int, default=200, help="steps that must stay finite (default 200)")
    add("--together", action="store_true", help="run both at once: quicker, with more memory")
    options = parser.parse_args()
    if not set(options.names) <= workloads.WORKLOADS.keys():
        parser.error(f"choose names from {', '.join(workloads.WORKLOADS)}")
    if options.gemma_steps < STEPS:
        parser.error(f"--gemma-steps must be at least {STEPS}")
    return options


def main() -> int:
    options = parse_arguments()
    spawn = multiprocessing.get_context("spawn")
    passed = True
    with ProcessPoolExecutor(1, spawn) as keel, ProcessPoolExecutor(1, spawn) as baseline:
        for name in options.names:
            expected = baseline.submit(run_and_release, on_baseline, name, options)
            if not options.together:
                expected.exception()
            try:
                runs = keel.submit(run_and_release, on_keel, name, options).result()
                verdicts = judge(name, pickle.loads(runs), pickle.loads(expected.result()))
            except Exception as error:
                verdicts = [(False, f"{type(error).__name__}: {error}")]
            for ok, text in verdicts:
                print(f"{name:<12} {'ok' if ok else 'FAILED':<7} {text}", flush=True)
                passed &= ok
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
