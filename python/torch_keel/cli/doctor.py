"""Describe each device, and check that it computes what the CPU does."""

import argparse
import os
import platform
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_keel import _C, __version__, api

Check = Callable[[Tensor], Tensor]


def _gradient(x: Tensor) -> Tensor:
    weight = x.clone().requires_grad_()
    labels = torch.arange(len(x), device=x.device)
    F.cross_entropy(F.linear(x, weight).relu() / 8, labels).backward()
    assert weight.grad is not None
    return weight.grad


# Each takes a 64 x 64 matrix, and has a relative and absolute tolerance.
CHECKS: dict[str, tuple[Check, float]] = {
    "copies": (lambda x: x.t()[1::2].contiguous(), 0),
    "pointwise math": (lambda x: (100 * x).sin() + x.exp(), 1e-5),
    "NaN and infinity": (lambda x: (x.relu() / 0).clamp(min=1), 0),
    "64-bit integers": (lambda x: (1000 * x).long() * (2**40 + 1), 0),
    "reductions": (lambda x: x.sum(0) + x.softmax(1).amax(1), 1e-4),
    "float32 product": (lambda x: x @ x, 1e-4),
    "float16 product": (lambda x: x.half() @ x.half(), 1e-2),
    "bfloat16 product": (lambda x: x.bfloat16() @ x.bfloat16(), 5e-2),
    "convolution": (lambda x: F.conv2d(x.view(1, 4, 32, 32), x[:2, :36].reshape(2, 4, 3, 3)), 1e-4),
    "backward pass": (_gradient, 1e-4),
}


def _line(label: str, text: object) -> None:
    print(f"  {label:<18} {text}", flush=True)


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
    _line("matrix cores", (shapes or "none") + ", workgroup scope" * about.has_workgroup_matrices)


def _self_test(index: int) -> bool:
    x = torch.randn(64, 64, generator=torch.Generator().manual_seed(0))
    passed = True
    for name, (check, tolerance) in CHECKS.items():
        start = time.perf_counter()
        try:
            got = check(x.to(f"keel:{index}")).cpu()
            torch.testing.assert_close(
                got, check(x), rtol=tolerance, atol=tolerance, equal_nan=True
            )
            _line(name, f"ok ({time.perf_counter() - start:.2f} s)")
        except (AssertionError, RuntimeError) as error:
            _line(name, "FAILED: " + " ".join(str(error).split()))
            passed = False
    return passed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-test", action="store_true", help="skip the self-test")


def run(options: argparse.Namespace) -> int:
    print(f"Keel {__version__}, torch {torch.__version__}, Python {platform.python_version()}")
    print(platform.platform())
    for name, value in sorted(os.environ.items()):
        if name.startswith(("KEEL_", "VK_", "MVK_", "USE_KEEL")):
            print(f"{name}={value}")
    healthy = True
    try:
        # With no device, opening the first one raises the error that has the remedy.
        for index in range(max(1, api.device_count())):
            _describe(index)
            healthy &= options.no_test or _self_test(index)
    except (RuntimeError, ValueError) as error:
        print(f"\n{error}")
        return 1
    print("\nKeel is ready." if healthy else "\nDo not train on a device that failed a check.")
    return int(not healthy)
