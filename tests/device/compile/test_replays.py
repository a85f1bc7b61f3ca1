"""A compiled graph replays what it put on the tape, and never anything stale."""

import pytest
import torch
import torch.nn.functional as F
from compiled import assert_same, leaf, peak_of, randn, replays
from torch import nn
from torch_keel import testing


def both(run, **options):
    """Compares `run(wrap)` compiled and not, and counts the replays."""
    before = replays()
    torch.manual_seed(0)
    got = run(torch.compile(**options))
    torch.manual_seed(0)
    assert_same(got, run(lambda function: function))
    return replays() - before


@pytest.mark.parametrize("mode", [None, "reduce-overhead"])
def test_decoding_takes_the_tensors_of_each_call(mode):
    def run(wrap):
        layer, cache, at = nn.Linear(4, 4).to("keel"), randn(8, 4), randn(1).long() * 0

        @wrap
        def decode(x):
            cache.index_copy_(0, at, F.dropout(layer(x)))
            at.add_(1)
            return cache.sum(0, keepdim=True)

        states = [randn(1, 4)]
        with torch.no_grad():
            for step in range(8):
                states.append(decode(states[-1]))
                if step == 5:
                    layer.weight.data = randn(4, 4)
        return states, cache

    assert both(run, mode=mode) == 6


@pytest.mark.filterwarnings("ignore:.*(lost|reset)")
def test_training_accumulates_evaluates_and_outlives_a_lost_device():
    def run(wrap):
        model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 2))
        optimizer = torch.optim.SGD(model.to("keel").parameters(), lr=0.1)
        forward, seen = wrap(model), []
        for step in range(4):
            model.train()
            # Both forward passes come before either backward pass.
            for loss in [forward(randn(6, 4)).square().mean() for _ in range(2)]:
                loss.backward()
            if step == 2 and forward is not model:
                testing.lose_device()
            optimizer.step()
            optimizer.zero_grad()
            model.eval()
            with torch.no_grad():
                seen.append(forward(randn(6, 4)))
        return seen, model.state_dict()

    assert both(run) == 6 + 6 + 2


def test_each_size_offset_and_aliasing_has_a_recording_of_its_own():
    def run(wrap):
        function, whole = wrap(lambda a, b: (a * b).sum(0) / len(a)), randn(80)
        other = randn(80)
        cases = [(whole[:8], other[:8]), (whole[:9], other[:9]), (whole[1:9], other[:8])]
        cases += [(whole[:8], whole[16:24]), (whole[:8], whole[32:40])]
        return [function(*case) for _ in range(3) for case in cases]

    assert both(run, dynamic=True) == 5


def test_a_number_that_changes_is_not_replayed_with_its_old_value():
    def run(wrap):
        function, x = wrap(lambda x, n, rate: (x + n) * rate), randn(4)
        return [function(x, n, rate) for n in (2, 3) for rate in (0.5, 2.0) for _ in range(4)]

    both(run)


def test_a_replayed_write_is_seen_by_autograd():
    bump, x = torch.compile(lambda x: x.add_(1)), randn(4)
    for _ in range(4):
        product = (x * leaf(4)).sum()
        bump(x)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            product.backward()


def test_a_replay_needs_no_more_memory_and_reports_a_bad_index():
    model = nn.Sequential(nn.Embedding(9, 64), *[nn.Linear(64, 64), nn.Tanh()] * 3).to("keel")
    compiled, ids = torch.compile(model), torch.randint(9, (256,), device="keel")

    def step():
        compiled(ids).sum().backward()
        model.zero_grad()

    interpreted, _, replayed = (peak_of(step) for _ in range(3))
    assert replayed <= interpreted
    before, result = replays(), compiled(ids + 9)
    assert replays() == before + 1
    with pytest.raises(IndexError):
        result.cpu()


@pytest.mark.parametrize("mode, calls", [(None, 4), ("reduce-overhead", 2)])
def test_a_custom_operator_is_replayed_only_on_request(mode, calls):
    seen = []

    @torch.library.custom_op("replays::doubled", mutates_args=())
    def doubled(x: torch.Tensor) -> torch.Tensor:
        seen.append(x.shape)
        return x * 2

    doubled.register_fake(torch.empty_like)
    compiled = torch.compile(lambda x: doubled(x) + 1, mode=mode)
    for x in randn(4, 16):
        assert_same(compiled(x), x * 2 + 1)
    assert len(seen) == calls


def test_draws_on_the_cpu_and_reads_of_the_device_are_not_replayed():
    def run(wrap):
        draws = wrap(lambda x: x + torch.rand(4).to("keel"))
        reads = wrap(lambda x: x.cpu().flip(0).to("keel"))
        return [function(randn(4)) for _ in range(4) for function in (draws, reads)]

    assert both(run) == 0
