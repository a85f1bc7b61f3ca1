"""Checks that a long run ends with the memory and the step time that it had after warm-up.

python benchmarks/soak.py SCENARIO [--steps N] [--device keel]
"""

import argparse
import gc
import importlib
import itertools
import os
import random
import runpy
import statistics
import subprocess
import sys
import time
from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F

Step = Callable[[int], None]
MIB = 2**20
PARTS = 10  # the first is the warm-up, and the second is compared with the last
STEPS_PER_REFERENCE = 10


def _workloads() -> dict[str, Any]:
    """By path, since importing torch_keel would take the accelerator from CUDA."""
    return runpy.run_path(str(Path(__file__).parents[1] / "python/torch_keel/bench/workloads.py"))


def _small_classifier(device: str, size: str) -> Any:
    """The quickstart with one layer less, so that 100,000 steps take about a minute."""
    job = _workloads()["quickstart"](device, size)
    del job.model[3:5]
    job.optimizer = torch.optim.SGD(job.model.parameters(), lr=1e-3)
    return job


def _autoencoder(device: str, size: str) -> Any:
    return _workloads()["autoencoder"](device, size)


def _training(
    build: Callable[[str, str], Any], read_every: int | None, device: str, size: str
) -> Step:
    job = build(device, size)
    batches = [job.draw(torch.Generator().manual_seed(i)) for i in range(8)]

    def step(i: int) -> None:
        batch = [part.to(device) for part in batches[i % len(batches)]]
        job.step(*batch)
        if read_every and i % read_every == 0:
            job.model.eval()
            with torch.no_grad():
                job.loss(*batch).item()
            job.model.train()

    return step


def changing(device: str, size: str) -> Step:
    """A transformer whose batch size, sequence length and learning rate differ at every step."""
    models = _workloads()
    dim, vocab, batch, seq = (128, 8192, 32, 256) if size == "full" else (32, 64, 4, 12)
    config = models["DecoderConfig"](dim, 1, 2, 2, dim // 2, 2 * dim, vocab, seq, batch)
    model = models["Decoder"](config, device, torch.float32)
    optimizer = torch.optim.AdamW(model.parameters())
    rng = random.Random(0)
    # Random shapes seldom are small or round, so the warm-up begins with those that are.
    sizes = sorted(
        {*range(1, 9), *(k * 2**p + d for k in (2, 3) for p in range(8) for d in (0, 1))}
    )
    size_classes = [(b, s) for b in sizes[::-1] for s in sizes[::-1] if b <= batch and s <= seq]

    def dealt(most: int) -> Iterator[int]:
        """Like cards, so that every part of the run has the same mix of sizes."""
        while True:
            yield from rng.sample(range(1, most + 1), most)

    shapes = itertools.chain(size_classes, zip(dealt(batch), dealt(seq), strict=True))

    def step(i: int) -> None:
        tokens = torch.randint(vocab, next(shapes)).to(device)
        optimizer.param_groups[0]["lr"] = rng.uniform(1e-5, 1e-3)
        F.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten()).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


SCENARIOS: dict[str, tuple[Callable[[str, str], Step], int]] = {
    "steady": (partial(_training, _small_classifier, 50), 100_000),
    "autoencoder": (partial(_training, _autoencoder, 235), 30 * 235),
    "unsynchronised": (partial(_training, _small_classifier, None), 20_000),
    "changing": (changing, 10_000),
}


@dataclass
class Sample:
    allocated: int
    reserved: int
    resident: int
    kernels: int
    median_ms: float
    reference_us: float  # the median time of fixed work on the host, between the steps
    gpu_ms: float  # a step's mean
    compactions: int


def _resident_bytes() -> int:
    statm = Path("/proc/self/statm")
    if statm.exists():
        return int(statm.read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
    return 1024 * int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())]))


def _time_reference() -> float:
    """Small operators on the CPU slow down with a noisy host, as a step does, but not with Keel."""
    start = time.perf_counter()
    total = torch.ones(8)
    for _ in range(16):
        total = total + total
    return time.perf_counter() - start


def soak(step: Step, steps: int, device: str) -> list[Sample]:
    """A sample after each part of the run."""
    module, samples = torch.get_device_module(device), []
    stats: Callable[[], Any] = module.stats if device == "keel" else Counter
    for part in range(PARTS):
        times, references, before = array("d"), array("d"), stats()
        for i in range(part * steps // PARTS, (part + 1) * steps // PARTS):
            if len(times) % STEPS_PER_REFERENCE == 0:
                references.append(_time_reference())
            start = time.perf_counter()
            step(i)
            times.append(time.perf_counter() - start)
        gc.collect()
        resident = _resident_bytes()  # before anything waits, so with the queue as full as it gets
        after = stats()
        samples.append(
            Sample(
                module.memory_allocated(),
                module.memory_reserved(),
                resident,
                after["kernels_compiled"],
                1e3 * statistics.median(times),
                1e6 * statistics.median(references),
                (after["gpu_busy_ms"] - before["gpu_busy_ms"]) / len(times),
                after["compactions"] - before["compactions"],
            )
        )
    return samples


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenario", choices=SCENARIOS)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--device", choices=("keel", "cuda"), default="keel")
    parser.add_argument("--size", choices=("tiny", "full"), default="full")
    options = parser.parse_args()
    if options.device == "keel":
        importlib.import_module("torch_keel")
    build, steps = SCENARIOS[options.scenario]
    samples = soak(build(options.device, options.size), options.steps or steps, options.device)

    print(
        f"{options.scenario}\npart  allocated MiB  reserved MiB  RSS MiB  kernels  median ms"
        "  reference µs  GPU ms  compactions"
    )
    for part, s in enumerate(samples):
        print(
            f"{part:4} {s.allocated / MIB:14.3f} {s.reserved / MIB:13.1f} {s.resident / MIB:8.1f}"
            f" {s.kernels:8} {s.median_ms:10.3f} {s.reference_us:13.1f} {s.gpu_ms:7.3f}"
            f" {s.compactions:12}"
        )
    module = torch.get_device_module(options.device)
    live, reserved = module.max_memory_allocated(), module.max_memory_reserved()
    print(f"peak: {live / MIB:.1f} MiB live, {reserved / MIB:.1f} MiB reserved")
    warm, last = samples[1], samples[-1]
    print(
        f"since the warm-up: step {last.median_ms / warm.median_ms - 1:+.1%}, "
        f"the host's reference {last.reference_us / warm.reference_us - 1:+.1%}"
    )
    verdicts = {
        "device memory": last.allocated <= warm.allocated and last.reserved <= warm.reserved,
        "RSS": last.resident <= 1.02 * warm.resident,
        "step time": last.median_ms <= 1.05 * warm.median_ms,
        "kernels": last.kernels == samples[-3].kernels,
        "peak reserved": reserved <= 1.1 * live + 64 * MIB,
    }
    print(", ".join(f"{what} {'ok' if ok else 'GREW'}" for what, ok in verdicts.items()))
    return int(not all(verdicts.values()))


if __name__ == "__main__":
    sys.exit(main())
