"""Gathers, scatters, masks and joins."""

import pytest
import torch
import torch.nn.functional as F
from oracle import INTEGERS, REALS, assert_matches, check, gapped
from overrides import tuned

MOVED = (torch.bool, torch.bfloat16, torch.float32, torch.int64, torch.float64, torch.complex128)


def numbered(*shape, dtype=torch.float32):
    """Small whole numbers, whose sums are exact in any order."""
    values = torch.randint(-3, 4, shape)
    if dtype.is_complex:
        return torch.complex(values.double(), values.double() + 5).to(dtype)
    return values > 0 if dtype == torch.bool else values.to(dtype)


def leaf(*shape):
    return torch.randn(shape, requires_grad=True)


def picks(size, *shape):
    return torch.randint(size, shape)


@pytest.mark.parametrize("dtype", MOVED, ids=str)
def test_every_dtype_is_moved(dtype):
    x = gapped(numbered(5, 4, 3, dtype=dtype))
    rows, each, mask = picks(5, 7), picks(4, 5, 6, 2), torch.rand(5, 4) > 0.5
    check(lambda x: (torch.cat([x, x[:, 1:]], 1), torch.stack([x, x], 2)), x)
    check(lambda x, i: (x[i], x.index_select(0, i), x.take(i - 9)), x, rows)
    check(lambda x, m: (x[m], x.masked_select(m[..., None]), x.flip(0, 2), x.tril(-1)), x, mask)
    check(lambda x, i: x.gather(1, i), x, each)
    check(lambda x, i, v: x.scatter_(1, i, v), x, each, numbered(5, 7, 3, dtype=dtype))
    check(lambda x, i, v: x.index_put_((i,), v), x, rows, numbered(7, 1, 3, dtype=dtype))
    check(lambda x, m: x.index_put_((m,), torch.ones((), dtype=dtype)), x, mask)


@pytest.mark.modes
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_cat_and_stack(dim):
    parts = [leaf(3, 4, 5), gapped(leaf(3, 4, 5)), leaf(5, 4, 3).detach().transpose(0, 2)]
    check(lambda *parts: (torch.cat(parts, dim), torch.stack(parts, dim)), *parts)


@pytest.mark.modes
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.complex128], ids=str)
def test_stack_of_views_of_one_tensor(dtype):
    def stack(x):
        order = [7, 2, 9, 2, 5, 1, 8, 3, 4]
        views = [lambda i: x[i], lambda i: x[i, 1, 2], lambda i: x.view(-1)[i : i + 16]]
        mixed = [x[i].t() if i % 2 else x[i] for i in order]
        stacks = [torch.stack([view(i) for i in order]) for view in views]
        return stacks, torch.stack([x[i].t() for i in order], 1), torch.stack(mixed)

    check(stack, numbered(10, 4, 4, dtype=dtype))


def test_cat_promotes_and_skips_empty_inputs():
    parts = [numbered(2, 3, dtype=torch.int8), torch.empty(0), torch.ones(0, 3), leaf(4, 3).half()]
    check(lambda *parts: torch.cat(parts), *(part.detach() for part in parts))
    check(lambda a, b: torch.stack([a, b]), torch.tensor(3), torch.tensor(0.5))
    check(lambda a, out: torch.cat([a, a], out=out), torch.randn(2, 3), gapped(torch.ones(4, 3)))


SUBSCRIPTS = {
    "rows": lambda i, j, m: (i,),
    "inner": lambda i, j, m: (slice(None), j),
    "pair": lambda i, j, m: (i, j),
    "apart": lambda i, j, m: (slice(None), i, slice(None), j),
    "four": lambda i, j, m: (i, j, j.int(), i - 4),
    "mask": lambda i, j, m: (slice(None), m),
    "mask_and_index": lambda i, j, m: (i[:, :1], m),
    "on_the_host": lambda i, j, m: (i.cpu()[:, :1], m.cpu()),
    "empty": lambda i, j, m: (j[:0],),
}


@pytest.mark.parametrize(
    "subscripts",
    [
        pytest.param(make, id=name, marks=[pytest.mark.modes] * (name in ("four", "mask")))
        for name, make in SUBSCRIPTS.items()
    ],
)
def test_subscripts(subscripts):
    def read_and_write(x, *indices):
        key = subscripts(*indices)
        picked = x[key]
        written = x.detach().clone()
        written[key] = torch.arange(picked.numel(), device=x.device).view_as(picked).float()
        return picked, written

    x = leaf(4, 5, 4, 6).detach().transpose(1, 3).requires_grad_()
    check(read_and_write, x, picks(4, 3, 2), picks(8, 2) - 4, torch.rand(6, 4) > 0.6)


def test_many_dimensions():
    x = torch.randn(3, 2, 3, 2, 3, 2).permute(5, 3, 1, 4, 2, 0).requires_grad_()
    check(lambda x, i: (x[:, :, :, i], x.flip(1, 4), (x > 0).nonzero()), x, picks(3, 5))


@pytest.mark.parametrize("offset", [0, 1, 2, 4])
@pytest.mark.parametrize("width", [6, 8])
def test_rows_at_any_alignment(offset, width):
    table = torch.randn(200)[offset:].as_strided((9, width), (12, 1))
    check(lambda x, i, v: (x[i], x.index_copy_(0, i, v)), table, picks(9, 5), torch.randn(5, width))


@pytest.mark.modes
@pytest.mark.parametrize("size", [50, 100_000], ids=["dense", "hashed"])
def test_last_write_wins(size):
    index = picks(50, 900) * (size // 50)
    check(lambda x, i, v: x.scatter_(0, i, v), torch.zeros(size), index, torch.randn(900))


@pytest.mark.parametrize("dtype", [*REALS, *INTEGERS, torch.bool], ids=str)
def test_duplicates_accumulate(dtype):
    def accumulate(x, i, v):
        return x.index_put_((i,), v, accumulate=True)

    x, values = gapped(numbered(6, 3, dtype=dtype)), numbered(90, 3, dtype=dtype)
    check(accumulate, x, picks(12, 90) - 6, values)


@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize("reduce", ["sum", "prod", "mean", "amax", "amin"])
def test_scatter_reduce(reduce, include_self):
    def run(x, i, v):
        return x.scatter_reduce(1, i, v, reduce, include_self=include_self)

    check(run, leaf(4, 5, 3), picks(5, 4, 7, 3), leaf(4, 7, 3))
    check(run, numbered(4, 5).long(), picks(5, 3, 7), numbered(4, 9).long())
    check(run, torch.ones(1, 2), torch.tensor([[0, 0, 1]]), torch.tensor([[torch.nan, 2, 3]]))
    if reduce != "sum":
        arguments = leaf(3, 5), 1, picks(5, 9), leaf(3, 9), reduce
        check(torch.index_reduce, *arguments, include_self=include_self)


@pytest.mark.modes
def test_runs_that_span_several_levels_of_chunks():
    index = torch.cat([torch.full((7000,), 3), picks(9, 3000)])[torch.randperm(10_000)]
    check(torch.index_add, numbered(9, 2), 0, index, numbered(10_000, 2), alpha=2)


@pytest.mark.modes
@pytest.mark.parametrize("features", [3, 32])
def test_runs_that_cross_the_windows_of_threads(features):
    index = torch.cat([torch.full((300,), 3), picks(90, 203)])[torch.randperm(503)]
    with tuned(scatter_window=7):
        check(torch.index_add, numbered(90, features), 0, index, numbered(503, features))


@pytest.mark.parametrize("dim", [0, 1, 2])
@pytest.mark.parametrize("shape", [(3, 1, 4), (3, 333, 2)], ids=str)
def test_scatter_add_in_batches(shape, dim):
    index = picks(20, *shape) // 19
    check(torch.scatter_add, numbered(3, 333, 4), dim, index, numbered(*shape))


def test_scalars_and_slices():
    x, index = leaf(4, 5), torch.tensor([3, 0, 3])
    check(lambda x, i: x.index_fill(1, i - 1, 2.5), x, index)
    check(lambda x, i, v: x.index_fill(0, i, v), x, index[:2], leaf())
    check(lambda x, i: (x.scatter(1, i, 7), x.scatter(1, i, 2, reduce="add")), x.data, index[None])
    check(lambda x, i, v: x.put(i, v, accumulate=True), x.detach().t(), index - 1, leaf(3))
    check(lambda x, i: (x.gather(0, i), x.index_select(0, i), x.take(i)), leaf(), torch.tensor(0))
    check(lambda x, m, v: x.masked_scatter(m, v), x, torch.rand(5) > 0.5, leaf(30))


@pytest.mark.parametrize("by_frequency", [False, True])
@pytest.mark.parametrize("features", [5, pytest.param(131, marks=pytest.mark.modes)])
def test_embedding(features, by_frequency):
    tokens = (20 * torch.rand(2, 200) ** 4).long()
    options = {"padding_idx": 2, "scale_grad_by_freq": by_frequency}
    check(F.embedding, tokens, leaf(21, features), tolerance=(1e-4, 1e-4), **options)


def test_embedding_gradient_accumulates_in_fp32():
    table = torch.zeros(2, 3, dtype=torch.bfloat16, device="keel", requires_grad=True)
    F.embedding(torch.zeros(1024, dtype=torch.int32, device="keel"), table).sum().backward()
    assert table.grad.tolist() == [[1024] * 3, [0] * 3]


def test_embedding_renorm():
    check(F.embedding, picks(6, 2, 4), torch.randn(6, 5), max_norm=2.0)


@pytest.mark.parametrize("last_offset", [False, True])
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_embedding_bag(mode, last_offset):
    offsets = torch.tensor([0, 3, 3, 10, 20][: 4 + last_offset])
    options = {"mode": mode, "include_last_offset": last_offset, "padding_idx": 1}
    weights = leaf(20) if mode == "sum" else None
    check(F.embedding_bag, picks(7, 20), leaf(7, 5), offsets, per_sample_weights=weights, **options)


@pytest.mark.modes
@pytest.mark.parametrize("shape", [(), (0, 3), (7,), (3, 50, 41)], ids=str)
def test_nonzero(shape):
    x = torch.tensor([0.0, -0.0, 1e-42, torch.nan, 2.0])[picks(5, *shape)]
    check(torch.nonzero, gapped(x))
    check(lambda x: x.nonzero_static(size=5, fill_value=-2), x)


def test_rearranging():
    x = leaf(2, 5, 7)
    for diagonal in (-9, -2, 0, 3, 2**40):
        check(lambda x, k: (x.tril(k), x.triu(k), x.mT.clone().triu_(k)), x, diagonal)
    check(lambda x: (x.roll((1, -9), (1, 2)), x.roll(4), x.mT.flip(0, 1)), x)
    check(lambda x: (x.unfold(1, 3, 1), x.unfold(2, 2, 3)), x)
    check(lambda x, n: x.repeat_interleave(n, dim=1), x, torch.tensor([2, 0, 1, 3, 0]))


@pytest.mark.parametrize("make", [torch.tril_indices, torch.triu_indices])
def test_triangle_indices(make):
    for arguments in [(4, 6, 0), (6, 4, -2), (3, 3, 7), (3, 3, -7), (0, 2, 0)]:
        assert_matches(make(*arguments, device="keel"), make(*arguments))


@pytest.mark.parametrize("initial", [None, 2.0])
@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min", "prod"])
def test_segment_reduce(reduce, initial):
    data, lengths = numbered(2, 6, 3).requires_grad_(), torch.tensor([[2, 0, 4], [1, 5, 0]])
    check(torch.segment_reduce, data, reduce, lengths=lengths, axis=1, initial=initial)


BAD_INDEX = {
    "index": lambda x, i: x[i],
    "index_select": lambda x, i: x.index_select(0, i),
    "embedding": lambda x, i: F.embedding(i, x),
    "embedding_bag": lambda x, i: F.embedding_bag(i[None], x),
    "gather": lambda x, i: x.gather(0, i[:, None]),
    "index_put_": lambda x, i: x.index_put_((i,), x.new_ones(2, 3)),
    "index_fill": lambda x, i: x.index_fill_(0, i, 1),
    "index_add": lambda x, i: x.index_add_(0, i, x.new_ones(2, 3)),
    "scatter": lambda x, i: x.scatter_(0, i[:, None], 1),
}


@pytest.mark.parametrize("bad", [4, -5, 2**32])
@pytest.mark.parametrize("name", BAD_INDEX)
def test_index_out_of_range_raises_and_touches_nothing_else(name, bad):
    memory = torch.zeros(12, 3, device="keel")
    with pytest.raises(IndexError, match=name):
        BAD_INDEX[name](memory[4:8], torch.tensor([bad, bad], device="keel")).cpu()
    assert not memory[:4].cpu().any() and not memory[8:].cpu().any()


@pytest.mark.parametrize(
    ("error", "message", "action"),
    [
        (IndexError, "shape of the mask", lambda x, i: x[i > 0]),
        (IndexError, "could not be broadcast", lambda x, i: x[i, i[:2]]),
        (IndexError, "must be long", lambda x, i: x[i.float()]),
        (IndexError, "size 0", lambda x, i: x[:0][i]),
        (RuntimeError, "cannot be broadcast", lambda x, i: x.index_put_((i,), x.clone())),
        (RuntimeError, "dtypes match", lambda x, i: x.index_put_((i,), i)),
        (RuntimeError, "same device", lambda x, i: x.index_select(0, i.cpu())),
        (RuntimeError, "same device", lambda x, i: x.cpu()[i]),
        (RuntimeError, "same device", lambda x, i: torch.cat([x, x.cpu()])),
        (RuntimeError, "equal size", lambda x, i: torch.stack([x, x[1:]])),
        (RuntimeError, "Number of elements", lambda x, i: x.masked_scatter(x == 0, x[0])),
        (RuntimeError, "negative", lambda x, i: torch.repeat_interleave(i - 1)),
        (RuntimeError, "as promised", lambda x, i: torch._assert_async(i[0], "as promised")),
    ],
)
def test_bad_arguments(error, message, action):
    with pytest.raises(error, match=message):
        action(torch.zeros(4, 3, device="keel"), torch.arange(3, device="keel"))


@pytest.mark.gpu
def test_skewed_embedding_gradient_is_exact_and_repeatable():
    tokens = torch.multinomial(1 / torch.arange(1.0, 32_001), 32_768, replacement=True)
    backward = torch.ops.aten.embedding_dense_backward
    check(backward, numbered(32_768, 288), tokens, 32_000, -1, False)
    arguments = torch.randn(32_768, 288, device="keel"), tokens.to("keel"), 32_000, -1, False
    assert torch.equal(backward(*arguments).cpu(), backward(*arguments).cpu())


@pytest.mark.gpu
def test_past_two_to_the_31_elements():
    columns = 2**16 + 1
    x = torch.zeros(2**15 + 8, columns, dtype=torch.uint8, device="keel")
    places = torch.tensor([5, 2**31 - 1, 2**31 + 7, x.numel() - 1])
    values = torch.tensor([1, 2, 3, 4], dtype=torch.uint8)
    rows, within = (places // columns).to("keel"), (places % columns).to("keel")
    x[rows, within] = values.to("keel")
    x.view(-1).index_add_(0, places.to("keel"), values.to("keel"))
    assert_matches(x.view(-1).nonzero()[:, 0], places)
    assert_matches(x.take(places.to("keel")), 2 * values)
    assert_matches(x.index_select(0, rows).gather(1, within[:, None])[:, 0], 2 * values)
    assert_matches(x.flip(0)[-1 - rows, within], 2 * values)
