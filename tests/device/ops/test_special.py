"""The math library's error, and the special functions against float64."""

import runpy
from math import inf, nan
from pathlib import Path

import mpmath
import pytest
import torch
from oracle import assert_matches, check
from torch import special

math_error = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/math_error.py"))


@pytest.mark.parametrize("name", math_error["COMMON"])
def test_common_functions_are_within_four_ulp(name):
    error, arguments = math_error["worst_error"](math_error["COMMON"][name], 2**15)
    assert error <= 4, arguments


def check_against_float64(function, *args, tolerance=(5e-6, 1e-6)):
    want = function(*(x.double() for x in args)).float()
    assert_matches(function(*(x.to("keel") for x in args)), want, tolerance)


def line(low, high, *extras):
    return torch.cat([torch.empty(500).uniform_(low, high), torch.tensor([*extras, nan])])


@pytest.mark.parametrize(
    ("name", "low", "high", "extras"),
    [
        ("erfcx", -9, 30, [0, inf, -inf, 1e20]),
        ("erfinv", -1, 1, [0, 1, -1, 2, 0.9999999]),
        ("ndtri", 0, 1, [0, 1, 0.5, -1, 2, 1e-37]),
        ("log_ndtr", -30, 10, [0, inf, -1e10]),
        ("entr", -1, 5, [0, 1, inf]),
        ("sinc", -20, 20, [0, 1, 1e-20]),
        ("gammaln", -12, 30, [0, 1, 2, -3, inf, -inf, 1e-20, 1e20]),
        ("digamma", -12, 30, [0, -0.0, -3, -0.5, inf, 1e-20]),
        ("i0", -30, 30, [0, 8]),
        ("i0e", -30, 30, [0, 1e20]),
        ("i1", -30, 30, [0, 8]),
        ("i1e", -30, 30, [0, 1e20]),
        ("modified_bessel_k0", -1, 20, [0, 2, inf]),
        ("scaled_modified_bessel_k1", -1, 20, [0, 2, 1e20]),
        ("bessel_j0", -40, 40, [0, 2, 1e6]),
        ("bessel_j1", -40, 40, [0, 2]),
        ("bessel_y0", -1, 40, [0, 2, 1e-10]),
        ("bessel_y1", -1, 40, [0, 2, 1e-10]),
        ("spherical_bessel_j0", -20, 20, [0, inf]),
    ],
)
def test_one_argument(name, low, high, extras):
    check_against_float64(getattr(special, name), line(low, high, *extras))


@pytest.mark.parametrize("n", [0, 1, 2, 5])
def test_polygamma(n):
    check_against_float64(lambda x: x.polygamma(n), line(0, 20, 0, 1e-3, 1e4, -2.25, -100.125))


def test_airy():
    # Near -2.1, the CPU's own float64 result is off by 3e-6.
    x = torch.linspace(-40, 12, 105)
    want = torch.tensor([float(mpmath.airyai(value)) for value in x.tolist()])
    assert_matches(special.airy_ai(x.to("keel")), want, (1e-6, 2e-7))
    check_against_float64(special.airy_ai, torch.tensor([0, 200, inf, -inf, nan]))


def test_multivariate_lgamma():
    check_against_float64(lambda x: x.mvlgamma(3), 1.5 + 5 * torch.rand(20))


def test_zeta():
    s = torch.tensor([0.5, 1, 1.01, 1.5, 2, 3, 7.5, 30])
    q = torch.tensor([-3, -2.25, 0, 0.125, 1, 2.5, 40, 1e6])
    check_against_float64(special.zeta, s[:, None], q)


def test_xlog1py():
    values = torch.tensor([0, -1, -2, 0.5, 1e-10, inf, nan])
    check_against_float64(special.xlog1py, values[:, None], values)


@pytest.mark.parametrize("function", [torch.igamma, torch.igammac])
def test_incomplete_gamma(function):
    a = torch.tensor([-1, 0, 0.01, 0.5, 1, 3, 7.9, 20, 49, 51, 400, 1e6, inf])[:, None]
    near = a * torch.tensor([0.1, 0.7, 0.75, 0.99, 1, 1.001, 1.1, 1.3, 4])
    fixed = torch.tensor([-1, 0, 0.3, 1.1, 2, 9, inf]).expand(len(a), -1)
    check_against_float64(function, a, torch.cat([near, fixed], 1), tolerance=(2e-5, 1e-6))


@pytest.mark.parametrize(
    "name",
    [
        *(f"chebyshev_polynomial_{kind}" for kind in "tuvw"),
        "shifted_chebyshev_polynomial_u",
        "hermite_polynomial_h",
        "hermite_polynomial_he",
        "laguerre_polynomial_l",
        "legendre_polynomial_p",
    ],
)
def test_polynomials(name):
    x = torch.tensor([-2.5, -1, -0.6, 0, 0.25, 0.9, 1, 3])
    n = torch.tensor([-2, -0.5, 0, 1, 2.7, 5, 9, 12])
    check_against_float64(getattr(special, name), x[:, None], n, tolerance=(2e-5, 1e-5))


@pytest.mark.fallback
@pytest.mark.filterwarnings("ignore:.*CPU")
def test_a_polynomial_of_a_very_high_degree_has_its_value():
    x = torch.tensor([-1, 0.3, 1])
    check(special.legendre_polynomial_p, x, 20_000)
    check(special.chebyshev_polynomial_t, x, torch.tensor([20_001, 3, 50_000]))
