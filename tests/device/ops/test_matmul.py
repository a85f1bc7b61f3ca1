"""Matrix and vector products, through every inner product of the tile library."""

import itertools

import pytest
import torch
from oracle import INTEGERS, REALS, assert_matches, check, copy_to, gapped
from overrides import tiles, tuned

LAYOUTS = list(itertools.product((False, True), repeat=2))


def whole_numbers(*shape, dtype=torch.float32, transposed=False):
    """Sums of their products are exact in fp32, so any order of adding gives the same bits."""
    values = torch.randint(-4, 5, shape).to(dtype)
    return values.mT.contiguous().mT if transposed else values


def check_exact(m, n, k, dtype=torch.float32, layout=(False, False), batch=2, add=False):
    a = whole_numbers(batch, m, k, dtype=dtype, transposed=layout[0])
    b = whole_numbers(batch, k, n, dtype=dtype, transposed=layout[1])
    want = a.float() @ b.float()
    a, b = copy_to(a, "keel"), copy_to(b, "keel")
    if add:
        bias = whole_numbers(n, dtype=dtype)
        got, want = torch.baddbmm(bias.to("keel"), a, b, beta=3, alpha=-2), 3 * bias - 2 * want
    else:
        got = a @ b
    assert_matches(got, want.to(dtype), tolerance=(0, 0))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_default_tiles(layout):
    with tiles():
        check_exact(36, 44, 20, layout=layout)
        check_exact(35, 41, 19, layout=layout, add=True)


@pytest.mark.modes
@pytest.mark.parametrize("dtype", REALS)
def test_default_tiles_with_addend(dtype):
    with tiles():
        check_exact(40, 72, 24, dtype, (False, True), add=True)


@pytest.mark.modes
@pytest.mark.parametrize(
    ("dtype", "shape", "layout", "sizes"),
    [
        (torch.float32, (32, 32, 8, 4, 4, 2), (False, True), (68, 36, 28)),
        (torch.float32, (16, 96, 4, 4, 12, 1), (True, False), (148, 100, 13)),
        (torch.bfloat16, (32, 32, 16, 4, 4, 1), (False, False), (35, 33, 37)),
    ],
)
def test_shared_memory_tiles(dtype, shape, layout, sizes):
    with tiles(shape, as_gpu=1, matrix=0, splits=1):
        check_exact(*sizes, dtype, layout)


@pytest.mark.parametrize(
    ("layout", "sizes"),
    [((False, True), (40, 72, 88)), ((True, False), (40, 72, 70)), ((False, False), (35, 33, 37))],
)
def test_matrix_core_tiles(layout, sizes):
    """Without matrix cores, these are further cases of the plain inner product."""
    shape = None
    device = torch.keel.get_device_properties()
    if device.is_software and device.matrix_shapes:  # its large matrix tiles are slow to compile
        shape = (16, 32, 16, 16, 16, 1)
    with tiles(shape, as_gpu=1):
        check_exact(*sizes, torch.float16, layout, add=not layout[0])


def test_unaligned_rows_with_addend_from_shared_memory_tiles():
    with tiles((32, 32, 8, 4, 4, 2), as_gpu=1, splits=1):
        check_exact(35, 33, 20, add=True)


@pytest.mark.modes
@pytest.mark.parametrize(("splits", "n"), [(3, 12), (19, 11)])
def test_split_along_k(splits, n):
    with tiles(as_gpu=1, splits=splits):
        check_exact(12, n, 1210, layout=(True, False), add=True)


@pytest.mark.modes
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("sizes", [(1, 1, 9001), (70, 1, 600), (1, 70, 600), (3, 5, 40)])
def test_dot_products_in_teams(sizes, layout):
    with tiles(as_gpu=1):
        check_exact(*sizes, layout=layout, add=True)


@pytest.mark.parametrize("layout", [(False, True), (True, False)])
def test_odd_operands_are_padded(layout):
    check_exact(259, 257, 261, layout=layout, batch=1)


def test_alignment_does_not_change_the_bits():
    a, b = torch.randn(36 * 64 + 1).to("keel"), torch.randn(64, 44).to("keel")
    shifted = a[1:].view(36, 64)
    with tiles():
        assert torch.equal((shifted @ b).cpu(), (shifted.clone() @ b).cpu())


def test_padding_does_not_spread_special_values():
    a, b = whole_numbers(35, 19), whole_numbers(19, 41)
    a[34, 18], b[0, 40] = torch.inf, torch.nan
    with tiles():
        check(torch.mm, a, b)


OPERATORS = {
    torch.mm: [(5, 7), (7, 6)],
    torch.bmm: [(3, 5, 7), (3, 7, 6)],
    torch.addmm: [(6,), (5, 7), (7, 6)],
    torch.baddbmm: [(5, 1), (3, 5, 7), (3, 7, 6)],
    torch.addbmm: [(), (3, 5, 7), (3, 7, 6)],
    torch.addmv: [(5,), (5, 7), (7,)],
    torch.addr: [(1, 6), (5,), (6,)],
    torch.mv: [(5, 7), (7,)],
    torch.dot: [(7,), (7,)],
    torch.vdot: [(7,), (7,)],
}
each_operator = pytest.mark.parametrize("operator", OPERATORS, ids=lambda f: f.__name__)


def scales(operator):
    return {"beta": 2, "alpha": 3} if len(OPERATORS[operator]) == 3 else {}


@each_operator
def test_values_and_gradients(operator):
    args = [gapped(torch.randn(shape, requires_grad=True)) for shape in OPERATORS[operator]]
    check(operator, *args, **scales(operator))


@each_operator
@pytest.mark.parametrize("dtype", REALS[1:] + INTEGERS)
def test_other_dtypes(operator, dtype):
    high = 4 if dtype.is_floating_point else min(torch.iinfo(dtype).max, 2**40)
    args = [torch.randint(high, shape).to(dtype) for shape in OPERATORS[operator]]
    check(operator, *args, **scales(operator))


@each_operator
def test_strided_out(operator):
    args = [torch.randn(shape) for shape in OPERATORS[operator]]
    out = gapped(operator(*args))
    check(lambda out, *args: operator(*args, out=out), out.fill_(7), *args)


@pytest.mark.parametrize("transposed", [False, True])
def test_tiles_write_only_their_slice(transposed):
    def into_slice(canvas, a, b):
        window = (canvas.T if transposed else canvas)[2:37, 3:44]
        window.addmm_(a, b, beta=0.5)

    with tiles():
        check(into_slice, torch.randn(50, 50), torch.randn(35, 19), torch.randn(19, 41))


def test_broadcast_operands():
    a, b = torch.randn(1, 35, 1).expand(3, 35, 19), torch.randn(19, 41).expand(3, 19, 41)
    with tiles():
        check(torch.bmm, a, b)


def test_out_may_overlap_a_factor():
    a, b = torch.randn(40, 40), torch.randn(40, 40)
    moved = a.to("keel")
    assert_matches(moved.addmm_(moved, b.to("keel")), a + a @ b)


@pytest.mark.parametrize("sizes", [(0, 3, 4), (3, 0, 4), (3, 4, 0)])
def test_empty(sizes):
    m, n, k = sizes
    check(torch.mm, torch.randn(m, k), torch.randn(k, n))
    check(torch.addmm, torch.randn(n), torch.randn(m, k), torch.randn(k, n), beta=2)
    check(torch.addbmm, torch.randn(n), torch.randn(0, m, k), torch.randn(0, k, n), beta=2)


def test_a_term_scaled_by_zero_is_not_read():
    nans, values = torch.full((4, 4), torch.nan), torch.randn(4, 4)
    check(torch.addmm, nans, values, values, beta=0)
    check(torch.addmm, values, nans, values, alpha=0)


@pytest.mark.parametrize("use_gelu", [False, True])
def test_addmm_activation(use_gelu):
    args = [torch.randn(shape) for shape in OPERATORS[torch.addmm]]
    check(torch._addmm_activation, *args, use_gelu=use_gelu)


def test_int_mm():
    a, b = (torch.randint(-128, 128, shape).to(torch.int8) for shape in [(20, 40), (40, 24)])
    check(torch._int_mm, a, b)


@pytest.mark.parametrize("operator", [torch.mm, torch.bmm, torch.addmm, torch.baddbmm])
def test_out_dtype(operator):
    args = [torch.randn(shape).bfloat16() for shape in OPERATORS[operator]]
    got = operator(*(arg.to("keel") for arg in args), out_dtype=torch.float32)
    assert_matches(got, operator(*(arg.float() for arg in args)))


@each_operator
def test_bad_arguments_raise(operator):
    *first, last = (torch.ones(shape, device="keel") for shape in OPERATORS[operator])
    wrong = [last.cpu(), last[None], last[1:]] + ([] if operator is torch.addr else [last.half()])
    for argument in wrong:
        with pytest.raises(RuntimeError):
            operator(*first, argument)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "sizes", [(2048, 2304, 200), (4100, 288, 72), (288, 96, 8200), (64, 512, 784), (777, 1001, 333)]
)
def test_large(sizes, layout, dtype):
    check_exact(*sizes, dtype, layout, batch=1, add=layout[1])


@pytest.mark.gpu
def test_a_result_of_nearly_four_gibibytes():
    a, b = whole_numbers(32768, 8), whole_numbers(8, 32000)
    product = a.to("keel") @ b.to("keel")
    assert_matches(product[-3:], a[-3:] @ b, tolerance=(0, 0))
    assert_matches((product @ b.T.to("keel"))[-3:], a[-3:] @ b @ b.T, tolerance=(0, 0))


@pytest.mark.modes
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("dtype", "sizes", "splits"),
    [
        (torch.bfloat16, (1, 40, 328), None),
        (torch.float16, (3, 37, 75), None),
        (torch.float32, (7, 36, 1100), 2),
        (torch.float32, (33, 2, 50), None),
    ],
)
def test_few_rows_or_columns(dtype, sizes, splits, transposed):
    with tuned(matmul_most_few_rows=8, matmul_few_splits=splits):
        check_exact(*sizes, dtype, (transposed and sizes[0] > 8, transposed), add=True)


@pytest.mark.parametrize("transposed", [False, True])
def test_few_rows_give_the_same_bits_at_any_address(transposed):
    a, b = torch.randn(2, 64, device="keel"), torch.randn(64, 64, device="keel")
    shifted = [torch.cat([x.new_zeros(1), x.flatten()])[1:].view_as(x) for x in (a, b)]
    with tuned(matmul_most_few_rows=8):
        assert torch.equal(*(x @ (y.T if transposed else y) for x, y in ((a, b), shifted)))


def grouped(a, b, ends):
    return torch._grouped_mm(a, b, torch.tensor(ends, dtype=torch.int32).to(a.device))


@pytest.mark.modes
@pytest.mark.parametrize(
    ("dtype", "options"),
    [(torch.float32, {}), (torch.float16, {"shape": (16, 16, 16, 8, 16, 1), "as_gpu": 1})],
    ids=str,
)
def test_grouped_products_and_their_gradients(dtype, options):
    """The gradients divide the rows and k."""
    a = whole_numbers(88, 16, dtype=dtype).requires_grad_()
    b = whole_numbers(4, 16, 24, dtype=dtype, transposed=True).requires_grad_()
    if not torch.keel.get_device_properties().is_software:
        options = options | {"shape": None} if options else {}  # it is made of smaller fragments
    with tiles(**options):
        check(grouped, a, b, [3, 3, 75, 88], tolerance=(2e-3, 1e-3) if options else None)


def test_grouped_columns_and_batches():
    a, b = whole_numbers(3, 5, 8), whole_numbers(8, 20)
    check(grouped, a, b, [7, 8, 20])
    check(torch._grouped_mm, a, whole_numbers(3, 8, 4))


def test_rows_after_the_last_group_are_zero():
    a, b = torch.ones(40, 8, device="keel"), torch.ones(2, 8, 4, device="keel")
    assert grouped(a, b, [2, 5])[:, 0].tolist() == [8] * 5 + [0] * 35


@pytest.mark.parametrize("ends", [[5, 2], [-1, 4], [2, 9]])
def test_bad_group_ends_raise(ends):
    a, b = torch.ones(8, 8, device="keel"), torch.ones(2, 8, 4, device="keel")
    with pytest.raises(IndexError, match="_grouped_mm"):
        grouped(a, b, ends).cpu()
