"""Times FSDP2's backward pass with its collectives beside it, and with each one waited for.

keel run -m torch.distributed.run --nproc-per-node 2 benchmarks/sharding.py [--width N] [--tokens N]
"""

import argparse
import contextlib
import os
import statistics
import time
from collections.abc import Callable
from unittest import mock

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard


def prepare(width: int, tokens: int) -> Callable[[], float]:
    """A step, which returns the seconds that its backward pass took."""
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    dist.init_process_group("nccl")
    with torch.device("cuda"):
        layers = [nn.Sequential(nn.Linear(width, width), nn.GELU()) for _ in range(8)]
        model, x = nn.Sequential(*layers), torch.randn(tokens, width, dtype=torch.bfloat16)
    for part in (*layers, model):
        fully_shard(part, mp_policy=MixedPrecisionPolicy(torch.bfloat16))

    def step() -> float:
        model.zero_grad()
        loss = model(x).sum()
        torch.cuda.synchronize()
        start = time.perf_counter()
        loss.backward()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    return step


def compare(step: Callable[[], float], steps: int) -> str:
    """On the default stream, a collective is waited for."""
    times: dict[str, list[float]] = {"beside": [], "in turn": []}
    for _ in range(steps):
        times["beside"].append(step())
        with mock.patch("torch.keel.stream", contextlib.nullcontext):
            times["in turn"].append(step())
    return ", ".join(f"{how} {1e3 * statistics.median(all_):.1f} ms" for how, all_ in times.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=2048)
    parser.add_argument("--tokens", type=int, default=65536)
    parser.add_argument("--steps", type=int, default=5)
    options = parser.parse_args()
    step = prepare(options.width, options.tokens)
    compare(step, 2)
    result = compare(step, options.steps)
    if dist.get_rank() == 0:
        print(f"backward pass: {result}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
