"""Checkpoints that were saved on CUDA or MPS."""

import io
import struct
from pathlib import Path

import pytest
import torch
from torch import serialization

pytestmark = pytest.mark.usefixtures("drop_in")


def test_a_checkpoint_that_an_nvidia_gpu_saved():
    """Torch 2.11 wrote it, after `torch.manual_seed(5)` and one draw."""
    loaded = torch.load(Path(__file__).with_name("saved_on_cuda.pt"))
    for name in ("weight", "half"):
        assert loaded[name].device == loaded["device"] == torch.device("keel:0")
        assert loaded[name].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert loaded["row"].data_ptr() == loaded["weight"][1].data_ptr()
    torch.cuda.set_rng_state_all(loaded["rng"])
    assert (torch.cuda.initial_seed(), torch.cuda.default_generators[0].get_offset()) == (5, 4)


def saved_on(location, contents, monkeypatch, **options):
    """A device leaves no other trace in a checkpoint than this tag on each storage."""
    file = io.BytesIO()
    with monkeypatch.context() as patch:
        patch.setattr(serialization, "location_tag", lambda storage: location)
        torch.save(contents, file, **options)
    file.seek(0)
    return file


@pytest.mark.parametrize("location", ["cuda:0", "mps", "mps:0"])
@pytest.mark.parametrize("zipped", [True, False])
def test_tensors_land_on_keel(location, zipped, monkeypatch):
    weight = torch.arange(6.0).view(2, 3)
    contents = {"weight": weight, "row": weight[1]}
    file = saved_on(location, contents, monkeypatch, _use_new_zipfile_serialization=zipped)
    loaded = torch.load(file)
    assert str(loaded["weight"].device) == "keel:0"
    loaded["row"].zero_()
    assert loaded["weight"].tolist() == [[0, 1, 2], [0, 0, 0]]


@pytest.mark.parametrize(
    ("location", "map_location", "expected"),
    [
        ("cuda:7", "cuda", "keel:0"),
        ("cuda:7", {"cuda:7": "mps"}, "keel:0"),
        ("cuda:0", "cpu", "cpu"),
        ("cpu", lambda storage, _: storage.cuda(0), "keel:0"),
        ("keel:7", {"cuda:7": "cuda:0"}, "keel:0"),
    ],
)
def test_map_location(location, map_location, expected, monkeypatch):
    loaded = torch.load(saved_on(location, torch.ones(2), monkeypatch), map_location=map_location)
    assert (str(loaded.device), loaded.tolist()) == (expected, [1, 1])


def test_a_device_that_is_not_there_is_named(monkeypatch):
    with pytest.raises(RuntimeError, match="map_location"):
        torch.load(saved_on("cuda:99", torch.ones(2), monkeypatch))


@pytest.mark.parametrize("padding", [0, 28, 800])
def test_a_foreign_rng_state_gives_a_repeatable_stream(padding):
    def draw(offset):
        state = torch.tensor(list(bytes(padding) + struct.pack("=QQ", 5, offset))).byte()
        torch.cuda.set_rng_state_all([state] * 64)
        assert torch.cuda.initial_seed() == 5
        return torch.rand(4, device="cuda").tolist()

    assert draw(8) == draw(8) != draw(12)
    with pytest.raises(RuntimeError, match="RNG state"):
        torch.cuda.set_rng_state(torch.zeros(5, dtype=torch.uint8))
