"""`keel run` and USE_KEEL=1, in processes of their own."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch_keel import dropin
from torch_keel.tools.cli import main

SCRIPTS = Path(__file__).parent / "scripts"
KEEL_RUN = ("-m", "torch_keel", "run")

DESCRIBE_YOURSELF = """
import sys
print(sys.argv, sys.path[0], __name__, __file__, __package__, __spec__ and __spec__.name)
print(sorted(globals()), type(__builtins__), sys.modules["__main__"].__dict__ is globals())
"""


@pytest.fixture
def cpu_losses(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    from task import model_and_batches

    model, batches = model_and_batches()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    losses = []
    for inputs, labels in batches:
        loss = F.cross_entropy(model(inputs), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize("switch", ["keel run", "USE_KEEL"])
def test_unchanged_scripts_train_on_keel(switch, python, cpu_losses):
    assert not any("keel" in script.read_text().lower() for script in SCRIPTS.glob("*.py"))
    if switch == "keel run":
        done = python(*KEEL_RUN, SCRIPTS / "train_all.py", "--spawn", KEEL_FALLBACK="error")
    else:
        done = python(SCRIPTS / "train_all.py", USE_KEEL="1", KEEL_FALLBACK="error")
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    if switch == "keel run":
        assert report.pop("child") == repr(torch.device("keel:0"))
    assert len(report) == 3
    for name, (device, losses) in report.items():
        assert device == "keel:0"
        assert losses == pytest.approx(cpu_losses, rel=3e-3 if name == "train_cuda" else 1e-5)


def test_without_the_switch_an_installed_keel_changes_nothing(python):
    source = """
import sys, torch
assert [name for name in sys.modules if name.startswith("torch_keel")] == ["torch_keel_switch"]
assert not hasattr(torch, "keel") and str(torch.device("cuda")) == "cuda"
assert torch._C._get_privateuse1_backend_name() == "privateuseone"
import torch_keel
assert str(torch.device("cuda")) == "cuda" and torch.cuda.is_available.__module__ == "torch.cuda"
"""
    done = python("-c", source)
    assert done.returncode == 0, done.stderr


def test_ctrl_c_ends_the_process_as_it_ends_python(python, tmp_path):
    (tmp_path / "job.py").write_text("""
import atexit, os, signal, time, torch
atexit.register(lambda: print(torch.device("cuda")))
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
os.kill(os.getpid(), signal.SIGINT)
time.sleep(60)
""")
    # With USE_KEEL set too, Keel's import begins before torch's, and is reentered from it.
    done = python(*KEEL_RUN, "job.py", USE_KEEL="1")
    assert (done.returncode, done.stdout) == (-signal.SIGINT, "keel\n")
    assert done.stderr.count("Traceback") == done.stderr.count("File") == 1
    assert done.stderr.endswith("KeyboardInterrupt\n")


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        ("", ["./job/__main__.py", "--", "-m", "--report", "", "a b", "-h"]),
        ("sys.exit(3)", ["-m", "job", "--monitor", "--"]),
        ("sys.exit('')", ["job", "x"]),
        ("sys.excepthook = lambda kind, *_: print(kind); 1 / 0", ["-m", "job.__main__"]),
        ("1 / 0", ["job/__main__.py"]),
        ("(", ["job/__main__.py"]),
        ("", ["-m", "missing"]),
    ],
)
def test_a_script_sees_and_does_what_it_would_under_python(
    ending, words, python, tmp_path, monkeypatch, capsys
):
    (tmp_path / "job").mkdir()
    (tmp_path / "job/__init__.py").touch()
    (tmp_path / "job/__main__.py").write_text(DESCRIBE_YOURSELF + ending)
    expected = python(*words)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "excepthook", sys.__excepthook__)
    for name in ("argv", "path"):
        monkeypatch.setattr(sys, name, list(getattr(sys, name)))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    status = main(["run", *words])
    for name in ("job", "job.__main__"):
        sys.modules.pop(name, None)
    assert (status, *capsys.readouterr()) == (expected.returncode, expected.stdout, expected.stderr)
    assert not dropin.is_active() and os.environ.get("USE_KEEL") != "1"


def test_keel_run_becomes_any_command(python, tmp_path):
    (tmp_path / "python").mkdir()  # a folder of that name is no script
    source = "import sys, torch; print(torch.ones(1).cuda().is_keel, sys.argv[1:]); sys.exit(3)"
    done = python(*KEEL_RUN, "python", "-c", source, "--report", "a b", PATH=os.defpath)
    assert (done.returncode, done.stdout) == (3, "True ['--report', 'a b']\n"), done.stderr


def test_a_shell_script_is_a_command(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Path("job").write_text('#!/bin/sh\necho "$USE_KEEL $1"; exit 4\n')
    assert main(["run", "job"]) == 2 and "Permission denied" in capfd.readouterr().err
    Path("job").chmod(0o755)
    assert main(["run", "job", "$HOME"]) == 4 and capfd.readouterr().out == "1 $HOME\n"
    assert main(["run", "no-such-job"]) == 2 and "no-such-job" in capfd.readouterr().err
    with pytest.raises(SystemExit, match="2"):
        main(["run", "--monitor", "job"])


def test_keel_run_needs_a_script(capsys):
    for words in ([], ["-m"]):
        with pytest.raises(SystemExit, match="2"):
            main(["run", *words])
        assert "give a SCRIPT" in capsys.readouterr().err
