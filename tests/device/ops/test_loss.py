"""The losses of torch.nn."""

import pytest
import torch
import torch.nn.functional as F
from oracle import assert_matches, check, gapped

REDUCTIONS = pytest.mark.parametrize("reduction", ["none", "mean", "sum"])


def leaf(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


@REDUCTIONS
@pytest.mark.parametrize("loss", [F.nll_loss, F.cross_entropy])
@pytest.mark.parametrize(
    "shape",
    [pytest.param((9, 6), marks=pytest.mark.modes), (6,), (3, 6, 4, 5), (2, 6, 7), (0, 6)],
)
def test_class_losses(loss, shape, reduction):
    target = torch.randint(6, shape[:1] + shape[2:] if len(shape) > 1 else ())
    check(loss, leaf(*shape), target, reduction=reduction)
    check(loss, leaf(*shape), target, torch.rand(6), ignore_index=2, reduction=reduction)


def test_many_samples():
    check(F.cross_entropy, leaf(5001, 4), torch.randint(4, (5001,)))


def test_strided_scores_targets_and_weights():
    target = gapped(torch.randint(6, (9,)))
    check(F.nll_loss, gapped(leaf(9, 6)), target, gapped(torch.rand(6)), reduction="none")
    check(F.cross_entropy, torch.randn(6, 9).t().requires_grad_(), target)
    check(F.nll_loss, leaf(9, 6), target.byte())


@REDUCTIONS
def test_ignored_samples_do_not_leak_their_scores(reduction):
    scores = torch.tensor([[float("nan"), -float("inf")], [1, 2]], requires_grad=True)
    check(F.nll_loss, scores, torch.tensor([-100, 1]), reduction=reduction)
    check(F.cross_entropy, leaf(2, 3), torch.tensor([-100, -100]), reduction=reduction)


@pytest.mark.parametrize("bad", [6, -1, 1 << 32])
def test_a_class_out_of_range_raises(bad):
    scores = torch.randn(3, 6, device="keel")
    with pytest.raises(IndexError, match="nll_loss"):
        F.cross_entropy(scores, torch.tensor([0, bad, 1], device="keel")).item()
    assert F.cross_entropy(scores, torch.tensor([0, 5, 1], device="keel")).item() > 0


def test_cross_entropy_options():
    target = torch.randint(6, (9,))
    check(F.cross_entropy, leaf(9, 6), target, label_smoothing=0.2)
    check(F.cross_entropy, leaf(9, 6), torch.rand(9, 6).requires_grad_())
    check(F.cross_entropy, leaf(9, 6, dtype=torch.bfloat16), target)


def test_cross_entropy_twice_differentiated():
    def gradient(x, target):
        return torch.autograd.grad(F.cross_entropy(x, target) ** 2, x, create_graph=True)

    check(gradient, leaf(9, 6), torch.randint(6, (9,)))


def test_logits_may_change_before_the_backward_pass():
    def loss(x, target):
        logits = x + 1
        result = F.cross_entropy(logits, target)
        logits.detach().zero_()
        return result

    check(loss, leaf(9, 6), torch.randint(6, (9,)))


def test_cross_entropy_under_transforms():
    def transformed(x, target):
        def loss(logits):
            return F.cross_entropy(logits, target, reduction="none")

        with torch.inference_mode():
            plain = loss(x)
        batched = torch.autograd.functional.jacobian(loss, x, vectorize=True)
        return plain, batched, torch.func.grad(lambda logits: loss(logits).sum())(x)

    check(transformed, torch.randn(3, 6), torch.randint(6, (3,)))


@pytest.mark.parametrize("create_graph", [False, True])
def test_cross_entropy_under_autocast_matches_its_steps(create_graph):
    logits = torch.randn(9, 6).to("keel", torch.bfloat16).requires_grad_()
    target, weight = torch.randint(6, (9,)).to("keel"), torch.rand(6).to("keel")
    with torch.autocast("keel", torch.bfloat16):
        fused = F.cross_entropy(logits, target, weight)
        steps = F.nll_loss(logits.log_softmax(1, dtype=torch.bfloat16), target, weight)
    assert fused.dtype == torch.float32
    assert fused.item() == steps.item()
    (got,) = torch.autograd.grad(fused, logits, create_graph=create_graph)
    assert_matches(got, torch.autograd.grad(steps, logits)[0].cpu(), (1.6e-2, 1e-3))


@REDUCTIONS
@pytest.mark.parametrize(
    ("loss", "options"),
    [
        (F.mse_loss, {}),
        (F.l1_loss, {}),
        (F.smooth_l1_loss, {"beta": 0.7}),
        (F.huber_loss, {"delta": 0.7}),
        (F.binary_cross_entropy_with_logits, {"pos_weight": torch.tensor([0.5, 1, 2, 3, 4])}),
    ],
)
def test_elementwise_losses(loss, options, reduction):
    check(loss, leaf(7, 5), leaf(7, 5), reduction=reduction, **options)


def test_elementwise_losses_of_halves_and_nothing():
    check(F.mse_loss, leaf(7, 5, dtype=torch.float16), torch.randn(7, 5, dtype=torch.float16))
    check(F.mse_loss, leaf(0, 5), leaf(0, 5))


@REDUCTIONS
def test_binary_cross_entropy(reduction):
    x = torch.rand(4, 5)
    x[0, :2] = torch.tensor([0, 1])
    check(
        F.binary_cross_entropy,
        x.requires_grad_(),
        torch.rand(4, 5),
        torch.rand(5),
        reduction=reduction,
    )


@pytest.mark.parametrize(("value", "target"), [(1.5, 1.0), (0.5, -1.0), (float("nan"), 0.0)])
def test_binary_cross_entropy_needs_probabilities(value, target):
    pair = [torch.tensor([0.5, x], device="keel") for x in (value, target)]
    with pytest.raises(RuntimeError, match="between 0 and 1"):
        F.binary_cross_entropy(*pair).item()


@REDUCTIONS
def test_margin_losses(reduction):
    target = torch.randint(5, (4,))
    check(F.multi_margin_loss, leaf(4, 5), target, reduction=reduction)
    check(F.multi_margin_loss, leaf(4, 5), target, 2, 0.4, torch.rand(5), reduction=reduction)
    labels = torch.tensor([[3, 0, -1, 1], [-1, 2, 2, 2], [1, 1, 2, -1], [0, 1, 2, 3]])
    check(F.multilabel_margin_loss, leaf(4, 4), labels, reduction=reduction)
    check(F.soft_margin_loss, leaf(4, 5), torch.randn(4, 5).sign(), reduction=reduction)


def test_a_margin_label_out_of_range_raises():
    scores = torch.randn(1, 3, device="keel")
    with pytest.raises(IndexError):
        F.multilabel_margin_loss(scores, torch.tensor([[0, 3, -1]], device="keel")).item()
    with pytest.raises(IndexError):
        F.multi_margin_loss(scores, torch.tensor([3], device="keel")).item()


def ctc(logits, *args, **options):
    return F.ctc_loss(logits.log_softmax(2), *args, **options)


@pytest.mark.modes
def test_ctc():
    frames, lengths = [45, 30, 3, 0, 12], [20, 4, 5, 0, 0]  # the third cannot be aligned
    padded = torch.randint(1, 4, (5, 21))
    options = {"reduction": "none", "zero_infinity": True, "tolerance": (1e-4, 1e-4)}
    check(ctc, leaf(45, 5, 5), padded, frames, lengths, **options)
    joined = torch.randint(4, (sum(lengths),), dtype=torch.int32)
    check(ctc, leaf(45, 5, 5), joined, torch.tensor(frames), torch.tensor(lengths), 4, **options)


def test_ctc_refuses_what_lies_outside_its_tensors():
    logits = torch.randn(6, 1, 4, device="keel")
    labels = torch.tensor([[1, 4]], device="keel")
    with pytest.raises(RuntimeError, match="input_lengths"):
        ctc(logits, labels, [7], [1])
    with pytest.raises(RuntimeError, match="target_lengths"):
        ctc(logits, labels, [6], [3])
    with pytest.raises(IndexError, match="ctc_loss"):
        ctc(logits, labels, [6], [2]).item()
