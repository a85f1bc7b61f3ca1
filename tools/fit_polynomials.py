"""Writes the polynomials of the math library, as src/codegen/glsl/math/fits/*.glsl.

    python tools/fit_polynomials.py [GROUP ...]

Each is a weighted minimax fit to mpmath's values. Run clang-format on the files afterwards.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mpmath as mp
import numpy as np

Function = Callable[[Any], Any]
FOLDER = Path(__file__).parent.parent / "src/codegen/glsl/math/fits"
mp.mp.dps = 30


@dataclass
class Fit:
    name: str
    meaning: str
    function: Function
    low: float
    high: float
    degree: int
    # What turns an error of the polynomial into one of the result. By default it is relative.
    weight: Function | None = None


def minimax(basis: Any, values: Any) -> Any:
    """Lawson's iteration: least squares, with ever more weight where the error is largest."""
    emphasis = np.ones(len(values))
    norms = np.linalg.norm(basis, axis=0)
    for _ in range(30):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(basis / norms * root[:, None], values * root, rcond=None)[0]
        emphasis *= np.abs(basis / norms @ solution - values) + 1e-18
        emphasis /= emphasis.max()
    return solution / norms


def solve(fit: Fit) -> tuple[list[float], float]:
    """Round one coefficient at a time to fp32, so that the later ones make up for it."""
    nodes = (1 - np.cos(np.pi * (np.arange(120) + 0.5) / 120)) / 2
    points = fit.low + (fit.high - fit.low) * nodes
    values = np.array([float(fit.function(mp.mpf(x))) for x in points])
    weights = 1 / values
    if fit.weight:
        weights = np.array([float(fit.weight(mp.mpf(x))) for x in points])
    basis = np.vander(points, fit.degree + 1, increasing=True) * weights[:, None]
    left = values * weights
    coefficients = []
    for power in range(fit.degree + 1):
        coefficients.append(float(np.float32(minimax(basis[:, power:], left)[0])))
        left = left - coefficients[-1] * basis[:, power]
    return coefficients, float(np.abs(left).max())


def as_glsl(fit: Fit) -> str:
    coefficients, error = solve(fit)
    text = f"{coefficients[-1]:.8e}"
    for coefficient in reversed(coefficients[:-1]):
        text = f"fma({text}, x, {coefficient:.8e})"
    return (
        f"// {fit.meaning}, on [{fit.low:.4g}, {fit.high:.4g}]. Error {error:.0e}.\n"
        f"float fit_{fit.name}(float x) {{ return {text}; }}\n"
    )


def odd(name: str, function: Function, bound: float, degree: int) -> Fit:
    """For f(y) = y + y^3 P(y^2), with |y| up to `bound`."""

    def tail(x: Any) -> Any:
        return (function(mp.sqrt(x)) / mp.sqrt(x) - 1) / x

    meaning = f"({name}(y) - y) / y^3 with x = y^2"
    return Fit(name, meaning, tail, 0, bound**2, degree, lambda x: x / (1 + x * tail(x)))


def common() -> list[Fit]:
    def exp(x: Any) -> Any:
        return (mp.expm1(x) - x) / x**2

    def log(x: Any) -> Any:
        return (mp.log1p(x) - x) / x**2

    def atanh(x: Any) -> Any:
        return (mp.atanh(mp.sqrt(x)) / mp.sqrt(x) - 1 - x / 3) / x**2

    def cos(x: Any) -> Any:
        return (mp.cos(mp.sqrt(x)) - 1) / x

    return [
        Fit("exp", "(exp(x) - 1 - x) / x^2", exp, -0.347, 0.347, 4, lambda x: x**2 / mp.expm1(x)),
        Fit("log", "(log(1 + x) - x) / x^2", log, -0.293, 0.415, 8, lambda x: x**2 / mp.log1p(x)),
        Fit("atanh", "(atanh(y) - y - y^3 / 3) / y^5 with x = y^2", atanh, 0, 0.03, 2, mp.sqrt),
        odd("sin", mp.sin, 0.79, 2),
        Fit("cos", "(cos(y) - 1) / y^2 with x = y^2", cos, 0, 0.79**2, 3, lambda x: x),
        odd("tan", mp.tan, 0.79, 6),
        odd("tanh", mp.tanh, 0.6, 4),
    ]


def inverse() -> list[Fit]:
    return [odd("asin", mp.asin, 0.5, 4), odd("atan", mp.atan, 1, 7)]


def erf() -> list[Fit]:
    def central(x: Any) -> Any:
        return mp.erf(mp.sqrt(x)) / mp.sqrt(x) - 1

    def scaled(x: Any) -> Any:
        y = 2 * (1 + x) / (1 - x)
        return (1 + 2 * y) * mp.erfc(y) * mp.exp(y * y) - 1

    def normal(x: Any) -> Any:
        return (mp.log(mp.ncdf(-x), 2) + 1) / x

    erfcx = "(1 + 2y) erfcx(y) - 1 with x = (y - 2) / (y + 2)"
    tail = "(log2(normal_cdf(-x)) + 1) / x"
    return [
        Fit("erf", "erf(y) / y - 1 with x = y^2", central, 0, 1, 6, lambda x: 1),
        Fit("log2_erfc", "log2(erfc(x))", lambda x: mp.log(mp.erfc(x), 2), 1, 4, 6, mp.erfc),
        Fit("erfcx", erfcx, scaled, -1, 1, 11, lambda x: 1),
        Fit("normal_tail", tail, normal, 0, 6, 7, lambda x: x * max(mp.ncdf(-x), 2e-5)),
    ]


def quantile() -> list[Fit]:
    def ratio(x: Any) -> Any:
        y = mp.sqrt(-mp.expm1(-x))
        return mp.erfinv(y) / y

    def tail(x: Any) -> Any:
        with mp.workdps(70):
            return ratio(1 / (x + 0.25) ** 2) * (x + 0.25)

    central = "erfinv(y) / y with x = w - 2.5 and w = -log(1 - y^2)"
    return [
        Fit("erfinv", central, lambda x: ratio(x + 2.5), -2.5, 2.5, 9),
        Fit("erfinv_tail", "The same times r = w^-0.5, with x = r - 0.25", tail, -0.153, 0.198, 10),
    ]


def gamma() -> list[Fit]:
    def quotient(x: Any) -> Any:
        return mp.loggamma(x + 2) / (x * (x + 1))

    return [Fit("lgamma", "lgamma(x + 2) / (x (x + 1))", quotient, -1, 1, 12)]


def oscillating(name: str, wave: Function, high: float) -> list[Fit]:
    """For a wave that is (A - iB) exp(iy) at y = 1 / x, where A and B vary slowly."""

    def amplitude(x: Any) -> Any:
        return wave(1 / x) * mp.expj(-1 / x)

    meaning = f"{name}: the factor of {{}}(y), with x = 1 / y"
    return [
        Fit(f"{name}_cos", meaning.format("cos"), lambda x: amplitude(x).real, 0, high, 7),
        Fit(f"{name}_sin", meaning.format("sin"), lambda x: -amplitude(x).imag, 0, high, 7),
    ]


def bessel_order(n: int) -> list[Fit]:
    def near(kind: str, meaning: str, function: Function, bound: int, degree: int) -> Fit:
        meaning = meaning.format(n=n) + " with x = y^2"
        return Fit(f"{kind}{n}", meaning, lambda x: function(mp.sqrt(x)), 0, bound**2, degree)

    def far(kind: str, function: Function, bound: int, degree: int) -> Fit:
        meaning = f"sqrt(y) {kind}{n}(y) without its exponential, with x = 1 / y"
        return Fit(
            f"{kind}{n}_far", meaning, lambda x: function(1 / x) / mp.sqrt(x), 0, 1 / bound, degree
        )

    def smooth_y(y: Any) -> Any:
        return (mp.bessely(n, y) - 2 / mp.pi * mp.log(y / 2) * mp.besselj(n, y)) * y**n

    def smooth_k(y: Any) -> Any:
        return (mp.besselk(n, y) + (-1) ** n * mp.log(y / 2) * mp.besseli(n, y)) * y**n

    absolute = [
        near("y", "y^{n} (y{n}(y) - 2/pi log(y / 2) j{n}(y))", smooth_y, 2, 5),
        near("k", "y^{n} (k{n}(y) + (-1)^{n} log(y / 2) i{n}(y))", smooth_k, 2, 5),
    ]
    for fit in absolute:
        fit.weight = lambda x: 1
    return [
        near("j", "j{n}(y) / y^{n}", lambda y: mp.besselj(n, y) / y**n, 2, 5),
        near("i", "i{n}(y) / y^{n}", lambda y: mp.besseli(n, y) / y**n, 8, 9),
        *absolute,
        far("i", lambda y: mp.besseli(n, y) * mp.exp(-y), 8, 5),
        far("k", lambda y: mp.besselk(n, y) * mp.exp(y), 2, 7),
        *oscillating(f"hankel{n}", lambda y: mp.hankel1(n, y) * mp.sqrt(y), 0.5),
    ]


def bessel() -> list[Fit]:
    return bessel_order(0) + bessel_order(1)


def airy() -> list[Fit]:
    def argument(y: Any) -> Any:
        return mp.cbrt(1.5 * y) ** 2

    def decaying(x: Any) -> Any:
        return mp.airyai(argument(1 / x)) * mp.exp(1 / x) * argument(1 / x) ** 0.25

    def wave(y: Any) -> Any:
        return (mp.airyai(-argument(y)) - 1j * mp.airybi(-argument(y))) * argument(y) ** 0.25

    return [
        Fit("airy", "Ai(x)", mp.airyai, -2, 2, 15, lambda x: 1),
        Fit("airy_far", "Ai(t) t^0.25 exp(y) with y = 2/3 t^1.5 = 1 / x", decaying, 0, 0.531, 7),
        *oscillating("airy", wave, 0.531),
    ]


GROUPS = {group.__name__: group for group in (common, inverse, erf, quantile, gamma, bessel, airy)}

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in sys.argv[1:] or GROUPS:
        parts = ["// Written by tools/fit_polynomials.py.\n", *map(as_glsl, GROUPS[name]())]
        (FOLDER / f"{name}.glsl").write_text("\n".join(parts))
