"""Recurrent layers and cells."""

import copy

import pytest
import torch
from oracle import check, gapped
from overrides import tuned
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


def packed_by(lengths):
    def packed(call, inputs, *state):
        outputs, last = call(pack_padded_sequence(inputs, lengths), *state)
        return outputs.data, last

    return packed


FORMS = {
    "given": {"rnn_form": 0},
    "given in splits": {"rnn_form": 0, "rnn_splits": 5},
    "tiled": {"rnn_form": 1, "rnn_threads": 64, "rnn_samples": 4, "rnn_quads": 2},
    "resident": {"rnn_form": 2, "rnn_threads": 64},
}


@pytest.mark.modes
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", LAYERS)
def test_each_form_of_a_step(kind, form):
    """Samples end, and in the second direction start, at different steps."""
    inputs = torch.randn(7, 6, 3, requires_grad=True)
    layer, state = kind(3, 21, bidirectional=True), state_for(kind, 2, 6, 21)
    with tuned(**FORMS[form]):
        check_module(layer, inputs, state, around=packed_by([7, 7, 5, 2, 2, 1]))


@pytest.mark.parametrize(("batch", "band"), [(1, 1), (19, 8)])
def test_tiled_steps_with_other_bands(batch, band):
    with tuned(rnn_form=1, rnn_threads=128, rnn_band=band, rnn_samples=2 * band, rnn_quads=2):
        check_module(nn.GRU(3, 70, bias=False), torch.randn(3, batch, 3, requires_grad=True))


def test_a_long_sequence_takes_few_dispatches():
    layer, inputs = nn.LSTM(2, 5, bidirectional=True), torch.randn(300, 2, 2, requires_grad=True)
    before = torch.keel.stats()["dispatches"]
    check_module(layer, inputs)
    assert torch.keel.stats()["dispatches"] - before < 100


def test_relu_layers_and_inference_mode():
    layer, inputs = nn.RNN(4, 6, 2, nonlinearity="relu"), torch.randn(5, 3, 4)
    check_module(layer, inputs.clone().requires_grad_())
    check_module(layer, inputs, around=torch.inference_mode()(lambda call, x: call(x)))


@pytest.mark.parametrize("used", [0, 1])
def test_a_gradient_through_one_last_state(used):
    inputs = torch.randn(5, 3, 4, requires_grad=True)
    check_module(nn.LSTM(4, 6), inputs, around=lambda call, x: call(x)[1][used])


@pytest.mark.parametrize("kind", LAYERS)
def test_layers_twice_differentiated(kind):
    def penalty(call, inputs):
        output = call(call(inputs)[0])[0]  # the second input depends on the weights
        return torch.autograd.grad(output.square().sum(), inputs, create_graph=True)

    check_module(kind(3, 3), torch.randn(4, 2, 3, requires_grad=True), around=penalty)


def test_outputs_may_change_and_the_backward_pass_may_repeat():
    def changed(call, inputs):
        output = call(inputs)[0].mul_(2)
        return output, torch.autograd.grad(output.sum(), inputs, retain_graph=True)

    check_module(nn.GRU(4, 6), torch.randn(5, 3, 4, requires_grad=True), around=changed)


def test_dropout_is_between_layers_and_only_in_training():
    layer, inputs = nn.GRU(4, 6, 2, dropout=1.0), torch.randn(5, 3, 4)
    check_module(layer, inputs)
    check_module(layer.eval(), inputs)


def test_layers_under_autocast():
    layer, inputs = nn.LSTM(4, 6), torch.randn(5, 3, 4)
    layer(inputs)[0].sum().backward()
    moved = copy.deepcopy(layer).to("keel")
    moved.zero_grad()
    with torch.autocast("keel", torch.bfloat16):
        output = moved(inputs.to("keel"))[0]
    output.sum().backward()
    assert output.dtype == torch.bfloat16
    torch.testing.assert_close(
        moved.weight_hh_l0.grad.cpu(), layer.weight_hh_l0.grad, rtol=1.6e-2, atol=1e-2
    )


def test_layers_of_the_wrong_shape_raise():
    layer = nn.GRU(4, 6).to("keel")
    layer.weight_hh_l0.data = torch.zeros(18, 5, device="keel")
    with pytest.raises(RuntimeError, match="shapes"):
        layer(torch.zeros(5, 3, 4, device="keel"))


def test_mismatched_gates_raise():
    gates, cell = torch.zeros(3, 8).to("keel"), torch.zeros(3, 2).to("keel")
    with pytest.raises(RuntimeError, match="hidden_gates"):
        torch.ops.aten._thnn_fused_lstm_cell(gates, gates[:2], cell)
    with pytest.raises(RuntimeError, match="multiple of 3"):
        torch.ops.aten._thnn_fused_gru_cell(gates, gates, cell)


@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNN"])
def test_forward_mode_gradients(kind):
    layer = getattr(torch.nn, kind)(3, 4, 2, bidirectional=True)

    def tangent(sequence, direction):
        with torch.autograd.forward_ad.dual_level(), torch.backends.mkldnn.flags(enabled=False):
            dual = torch.autograd.forward_ad.make_dual(sequence, direction)
            return tuple(torch.autograd.forward_ad.unpack_dual(layer.to(dual.device)(dual)[0]))

    check(tangent, torch.randn(4, 2, 3), torch.randn(4, 2, 3))
