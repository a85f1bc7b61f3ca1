"""Measures the error of Keel's math library in fp32 ULPs, against float64 on the CPU.

    python benchmarks/math_error.py [--samples N] [FUNCTION ...]

Half of the inputs are random bit patterns, which reach every exponent, and half lie where the
function changes most. Denormal inputs and results are left out: a driver may flush them.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch_keel  # noqa: F401
from torch import Tensor, special

TINY = torch.finfo(torch.float32).tiny
HUGE = torch.finfo(torch.float32).max


@dataclass(frozen=True)
class Function:
    evaluate: Callable[..., Tensor]
    intervals: list[tuple[float, float]]  # one for each argument
    # The ULP is that of the result or of this, whichever is larger. It is set for functions that
    # cross zero away from the origin, where no fp32 method keeps its relative error.
    floor: float = TINY


COMMON = {
    "div": Function(torch.div, [(-10, 10), (-10, 10)]),
    "sqrt": Function(torch.sqrt, [(0, 4)]),
    "rsqrt": Function(torch.rsqrt, [(0, 4)]),
    "exp": Function(torch.exp, [(-88, 89)]),
    "exp2": Function(torch.exp2, [(-127, 128)]),
    "expm1": Function(torch.expm1, [(-2, 2)]),
    "log": Function(torch.log, [(0, 3)]),
    "log2": Function(torch.log2, [(0, 3)]),
    "log10": Function(torch.log10, [(0, 3)]),
    "log1p": Function(torch.log1p, [(-1, 2)]),
    "pow": Function(torch.pow, [(0.5, 2), (-250, 250)]),
    "hypot": Function(torch.hypot, [(-10, 10), (-10, 10)]),
    "sin": Function(torch.sin, [(-15000, 15000)]),
    "cos": Function(torch.cos, [(-15000, 15000)]),
    "tan": Function(torch.tan, [(-15000, 15000)]),
    "asin": Function(torch.asin, [(-1, 1)]),
    "acos": Function(torch.acos, [(-1, 1)]),
    "atan": Function(torch.atan, [(-4, 4)]),
    "atan2": Function(torch.atan2, [(-4, 4), (-4, 4)]),
    "sinh": Function(torch.sinh, [(-4, 4)]),
    "cosh": Function(torch.cosh, [(-4, 4)]),
    "tanh": Function(torch.tanh, [(-3, 3)]),
    "asinh": Function(torch.asinh, [(-3, 3)]),
    "acosh": Function(torch.acosh, [(1, 3)]),
    "atanh": Function(torch.atanh, [(-1, 1)]),
    "sigmoid": Function(torch.sigmoid, [(-20, 20)]),
    "erf": Function(torch.erf, [(-4, 4)]),
    "erfc": Function(torch.erfc, [(-2, 10)]),
}
SPECIAL = {
    "erfcx": Function(special.erfcx, [(-10, 10)]),
    "erfinv": Function(torch.erfinv, [(-1, 1)]),
    "ndtri": Function(special.ndtri, [(0, 1)]),
    "lgamma": Function(lambda x: x.abs().lgamma(), [(0, 12)]),
    "digamma": Function(lambda x: x.abs().digamma(), [(0, 12)], floor=1),
    "i0e": Function(special.i0e, [(-12, 12)]),
    "i1e": Function(special.i1e, [(-12, 12)]),
    "scaled_k0": Function(special.scaled_modified_bessel_k0, [(0, 6)]),
    "scaled_k1": Function(special.scaled_modified_bessel_k1, [(0, 6)]),
}


def draw(interval: tuple[float, float], count: int, rng: torch.Generator) -> Tensor:
    patterns = torch.randint(-(2**31), 2**31, (count // 2,), generator=rng, dtype=torch.int32)
    dense = torch.empty(count // 2, dtype=torch.float64).uniform_(*interval, generator=rng)
    values = torch.cat([patterns.view(torch.float32), dense.float()])
    return values.where(values.abs() >= TINY, 1.0)


def worst_error(function: Function, samples: int) -> tuple[float, list[float]]:
    """The largest error, and the arguments that give it. A wrong NaN is an infinite error."""
    rng = torch.Generator().manual_seed(0)
    arguments = [draw(interval, samples, rng) for interval in function.intervals]
    got = function.evaluate(*(x.to("keel") for x in arguments)).cpu().double()
    want = function.evaluate(*(x.double() for x in arguments))
    ulp = torch.exp2(want.abs().clamp(function.floor, HUGE).log2().floor() - 23)
    error = (got.clamp(-HUGE, HUGE) - want.clamp(-HUGE, HUGE)).abs() / ulp
    error = error.nan_to_num(torch.inf)
    error[(got.isnan() & want.isnan()) | (got.abs().maximum(want.abs()) <= 2 * TINY)] = 0
    worst = int(error.argmax())
    return float(error[worst]), [float(x[worst]) for x in arguments]


def main() -> None:
    functions = COMMON | SPECIAL
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=2**21)
    parser.add_argument("names", nargs="*", metavar="FUNCTION", default=list(functions))
    options = parser.parse_args()
    for name in options.names:
        error, arguments = worst_error(functions[name], options.samples)
        print(f"{name:10} {error:6.2f} ULP at", *(f"{x:.9g}" for x in arguments), flush=True)


if __name__ == "__main__":
    main()
