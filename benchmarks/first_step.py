"""The time from the device's first use to the quickstart's first loss and weights, cold and warm.

python benchmarks/first_step.py

Cold means that Keel's kernel cache and the driver's are empty. Each process has first taken a step
on the CPU, so the modules that PyTorch imports for an optimizer are not counted.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable

import turns

MOST_SECONDS = {"cold": 10, "warm": 1.5}


def set_up() -> Callable[[object], dict[str, float]]:
    import torch
    from torch_keel.bench.workloads import quickstart

    job = quickstart("cpu", "full")
    job.step(*job.batch(0))

    def first_step(_: object) -> dict[str, float]:
        start = time.perf_counter()
        torch.empty(1, device="keel")
        opened = time.perf_counter()
        job = quickstart("keel", "full")
        job.step(*job.batch(0)).item()
        return {"open": opened - start, "all": time.perf_counter() - start}

    return first_step


def main() -> int:
    argparse.ArgumentParser(description=__doc__.splitlines()[0]).parse_args()
    if turns.is_child():
        turns.serve(set_up())
        return 0
    late = False
    with tempfile.TemporaryDirectory() as folder:
        caches = ("KEEL_CACHE_DIR", "MESA_SHADER_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH")
        children = {cache: turns.Child(**dict.fromkeys(caches, folder)) for cache in MOST_SECONDS}
        for child in children.values():
            child.receive()
        for cache, child in children.items():
            seconds = child.ask(None)
            child.close()
            print(f"{cache}: {seconds['all']:.2f} s, {seconds['open']:.2f} to open the device")
            late |= seconds["all"] > MOST_SECONDS[cache]
    return int(late)


if __name__ == "__main__":
    sys.exit(main())
