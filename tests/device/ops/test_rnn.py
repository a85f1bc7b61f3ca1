"""Recurrent layers and cells."""

import copy

import pytest
import torch
from oracle import check, gapped
from torch import nn
from torch.func import functional_call
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

LAYERS = [nn.RNN, nn.LSTM, nn.GRU]
CELLS = [nn.RNNCell, nn.LSTMCell, nn.GRUCell]


def check_module(module, *inputs, around=lambda call, *args: call(*args), **options):
    """Compare outputs, and the gradients of inputs and parameters."""

    def run(parameters, *args):
        own = copy.deepcopy(module)
        return around(lambda *x: functional_call(own, parameters, x), *args)

    check(
        run,
        {k: v.detach().requires_grad_() for k, v in module.named_parameters()},
        *inputs,
        **options,
    )


def state_for(kind, *shape, dtype=torch.float32):
    hidden, cell = (torch.randn(shape, dtype=dtype, requires_grad=True) for _ in range(2))
    return (hidden, cell) if kind in (nn.LSTM, nn.LSTMCell) else hidden


@pytest.mark.modes
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("kind", CELLS)
def test_cells(kind, bias):
    inputs = gapped(torch.randn(30, 4, requires_grad=True))
    check_module(kind(4, 7, bias=bias), inputs, state_for(kind, 30, 7))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("kind", CELLS[1:])
def test_cells_in_halves(kind, dtype):
    inputs = torch.randn(3, 4, dtype=dtype, requires_grad=True)
    # The CPU rounds after each of a dozen operators, where Keel rounds once.
    tolerance = (4 * torch.finfo(dtype).eps,) * 2
    check_module(
        kind(4, 7, dtype=dtype), inputs, state_for(kind, 3, 7, dtype=dtype), tolerance=tolerance
    )


@pytest.mark.fallback
@pytest.mark.filterwarnings("ignore:.*CPU")
@pytest.mark.parametrize("kind", CELLS[1:])
def test_cells_in_float64(kind):
    inputs = torch.randn(3, 4, dtype=torch.float64, requires_grad=True)
    state = state_for(kind, 3, 7, dtype=torch.float64)
    check_module(kind(4, 7, dtype=torch.float64), inputs, state, tolerance=(1e-12, 1e-12))


@pytest.mark.parametrize("used", [0, 1])
def test_a_gradient_through_one_lstm_output(used):
    inputs = torch.randn(3, 4, requires_grad=True)
    check_module(nn.LSTMCell(4, 5), inputs, around=lambda call, x: call(x)[used])


@pytest.mark.parametrize("kind", CELLS[1:])
def test_extreme_gates_and_empty_batches(kind):
    check_module(kind(4, 5), 1e4 * torch.randn(3, 4).sign())
    check_module(kind(4, 5), torch.randn(0, 4))


@pytest.mark.parametrize("kind", LAYERS)
def test_stacked_bidirectional_layers(kind):
    layer = kind(4, 6, num_layers=2, batch_first=True, bidirectional=True)
    check_module(layer, torch.randn(3, 5, 4, requires_grad=True), state_for(kind, 4, 3, 6))


@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_unbatched_lstm_with_projections():
    check_module(nn.LSTM(4, 6, proj_size=3), torch.randn(5, 4, requires_grad=True))


@pytest.mark.parametrize("kind", LAYERS)
def test_packed_sequences(kind):
    def packed(call, inputs):
        outputs, state = call(pack_padded_sequence(inputs, [2, 5, 3], enforce_sorted=False))
        return pad_packed_sequence(outputs)[0], state

    inputs = torch.randn(5, 3, 4, requires_grad=True)
    check_module(kind(4, 6, bidirectional=True), inputs, around=packed)


def test_mismatched_gates_raise():
    gates, cell = torch.zeros(3, 8).to("keel"), torch.zeros(3, 2).to("keel")
    with pytest.raises(RuntimeError, match="hidden_gates"):
        torch.ops.aten._thnn_fused_lstm_cell(gates, gates[:2], cell)
    with pytest.raises(RuntimeError, match="multiple of 3"):
        torch.ops.aten._thnn_fused_gru_cell(gates, gates, cell)
