"""scaled_dot_product_attention against a float64 reference."""

import math
from contextlib import contextmanager

import pytest
import torch
import torch.nn.functional as F
from attending import PRODUCTS, assert_near, widened, with_gradients
from oracle import REALS, assert_matches, check, copy_to, gapped
from processes import run_python
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint
from torch_keel import _C

FUSED = SDPBackend.OVERRIDEABLE


def operands(batch, heads, queries, keys, size, dtype=torch.float32, key_heads=None, value=None):
    key_heads = key_heads or heads
    shapes = [
        (batch, heads, queries, size),
        (batch, key_heads, keys, size),
        (batch, key_heads, keys, value or size),
    ]
    return [torch.randn(shape).to(dtype).requires_grad_() for shape in shapes]


def compare(*tensors, **options):
    """The fused kernels, and nothing else, must give the reference's result and gradients."""

    def attend(*args):
        return F.scaled_dot_product_attention(*args, **options)

    dtype = tensors[0].dtype
    with sdpa_kernel(SDPBackend.MATH):
        wide = [widened(t) for t in tensors]
        upstream = torch.randn(attend(*wide).shape).to(dtype)
        want = with_gradients(attend, wide, upstream)
    with sdpa_kernel(FUSED):
        got = with_gradients(attend, [copy_to(t, "keel") for t in tensors], upstream)
    assert got[0].dtype == dtype
    assert_near(got, want, dtype)
    return got


@contextmanager
def switched_on(name):
    _C.set_tuned(name, 1)
    try:
        yield
    finally:
        _C.set_tuned(name, None)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (1, 40), (37, 37), (21, 70), (150, 19)])
@pytest.mark.parametrize("dtype", REALS)
def test_lengths(dtype, queries, keys, causal):
    compare(*operands(2, 2, queries, keys, 16, dtype), is_causal=causal)


@pytest.mark.modes
@pytest.mark.parametrize("dtype", PRODUCTS)
def test_more_heads_than_a_cohort(dtype):
    compare(*operands(5, 7, 35, 35, 16, dtype), is_causal=True)


@pytest.mark.parametrize(("size", "value"), [(1, 1), (5, 16), (16, 7), (40, 24), (256, 200)])
def test_head_sizes(size, value):
    compare(*operands(1, 2, 19, 23, size, value=value))


def test_matrix_cores():
    with switched_on("attention.emulated_matrices"):
        compare(*operands(1, 2, 37, 45, 16, torch.float16), is_causal=True)


def test_matrix_cores_with_their_own_reductions():
    with switched_on("attention.matrix_operations"):
        test_matrix_cores()


@pytest.mark.parametrize("scale", [0.7, 0.0, -0.3])
@pytest.mark.parametrize("dtype", PRODUCTS)
def test_scale(dtype, scale):
    compare(*operands(1, 2, 20, 20, 16, dtype), scale=scale, is_causal=True)


def test_rounding_the_weights_has_no_bias():
    query, key, _ = (t.detach().to("keel") for t in operands(1, 2, 64, 300, 16, torch.bfloat16))
    result = F.scaled_dot_product_attention(query, key, torch.ones_like(key))
    assert result.cpu().double().mean() == pytest.approx(1, abs=2**-11)


def test_large_scores_do_not_overflow():
    query, key, value = operands(1, 1, 20, 40, 16)
    with torch.no_grad():
        query.round_().mul_(64)
        key.round_()
    assert all(t.isfinite().all() for t in map(torch.Tensor.cpu, compare(query, key, value)))


@pytest.mark.modes
@pytest.mark.parametrize("dtype", PRODUCTS)
@pytest.mark.parametrize("key_heads", [1, 2])
def test_grouped_queries(dtype, key_heads):
    compare(*operands(2, 6, 20, 27, 16, dtype, key_heads), is_causal=True, enable_gqa=True)


@pytest.mark.parametrize(
    ("query", "key"),
    [((), ()), ((3,), (3,)), ((2, 1, 3), (2, 1, 3)), ((2, 3), (1, 1)), ((1,), (2, 3)),
     ((2, 1, 2), (1, 3, 2))],
)  # fmt: skip
def test_batch_ranks_and_broadcasting(query, key):
    shapes = [(*query, 9, 16), (*key, 11, 16), (*key, 11, 16)]
    compare(*(torch.randn(shape, requires_grad=True) for shape in shapes))


@pytest.mark.parametrize("shape", [(21, 35), (2, 1, 1, 35), (3, 21, 1), (2, 3, 21, 35)])
@pytest.mark.parametrize("dtype", PRODUCTS)
def test_masks(dtype, shape):
    tensors = operands(2, 3, 21, 35, 16, dtype)
    compare(*tensors, torch.rand(shape) > 0.4)
    compare(*tensors, torch.randn(shape).to(dtype).requires_grad_())


@pytest.mark.modes
def test_only_a_transposed_mask_has_a_gradient():
    tensors = [t.detach() for t in operands(2, 2, 21, 35, 16)]
    compare(*tensors, torch.randn(35, 21).t().requires_grad_())


def test_a_mask_together_with_causal():
    tensors = operands(1, 2, 40, 40, 16)
    mask = torch.randn(40, 40, requires_grad=True)
    above = torch.ones(40, 40, dtype=torch.bool).triu(1)

    def attend(query, key, value, bias):
        if query.is_cpu:
            return F.scaled_dot_product_attention(
                query, key, value, bias.masked_fill(above, -math.inf)
            )
        # Directly, since from torch 2.14 the public function refuses the two together.
        fused = torch.ops.aten._scaled_dot_product_fused_attention_overrideable
        return fused(query, key, value, bias, is_causal=True)[0]

    check(attend, *tensors, mask)


@pytest.mark.parametrize("dtype", PRODUCTS)
def test_fully_masked_rows_give_zeros(dtype):
    visible = torch.ones(40, 40, dtype=torch.bool).tril()
    visible[:, :20] = False
    result, to_query, *_ = compare(*operands(1, 2, 40, 40, 16, dtype), visible)
    assert not result.cpu()[:, :, :20].any()
    assert not to_query.cpu()[:, :, :20].any()


def test_a_row_of_the_lowest_float_is_uniform_in_both_passes():
    mask = torch.zeros(20, 20)
    mask[3] = mask[:, 7] = torch.finfo(torch.float32).min
    compare(*operands(1, 2, 20, 20, 16), mask)


def test_nan_reaches_only_its_own_query():
    query, key, value = (t.detach() for t in operands(1, 1, 20, 20, 16))
    query[0, 0, 19, 2] = math.nan
    result = F.scaled_dot_product_attention(*(t.to("keel") for t in (query, key, value))).cpu()
    assert result[0, 0, 19].isnan().all()
    assert result[0, 0, :19].isfinite().all()


@pytest.mark.modes
@pytest.mark.parametrize("dtype", PRODUCTS)
def test_layout_does_not_change_the_bits(dtype):
    dense = operands(2, 3, 21, 21, 16, dtype)
    upstream = torch.randn(2, 3, 21, 16)

    def run(arrange):
        tensors = [copy_to(arrange(t.detach()).requires_grad_(), "keel") for t in dense]
        return with_gradients(F.scaled_dot_product_attention, tensors, upstream)

    want = [t.cpu() for t in run(torch.clone)]
    for arrange in (
        gapped,
        lambda t: t.transpose(1, 2).contiguous().transpose(1, 2),
        lambda t: t.mT.contiguous().mT,
        lambda t: torch.cat([t.new_zeros(1), t.flatten()])[1:].view(t.shape),
    ):
        assert_matches(run(arrange), want, (0, 0))


@pytest.mark.parametrize("key_heads", [1, 2, 4])
def test_transposing_back_needs_no_copy(key_heads):
    query = torch.randn(2, 4, 9, 16).to("keel")
    key = torch.randn(2, key_heads, 9, 16).to("keel")
    value = torch.randn(2, 9, key_heads, 16).to("keel").transpose(1, 2).requires_grad_()
    result = F.scaled_dot_product_attention(query, key, value, enable_gqa=True)
    (to_value,) = torch.autograd.grad(result, value, result.detach())
    assert result.transpose(1, 2).is_contiguous()
    assert to_value.transpose(1, 2).is_contiguous()
    assert F.scaled_dot_product_attention(query, query, query).is_contiguous()


def dropout_mask(heads, length, probability, dtype):
    """With equal scores and the identity as value, the result shows which weights were kept."""
    zeros = torch.zeros(1, heads, length, length, dtype=dtype).to("keel")
    identity = torch.eye(length, dtype=dtype).repeat(1, heads, 1, 1).to("keel")
    result = F.scaled_dot_product_attention(zeros, zeros, identity, dropout_p=probability)
    return result.cpu() != 0


@pytest.mark.parametrize("dtype", PRODUCTS)
def test_dropout_has_one_mask_in_both_passes(dtype):
    tensors = operands(1, 2, 32, 32, 32, dtype)
    upstream = torch.randn(1, 2, 32, 32).to(dtype)
    torch.manual_seed(5)
    kept = dropout_mask(2, 32, 0.25, dtype)

    def reference(query, key, value):
        return (query @ key.mT / math.sqrt(32)).softmax(-1) * kept / 0.75 @ value

    def attend(*args):
        return F.scaled_dot_product_attention(*args, dropout_p=0.25)

    want = with_gradients(reference, [widened(t) for t in tensors], upstream)
    for function in (attend, lambda *args: checkpoint(attend, *args, use_reentrant=False)):
        torch.manual_seed(5)
        got = with_gradients(function, [copy_to(t, "keel") for t in tensors], upstream)
        assert_near(got, want, dtype)


def test_dropout_is_independent_everywhere():
    first, second = (dropout_mask(64, 32, 0.3, torch.float32).double() - 0.7 for _ in range(2))
    bound = 4.5 / math.sqrt(first.numel())
    assert first.mean().abs() < bound * math.sqrt(0.21)
    for other in (second, *(first.roll(1, dim) for dim in (1, 2, 3))):
        assert (first * other).mean().abs() < bound * 0.21
    assert not dropout_mask(1, 32, 1.0, torch.float32).any()


@pytest.mark.parametrize("jagged", [False, True])
def test_dropout_draws_the_stream_of_the_cpu_on_request(jagged):
    source = f"""
import torch, torch_keel
x = torch.randn(2, 9, 2, 8)
if {jagged}:
    x = torch.nested.nested_tensor([x[0], x[1, :4]], layout=torch.jagged)
results = []
for device in ("cpu", "keel"):
    torch.manual_seed(1)
    y = x.to(device).transpose(1, 2)
    y = torch.nn.functional.scaled_dot_product_attention(y, y, y, dropout_p=0.5)
    results.append([one.cpu() for one in y.unbind()])
torch.testing.assert_close(*results)
"""
    run_python(source, KEEL_RNG="cpu")


def test_tracing_keeps_the_fused_operators():
    attend = make_fx(
        lambda *args: with_gradients(F.scaled_dot_product_attention, args[:3], args[3]),
        tracing_mode="fake",
    )
    tensors = [copy_to(t, "keel") for t in (*operands(1, 2, 9, 9, 16), torch.randn(1, 2, 9, 16))]
    assert "overrideable_backward" in attend(*tensors).code


def test_backend_selection():
    x = torch.randn(1, 2, 9, 16).to("keel")
    assert torch._fused_sdp_choice(x, x, x) == FUSED.value
    for backends, chosen in [
        ([SDPBackend.MATH], SDPBackend.MATH),
        ([SDPBackend.FLASH_ATTENTION], FUSED),
        ([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH], FUSED),
        ([SDPBackend.MATH, SDPBackend.FLASH_ATTENTION], SDPBackend.MATH),
    ]:
        with sdpa_kernel(backends, set_priority=True):
            assert torch._fused_sdp_choice(x, x, x) == chosen.value
    wide = torch.randn(1, 1, 3, 300).to("keel")
    with sdpa_kernel(FUSED), pytest.raises(RuntimeError, match="no viable backend"):
        F.scaled_dot_product_attention(wide, wide, wide)


@pytest.mark.parametrize(("queries", "keys", "size"), [(0, 4, 8), (4, 0, 8), (3, 4, 300)])
def test_what_the_math_path_takes(queries, keys, size):
    check(F.scaled_dot_product_attention, *operands(1, 2, queries, keys, size))


@pytest.mark.parametrize(
    "shapes",
    [
        [(1, 2, 4, 8), (1, 2, 4, 9), (1, 2, 4, 8)],
        [(1, 2, 4, 8), (1, 2, 4, 8), (1, 2, 5, 8)],
        [(1, 4, 4, 8), (1, 2, 4, 8), (1, 2, 4, 8)],
        [(1, 2, 4, 8), (1, 2, 4, 8), (1, 2, 4, 8), (4, 5)],
        [(1, 2, 4, 8), (1, 2, 4, 8), (1, 2, 4, 8), (3, 1, 4, 4)],
    ],
)
def test_shapes_that_do_not_fit_raise(shapes):
    with pytest.raises(RuntimeError):
        F.scaled_dot_product_attention(*(torch.zeros(shape).to("keel") for shape in shapes))


def test_memory_is_linear_in_length():
    tensors = [copy_to(t, "keel") for t in operands(1, 1, 1024, 1024, 16)]
    torch.keel.reset_peak_memory_stats()
    before = torch.keel.memory_allocated()
    result = F.scaled_dot_product_attention(*tensors, is_causal=True)
    result.backward(result.detach())
    assert torch.keel.max_memory_allocated() - before < 8 * result.nbytes


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dtype", "size"),
    [(torch.float32, size) for size in (48, 80, 160)]
    + [(torch.bfloat16, size) for size in (64, 128, 256)],
)
def test_the_tiles_of_larger_heads(dtype, size):
    compare(*operands(2, 4, 300, 333, size, dtype, key_heads=2), is_causal=True, enable_gqa=True)
