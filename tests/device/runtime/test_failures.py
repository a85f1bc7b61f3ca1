"""A late error follows the data: nothing computed from a failed operator can be read."""

import io
import subprocess
import threading

import pytest
import torch
import torch.nn.functional as F
from overrides import tuned
from processes import command


def on_keel(*values):
    return torch.tensor(values).to("keel")


def failed():
    return torch.ones(4, 3, device="keel")[on_keel(1, 9)]


def assert_unreadable(tensor, began="index 9 is out of bounds"):
    with pytest.raises(RuntimeError, match=f"(?s)cannot be read.*began with.*{began}"):
        tensor.cpu()


READS = {
    "cpu": lambda x: x.cpu(),
    "item": lambda x: x.sum().item(),
    "print": repr,
    "save": lambda x: torch.save(x, io.BytesIO()),
    "nonzero": torch.nonzero,
    "synchronize": lambda x: torch.keel.synchronize(),
    "event": lambda x: torch.keel.current_stream().record_event().synchronize(),
    "non_blocking": lambda x: (x.to("cpu", non_blocking=True), on_keel(1).item()),
}


@pytest.mark.modes
@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_the_first_read_names_the_operator_and_later_ones_say_where_it_began(read):
    rows = failed()
    derived = (rows + 1) @ torch.ones(3, 3, device="keel")
    with pytest.raises(IndexError, match="index: index 9 is out of bounds"):
        read(derived)
    for tensor in (rows, derived, derived.softmax(0)):
        assert_unreadable(tensor)


def test_no_bytes_reach_the_host():
    target = torch.full((2, 3), 5.0)
    with pytest.raises(IndexError):
        target.copy_(failed())
    assert (target == 5).all()


@pytest.mark.parametrize("fused", [0, 1])
def test_other_tensors_are_read_even_if_one_kernel_made_both(fused):
    shared = torch.ones(128, 128, device="keel")
    bad = shared[torch.arange(1, 129).to("keel")]
    with tuned(fusion_at_once=fused):
        good, spoiled = shared * 2, shared + bad
        assert (good.cpu() == 2).all()
    with pytest.raises(IndexError):
        spoiled.cpu()


def test_another_thread_does_not_take_the_error():
    rows, seen = failed(), []
    reader = threading.Thread(target=lambda: seen.append(on_keel(7).item()))
    reader.start()
    reader.join()
    assert seen == [7]
    with pytest.raises(IndexError):
        rows.cpu()


def test_each_failure_is_raised_as_itself():
    for rows in [failed(), failed()]:
        with pytest.raises(IndexError):
            rows.cpu()


OVERWRITES = {
    "fill": lambda x: x.fill_(2),
    "upload": lambda x: x.copy_(torch.full((2, 3), 2.0)),
    "transposed": lambda x: x.t().copy_(torch.full((3, 2), 2.0, device="keel")),
    "by_rows": lambda x: [row.fill_(2) for row in x],
    "product": lambda x: torch.mm(*(torch.ones(2, n, device="keel") for n in (2, 3)), out=x),
}


@pytest.mark.parametrize("overwrite", OVERWRITES.values(), ids=OVERWRITES)
def test_a_tensor_is_sound_once_wholly_overwritten(overwrite):
    rows = failed()
    with pytest.raises(IndexError):
        torch.keel.synchronize()
    rows.mul_(0), rows[:, ::2].zero_(), rows.index_fill_(0, on_keel(0), 1), rows[0].zero_()
    assert rows[0].tolist() == [0, 0, 0]
    assert_unreadable(rows)
    overwrite(rows)
    assert (rows.cpu() == 2).all()


LOSSES = {
    "label": (lambda y: F.cross_entropy(y, on_keel(0, 7)), "nll_loss"),
    "summed_label": (lambda y: F.nll_loss(y, on_keel(0, 7), reduction="sum"), "nll_loss"),
    "gather": (lambda y: y.gather(1, on_keel([0], [7])).sum(), "gather"),
    "embedding": (lambda y: F.embedding(on_keel(7), y).sum(), "index 7"),
    "probability": (lambda y: F.binary_cross_entropy(y * 0 + 2, y.detach() * 0), "between 0 and 1"),
    "division": (lambda y: (y * (on_keel(1) // on_keel(0))).sum(), "ZeroDivisionError"),
}


@pytest.mark.parametrize(("loss_of", "cause"), LOSSES.values(), ids=LOSSES)
def test_weights_that_took_a_step_from_a_failed_loss_need_a_checkpoint(loss_of, cause):
    model = torch.nn.Linear(4, 3).to("keel")
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    saved = {name: value.cpu() for name, value in model.state_dict().items()}
    loss = loss_of(model(torch.ones(2, 4, device="keel")))
    loss.backward()
    optimizer.step()
    with pytest.raises((IndexError, RuntimeError), match=cause):
        loss.item()
    torch.keel.synchronize()
    assert_unreadable(model.weight, began="")
    model.load_state_dict(saved)
    assert torch.equal(model.weight.cpu(), saved["weight"])


def test_memory_that_a_failed_tensor_had_is_sound_again():
    failed()
    with pytest.raises(IndexError):
        torch.keel.synchronize()
    torch.empty(2, 3, device="keel").cpu()
    assert torch.ones(2, 3, device="keel").sum().item() == 6


def run(source):
    return subprocess.run(command(source), capture_output=True, text=True, timeout=240)


def test_an_error_that_nobody_saw_fails_the_process_even_after_a_reset():
    done = run("""
        from torch_keel import testing
        x = torch.ones(3, device="keel")
        x[torch.tensor([5]).to("keel")] = 2
        testing.lose_device()
        print("ended")
    """)
    assert (done.returncode, done.stdout) == (1, "ended\n")
    assert "IndexError: index_put" in done.stderr


def test_an_error_that_is_still_queued_fails_the_process():
    done = run("torch.ones(3, device='keel')[torch.tensor([5]).to('keel')]")
    assert done.returncode == 1
    assert "index 5 is out of bounds" in done.stderr
