"""The examples are operators that have no kernel for float64."""

import warnings

import pytest
import torch
import torch.nn.functional as F
from oracle import check, gapped

pytestmark = [pytest.mark.fallback, pytest.mark.filterwarnings("ignore:keel")]

EXACT = (1e-12, 1e-12)


def doubles(*shape):
    return torch.randn(shape, dtype=torch.float64)


def test_each_call_counts_and_the_first_warns():
    """No other test may use this operator's fallback."""
    x = torch.ones(2, dtype=torch.float64, device="keel")
    before = torch.keel.stats()["cpu_fallbacks"]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            torch.igammac(x, x)
    assert ["igammac" in str(w.message) and "CPU" in str(w.message) for w in caught] == [True]
    assert torch.keel.stats()["cpu_fallbacks"] == before + 3


def test_an_operator_of_another_library():
    """The operator stays defined: torch.compile trips over one that was removed."""
    torch.library.define("keel_test::twice", "(Tensor x) -> Tensor")
    torch.library.impl("keel_test::twice", "cpu", lambda x: x * 2)
    check(torch.ops.keel_test.twice, torch.ones(2))


def test_results_and_gradients():
    check(F.avg_pool1d, doubles(3, 4).requires_grad_(), 2, tolerance=EXACT)


def test_in_place_and_out_arguments_are_written_back():
    check(lambda x, y: x.igamma_(y), gapped(doubles(3, 4).abs()), doubles(4).abs(), tolerance=EXACT)
    check(lambda x: x[::2].igamma_(x[1::2]), doubles(8).abs(), tolerance=EXACT)
    check(torch.special.airy_ai, doubles(3, 4), out=doubles(0), tolerance=EXACT)
    x = doubles(3).abs().to("keel")
    version = x._version
    assert x.igamma_(x.clone()) is x
    assert x._version == version + 1


def test_running_statistics_are_written_back():
    def normalise(x, mean, variance):
        return F.batch_norm(x, mean, variance, training=True)

    check(normalise, doubles(5, 3), doubles(3), doubles(3).abs(), tolerance=EXACT)


def test_tensor_lists_are_written_back():
    def unscale(gradients, found, scale):
        torch._amp_foreach_non_finite_check_and_unscale_(gradients, found, scale)

    check(unscale, [doubles(3), doubles(2) / 0], torch.zeros(1), torch.full((1,), 0.5))


def test_overlap_is_refused_as_on_the_cpu():
    x = doubles(8).to("keel")
    with pytest.raises(RuntimeError, match="single memory location"):
        x[1:].scatter_reduce_(0, torch.arange(7, device="keel"), x[:-1], "prod")


def test_mixed_devices_are_refused():
    square = torch.eye(2, dtype=torch.float64)
    with pytest.raises(RuntimeError, match="same device"):
        torch.linalg.solve_triangular(square.to("keel"), square, upper=True)
    check(lambda x: x[torch.tensor([1, 0])] * torch.tensor(2.0), square)


def test_random_operators_follow_the_device_generator():
    x = torch.ones(64, dtype=torch.float64, device="keel")
    host_state = torch.get_rng_state()
    for draw in (torch.poisson, lambda t: torch.native_dropout(t, 0.5, True)[0]):
        state = torch.keel.get_rng_state()
        first, second = draw(x).tolist(), draw(x).tolist()
        torch.keel.set_rng_state(state)
        assert draw(x).tolist() == first != second
    assert torch.equal(torch.get_rng_state(), host_state)
    seeded = [torch.poisson(x, torch.Generator("keel").manual_seed(3)).tolist() for _ in range(2)]
    assert seeded[0] == seeded[1]
    with pytest.raises(RuntimeError, match="device type for generator"):
        torch.poisson(x, torch.Generator())


def test_device_arguments():
    indices = torch.tril_indices(3, 3, device="keel")
    assert indices.is_keel
    assert torch.equal(indices.cpu(), torch.tril_indices(3, 3))


@pytest.mark.fallback
def test_a_kernel_that_saves_only_for_inputs_with_gradients():
    def largest(dense, other):
        return torch.sparse.mm(dense.to_sparse_csr(), other, "amax")

    check(largest, torch.rand(3, 4), torch.randn(4, 2, requires_grad=True))
