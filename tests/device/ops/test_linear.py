"""The linear layer that is one operator, beside PyTorch's composite."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from oracle import REALS, assert_matches, check, gapped
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode


def layer(shape=(2, 3, 8), dtype=torch.float32, device="cpu"):
    sizes = shape, (5, shape[-1]), (5,)
    return [torch.randn(size).to(device, dtype).requires_grad_() for size in sizes]


def composite(x, weight, bias):
    return torch.addmm(bias, x.flatten(0, -2), weight.t()).view(*x.shape[:-1], -1)


@pytest.mark.parametrize("dtype", REALS, ids=str)
def test_it_is_one_node_with_the_composites_bits(dtype):
    tensors = layer((3, 40, 72), dtype, "keel")
    got, want = F.linear(*tensors), composite(*tensors)
    assert [node.variable for node, _ in got.grad_fn.next_functions] == tensors
    upstream = torch.randn_like(got)
    results = [(y, *torch.autograd.grad(y, tensors, upstream)) for y in (got, want)]
    assert all(map(torch.equal, *results))


@pytest.mark.parametrize("shape", [(8,), (4, 8), (2, 1, 3, 8), (0, 8), (2, 0)])
def test_shapes_and_frozen_operands(shape):
    x, weight, bias = layer(shape)
    check(F.linear, x, weight)
    check(F.linear, x, weight.detach(), bias.detach())
    check(F.linear, x.detach(), weight.detach(), bias)
    check(F.linear, gapped(x), weight, bias)
    check(lambda *tensors: F.linear(*tensors).relu_().transpose(0, -1), x, weight, bias)


def test_a_frozen_weight_does_not_keep_the_input():
    x, weight, _ = layer((256, 256), device="keel")
    before = torch.keel.memory_allocated()
    result = F.linear(x * 2, weight.detach())
    assert torch.keel.memory_allocated() - before < x.nbytes and result.requires_grad


def test_higher_derivatives_and_transforms():
    def derivatives(x, weight, bias):
        loss = F.linear(x, weight, bias).square().sum()
        first = torch.autograd.grad(loss, (x, weight), create_graph=True)
        tangent = torch.func.jvp(lambda x: F.linear(x, weight), (x.detach(),), (x.detach(),))
        rows = torch.autograd.functional.jacobian(lambda x: F.linear(x, weight), x, vectorize=True)
        return first, tangent, rows, torch.vmap(lambda y: y + F.linear(x, weight))(bias)

    check(derivatives, *layer(), tolerance=(1e-4, 1e-4))


def test_a_change_in_place_is_noticed():
    x, weight, _ = layer(device="keel")
    hidden = x * 2
    result = F.linear(hidden, weight)
    hidden.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


@pytest.mark.parametrize("checkpoints", [False, True])
def test_a_mode_may_start_before_the_backward_pass(checkpoints):
    def counted(*tensors):
        run = partial(checkpoint, F.linear, use_reentrant=False) if checkpoints else F.linear
        y = run(*tensors)
        with FlopCounterMode(display=False) as counter:
            gradients = torch.autograd.grad(y, tensors, y.detach())
        return gradients, counter.get_total_flops()

    check(counted, *layer())


def test_inference_mode_and_bad_shapes():
    tensors = layer()
    with torch.inference_mode():
        moved = [tensor.to("keel") for tensor in tensors]
        assert_matches(F.linear(*moved), F.linear(*tensors))
        with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
            F.linear(moved[0], moved[1].t().contiguous())
