"""Pointwise work that runs inside reductions, products and convolutions keeps its bits."""

import os

import pytest
import torch
import torch.nn.functional as F
from fusing import (  # noqa: F401
    compare,
    dispatches_of,
    fuse_at_first_sight,
    fused_kernels_of,
    on_device,
)
from overrides import tuned

HALF_AND_FULL = [pytest.param(torch.bfloat16, marks=pytest.mark.modes), torch.float32]


def rms_norm(wait, x, gain):
    wide = wait(x.float())
    mean = wait(wait(wide.square()).mean(-1, keepdim=True))
    inverse = wait(wait(mean + 1e-5).rsqrt())
    return wait(wait(wide * inverse) * gain).to(x.dtype)


@pytest.mark.parametrize("shape", [(3, 10, 64), (7, 301), (1, 40)])
@pytest.mark.parametrize("dtype", HALF_AND_FULL)
def test_a_hand_written_rms_norm_is_one_kernel(dtype, shape):
    assert compare(rms_norm, on_device(shape, dtype), on_device(shape[-1:])) == 1


def test_a_residual_sum_is_stored_by_the_norm_that_reads_it():
    def block(wait, x, y, gain):
        total = wait(x + y)
        return total, rms_norm(wait, total, gain)

    assert compare(block, on_device((9, 128)), on_device((9, 128)), on_device((128,))) == 1


@pytest.mark.parametrize(
    "reduce",
    [
        pytest.param(lambda t: t.sum(0), id="columns"),
        pytest.param(lambda t: t.amax(1), id="max"),
        pytest.param(lambda t: t.argmin(1), id="argmin"),
        pytest.param(lambda t: t.var(1), id="var"),
        pytest.param(lambda t: t.norm(), id="norm"),
        pytest.param(lambda t: t.logsumexp(1), id="logsumexp"),
        pytest.param(lambda t: t.t().prod(0), id="transposed"),
        pytest.param(lambda t: (t > 0).any(1), id="any"),
        pytest.param(lambda t: t.softmax(1), id="softmax"),
        pytest.param(lambda t: F.layer_norm(t, t.shape[1:]), id="layer_norm"),
    ],
)
@pytest.mark.parametrize("shape", [(12, 16), (5, 7)])
def test_pointwise_work_runs_inside_a_reduction(reduce, shape):
    def work(wait, x, y):
        return wait(reduce(wait(wait(x * y) + 0.5))) * 0.3

    assert compare(work, on_device(shape), on_device(shape[1:])) <= 2
    assert compare(lambda wait, x: reduce(wait(x * 3)), on_device(shape)) == 1


def test_a_long_sum_takes_its_input_and_gives_its_result_in_different_kernels():
    def work(wait, x, y):
        return wait(wait(wait(x - y).square()).sum()).sqrt()

    assert compare(work, on_device((300_000,)), on_device((300_000,))) == 2


@pytest.mark.modes
@pytest.mark.parametrize("shape", [(6, 36), (3, 5)])
def test_work_in_place_happens_once(shape):
    """Threads past the end of a row load an element again, and must not store it again."""

    def work(wait, x):
        x = wait(x.clone())
        torch.keel.synchronize()
        total = wait(wait(x.add_(1)).sum(1, keepdim=True))
        weights = wait(wait(x.mul_(0.5)).softmax(1))
        return x.div_(total), weights

    compare(work, on_device(shape))


@pytest.mark.parametrize(
    ("norm", "shape"),
    [
        (torch.nn.BatchNorm2d(8), (4, 8, 6, 6)),
        (torch.nn.BatchNorm1d(7), (3000, 7)),
        (torch.nn.GroupNorm(2, 8), (3, 8, 5)),
        (torch.nn.LayerNorm(24), (50, 24)),
    ],
    ids=["batch", "batch_in_parts", "group", "layer"],
)
def test_an_activations_gradient_is_made_by_the_sums_of_a_norm(norm, shape):
    x, upstream = on_device(shape).requires_grad_(), on_device(shape)
    y = norm.to("keel")(x)

    def work(wait):
        return torch.autograd.grad(y, (x, *norm.parameters()), wait(upstream * (y > 0)), True)

    compare(work)
    assert any("gradient_sums" in name for name in fused_kernels_of(lambda: work(lambda t: t)))


def test_a_row_is_normalised_in_place():
    def work(wait, x):
        x = x.clone()
        torch.keel.synchronize()
        return x.div_(wait(wait(x.norm(dim=1, keepdim=True)).clamp_(min=0.1)))

    assert compare(work, on_device((10, 20))) == 2


def test_a_result_of_another_row_is_not_swept():
    def work(wait, x):
        return x - wait(x.mean(1))

    assert compare(work, on_device((8, 8))) == 2


@pytest.mark.parametrize("sizes", [(64, 48, 80), (65, 50, 67), (2, 9, 3)])
@pytest.mark.parametrize("dtype", HALF_AND_FULL)
def test_a_product_runs_its_activation(dtype, sizes):
    m, k, n = sizes

    x, weight, bias = (on_device(shape, dtype) for shape in [(m, k), (n, k), (n,)])
    residual = on_device((m, n))

    def light(wait):
        return wait(wait(F.linear(x, weight, bias)).relu()).float()

    def heavy(wait):
        hidden = wait(F.linear(x, weight, bias))
        return hidden, wait(F.gelu(hidden)).float() + residual

    alone = compare(lambda wait: F.linear(x, weight, bias))
    assert compare(light) == alone
    as_a_gpu = "KEEL_EMULATE" in os.environ or not torch.keel.get_device_properties().is_software
    assert compare(heavy) <= alone + as_a_gpu


@pytest.mark.parametrize(("splits", "dispatches"), [(1, 1), (3, 2)])
@pytest.mark.parametrize("dtype", [torch.float32, pytest.param(torch.half, marks=pytest.mark.gpu)])
def test_the_tiles_of_a_gpu_run_an_activation(dtype, splits, dispatches):
    x, y = on_device((40, 200), dtype), on_device((200, 48), dtype)
    with tuned(tile_as_gpu=1, tile_splits=splits):
        assert compare(lambda wait: wait(x @ y).relu_()) == dispatches


@pytest.mark.parametrize(
    "carrier",
    [
        pytest.param(lambda x: x.sum(1), id="sum"),
        pytest.param(lambda x: x.softmax(1), id="softmax"),
        pytest.param(lambda x: x @ x.T, id="product"),
        pytest.param(lambda x: F.conv1d(x.view(1, 2, -1), x[:6].view(2, 2, 3)), id="convolution"),
    ],
)
def test_a_kernel_can_hold_the_math_library(carrier):
    """No name of the carrier's may clash with one in a formula's file."""
    special = torch.special
    groups = [
        (torch.atan, torch.sinh, F.mish, torch.round, torch.erf, special.log_ndtr),
        (torch.lgamma, special.i0e, special.airy_ai, lambda t: special.hermite_polynomial_h(t, 2)),
    ]
    x = on_device((400, 2))
    for functions in groups:

        def work(wait, functions=functions):
            result = wait(carrier(x))
            for function in functions:
                result = wait(function(result))
            return result

        assert compare(work) == compare(lambda wait: carrier(x))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_large_layers(dtype):
    def block(wait, x, gain, first, second):
        hidden = wait(rms_norm(wait, x, gain))
        gated = wait(wait(F.silu(wait(hidden @ first))) * wait(hidden @ second))
        return wait(gated.float()).log_softmax(1), wait(wait(gated * 2).sum(0)).float()

    shapes = [(4100, 768), (768,), (768, 2048), (768, 2048)]
    compare(block, *(torch.randn(shape, device="keel").to(dtype) for shape in shapes))


def test_a_product_finishes_before_its_operand_changes():
    def work(wait, x, weight):
        x = wait(x.clone())
        return x.add_(wait(x @ weight))

    assert compare(work, on_device((64, 64)), on_device((64, 64))) == 3


@pytest.mark.parametrize(
    ("channels", "size", "options"),
    [
        pytest.param(2, 9, {}, id="direct"),
        pytest.param(24, 9, {"stride": 2}, id="tiled"),
        pytest.param(24, 8, {"padding": 1}, id="winograd"),
        pytest.param(24, 6, {"padding": 1}, id="winograd_in_pairs"),
    ],
)
def test_a_convolution_runs_its_activation(channels, size, options):
    x, weight = on_device((2, channels, size, size)), on_device((24, channels, 3, 3))
    scale = on_device((24, 1, 1))
    with tuned(conv_winograd=4 if "padding" in options else 0):
        alone = compare(lambda wait: F.conv2d(x, weight, **options))
        fused = compare(lambda wait: wait(wait(F.conv2d(x, weight, **options)) * scale).relu())
    assert fused == alone


def test_light_work_is_carried_though_its_window_never_recurs():
    x = on_device((1, 64))

    def token(length):
        return torch.zeros(length, device="keel").add_(1), (x * x).tanh().sum(-1)

    with tuned(fusion_at_once=0):
        # The kernel compiles in the background.
        counts = (dispatches_of(lambda n=n: token(n))[0] for n in range(100, 20_000))
        assert any(count == 2 for count in counts)
