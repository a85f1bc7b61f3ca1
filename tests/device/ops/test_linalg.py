"""Factorizations and solvers. With `blocked`, small matrices take the paths of large ones."""

import pytest
import torch
from oracle import assert_matches, check, gapped
from overrides import tuned
from torch import linalg

LOOSE = (1e-3, 1e-4)


@pytest.fixture(params=["whole", "blocked"])
def blocks(request):
    with tuned(**({"linalg_side": 8} if request.param == "blocked" else {})):
        yield


def well_conditioned(*shape, dtype=torch.float32):
    """Its singular values are between 1 and 2, and apart."""
    u, _, vh = linalg.svd(torch.randn(shape, dtype=dtype), full_matrices=False)
    return (u * torch.linspace(2, 1, min(shape[-2:]))) @ vh


def positive_definite(*shape, dtype=torch.float32):
    a = well_conditioned(*shape, dtype=dtype)
    return a @ a.mH


def assert_small(error, scale=1.0, roundings=64):
    assert error.abs().max().item() <= roundings * torch.finfo(error.dtype).eps * scale


def assert_orthonormal(columns):
    assert_small(columns.mH @ columns - torch.eye(columns.shape[-1]))


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("left", [False, True])
def test_triangular_solves(blocks, upper, left):
    a = torch.randn(2, 1, 21, 21) / 8 + 2 * torch.eye(21)
    b = torch.randn(3, 21, 37) if left else torch.randn(3, 37, 21)
    for unit in (False, True):
        options = {"upper": upper, "left": left, "unitriangular": unit}
        arguments = a.requires_grad_(), gapped(b).requires_grad_()
        check(linalg.solve_triangular, *arguments, **options, tolerance=LOOSE)
        check(linalg.solve_triangular, a[0, 0], b[0], **options, tolerance=LOOSE)


@pytest.mark.modes
@pytest.mark.parametrize("upper", [False, True])
def test_cholesky_and_its_solvers(blocks, upper):
    def solve(a, b):
        factor = linalg.cholesky(a, upper=upper)
        return factor, torch.cholesky_solve(b, factor, upper), torch.cholesky_inverse(factor, upper)

    check(solve, positive_definite(2, 27, 27).requires_grad_(), torch.randn(27, 3).requires_grad_())


def test_the_other_half_is_never_read(blocks):
    a = positive_definite(20, 20) + torch.full((20, 20), torch.nan).triu(1)
    check(linalg.cholesky, a)
    check(linalg.eigvalsh, a)
    check(linalg.solve_triangular, a, torch.randn(20, 2), upper=False)


@pytest.mark.parametrize("shape", [(2, 19, 19), (41, 18), (5, 43), (1, 1), (0, 3, 3), (3, 0)])
def test_lu_and_qr_are_lapacks(blocks, shape):
    a = torch.randn(shape)
    for function in (linalg.lu_factor, linalg.lu, torch.geqrf, linalg.qr):
        check(function, gapped(a), tolerance=LOOSE)
    check(linalg.qr, a, mode="complete", tolerance=LOOSE)


@pytest.mark.modes
def test_what_is_built_on_lu(blocks):
    def everything(a, b):
        factors = linalg.lu_factor(a)
        solved = [
            linalg.lu_solve(*factors, b.mT, left=False, adjoint=each) for each in (False, True)
        ]
        return linalg.solve(a, b), linalg.inv(a), linalg.slogdet(a), linalg.det(a / 1.5), solved

    arguments = well_conditioned(2, 35, 35), torch.randn(2, 35, 3)
    check(everything, *(each.requires_grad_() for each in arguments), tolerance=LOOSE)


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("transpose", [False, True])
def test_products_with_reflectors(left, transpose):
    vectors, tau = torch.geqrf(torch.randn(2, 14, 9))
    other = torch.randn(2, 14, 5) if left else torch.randn(2, 5, 14)
    check(torch.ormqr, vectors, tau, other, left, transpose)
    check(linalg.householder_product, vectors, tau[:, :4])


def test_large_matrices_with_a_gpus_workgroups():
    a, b = well_conditioned(150, 150), torch.randn(150, 70)
    with tuned(linalg_as_gpu=1):
        check(linalg.solve, a, b, tolerance=LOOSE)
        check(linalg.cholesky, a @ a.mT)
        check(linalg.qr, well_conditioned(300, 140), tolerance=LOOSE)
        check(linalg.svdvals, a[:40, :40])
        check(linalg.eigvalsh, a[:40, :40])


def hard_matrices(rows, columns, dtype=torch.float32):
    a = torch.randn(rows, columns, dtype=dtype)
    graded = a * torch.logspace(0, -12, columns)
    clustered = linalg.svd(a, full_matrices=False).U @ linalg.svd(a, full_matrices=False).Vh
    low_rank = a[:, :2] @ a[:2] / 4
    return torch.stack([a, graded, clustered, low_rank, torch.ones_like(a), 0 * a])


@pytest.mark.parametrize("shape", [(21, 21), (30, 9), (6, 17), (1, 1)])
@pytest.mark.parametrize("full", [False, True])
def test_singular_values_and_vectors(blocks, shape, full):
    a = hard_matrices(*shape)
    u, values, vh = (each.cpu() for each in linalg.svd(a.to("keel"), full_matrices=full))
    count, norm = min(shape), values[:, :1].clamp_min(1)
    assert_small((values - linalg.svdvals(a.double())).float() / norm, roundings=16)
    assert_small(((u[..., :count] * values[:, None]) @ vh[:, :count] - a) / norm[..., None])
    assert_orthonormal(u)
    assert_orthonormal(vh.mH)


@pytest.mark.modes
@pytest.mark.parametrize("size", [1, 7, 22])
def test_eigenvalues_and_vectors(blocks, size):
    a = hard_matrices(size, size)
    a = torch.cat([a + a.mH, a @ a.mH])
    values, vectors = (each.cpu() for each in linalg.eigh(a.to("keel"), "U"))
    norm = values.abs().amax(1, keepdim=True).clamp_min(1)
    assert_small((values - linalg.eigvalsh(a.double())).float() / norm, roundings=16)
    assert_small((a @ vectors - vectors * values[:, None]) / norm[..., None])
    assert_orthonormal(vectors)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_squares_do_not_leave_the_range(scale):
    a = well_conditioned(6, 6) * scale
    for function in (linalg.svdvals, linalg.eigvalsh, lambda x: linalg.qr(x).R):
        check(lambda x, function=function: function(x) / scale, a)


def test_gradients_of_spectra():
    def without_signs(a):
        u, values, vh = linalg.svd(a, full_matrices=False)
        eigenvalues, vectors = linalg.eigh(a.mT @ a)
        return u @ vh, values, eigenvalues, vectors.square()

    check(without_signs, well_conditioned(2, 7, 5).requires_grad_(), tolerance=LOOSE)


@pytest.mark.parametrize("driver", [None, "gels", "gelsd"])
@pytest.mark.parametrize("shape", [(2, 12, 5), (4, 9)])
def test_least_squares(driver, shape):
    a, b = well_conditioned(*shape), torch.randn(*shape[:-1], 2)
    check(linalg.lstsq, a, b, driver=driver)
    if driver == "gelsd":
        check(linalg.lstsq, a[..., :2] @ a[..., :2, :], b, driver=driver, tolerance=LOOSE)


def test_matrix_exponential():
    a = torch.randn(4, 6, 6) * torch.tensor([0, 0.01, 0.3, 2])[:, None, None]
    check(linalg.matrix_exp, a.requires_grad_(), tolerance=LOOSE)


def singular():
    a = torch.eye(20).repeat(2, 1, 1)
    a[1, 12, 12] = 0
    return a


@pytest.mark.parametrize(
    ("function", "a"),
    [
        (linalg.cholesky, singular()),
        (linalg.cholesky, torch.full((3, 3), torch.nan)),
        (linalg.inv, singular()),
        (linalg.lu_factor, singular()[1]),
        (lambda a: linalg.solve(a, a), singular()),
        (torch.cholesky_inverse, singular()[1]),
        (linalg.svd, torch.full((3, 3), torch.nan)),
        (lambda a: linalg.lstsq(a, a, driver="gels"), singular()[1]),
        (linalg.inv, torch.eye(2, dtype=torch.float16)),
    ],
)
def test_bad_matrices_get_pytorchs_error(blocks, function, a):
    with pytest.raises(RuntimeError) as expected:
        function(a)
    with pytest.raises(expected.type) as raised:
        function(a.to("keel"))
    assert str(raised.value).splitlines()[0] == str(expected.value).splitlines()[0]


def test_info_names_the_failure_without_raising(blocks):
    check(lambda a: (linalg.cholesky_ex(a).info, linalg.inv_ex(a).info, linalg.det(a)), singular())


def test_bad_pivots_are_reported():
    a = torch.eye(3, device="keel")
    with pytest.raises(RuntimeError, match="pivots"):
        linalg.lu_solve(a, torch.tensor([1, 9, 0], dtype=torch.int32, device="keel"), a).cpu()


def test_lu_without_pivoting():
    a = positive_definite(40, 40)
    _, lower, upper = linalg.lu(a.to("keel"), pivot=False)
    assert_matches(lower @ upper, a)


def test_autocast_widens_factorizations():
    a = positive_definite(5, 5).bfloat16()
    with torch.autocast("keel", torch.bfloat16):
        got = linalg.cholesky(a.to("keel")), linalg.matrix_exp(a.to("keel"))
    assert_matches(got, (linalg.cholesky(a.float()), linalg.matrix_exp(a.float())))
