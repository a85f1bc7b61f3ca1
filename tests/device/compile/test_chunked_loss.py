"""A large linear layer and its cross entropy run in chunks, as close to float64 as eager is."""

import pytest
import torch
import torch.nn.functional as F
from oracle import assert_as_close_as_eager
from overrides import tuned
from torch_keel.compiler import chunked_loss

CLASSES, WIDTH = 203, 8


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunked_loss, "CHUNK_ELEMENTS", 16 * CLASSES)


def operands(length=32, frozen=False, classes=CLASSES):
    torch.manual_seed(0)
    labels = torch.randint(classes, (3, length))
    labels[0, :20] = -100
    x, weight, bias = (
        torch.randn(3, length, WIDTH),
        torch.randn(classes, WIDTH),
        torch.randn(classes),
    )
    return [x.requires_grad_(), *(one.requires_grad_(not frozen) for one in (weight, bias)), labels]


def outcome(function, tensors, device="keel", dtype=torch.float32, autocast=None):
    tensors = [
        one.detach()
        .to(device, dtype if one.is_floating_point() else None)
        .requires_grad_(one.requires_grad)
        for one in tensors
    ]
    with torch.autocast(device, autocast, enabled=autocast is not None):
        loss = function(*tensors)
    trained = [one for one in tensors if one.requires_grad]
    return [one.cpu() for one in (loss, *torch.autograd.grad(loss * 3, trained))]


def plain(x, weight, bias, labels):
    logits = F.linear(x, weight, bias)
    return F.cross_entropy(logits.view(-1, logits.size(-1)), labels.view(-1))


def shifted(x, weight, bias, labels):
    logits = F.linear(x, weight, bias).to(torch.promote_types(x.dtype, torch.float32))
    return F.cross_entropy(
        logits[..., :-1, :].flatten(0, 1), labels[:, 1:].flatten(), reduction="sum"
    )


def capped(x, weight, bias, labels):
    logits = 5 * torch.tanh(F.linear(x, weight, bias) / 4)
    return F.cross_entropy(logits[1:].flatten(0, 1), labels[1:].flatten(), ignore_index=7)


def with_strides(x, weight, bias, labels):
    return plain(x[:], weight, bias, labels) + x.as_strided((), ()) * 0


@pytest.mark.parametrize(
    "function, frozen, precision",
    [
        (plain, False, {}),
        (plain, True, {"dtype": torch.bfloat16}),
        (shifted, False, {"autocast": torch.bfloat16}),
        (capped, False, {}),
        (capped, False, {"autocast": torch.bfloat16}),
        (with_strides, False, {"autocast": torch.bfloat16}),
    ],
)
def test_the_loss_and_its_gradients(function, frozen, precision, caplog, routes):
    compiled = torch.compile(function, fullgraph=True)
    assert_as_close_as_eager(outcome, compiled, function, operands(frozen=frozen), **precision)
    assert "run in chunks" in caplog.text
    assert routes() == ["traced"]


@pytest.mark.parametrize("classes", [3, 64, 5_001, 40_000])
@pytest.mark.parametrize("function", [plain, capped])
def test_rows_of_any_length(function, classes, caplog, monkeypatch):
    monkeypatch.setattr(chunked_loss, "CHUNK_ELEMENTS", 16 * classes)
    assert_as_close_as_eager(outcome, torch.compile(function), function, operands(classes=classes))
    assert "run in chunks" in caplog.text


def test_a_chunk_beyond_one_kernels_reach():
    with tuned(launch_elements=2000):
        assert_as_close_as_eager(outcome, torch.compile(plain), plain, operands())


@pytest.mark.parametrize("value", [-torch.inf, torch.inf, torch.nan, 1e30])
def test_logits_that_are_out_of_the_ordinary(value):
    tensors = operands()
    tensors[2].data[:150] = value
    tensors[3][tensors[3] >= 0] = 170
    got, want = outcome(torch.compile(plain), tensors), outcome(plain, tensors, "cpu")
    torch.testing.assert_close(got, want, equal_nan=True)


def test_sizes_that_vary(caplog, routes):
    compiled = torch.compile(plain, dynamic=True)
    for length in (32, 21):
        assert_as_close_as_eager(outcome, compiled, plain, operands(length))
    assert "run in chunks" in caplog.text and routes() == ["traced"]


@pytest.mark.parametrize("trains", [True, False])
def test_the_logits_never_exist_whole(trains):
    tensors = [
        one.detach().to("keel").requires_grad_(trains and one.requires_grad) for one in operands()
    ]
    torch.keel.reset_peak_memory_stats()
    before, loss = torch.keel.memory_allocated(), torch.compile(plain)(*tensors)
    if trains:
        loss.backward()
    assert torch.keel.max_memory_allocated() - before < 3 * 32 * CLASSES * 4
    torch.testing.assert_close(loss, plain(*tensors))


def test_labels_that_are_all_ignored_or_out_of_range():
    tensors, compiled = operands(), torch.compile(plain)
    tensors[3].fill_(-100)
    torch.testing.assert_close(
        outcome(compiled, tensors), outcome(plain, tensors, "cpu"), equal_nan=True
    )
    tensors[3][2, 5] = CLASSES
    with pytest.raises(IndexError):
        outcome(compiled, tensors)


def used_again(x, weight, bias, labels):
    logits = F.linear(x, weight, bias).flatten(0, 1)
    return F.cross_entropy(logits, labels.flatten()) + logits.mean()


def fewer_classes(x, weight, bias, labels):
    labels = labels.flatten().clamp(0, 9)
    logits = F.linear(x, weight, bias)[..., 1:]
    return F.cross_entropy(logits.flatten(0, 1), labels)


def overwritten(x, weight, bias, labels):
    features = x.detach().clone()
    logits = F.linear(features, weight.detach(), bias)
    features.zero_()
    return F.cross_entropy(logits.flatten(0, 1), labels.flatten()) + x.sum() + weight.sum()


def smoothed(x, weight, bias, labels):
    return F.cross_entropy(F.linear(x, weight, bias)[1], labels[1], label_smoothing=0.1)


@pytest.mark.parametrize("function", [used_again, fewer_classes, overwritten, smoothed])
def test_other_heads_are_left_alone(function, caplog):
    got, want = (outcome(one, operands()) for one in (torch.compile(function), function))
    torch.testing.assert_close(got, want, rtol=0, atol=0)
    assert "run in chunks" not in caplog.text
