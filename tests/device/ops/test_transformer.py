"""nn.MultiheadAttention and nn.Transformer, whose inference goes through operators of its own."""

import copy

import pytest
import torch
from oracle import assert_matches
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map_only

pytestmark = pytest.mark.filterwarnings("ignore:.*nested tensor", "ignore:enable_nested_tensor")

PADDING = torch.arange(5) >= torch.tensor([[4], [2], [3]])
FUTURE = torch.ones(5, 5, dtype=torch.bool).triu(1)
MASKS = [(None, None), (FUTURE, None), (None, PADDING), (FUTURE, PADDING)]


def compare(module, training, call, *inputs):
    def run(device):
        own = copy.deepcopy(module).to(device).train(training)
        with torch.set_grad_enabled(training):
            result = call(own, *tree_map_only(torch.Tensor, lambda t: t.to(device), inputs))
        if not training:
            return result
        output = tree_leaves(result)[0]
        upstream = torch.linspace(-1, 1, output.numel()).view_as(output).to(device)
        return result, torch.autograd.grad(output, list(own.parameters()), upstream)

    assert_matches(run("keel"), run("cpu"))


@pytest.mark.parametrize("masks", MASKS)
@pytest.mark.parametrize(("weights", "average"), [(False, True), (True, True), (True, False)])
@pytest.mark.parametrize("training", [True, False])
def test_self_attention(training, weights, average, masks):
    def call(module, x, mask, padding):
        return module(x, x, x, padding, weights, mask, average)

    module = nn.MultiheadAttention(32, 2, batch_first=True)
    compare(module, training, call, torch.randn(3, 5, 32), *masks)


@pytest.mark.parametrize("masks", MASKS)
@pytest.mark.parametrize(("norm_first", "activation"), [(False, "relu"), (True, "gelu")])
@pytest.mark.parametrize("training", [True, False])
def test_encoder(training, norm_first, activation, masks):
    layer = nn.TransformerEncoderLayer(
        32, 2, 16, 0.0, activation, batch_first=True, norm_first=norm_first
    )
    module = nn.TransformerEncoder(layer, 2)
    compare(module, training, nn.Module.__call__, torch.randn(3, 5, 32), *masks)


@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize("training", [True, False])
def test_transformer(training, batch_first):
    def call(module, source, target, mask, padding):
        if not batch_first:
            source, target = source.transpose(0, 1), target.transpose(0, 1)
        paddings = {"src_key_padding_mask": padding, "memory_key_padding_mask": padding}
        return module(source, target, tgt_mask=mask, **paddings)

    module = nn.Transformer(32, 2, 1, 1, 16, 0.0, batch_first=batch_first)
    inputs = torch.randn(3, 5, 32), torch.randn(3, 4, 32), FUTURE[:4, :4], PADDING
    compare(module, training, call, *inputs)
