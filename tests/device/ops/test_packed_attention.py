"""Attention over packed sequences, against each sequence by itself in float64."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from attending import PRODUCTS, assert_near, widened, with_gradients
from overrides import tuned
from torch.nn.attention.varlen import AuxRequest, varlen_attn
from torch_keel._hooks.libraries.flash_attention import flash_attn_func, flash_attn_varlen_func

LENGTHS = [5, 0, 131, 64, 1, 70]
OTHER_LENGTHS = [9, 3, 200, 0, 1, 33]


def offsets_of(lengths, start=0):
    return torch.tensor([*itertools.accumulate(lengths, initial=start)], dtype=torch.int32)


def operands(queries, keys, dtype=torch.float32, heads=2, key_heads=2, size=16):
    shapes = (queries, heads, size), (keys, key_heads, size), (keys, key_heads, size)
    return [torch.randn(shape).to(dtype).requires_grad_() for shape in shapes]


def on_keel(tensors):
    return [t.detach().to("keel").requires_grad_(t.requires_grad) for t in tensors]


def scores_of(q, k, window=(-1, -1), cap=0):
    k = k.repeat_interleave(q.size(1) // k.size(1), 1)
    scores = torch.einsum("qhd,khd->hqk", q, k) * q.size(-1) ** -0.5
    lead = torch.arange(len(k)) - torch.arange(len(q))[:, None] - (len(k) - len(q))
    left, right = (side if side >= 0 else 10**6 for side in window)
    scores = cap * torch.tanh(scores / cap) if cap else scores
    return scores.masked_fill((lead < -left) | (lead > right), -torch.inf)


def one_by_one(q, k, v, query_offsets, key_offsets, window=(-1, -1), cap=0):
    result = torch.zeros_like(q)
    v = v.repeat_interleave(q.size(1) // v.size(1), 1)
    spans = (itertools.pairwise(offsets.tolist()) for offsets in (query_offsets, key_offsets))
    for (a, b), (c, d) in zip(*spans, strict=True):
        weights = torch._safe_softmax(scores_of(q[a:b], k[c:d], window, cap), -1)
        result[a:b] = torch.einsum("hqk,khd->qhd", weights, v[c:d])
    return result


def compare(on_device, on_cpu, tensors):
    upstream = torch.randn(tensors[0].shape).to(tensors[0].dtype)
    want = with_gradients(on_cpu, [widened(t) for t in tensors], upstream)
    assert_near(with_gradients(on_device, on_keel(tensors), upstream), want, tensors[0].dtype)


@pytest.mark.parametrize("window", [(-1, -1), (-1, 0), (20, 0), (0, 0), (70, 3), (2, -1)], ids=str)
@pytest.mark.parametrize("dtype", PRODUCTS)
def test_varlen_attn(dtype, window):
    for key_lengths in (LENGTHS, OTHER_LENGTHS):
        offsets = offsets_of(LENGTHS), offsets_of(key_lengths)
        places = [each.to("keel") for each in offsets]
        compare(
            lambda *qkv, at=places: varlen_attn(*qkv, *at, 131, 200, window_size=window),
            lambda *qkv, at=offsets: one_by_one(*qkv, *at, window),
            operands(sum(LENGTHS), sum(key_lengths), dtype),
        )


@pytest.mark.parametrize("operations", [0, 1])
def test_matrix_cores(operations):
    with tuned(attention_emulated_matrices=1, attention_matrix_operations=operations):
        test_varlen_attn(torch.float16, (70, 3))


@pytest.mark.parametrize("cap", [0, 0.7])
@pytest.mark.parametrize("dtype", [*PRODUCTS, pytest.param(torch.bfloat16, marks=pytest.mark.gpu)])
def test_shared_keys_a_cap_and_rows_outside_every_sequence(dtype, cap):
    offsets = offsets_of([70, 9], start=3), offsets_of([66, 40], start=5)
    places = [each.to("keel") for each in offsets]
    compare(
        lambda *qkv: flash_attn_varlen_func(*qkv, *places, causal=True, softcap=cap),
        lambda *qkv: one_by_one(*qkv, *offsets, (-1, 0), cap),
        operands(150, 180, dtype, heads=4, size=12),
    )


@pytest.mark.parametrize(("queries", "window"), [(1, (4, 0)), (9, (-1, 0)), (20, (3, 2))])
def test_a_window_over_a_batch(queries, window):
    def batched(*qkv):
        batches = (x.unflatten(0, (3, -1)) for x in qkv)
        return flash_attn_func(*batches, window_size=window).flatten(0, 1)

    offsets = offsets_of([queries] * 3), offsets_of([20] * 3)
    compare(batched, lambda *qkv: one_by_one(*qkv, *offsets, window), operands(3 * queries, 60))


def test_the_log_sum_exp():
    q, k, v = operands(12, 12)
    at = offsets_of([5, 7]).to("keel")
    _, got = varlen_attn(*on_keel((q, k, v)), at, at, 7, 7, return_aux=AuxRequest(lse=True))
    want = [scores_of(q[part], k[part]).logsumexp(-1) for part in (slice(5), slice(5, 12))]
    torch.testing.assert_close(got.cpu(), torch.cat(want, 1))


def test_nan_stays_in_its_sequence():
    tensors = operands(30, 30)
    for tensor in tensors:
        tensor.detach()[10:20] = torch.nan
    at = offsets_of([10, 10, 10]).to("keel")
    results = with_gradients(
        lambda *qkv: varlen_attn(*qkv, at, at, 10, 10), on_keel(tensors), torch.ones(30, 2, 16)
    )
    for result in results:
        assert result.isnan().any((1, 2)).tolist() == [False] * 10 + [True] * 10 + [False] * 10


@pytest.mark.parametrize("cap", [0, 2])
def test_the_backward_pass_drops_the_same_weights(cap):
    q, k, _ = operands(16, 16)
    v = torch.eye(16)[:, None].repeat(1, 2, 1).requires_grad_()
    offsets = offsets_of([6, 10])
    at = offsets.to("keel")

    def dropped(*qkv):
        torch.manual_seed(1)
        return flash_attn_varlen_func(*qkv, at, at, dropout_p=0.25, softcap=cap)

    kept = dropped(*on_keel((q, k, v))).cpu() != 0
    assert 0.6 < kept.sum() / (2 * (6 * 6 + 10 * 10)) < 0.9

    def reference(q, k, values):
        weights = one_by_one(q, k, v.detach().double(), offsets, offsets, cap=cap) * kept / 0.75
        return torch.einsum("qhk,khd->qhd", weights, values)

    compare(dropped, reference, [q, k, v])


@pytest.mark.parametrize("offsets", [[0, 9, 4, 12], [0, 4, 13], [-1, 4, 12]], ids=str)
def test_bad_offsets_raise(offsets):
    at = torch.tensor(offsets, dtype=torch.int32, device="keel")
    with pytest.raises(RuntimeError, match="offsets of packed sequences"):
        varlen_attn(*on_keel(operands(12, 12)), at, at, 12, 12).cpu()


def test_mismatched_arguments_raise():
    q, k, v = on_keel(operands(12, 12))
    at = offsets_of([5, 7]).to("keel")
    with pytest.raises(RuntimeError, match="3 integers as the keys' offsets"):
        varlen_attn(q, k, v, at, at[:2], 7, 7)
    with pytest.raises(RuntimeError, match="matching tensors"):
        varlen_attn(q, k, v[:5], at, at, 7, 7)
    with pytest.raises(RuntimeError, match="float32, float16 or bfloat16"):
        varlen_attn(q.double(), k.double(), v.double(), at, at, 7, 7)


@pytest.mark.parametrize(("queries", "keys"), [(0, 4), (4, 0)])
def test_no_rows(queries, keys):
    offsets = offsets_of([queries]), offsets_of([keys])
    q, k, v = on_keel(operands(queries, keys))
    result = varlen_attn(q, k, v, *on_keel(offsets), queries, keys)
    for tensor in (result, *torch.autograd.grad(result.sum(), (q, k, v))):
        assert not tensor.any()


@pytest.mark.skipif(torch.__version__ < "2.13", reason="varlen_attn has no cache before 2.13")
@torch.no_grad()
def test_a_paged_cache():
    q, k, v = operands(5, 32)
    table, used = torch.tensor([[3, 1], [0, 2]]), torch.tensor([11, 4], dtype=torch.int32)
    queries = offsets_of([2, 3])
    rows = torch.tensor([*range(24, 32), *range(8, 11), *range(4)])
    want = one_by_one(q, k[rows], v[rows], queries, offsets_of(used.tolist()), (-1, 0))
    *tensors, used, table = on_keel(
        (q, k.view(4, 8, 2, 16), v.view(4, 8, 2, 16), queries, used, table)
    )
    got = varlen_attn(*tensors, None, 3, 11, window_size=(-1, 0), seqused_k=used, block_table=table)
    torch.testing.assert_close(got.cpu(), want)


@pytest.mark.parametrize("compiled", [False, True])
def test_jagged_tensors_attend_causally_without_their_scores(compiled):
    offsets = offsets_of([300, 7, 20])
    at = offsets.long().to("keel")

    def jagged(*qkv):
        nested = (torch.nested.nested_tensor_from_jagged(x, at, None, 1, 7, 300) for x in qkv)
        result = F.scaled_dot_product_attention(
            *(x.transpose(1, 2) for x in nested), is_causal=True
        )
        return result.transpose(1, 2).values()

    torch.keel.reset_peak_memory_stats()
    before = torch.keel.memory_allocated()
    compare(
        torch.compile(jagged) if compiled else jagged,
        lambda *qkv: one_by_one(*qkv, offsets, offsets, (-1, 0)),
        operands(327, 327),
    )
    assert torch.keel.max_memory_allocated() - before < 2 * 300 * 300 * 4
