import fcntl
import os
import pty
import random
import re
import subprocess
import sys
import termios
from contextlib import suppress

import pytest
from torch_keel.tools.cli import main
from torch_keel.tools.monitor import panel
from torch_keel.tools.monitor.history import MIB, MOST_SAMPLES, History, Sample, Sampler

LEAKING_SCRIPT = """
import sys, time, torch
assert __name__ == "__main__" and sys.argv[1:] == ["--monitor", "<b>"]
weight = torch.ones(4, device="keel", requires_grad=True)
optimizer, kept = torch.optim.SGD([weight], lr=0.1), []
for step in range(10):
    kept.append(torch.empty(2**18, device="keel"))
    optimizer.step()
    print("the script's line", step, flush=True)
    time.sleep(0.1)
raise ValueError("planted <failure>")
"""


def history_of(count, **figures):
    history = History()
    for i in range(count):
        history.add(Sample(seconds=i, **{name: value(i) for name, value in figures.items()}))
    return history


@pytest.mark.parametrize(
    ("figure", "value", "warning"),
    [
        ("allocated", lambda i: (500 + i + i % 7 * 300) * MIB, "Device memory"),
        ("resident", lambda i: (1000 + 2 * i) * MIB, "Host memory"),
        ("step_ms", lambda i: 8 + i / 10, "Step time"),
    ],
)
def test_a_rise_is_noticed(figure, value, warning):
    (found,) = history_of(200, snapshots=lambda i: i // 10, **{figure: value}).warnings()
    assert found.startswith(f"{warning} is trending upward")


def test_noise_warm_up_and_one_jump_are_no_trend():
    rng = random.Random(0)
    history = history_of(
        200,
        snapshots=lambda i: i // 10,
        allocated=lambda i: (min(i, 30) * 20 + rng.choice([0, 100, 900])) * MIB,
        resident=lambda i: (1000 if i < 120 else 2000) * MIB,
        step_ms=lambda i: rng.uniform(8, 12) * (50 if i % 40 == 39 else 1),
    )
    assert history.warnings() == []


@pytest.mark.parametrize("seconds, between_snapshots", [(30, 10), (55, 10), (200, 120)])
def test_host_memory_that_is_still_settling_is_no_trend(seconds, between_snapshots):
    figures = {"resident": lambda i: (400 + 8 * i) * MIB}
    assert not history_of(seconds, snapshots=lambda i: i // between_snapshots, **figures).warnings()
    assert history_of(400, **figures).warnings()


def test_a_long_history_is_bounded_and_even():
    samples = history_of(10 * MOST_SAMPLES).samples
    assert MOST_SAMPLES / 2 <= len(samples) <= MOST_SAMPLES
    assert [sample.seconds for sample in samples] == list(range(0, 10 * MOST_SAMPLES, 16))


def test_two_optimizers_make_one_step():
    sampler, optimizers = Sampler(), (object(), object())
    for optimizer in optimizers * 30:
        sampler.end_step(optimizer)
    assert sampler.take().steps == 30
    assert sampler.take().step_ms is None


@pytest.mark.parametrize("width", [20, 52, 200])
def test_the_panel_fits_any_terminal(width):
    history = history_of(300, allocated=lambda i: i * MIB, step_ms=lambda i: 5.0)
    rows = [re.sub("\x1b.*?m", "", row) for row in panel.render(history, Sample(300), width)]
    assert len(rows) == panel.ROWS
    assert max(map(len, rows)) == width


def run_in_a_terminal(*arguments):
    screen, terminal = pty.openpty()
    size = bytes([24, 0, 100, 0, 0, 0, 0, 0])
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, size)
    command = [sys.executable, "-m", "torch_keel", *map(str, arguments)]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    return process.returncode, shown.decode()


def test_a_failing_script_gets_its_panel_and_report(tmp_path):
    script, report = tmp_path / "train.py", tmp_path / "report.html"
    script.write_text(LEAKING_SCRIPT)
    options = ("run", "--monitor", "--report", report, script, "--monitor", "<b>")
    status, shown = run_in_a_terminal(*options)
    assert status == 1
    assert shown.count("the script's line") == 10
    assert "ValueError: planted <failure>" in shown
    assert "GPU busy" in shown
    assert shown.rindex("\x1b[r") > shown.rindex("\x1b[1;18r"), "the terminal was not restored"

    page = report.read_text()
    assert page.count("<svg") == 6
    assert "Failed with ValueError" in page
    assert "10 optimizer steps" in page
    assert "planted &lt;failure&gt;" in page
    assert re.search(r"10.00 MiB<td>10<td><b>growing</b><td>[^<]*train.py:7<", page)
    assert "`kept` keeps 10.00 MiB" in page
    assert not re.search("<script|src=|href=|url\\(", page)


@pytest.mark.parametrize(
    ("source", "status"), [("", 0), ("exit(3)", 3), ("exit('no')", 1), ("(", 1)]
)
def test_the_exit_status_is_the_scripts(source, status, tmp_path, monkeypatch):
    for name in ("argv", "path"):
        monkeypatch.setattr(sys, name, list(getattr(sys, name)))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    (tmp_path / "script.py").write_text("from sys import exit\n" + source)
    assert main(["run", str(tmp_path / "script.py")]) == status


def test_bad_paths_are_refused_before_the_script_runs(tmp_path, capsys):
    script = tmp_path / "script.py"
    assert main(["run", str(script)]) == 2
    script.write_text("print('ran')")
    for report in (tmp_path / "missing" / "report.html", script):
        assert main(["run", "--report", str(report), str(script)]) == 2
    assert "ran" not in capsys.readouterr().out
