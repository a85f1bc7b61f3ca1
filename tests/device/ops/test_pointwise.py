"""Arithmetic, comparisons, bits and choices, on the values where back ends differ."""

import operator
from math import inf, nan

import pytest
import torch
from oracle import INTEGERS, REALS, assert_matches, check, gapped

aten = torch.ops.aten
SIZES = [0.0, 1e-30, 1e-4, 0.3, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 7.25, 100.0, 8388609.0, 1e30, inf]
EDGES = torch.tensor([*SIZES, *(-size for size in SIZES), nan])
EXACT = (0, 0)
CLOSE = (1e-6, 1e-37)


def pairs(values):
    return [grid.flatten() for grid in torch.meshgrid(values, values, indexing="ij")]


def integer_edges(dtype):
    limits = torch.iinfo(dtype)
    values = [0, 1, 2, 3, 7, 8, 31, 32, 63, 64, 100, limits.max - 1, limits.max]
    if limits.min < 0:
        values += [-1, -2, -3, -7, -100, limits.min + 1]
    return torch.tensor(values, dtype=dtype)


def check_with_zero_signs(function, *args, tolerance):
    want = function(*args)
    got = function(*(arg.to("keel") for arg in args))
    assert_matches(got, want, tolerance)
    zeros = (want == 0) & (got.cpu() == 0)
    assert torch.equal(got.cpu()[zeros].signbit(), want[zeros].signbit())


@pytest.mark.parametrize(
    "name",
    (
        "neg", "abs", "sign", "floor", "ceil", "round", "trunc", "frac", "reciprocal", "isnan",
        "isinf", "isposinf", "isneginf", "signbit", "logical_not", "nan_to_num", "angle", "square",
    ),
)  # fmt: skip
def test_exact_unary(name):
    check_with_zero_signs(getattr(torch, name), EDGES, tolerance=EXACT)


@pytest.mark.parametrize(
    "name",
    (
        "sqrt", "rsqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos",
        "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "sigmoid",
        "erf", "erfc",
    ),
)  # fmt: skip
def test_special_values_of_functions(name):
    check_with_zero_signs(getattr(torch, name), EDGES, tolerance=CLOSE)


@pytest.mark.parametrize(
    "name",
    (
        "add", "sub", "mul", "copysign", "heaviside", "eq", "ne", "lt", "le", "gt", "ge",
        "logical_and", "logical_or", "logical_xor",
    ),
)  # fmt: skip
def test_exact_binary(name):
    check_with_zero_signs(getattr(torch, name), *pairs(EDGES), tolerance=EXACT)


@pytest.mark.parametrize("name", ["div", "pow", "atan2", "hypot"])
def test_special_values_of_binary_functions(name):
    check_with_zero_signs(getattr(torch, name), *pairs(EDGES), tolerance=CLOSE)


@pytest.mark.parametrize(
    "name",
    ["maximum", "minimum", "fmax", "fmin", "logaddexp", "logaddexp2", "xlogy", "floor_divide"],
)
def test_binary(name):
    check(getattr(torch, name), *pairs(EDGES))


@pytest.mark.parametrize("name", ["fmod", "remainder"])
def test_remainders_are_exact(name):
    # The CPU's vectorised fp32 form gives NaN once the quotient overflows.
    a, b = pairs(EDGES)
    function = getattr(torch, name)
    want = function(a.double(), b.double()).float()
    assert_matches(function(a.to("keel"), b.to("keel")), want, EXACT)


@pytest.mark.parametrize("dtype", REALS)
def test_nextafter(dtype):
    a, b = (x.to(dtype) for x in pairs(EDGES))
    check(torch.nextafter, a, b, tolerance=EXACT)


def test_exact_cases_are_exact():
    n = torch.arange(1.0, 2049)
    check(lambda n: [(n * n).sqrt(), (n * 7) / n, (n * 49) / 49], n, tolerance=EXACT)
    bases, exponents = (x.to("keel") for x in pairs(n[:8]))
    assert_matches(bases**exponents, (bases.cpu().long() ** exponents.cpu().long()).float(), EXACT)
    check(lambda n: [n.exp2(), n.exp2().log2(), 10**n], n[:10], tolerance=EXACT)


def test_gradients_of_steps_are_zero():
    check(lambda x: [x.sgn(), x.sign(), x.floor()], torch.randn(5).requires_grad_())


def test_parts_of_a_float():
    check(torch.frexp, torch.cat([EDGES, torch.tensor([1e-42])]), tolerance=EXACT)
    check(torch.ldexp, torch.randn(41), torch.arange(-100, 105, 5), tolerance=EXACT)
    check(lambda x: [x.round(decimals=2), x.round(decimals=-1)], 100 * torch.randn(99))


def test_float64_reciprocal_is_correctly_rounded():
    bits = torch.randint(-(2**63), 2**63 - 1, (4096,))
    denormals = torch.randint(2**53, (256,))
    values = torch.cat([torch.cat([bits, denormals]).view(torch.float64), EDGES.double()])
    check(torch.reciprocal, values, tolerance=EXACT)


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 0.5, -0.5, -1, -2, 5, 2.5, -inf])
def test_power_with_a_number(exponent):
    check(torch.pow, EDGES, exponent, tolerance=CLOSE)


@pytest.mark.parametrize("dtype", [torch.int64, torch.int8, torch.uint8])
def test_integer_division(dtype):
    a, b = pairs(integer_edges(dtype))
    b[b == 0] = 5
    check(lambda a, b: [a // b, a % b, a.fmod(b), a.div(b, rounding_mode="trunc")], a, b)


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.uint8])
def test_integer_operators(dtype):
    a, b = pairs(integer_edges(dtype))
    check(lambda a, b: [a.add(b, alpha=3), a - b, a * b, -a, a.abs(), a.sign(), a.pow(b)], a, b)
    check(lambda a, b: [a & b, a | b, a ^ b, ~a, a << b, a >> b, a << 2, a.gcd(b)], a, b)
    check(lambda a, b: [a < b, a.maximum(b), a.clamp(2, 50), (a % 11).lcm(b % 11)], a, b)


@pytest.mark.modes
def test_integer_division_by_zero():
    x = torch.tensor([7, -7, -(2**63)], device="keel")
    for divide in (operator.floordiv, operator.mod, torch.fmod):
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            divide(x, 0)
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            divide(x, x + 7).cpu()
    assert (x // -torch.ones_like(x)).tolist() == [-7, 7, -(2**63)]


@pytest.mark.parametrize(
    "divide",
    [
        lambda x: x.clone().div_(x[1], rounding_mode="trunc"),
        lambda x: 5 % x.t(),
        lambda x: x.int() // (x > 0),
        lambda x: x.byte().fmod(x[0, 0] + 255),  # 256 as a byte
    ],
)
def test_a_zero_among_the_divisors_raises(divide):
    for device in ("cpu", "keel"):
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            divide(torch.tensor([[1, 2, 3], [4, 5, 0]], device=device)).cpu()


def test_only_the_divisors_in_use_must_not_be_zero():
    x = torch.tensor([[256, 0, 2**32], [-5, 0, 7]])
    check(lambda x: (x[:, :1] // x[:, ::2], x[:, :0, None] % x[:, None], x / x), x)


def test_bools():
    a, b = pairs(torch.tensor([False, True]))
    check(lambda a, b: [a + b, a * b, a & b, a ^ b, ~a, a > b, a.maximum(b), a + 1, a / b], a, b)


@pytest.mark.modes
def test_promotion():
    ints = torch.tensor([7, -9, 120, 1], dtype=torch.int32)
    half = torch.tensor([0.5, -1.25, 3.0, 8.0], dtype=torch.float16)
    check(lambda i, h: [i * 0.5, i > 6.5, i / 2, i.sqrt(), h * i, h + h.bfloat16()], ints, half)
    check(lambda i, h: [i.clamp(0.5, 8), 2.5**i, torch.where(i > 1, i, h)], ints, half)


def test_large_integers_stay_exact():
    keys = torch.tensor([2**53 + 1, -(2**62) - 1, 2**32 + 1])
    check(lambda k: [k + (2**60 + 1), k == 2**53 + 1, k.clamp(max=2**53 + 1), 3 - k], keys)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_numbers_beside_half_types_round_as_on_the_cpu(dtype):
    x = torch.tensor([0.1, 1e-3, -0.3, 0.7] * 16).to(dtype)
    check(lambda x: [x == 0.1, x + 0.1, x * 70000.0, x / 70000.0], x, tolerance=EXACT)
    check(torch.mul, x, torch.tensor(70000.0), tolerance=EXACT)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_scalar_overloads(dtype):
    def overloads(x):
        results = [op.Scalar(x, 3) for op in (aten.add, aten.sub, aten.rsub, aten.mul, aten.div)]
        return results, aten.rsub.Scalar(x, 2.5, 2), aten.mul_.Scalar(x, 2), 50 % x

    check(overloads, torch.arange(1, 9).to(dtype))


def test_cpu_scalars_join_in():
    x, two = torch.randn(5), torch.tensor(2.0, dtype=torch.float64)
    yes = torch.tensor(True)
    check(lambda x: [two - x, x / two, x.where(yes, two)], x)
    check(lambda x: [x.masked_fill(x > 0, two), torch.where(x > 0, two.float(), -two.float())], x)


@pytest.mark.modes
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_three_operands(dtype):
    a, b, c = (torch.rand(3, 37).add(0.5).to(dtype).requires_grad_() for _ in range(3))
    check(lambda a, b, c: [a.addcmul(b, c, value=0.3), a.addcdiv(b, c, value=2)], a, b, c)
    check(lambda a, b, c: [a.lerp(b, c - 0.5), a.lerp(b, 0.9)], a, b, c)


def test_clamp_keeps_nan():
    a, b = pairs(EDGES)
    check(lambda a: [a.clamp(-1, 1), a.clamp(min=0), a.clamp_max(0), a.clamp(2, 1)], a)
    check(lambda a: [a.clamp(nan, 1), a.clamp_min(nan)], a)
    check(lambda a, b: [a.clamp(b, b.flip(0)), a.clamp(max=b), a.clamp_min(b)], a, b)


@pytest.mark.modes
def test_strides_and_broadcasting():
    a, b = torch.randn(3, 4, 5), torch.randn(4, 1)
    check(torch.add, gapped(a).transpose(0, 2), b)
    check(lambda a, b: a.mul_(b), gapped(a), b)
    check(lambda a, b, out: torch.sub(a, b, out=out), a, b, gapped(a))
    check(lambda a, out: torch.mul(a, 3, out=out), a, a.half())
    check(lambda a, b, out: torch.lt(a, b, out=out), a, b, torch.empty(0))
    check(lambda a, b: a.masked_fill_(b > 0, a[0, 0, 0].clone()), gapped(a), b)
    check(lambda a, b: [a[:0] + b, a[0, 0, 0] * b[0, 0]], a, b)
    image = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    assert (image.to("keel") * 2).stride() == image.stride()


@pytest.mark.parametrize("dtype", [*INTEGERS, torch.bool, torch.float16])
def test_masked_fill(dtype):
    x = torch.arange(6).to(dtype)
    check(lambda x, mask: x.masked_fill(mask, 5), x, torch.arange(6) % 2 == 0)


def test_masked_fill_of_an_expanded_tensor():
    with pytest.warns(UserWarning, match="expanded tensors"):
        check(lambda x, m: x.expand(4, 9).masked_fill_(m, 5), torch.ones(9), torch.rand(4, 9) < 0.2)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x + x[:2],
        lambda x: x.long().add_(x),
        lambda x: x.long().add(1, alpha=0.5),
        lambda x: x.long() ** -1,
        lambda x: x & x,
        lambda x: x.bool() - x.bool(),
        lambda x: -x.bool(),
        lambda x: x.bool().relu(),
        lambda x: x.long().lerp(x.long(), 1),
        lambda x: x.div(x, rounding_mode="nearest"),
        lambda x: x[1:].add_(x[:-1]),
        lambda x: x[:1].expand(3).add_(x),
        lambda x: x.where(x, x),
        lambda x: x.masked_fill(x, 0),
        lambda x: x.half().masked_fill(x > 0, -1e9),
        lambda x: x.masked_fill(x > 0, x),
        lambda x: x.clamp(),
        lambda x: x.long().frexp(),
    ],
)
def test_raises_as_the_cpu_does(call):
    with pytest.raises(RuntimeError) as on_cpu:
        call(torch.ones(3))
    with pytest.raises(on_cpu.type):
        call(torch.ones(3, device="keel"))


@pytest.mark.gpu
def test_copies_and_arithmetic_past_two_to_the_31_elements():
    """The rows repeat with a prime period, so an index that wrapped would meet another value.
    The elements are bytes, since many GPUs allocate less than 4 GiB at once."""
    row = torch.arange(251, dtype=torch.uint8)
    rows = 2**31 // len(row) + 3

    def assert_every_row_is(want, got):
        assert_matches([got.amin(0), got.amax(0), got[-1]], [want] * 3, EXACT)

    x = row.to("keel").repeat(rows, 1)
    assert_every_row_is(row, x.clone())
    assert_every_row_is(row, x.t().contiguous().t())
    assert_every_row_is(row * 3 + 1, x * 3 + 1)
    assert_every_row_is(row.where(row > 9, row + row), x.where(x > 9, x + row.to("keel")))
    assert_every_row_is(row.char(), x.char())
    assert x.sum().item() == rows * row.sum().item()
    on_the_host = x.cpu()
    assert torch.equal(on_the_host[-1], row)
    assert torch.equal(on_the_host.to("keel"), x)
