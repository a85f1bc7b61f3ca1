"""What recovery costs while it is on and unused.

python benchmarks/recovery_cost.py NAME [--snapshots 3] [--seconds 5]

Run it again with KEEL_RECOVERY=0, and compare the mean step. Each step uploads its batch.
"""

import argparse
import itertools
import os
import time

import torch
from torch_keel import api
from torch_keel.bench.workloads import WORKLOADS

WARM_UP_SECONDS = 1.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", choices=[name for name in WORKLOADS if name != "maskrcnn"])
    parser.add_argument("--snapshots", type=int, default=3, help="run until there are this many")
    parser.add_argument("--seconds", type=float, default=5, help="and at least this long")
    parser.add_argument("--size", choices=("tiny", "full"), default="full")
    options = parser.parse_args()
    wanted = 0 if os.environ.get("KEEL_RECOVERY") == "0" else options.snapshots

    job = WORKLOADS[options.name]("keel", options.size)
    batches = itertools.cycle([job.draw(torch.Generator().manual_seed(i)) for i in range(4)])

    def run(seconds: float) -> int:
        start, steps = time.perf_counter(), 0
        while steps < 3 or time.perf_counter() - start < seconds:
            job.step(*(part.to("keel") for part in next(batches)))
            steps += 1
        api.synchronize()
        return steps

    run(0)
    run(WARM_UP_SECONDS)
    before, start = api.stats(), time.perf_counter()
    steps = run(options.seconds)
    while api.stats()["snapshots"] - before["snapshots"] < wanted:
        steps += run(2)
    seconds, after = time.perf_counter() - start, api.stats()
    share = (after["snapshot_ms"] - before["snapshot_ms"]) / 1e3 / seconds
    print(
        f"{options.name}: {1e3 * seconds / steps:.3f} ms a step over {seconds:.1f} s; "
        f"{after['snapshots'] - before['snapshots']} snapshots took {share:.1%} of it; "
        f"the longest submission took {after['longest_submit_ms']:.1f} ms"
    )


if __name__ == "__main__":
    main()
