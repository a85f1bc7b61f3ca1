"""Each example runs a few steps on small made-up data."""

import importlib
import re
import sys
from pathlib import Path

import pytest
import torch

TEXT = "ROMEO:\nBut soft, what light through yonder window breaks?\n" * 20


@pytest.fixture
def run_example(monkeypatch, capsys):
    """Run an example in this process, check that its loss falls, and return what it printed."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")

    def run(name, data, arguments):
        monkeypatch.setattr(sys, "argv", [name, "--data", str(data), *arguments.split()])
        importlib.import_module(name).main()
        printed = capsys.readouterr().out
        losses = [float(loss) for loss in re.findall(r"step +\d+  loss (\S+)", printed)]
        assert losses[-1] < losses[0]
        return printed

    return run


@pytest.fixture
def digits(tmp_path):
    """Four images in MNIST's format."""
    pixels = bytes(torch.randint(256, (4 * 28 * 28,)).tolist())
    for split in ("train", "t10k"):
        (tmp_path / f"{split}-images-idx3-ubyte").write_bytes(bytes(16) + pixels)
        (tmp_path / f"{split}-labels-idx1-ubyte").write_bytes(bytes(8) + bytes(range(4)))
    return tmp_path


def test_mnist_cnn(run_example, digits):
    eager = run_example("mnist_cnn", digits, "--steps 4 --batch 8")
    assert "test accuracy" in eager
    replays = torch.keel.stats()["replays"]
    assert run_example("mnist_cnn", digits, "--steps 4 --batch 8 --capture") == eager
    assert torch.keel.stats()["replays"] == replays + 1


def test_autoencoder(run_example, digits):
    assert "loss on 4 test images" in run_example("autoencoder", digits, "--steps 4 --batch 4")


def test_llama(run_example, tmp_path):
    text = tmp_path / "text.txt"
    text.write_text(TEXT)
    printed = run_example("llama_shakespeare", text, "--steps 4 --batch 2 --context 16 --sample 5")
    written = printed.partition("\n\n")[2][:-1]
    assert len(written) == 6
    assert set(written) <= set(TEXT)
