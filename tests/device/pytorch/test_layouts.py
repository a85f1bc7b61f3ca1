"""Sparse, nested and quantized tensors, and DLPack."""

import io

import pytest
import torch
import torch.nn.functional as F
from oracle import assert_matches, check
from torch import nn

LAYOUTS = [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc]

pytestmark = pytest.mark.filterwarnings("ignore:.*(beta state|prototype stage|invariant checks)")


def mostly_zero(*shape):
    return torch.randn(shape) * (torch.rand(shape) < 0.3)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_sparse_tensors_move_convert_and_are_saved(layout):
    dense = mostly_zero(6, 5)
    want = dense.to_sparse(layout=layout)
    made = dense.to("keel").to_sparse(layout=layout)
    torch.save(want.to("keel"), file := io.BytesIO())
    for sparse in (made, made.clone(), want.to("keel"), torch.load(io.BytesIO(file.getvalue()))):
        assert sparse.is_keel
        torch.testing.assert_close(sparse.cpu(), want, rtol=0, atol=0)
        for other in LAYOUTS:
            assert_matches(sparse.to_sparse(layout=other).to_dense(), dense)
    assert f"nnz={want._nnz()}" in repr(made)


@pytest.mark.parametrize("count", [0, 30])
def test_coalescing_and_arithmetic(count):
    def arithmetic(indices, values, dense):
        sparse = torch.sparse_coo_tensor(indices, values, (4, 3, 2))
        merged = sparse.coalesce()
        results = sparse + merged, sparse - sparse / 4, sparse * dense, merged.sin(), 2 * sparse
        masked = dense.sparse_mask(merged).values()
        return merged.indices(), masked, dense + sparse, [each.to_dense() for each in results]

    check(arithmetic, torch.randint(3, (2, count)), torch.randn(count, 2), torch.randn(4, 3, 2))


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_products_with_dense_matrices(layout):
    def products(pattern, dense):
        sparse = pattern.to_sparse(layout=layout)
        return sparse @ dense, dense.T @ sparse, torch.addmm(dense, sparse, dense, beta=2, alpha=3)

    check(products, mostly_zero(7, 7), torch.randn(7, 4, requires_grad=True))


@pytest.mark.parametrize(
    "make",
    [torch.optim.SparseAdam, torch.optim.Adagrad, lambda p, lr: torch.optim.SGD(p, lr, 0.9)],
)
def test_sparse_embedding_gradients(make):
    def train(start, tokens):
        table = nn.Embedding.from_pretrained(start.clone(), False, padding_idx=1, sparse=True)
        optimizer = make(table.parameters(), lr=0.1)
        for step in range(3):
            optimizer.zero_grad()
            table(tokens + step).square().sum().backward()
            optimizer.step()
        return table.weight.detach()

    check(train, torch.randn(9, 4), torch.tensor([[3, 3], [0, 6]]))


@pytest.mark.fallback
@pytest.mark.filterwarnings("ignore:keel")
def test_other_sparse_operators_fall_back_and_are_counted():
    def others(pattern):
        sparse = pattern.to_sparse()
        results = torch.sparse.softmax(sparse, 1), sparse @ sparse, sparse.clone().mul_(sparse)
        return [each.to_dense() for each in results]

    before = torch.keel.stats()["cpu_fallbacks"]
    check(others, mostly_zero(5, 5))
    assert torch.keel.stats()["cpu_fallbacks"] == before + 3


@pytest.mark.parametrize("layout", [torch.strided, torch.jagged], ids=str)
def test_a_layer_on_nested_tensors(layout):
    def layer(first, second, weight):
        nested = torch.nested.as_nested_tensor([first, second], layout=layout)
        hidden = F.layer_norm(F.gelu(F.linear(nested, weight)), (6,), *weight.T[:2].clone()) * 2
        return torch.nested.to_padded_tensor(hidden, -1.0)

    check(layer, *(torch.randn(rows, 4, requires_grad=True) for rows in (2, 5, 6)))


def test_attention_over_sequences_of_several_lengths():
    def attend(first, second):
        nested = torch.nested.as_nested_tensor([first, second], layout=torch.jagged).transpose(1, 2)
        return F.scaled_dot_product_attention(nested, nested, nested).transpose(1, 2).values()

    check(attend, *(torch.randn(rows, 2, 8, requires_grad=True) for rows in (3, 5)))


def test_quantized_tensors_are_refused():
    quantized = torch.quantize_per_tensor(torch.rand(3), 0.1, 0, torch.quint8)
    with pytest.raises(NotImplementedError, match="quantized tensors"):
        quantized.to("keel")


def test_dlpack_shares_memory():
    original = torch.arange(6.0, device="keel")
    shared = torch.from_dlpack(original[1::2])
    shared.add_(10)
    assert original.tolist() == [0, 11, 2, 13, 4, 15]
    del original
    assert_matches(shared, torch.tensor([11.0, 13, 15]))
