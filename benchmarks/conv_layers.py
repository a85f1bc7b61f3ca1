"""Times the reference models' convolutions on Keel, beside cuDNN without TF32.

python benchmarks/conv_layers.py [--models resnet10] [--baseline cuda] [--dtype bfloat16]
"""

import argparse
import importlib
import json
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import torch

PASSES = ("forward", "input", "weight")


class Layer(NamedTuple):
    """A convolution. A transposed one does the same work, with two of its passes swapped."""

    uses: tuple[int, int, int]  # how often a step runs each pass
    batch: int
    size: tuple[int, int]
    inputs: int
    outputs: int
    kernel: int
    stride: int = 1
    padding: int | None = None  # by default half the kernel
    groups: int = 1

    def __str__(self) -> str:
        image = f"{self.batch}x{self.size[0]}x{self.size[1]}"
        return f"{image} {self.inputs}>{self.outputs} k{self.kernel} s{self.stride}"

    def passes(
        self, device: str, dtype: torch.dtype = torch.float32, channels_last: bool = False
    ) -> list[Callable[[], torch.Tensor]]:
        def values(*shape: int) -> torch.Tensor:
            layout = torch.channels_last if channels_last else torch.contiguous_format
            return torch.randn(shape, device=device, dtype=dtype).to(memory_format=layout)

        padding = self.kernel // 2 if self.padding is None else self.padding
        options = ([self.stride] * 2, [padding] * 2, [1, 1], False, [0, 0], self.groups)
        x = values(self.batch, self.inputs, *self.size)
        weight = values(self.outputs, self.inputs // self.groups, self.kernel, self.kernel)
        lengths = [(side + 2 * padding - self.kernel) // self.stride + 1 for side in self.size]
        gradient = values(self.batch, self.outputs, *lengths)
        x_corner, gradient_corner = x[0, 0, 0, :1], gradient[0, 0, 0, :1]

        # Each call first writes to its input, so that repeats cannot overlap as real steps can't.
        def forward() -> torch.Tensor:
            x_corner.zero_()
            return torch.convolution(x, weight, None, *options)

        def backward(which: int) -> torch.Tensor:
            gradient_corner.zero_()
            mask = [which == 0, which == 1, False]
            results: tuple[torch.Tensor, ...] = torch.ops.aten.convolution_backward(
                gradient, x, weight, None, *options, mask
            )
            return results[which]

        return [forward, lambda: backward(0), lambda: backward(1)]


def times(count: int) -> tuple[int, int, int]:
    return count, count, count


FIRST = (1, 0, 1)
MODELS = {
    "autoencoder": [
        Layer((2, 1, 2), 256, (28, 28), 1, 32, 4, 2, 1),
        Layer(times(2), 256, (14, 14), 32, 64, 4, 2, 1),
    ],
    "mnist_cnn": [
        Layer(FIRST, 512, (28, 28), 1, 32, 5, 1, 0),
        Layer(times(1), 512, (24, 24), 32, 32, 5, 1, 0),
        Layer(times(1), 512, (10, 10), 32, 64, 3, 1, 0),
        Layer(times(1), 512, (8, 8), 64, 64, 3, 1, 0),
    ],
    "resnet10": [
        Layer(FIRST, 512, (64, 64), 3, 64, 7, 2),
        Layer(times(2), 512, (16, 16), 64, 64, 3),
        *(
            layer
            for side, width in ((16, 64), (8, 128), (4, 256))
            for layer in (
                Layer(times(1), 512, (side, side), width, 2 * width, 3, 2),
                Layer(times(1), 512, (side, side), width, 2 * width, 1, 2),
                Layer(times(1), 512, (side // 2, side // 2), 2 * width, 2 * width, 3),
            )
        ),
    ],
    # The layers that take most of the time, for two images of 800 x 1088.
    "maskrcnn": [
        Layer(FIRST, 2, (800, 1088), 3, 64, 7, 2),
        Layer(times(3), 2, (200, 272), 64, 64, 3),
        Layer(times(6), 2, (200, 272), 64, 256, 1),
        Layer(times(2), 2, (200, 272), 256, 256, 3),
        Layer(times(1), 2, (200, 272), 256, 256, 1),
        Layer(times(2), 2, (200, 272), 256, 12, 1),
        Layer(times(3), 2, (200, 272), 128, 128, 3, 2),
        Layer(times(3), 2, (200, 272), 256, 512, 1, 2),
        Layer(times(3), 2, (100, 136), 128, 128, 3),
        Layer(times(7), 2, (100, 136), 512, 128, 1),
        Layer(times(2), 2, (100, 136), 256, 256, 3),
        Layer(times(7), 2, (50, 68), 256, 256, 3),
        Layer(times(11), 2, (50, 68), 1024, 256, 1),
        Layer(times(2), 2, (25, 34), 512, 512, 3),
        Layer(times(5), 2, (25, 34), 512, 2048, 1),
        Layer(times(4), 64, (14, 14), 256, 256, 3),
        Layer(times(1), 64, (28, 28), 256, 256, 2, 2, 0),
    ],
    "depthwise": [
        Layer(times(1), 64, (56, 56), 144, 144, 3, groups=144),
        Layer(times(1), 64, (56, 56), 144, 144, 3, 2, groups=144),
        Layer(times(1), 64, (28, 28), 192, 192, 7, groups=192),
    ],
}


def seconds_for(call: Callable[[], torch.Tensor], repeats: int = 20) -> float:
    """The best of three runs, for one call, the host's share included."""
    runs = []
    for count in (1, repeats, repeats, repeats):
        start = time.perf_counter()
        for _ in range(count):
            call()
        torch.accelerator.synchronize()
        runs.append((time.perf_counter() - start) / count)
    return min(runs[1:])


def measure(options: argparse.Namespace) -> dict[str, list[list[float]]]:
    """For each model and layer, the seconds that a step spends in each pass."""
    if options.device == "keel":
        importlib.import_module("torch_keel")
    torch.backends.cudnn.allow_tf32 = False
    dtype = getattr(torch, options.dtype)

    def layer_seconds(layer: Layer) -> list[float]:
        calls = layer.passes(options.device, dtype, options.channels_last)
        return [uses and uses * seconds_for(c) for uses, c in zip(layer.uses, calls, strict=True)]

    return {model: [layer_seconds(layer) for layer in MODELS[model]] for model in options.models}


def measure_apart(device: str) -> dict[str, list[list[float]]]:
    """Loading Keel breaks CUDA's backward pass, so each device gets a process."""
    command = [sys.executable, *sys.argv, "--device", device]
    results: dict[str, list[list[float]]] = json.loads(subprocess.check_output(command))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--baseline", default="cuda")
    parser.add_argument("--dtype", choices=("float32", "float16", "bfloat16"), default="float32")
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--device", help="time only this device, and print JSON")
    options = parser.parse_args()
    if options.device:
        print(json.dumps(measure(options)))
        return
    keel, baseline = measure_apart("keel"), measure_apart(options.baseline)
    print(f"{f'µs a step, keel / {options.baseline}':32}", *(f"{name:>15}" for name in PASSES))
    for model in options.models:
        for layer, ours, theirs in zip(MODELS[model], keel[model], baseline[model], strict=True):
            pairs = (f"{1e6 * a:7.0f} /{1e6 * b:6.0f}" for a, b in zip(ours, theirs, strict=True))
            print(f"{layer!s:32}", *pairs)
        total, other = (sum(map(sum, results[model])) for results in (keel, baseline))
        print(f"{model}: {1e3 * total:.2f} / {1e3 * other:.2f} ms, speed {other / total:.2f}\n")


if __name__ == "__main__":
    main()
