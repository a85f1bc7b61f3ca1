import re
import textwrap

import pytest
import torch
from processes import run_python
from torch_keel import testing


def in_fresh_process(name, size, points):
    """A replay repeats all since the last snapshot, which here would be other tests' work."""
    source = f"""
        import lose_device
        print(*lose_device.survives({name!r}, {size!r}, {points}))
    """
    return run_python(source)


@pytest.mark.parametrize(("name", "points"), [("quickstart", 6), ("llama15m", 3)])
def test_training_gives_the_same_bits(name, points):
    assert in_fresh_process(name, "tiny", points) == f"True {points}"


def test_a_loss_warns_once_and_keeps_events_and_the_generator():
    source = """
        import warnings
        from torch_keel import testing
        warnings.simplefilter("always")
        torch.manual_seed(1)
        want = torch.rand(2, 9, device="keel").cpu(), torch.rand(9, device="keel").cpu()
        torch.manual_seed(1)
        start, end = (torch.keel.Event(enable_timing=True) for _ in range(2))
        with warnings.catch_warnings(record=True) as caught:
            start.record()
            first = torch.rand(2, 9, device="keel")
            testing.lose_device()
            second = torch.rand(9, device="keel")
            end.record()
            testing.lose_device()
            got = first.cpu(), second.cpu()
        assert all(map(torch.equal, got, want)) and start.elapsed_time(end) > 0
        print(sum("was lost" in str(w.message) for w in caught), torch.keel.stats()["recoveries"])
    """
    assert run_python(source) == "1 2"


@pytest.mark.parametrize("environment", [{"KEEL_RECOVERY": "0"}, {"KEEL_FAULT": "submit@2+"}])
def test_an_unrecovered_loss_raises_on_every_read(environment):
    source = """
        from torch_keel import testing
        x = torch.arange(4.0).to("keel")
        torch.keel.synchronize()
        for action in (lambda: (testing.lose_device(), x.cpu()), x.tolist, x.sum):
            try:
                action()
            except torch.keel.DeviceLostError as error:
                print("is lost" in str(error), end=" ")
    """
    assert run_python(source, **environment) == "True True True"


def test_a_bad_schedule_is_refused():
    with pytest.raises(ValueError, match="submit, wait, create"):
        testing.inject_faults("melt@1")


def test_the_log_shows_events_submissions_and_kernels():
    source = """
        import os
        os.dup2(1, 2)
        torch.ones(4, device="keel").cpu()
    """
    for level, shown in (("1", 1), ("2", 2), ("3", 3)):
        log = run_python(source, KEEL_LOG=level)
        found = ["added a slab" in log, "submission 1:" in log, " us  map copy" in log]
        assert found == [i < shown for i in range(3)]


@pytest.mark.gpu
def test_a_huge_product_is_submitted_in_parts():
    source = """
        x = torch.ones(16384, 16384, device="keel")
        assert (x @ x).min().item() == 16384
        print(torch.keel.stats()["longest_submit_ms"])
    """
    assert float(run_python(source)) < 100


def test_summary_shows_the_snapshot_and_the_journal():
    summary = torch.keel.memory_summary()
    assert all(name in summary for name in ("journal", "snapshot in memory", "snapshot on disk"))


def test_the_last_snapshot_outlives_a_failed_recovery():
    source = """
        from overrides import tuned
        from torch_keel import testing
        model = torch.nn.Linear(3, 2).to("keel")
        state = model.state_dict() | {"tied": model.weight.detach().t(), "epoch": 4}
        want = model.weight.detach().cpu()
        with tuned(snapshot_every_windows=1):
            model.bias.detach().fill_(2)
            torch.keel.stats()
        testing.inject_faults("submit@1+")
        try:
            model.weight.detach().zero_().cpu()
        except torch.keel.DeviceLostError as error:
            assert "last_snapshot" in str(error)
            got = torch.keel.last_snapshot(state)
        assert torch.equal(got["weight"], want) and torch.equal(got["tied"], want.t())
        assert got["tied"].data_ptr() == got["weight"].data_ptr()
        print(got["bias"].tolist(), got["epoch"])
    """
    assert run_python(source) == "[2.0, 2.0] 4"


def test_uploaded_weights_are_kept_on_the_host_once():
    source = """
        from overrides import tuned
        from torch_keel import testing
        def held():
            names = ("journal", "snapshot", "upload")
            return sum(row[1] for row in torch_keel._C.holdings(0) if row[0].startswith(names))
        want = [torch.randn(3 * 2**20 + 5) for _ in range(8)]
        size = sum(weight.nbytes for weight in want)
        with tuned(journal_bound_bytes=2**24):
            weights = [weight.to("keel") for weight in want]
            assert size <= held() < 1.2 * size
        total = torch.zeros(1, device="keel")
        with tuned(snapshot_every_windows=1):
            for weight in weights:
                total.add_(weight[-1]).item()
        weights[0][7] = want[0][7] = 3
        weights[1].copy_(want[1].neg_())
        assert held() < 1.5 * size
        with tuned(snapshot_every_windows=1):
            total.zero_().item()
        testing.lose_device()
        assert all(torch.equal(got.cpu(), weight) for got, weight in zip(weights, want))
        rows = slice(2**19 - 3, 2**20 + 3)
        assert torch.equal(torch.keel.last_snapshot([weights[2][rows]])[0], want[2][rows])
    """
    log = run_python("import os; os.dup2(1, 2)\n" + textwrap.dedent(source), KEEL_LOG="1")
    copied = re.findall(r"snapshot of \d+ blocks, ([\d.]+) MiB", log)
    assert [round(float(size)) for size in copied] == [12]  # the one that a kernel changed
