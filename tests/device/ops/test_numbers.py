"""Complex numbers, float64, float8 and the wide unsigned types."""

import math

import pytest
import torch
import torch.nn.functional as F
from oracle import assert_matches, check, gapped
from torch import linalg

EDGES = [0.0, 5e-324, 2.2e-308, 1e-200, 1e-17, 0.5, 1.0, 2.0, 3.0, 710.0, 1e22, 1.7e308, math.inf]
EDGES = torch.tensor([*EDGES, *(-x for x in EDGES), math.nan], dtype=torch.float64)
DOUBLE = (1e-12, 1e-13)
FLOAT8 = [getattr(torch, f"float8_{name}") for name in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz")]


def numbers(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def tolerance_of(dtype):
    return DOUBLE if dtype.to_real() == torch.float64 else (1e-4, 1e-4)


def assert_same_bits(got, want):
    got, nan = got.cpu(), want.isnan()
    assert torch.equal(got.isnan(), nan)
    assert torch.equal(got[~nan].view(torch.uint8), want[~nan].view(torch.uint8))


@pytest.mark.modes
def test_float64_arithmetic_is_correctly_rounded():
    anything = torch.randint(-(2**63), 2**63 - 1, (60,)).view(torch.float64)
    values = torch.cat([EDGES, anything, torch.randn(60, dtype=torch.float64)])
    for operation in (torch.add, torch.mul, torch.div, torch.nextafter):
        got = operation(values.to("keel")[:, None], values.to("keel"))
        assert_same_bits(got, operation(values[:, None], values))
    squares = (values[:, None] * values).flatten()  # MKL's roots are not correctly rounded
    roots = [math.nan if square < 0 else math.sqrt(square) for square in squares.tolist()]
    assert_same_bits(squares.to("keel").sqrt(), torch.tensor(roots, dtype=torch.float64))


@pytest.mark.parametrize(
    "names",
    [
        "exp expm1 exp2 log log1p log2 sigmoid tanh sinh cosh",
        "sin cos tan asin acos atan asinh acosh atanh",
        "erf erfc floor ceil round frac",
    ],
)
def test_float64_functions_are_within_a_few_roundings(names):
    values = torch.cat([EDGES, *(scale * numbers(70).detach() for scale in (0.4, 3, 200))])
    functions = [getattr(torch, name) for name in names.split()]
    # One at a time, since the CPU's vector code lets sinh and cosh overflow early.
    want = [torch.stack(list(map(function, values))) for function in functions]
    assert_matches([function(values.to("keel")) for function in functions], want, (5e-16, 3e-308))


def test_float64_functions_of_two_numbers_and_gamma():
    values = torch.cat([EDGES, 4 * numbers(20).detach()])
    check(lambda x: (x[:, None] ** x, x[:, None].atan2(x)), values, tolerance=(1e-15, 3e-308))
    check(lambda x: (x[:, None] % x, x[:, None] // x), values[-20:], tolerance=(0, 0))
    check(lambda x: (x.lgamma(), x.digamma()), values[-20:], tolerance=DOUBLE)


@pytest.mark.parametrize(
    ("names", "reach"),
    [
        ("erfcx erfinv ndtri log_ndtr", 15),
        ("i0 i0e i1 i1e scaled_modified_bessel_k0 modified_bessel_k1", 100),
    ],
)
def test_float64_special_functions(names, reach):
    """The CPU's own error is most of the tolerance, and grows beyond that reach."""
    spread = [scale * (2 * torch.rand(40, dtype=torch.float64) - 1) for scale in (1, 5, reach)]
    values = torch.cat([EDGES[[0, 2, 3, 4, 5, 6, 7, -1]], *spread])
    functions = [getattr(torch.special, name) for name in names.split()]
    check(lambda x: [function(x) for function in functions], values, tolerance=(1e-13, 1e-300))


def test_float64_bessel_waves_keep_their_wronskian():
    """The CPU's own are good to seven digits only."""
    x = torch.cat([30 * torch.rand(60), torch.tensor([1e-9, 4, 1e6])]).double()
    functions = [getattr(torch.special, f"bessel_{name}") for name in ("j0", "j1", "y0", "y1")]
    waves = [function(x.to("keel")) for function in functions]
    assert_matches(waves, [function(x) for function in functions], (1e-6, 1e-6))
    j0, j1, y0, y1 = (wave.cpu() for wave in waves)
    torch.testing.assert_close(j1 * y0 - j0 * y1, 2 / (math.pi * x), rtol=2e-15, atol=0)


def test_float64_zeta_polynomials_and_parts():
    x, degrees = 3 * numbers(30).detach(), torch.arange(-1.0, 14).double()[:, None]
    check(torch.special.zeta, degrees / 2, x, tolerance=(1e-12, 1e-13))
    for name in ("chebyshev_polynomial_v", "hermite_polynomial_h", "laguerre_polynomial_l"):
        check(getattr(torch.special, name), x, degrees, tolerance=(1e-10, 1e-12))
    check(torch.frexp, EDGES, tolerance=(0, 0))


def test_float64_activations():
    def activations(x):
        gated = F.gelu(x, approximate="tanh"), F.mish(x), F.glu(x), F.prelu(x, x[0])
        return gated, F.logsigmoid(x), x.logit(1e-3)

    check(activations, numbers(5, 8), tolerance=DOUBLE)


@pytest.mark.parametrize("how", ["prod", "mean", "amax"])
def test_float64_scatters_that_reduce(how):
    def reduce(x, source, index):
        return x.index_reduce(0, index, source, how), x.scatter_reduce(
            0, index, source, how, include_self=False
        )

    check(reduce, numbers(6), numbers(5), torch.tensor([5, 0, 5, 2, 5]), tolerance=DOUBLE)


@pytest.mark.parametrize(
    "names",
    [
        "exp expm1 log log1p sqrt rsqrt sgn abs angle sigmoid",
        "sin cos tan tanh asin acos atan acosh",
    ],
)
def test_complex_functions(names):
    values = numbers(40, dtype=torch.complex64).detach() * 2
    values[:4] = torch.tensor([-3, 3, 3j, -0.5])
    functions = [getattr(torch, name) for name in names.split()]
    check(lambda z: [function(z) for function in functions], values)


@pytest.mark.modes
@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128], ids=str)
def test_complex_arithmetic_with_lazy_signs(dtype):
    def arithmetic(a, b, real):
        chosen = torch.where(real > 0, a.conj(), b * (2 - 0.1j))
        return chosen / b + torch.complex(real, a.conj().imag), a == b

    a, b = gapped(numbers(3, 5, dtype=dtype)), numbers(5, dtype=dtype)
    check(arithmetic, a, b, numbers(3, 5, dtype=dtype.to_real()), tolerance=tolerance_of(dtype))


def test_long_complex_tensors_move_in_vectors():
    z = torch.randn(2**16 + 4, dtype=torch.complex64)
    check(lambda z: (z * z.conj() + 1j, z.to(torch.complex128) + 1, z.abs().sum() / 2**16), z)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex64], ids=str)
def test_reductions_scans_and_scatters(dtype):
    def everything(x, index):
        totals = x.sum(), x.mean((0, 2), keepdim=True), x.prod(1), x.var(2), x.norm(dim=0)
        scattered = x.index_add(2, index, x[..., :4], alpha=2), x[:, :, index]
        return totals, x.cumsum(2), scattered, F.pad(x, (2, 1), "reflect"), x.any()

    x = numbers(2, 3, 7, dtype=dtype)
    check(everything, x, torch.tensor([5, 0, 5, 5]), tolerance=tolerance_of(dtype))


def test_float64_extremes():
    x = torch.tensor(
        [[1, -0.0, 0, -math.inf], [2, math.nan, 2, math.nan], [-1, -3, -1, -2]]
    ).double()
    check(lambda x: (x.max(1), x.min(1), x.amax(0), x.argmin(), x.cummax(1), x.sort()), x)
    check(lambda x: (x.nanmedian(), x.mode(0).values[0], x[2].unique()), x)


@pytest.mark.parametrize(
    ("dtype", "size"), [(torch.float64, 5), (torch.complex64, 5), (torch.complex64, 66)], ids=str
)
def test_products(dtype, size):
    def products(a, b, v):
        return torch.baddbmm(v, a.mH, b, beta=0.5, alpha=2), a[0] @ v, torch.vdot(v, v)

    a, b = (numbers(2, size, size, dtype=dtype) for _ in range(2))
    check(products, a, b, numbers(size, dtype=dtype), tolerance=tolerance_of(dtype))


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex64], ids=str)
def test_linear_algebra(dtype):
    def factor(a):
        gram = a @ a.mH
        return (
            linalg.cholesky(gram),
            linalg.inv(a),
            linalg.qr(a),
            linalg.eigvalsh(gram),
            linalg.pinv(a),
        )

    a = torch.randn(2, 6, 6, dtype=dtype) / 4 + torch.eye(6)
    check(factor, a, tolerance=tolerance_of(dtype))


def test_gradcheck_runs_on_the_device():
    x = numbers(2, 3).detach().to("keel").requires_grad_()
    assert torch.autograd.gradcheck(lambda x: (x @ x.T).tanh().softmax(1).cumsum(0), x)


def test_a_complex_parameter_trains():
    def train(start):
        weight = start.clone().requires_grad_()
        for optimizer in (torch.optim.Adam([weight], 0.1), torch.optim.SGD([weight], 0.1, 0.9)):
            for _ in range(2):
                optimizer.zero_grad()
                (weight * weight - 1j).abs().sum().backward()
                torch.nn.utils.clip_grad_norm_(weight, 1.0)
                optimizer.step()
        return weight.detach()

    check(train, torch.randn(5, dtype=torch.complex64))


def test_float64_ranges_and_draws():
    options = {"dtype": torch.float64}
    for make, bounds in ((torch.arange, (-1, 2, 0.1)), (torch.linspace, (-1, 2, 9))):
        assert_matches(make(*bounds, **options, device="keel"), make(*bounds, **options), DOUBLE)
    draws = torch.randn(2000, **options, device="keel").cpu()
    assert (draws.mean(), draws.std()) == pytest.approx((0, 1), abs=0.1)
    assert (draws != draws.float()).all()


@pytest.mark.parametrize("dtype", [*FLOAT8, torch.float8_e8m0fnu], ids=str)
def test_float8_casts(dtype):
    codes = torch.arange(256, dtype=torch.uint8).view(dtype)
    assert_same_bits(codes.to("keel").float(), codes.float())
    halves = torch.arange(2**16, dtype=torch.int32).to(torch.int16).view(torch.float16).float()
    assert_same_bits(halves.to("keel").to(dtype).cpu().float(), halves.to(dtype).float())


def test_scaled_products():
    a, b = torch.randn(16, 32).to(FLOAT8[0]), torch.randn(32, 16).to(FLOAT8[1])
    scales, bias = (torch.rand(16, 1), torch.tensor(0.5)), torch.randn(16)
    moved = [each.to("keel") for each in (a, b, *scales, bias)]
    want = a.float() @ b.float() * scales[0] * scales[1] + bias
    assert_matches(torch._scaled_mm(*moved, out_dtype=torch.float32), want)


@pytest.mark.parametrize("dtype", [torch.uint16, torch.uint32, torch.uint64], ids=str)
def test_wide_unsigned_types(dtype):
    tokens = torch.tensor([0, 5, 65535, 5]).to(dtype)
    check(lambda x: (x == 65535, x != x[1], x * x, x.sum(), x.float()), tokens)


def test_conjugation_in_place_and_a_complex_fill_of_reals():
    check(torch.conj_physical_, torch.randn(5, dtype=torch.complex64))
    check(torch.conj_physical_, torch.arange(5))
    reals, value = torch.ones(2, device="keel"), torch.tensor(1j, device="keel")
    with pytest.raises(RuntimeError, match="without overflow"):
        reals.masked_fill_(reals > 0, value)
