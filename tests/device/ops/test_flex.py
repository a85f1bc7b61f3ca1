"""flex_attention against the same attention written out on the CPU."""

import pytest
import torch
from oracle import assert_matches, check
from torch.nn.attention.flex_attention import AuxRequest, create_block_mask, flex_attention

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without")


@pytest.fixture(autouse=True)
def forget_compiled_functions():
    torch._dynamo.reset()


def written_out(query, key, value, modify, visible):
    key, value = (x.repeat_interleave(query.size(1) // x.size(1), 1) for x in (key, value))
    scores = query.float() @ key.float().mT / query.size(-1) ** 0.5
    place = torch.meshgrid(*map(torch.arange, scores.shape), indexing="ij")
    shown = visible(*place)
    scores = modify(scores, *place).masked_fill(~shown, -torch.inf)
    scores = scores.where(shown.any(-1, keepdim=True), 0)
    output = (scores.softmax(-1) * shown) @ value.float()
    return output.to(query.dtype), scores.logsumexp(-1) * shown.any(-1)


def attend(query, key, value, modify, visible, block=128):
    if query.is_cpu:
        return written_out(query, key, value, modify, visible)
    blocks = create_block_mask(visible, *query.shape[:3], key.size(2), "keel", block)
    output, extras = flex_attention(
        query, key, value, modify, blocks, enable_gqa=True, return_aux=AuxRequest(lse=True)
    )
    return output, extras.lse.nan_to_num(torch.nan, torch.inf, 0)


def operands(*shapes, dtype=torch.float32):
    return [torch.randn(shape).to(dtype).requires_grad_() for shape in shapes]


@pytest.mark.modes
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float16, 1e-2)])
def test_tables_and_hidden_blocks_and_rows(dtype, tolerance):
    def documents(query, key, value, slopes, numbers):
        def tilted(score, batch, head, row, column):
            return score + slopes[-1][head] * (column - row)

        def same(batch, head, row, column):
            return (numbers[batch, row] == numbers[batch, column]) & (row != 7)

        return attend(query, key, value, tilted, same)

    numbers = torch.tensor([[0] * 130 + [1] * 130 + [0] * 40, [0] * 300])
    inputs = operands((2, 2, 300, 16), (1, 1, 300, 16), (1, 1, 300, 16), dtype=dtype)
    check(documents, *inputs, torch.rand(3, 2) / 50, numbers, tolerance=(tolerance, tolerance))


@pytest.mark.parametrize("block", [128, 24])
def test_a_function_that_bends_the_score(block):
    def capped(score, batch, head, row, column):
        return 2 * torch.tanh(score / 2)

    def near(batch, head, row, column):
        return (row + 100 - column).abs() < 40

    inputs = operands((1, 2, 70, 16), (1, 2, 270, 16), (1, 2, 270, 8))
    check(lambda *x: attend(*x, capped, near, block), *inputs, tolerance=(1e-4, 1e-4))


def test_a_learnt_bias_gets_its_gradient():
    def biased(query, key, value, bias):
        return attend(
            query, key, value, lambda s, b, h, i, j: s + bias[i, j], lambda b, h, i, j: i >= j
        )

    check(biased, *operands(*[(1, 2, 9, 16)] * 3, (9, 9)), tolerance=(1e-4, 1e-4))


def test_compiled_it_holds_no_scores_and_follows_what_it_captured():
    def cutting(width, factor):
        return lambda s, b, h, i, j: torch.where((i - j).abs() <= width, s * factor, -torch.inf)

    x = torch.randn(1, 1, 1024, 16)
    query, width = x.to("keel").requires_grad_(), torch.tensor(0, device="keel")
    blocks = create_block_mask(lambda b, h, i, j: (i - j).abs() < 64, 1, 1, 1024, 1024, "keel")
    compiled = torch.compile(flex_attention)
    for reach, factor in ((3, 2), (20, 3), (9, 4)):
        width.fill_(reach)
        torch.keel.reset_peak_memory_stats()
        before = torch.keel.memory_allocated()

        output = compiled(query, query, query, cutting(width, factor), blocks)
        output.sum().backward()
        assert torch.keel.max_memory_allocated() - before < 1024 * 1024
        want, _ = written_out(x, x, x, cutting(reach, factor), lambda batch, *_: batch == 0)
        assert_matches(output, want, (1e-4, 1e-4))


def test_an_index_outside_a_table_raises():
    query, table = torch.ones(1, 1, 9, 16, device="keel"), torch.ones(8, device="keel")
    with pytest.raises(IndexError, match="flex_attention: index 8"):
        flex_attention(query, query, query, lambda s, b, h, i, j: s + table[j]).cpu()
