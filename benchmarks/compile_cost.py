"""What torch.compile costs or saves against Keel's eager mode.

python benchmarks/compile_cost.py NAME [--rounds 30] [--seconds 0.03]

One model is trained eagerly, with its loss compiled, and with its whole step compiled. The three
take short turns in one process, so a busy host slows them alike.
"""

import argparse
import copy
import statistics
import sys
import time

import torch
import torch_keel
from torch_keel.bench.workloads import WORKLOADS, Batch, Workload
from torch_keel.tools.bench.training import BATCHES, Step

WARM_UPS = 6  # rounds, in which Dynamo and the fuser compile
MOST_COST = 0.05


def _ways_to_step(job: Workload) -> dict[str, Step]:
    twin = copy.copy(job)
    twin.loss = torch.compile(job.loss)
    return {"eager": job.step, "loss compiled": twin.step, "step compiled": torch.compile(job.step)}


def _turn(step: Step, batches: list[Batch], seconds: float) -> float:
    """Seconds a step, over whole passes through the batches."""
    start, steps = time.perf_counter(), 0
    while steps == 0 or time.perf_counter() - start < seconds:
        for batch in batches:
            step(*batch)
        steps += len(batches)
    torch_keel.api.synchronize()
    return (time.perf_counter() - start) / steps


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", choices=WORKLOADS)
    parser.add_argument("--size", choices=("tiny", "full"), default="full")
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--seconds", type=float, default=0.03, help="of each turn")
    options = parser.parse_args()
    job = WORKLOADS[options.name]("keel", options.size)
    batches = [job.batch(i) for i in range(BATCHES)]
    ways = _ways_to_step(job)

    def take_turns() -> dict[str, float]:
        return {name: _turn(step, batches, options.seconds) for name, step in ways.items()}

    for _ in range(WARM_UPS):
        take_turns()
    rounds = [take_turns() for _ in range(options.rounds)]
    worst = 0.0
    for name in ways:
        costs = [times[name] / times["eager"] - 1 for times in rounds]
        low, middle, high = statistics.quantiles(costs)
        milliseconds = 1e3 * statistics.median(times[name] for times in rounds)
        against = "" if name == "eager" else f", {middle:+.1%} (quartiles {low:+.1%}, {high:+.1%})"
        print(f"{options.name}, {name}: {milliseconds:.3f} ms{against}")
        worst = max(worst, middle)
    return int(worst > MOST_COST)


if __name__ == "__main__":
    sys.exit(main())
