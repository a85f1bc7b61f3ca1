"""What a script saves says "cuda" under the drop-in, and opens where Keel is not loaded."""

import argparse
import io
import pickle
import struct
import zipfile
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch import nn
from torch_keel import dropin

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore:torch.distributed is")

# Without the drop-in, a real CUDA device takes what says "cuda".
SWITCHES = [dropin.enable] if torch.cuda.is_available() else [dropin.enable, dropin.disable]

WITHOUT_KEEL = """
import sys, torch
for name, device in ("drop_in", "cuda"), ("plain", "privateuseone"):
    saved = torch.load(f"{name}/state.pt", "cpu", weights_only=False)
    assert saved["args"].device == torch.device(device, 0)
    assert saved["model"]["bias"].tolist() == [1, 1]
    assert torch.jit.load(f"{name}/traced.pt", "cpu")(torch.zeros(2)).tolist() == [1, 1]
    scripted = torch.jit.load(f"{name}/scripted.pt", "cpu")
    assert scripted.words == ["keel", "keel:0", "cuda", "cuda:0"]
    assert scripted.home == torch.device(device, 0)
assert "torch_keel" not in sys.modules
"""


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.home = torch.device("keel:0")
        self.words = ["keel", "keel:0", "cuda", "cuda:0"]
        self.bias = nn.Parameter(torch.ones(2, device="keel"))

    def forward(self, x):
        return x + self.bias


class Making(nn.Linear):
    def forward(self, x):
        return super().forward(x) + torch.ones(2, device=x.device)


def save_everything(folder):
    folder.mkdir()
    net, x = Net(), torch.zeros(2, device="keel")
    arguments = argparse.Namespace(device=x.device)
    torch.save({"model": net.state_dict(), "args": arguments}, folder / "state.pt")
    torch.jit.trace(net, x, check_trace=False).save(folder / "traced.pt")
    with open(folder / "scripted.pt", "wb") as file:
        torch.jit.save(torch.jit.script(net), file)


def test_files_open_with_and_without_keel(python, tmp_path, drop_in):
    save_everything(tmp_path / "drop_in")
    dropin.disable()
    save_everything(tmp_path / "plain")
    done = python("-c", WITHOUT_KEEL)
    assert done.returncode == 0, done.stderr

    for switch in SWITCHES:
        switch()
        for folder in (tmp_path / "drop_in", tmp_path / "plain"):
            saved = torch.load(folder / "state.pt", weights_only=False)
            assert saved["model"]["bias"].is_keel
            if dropin.is_active() or folder.name == "plain":
                assert saved["args"].device == torch.device("keel:0")
            with open(folder / "scripted.pt", "rb") as file:
                scripted = torch.jit.load(file)
            assert scripted.home == torch.device("keel:0") and scripted.words == Net().words
            for model in (scripted, torch.jit.load(folder / "traced.pt")):
                assert model(torch.ones(2, device="keel")).tolist() == [2, 2]


def records(file):
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if not name.endswith("debug_pkl")]
        return b"".join(map(archive.read, names))


def test_a_checkpoint_has_no_trace_of_keel(drop_in):
    device, file = torch.device("cuda", 0), io.BytesIO()
    x = torch.ones(2, device=device)
    torch.save([x, device, str(device), device.type, torch.cuda.get_rng_state_all()], file)
    assert b"keel" not in records(file) and b"cuda:0" in records(file)
    loaded = torch.load(io.BytesIO(file.getvalue()))
    assert loaded[0].device == loaded[1] == device and loaded[2:4] == ["cuda:0", "cuda"]
    assert b"keel" not in pickle.dumps([x, torch.cuda.FloatTensor, torch.Generator(device)])
    for key in ("cuda:0", "keel:0"):
        assert torch.load(io.BytesIO(file.getvalue()), {key: "cpu"})[0].is_cpu


def test_an_rng_state_is_cudas(drop_in):
    torch.cuda.manual_seed(5)
    torch.rand(3, device="cuda")
    state, expected = torch.cuda.get_rng_state(), torch.rand(3, device="cuda").tolist()
    assert struct.unpack("=QQ", state.numpy().tobytes()) == (5, 4)
    generator = torch.cuda.default_generators[0]
    for restore in (torch.cuda.set_rng_state, torch.keel.set_rng_state, generator.set_state):
        restore(state)
        assert torch.rand(3, device="cuda").tolist() == expected


def test_devices_in_traced_and_exported_code(drop_in):
    model, x = Making(2, 2).cuda(), torch.ones(2, device="cuda")
    traced, exported = io.BytesIO(), io.BytesIO()
    torch.jit.save(torch.jit.trace(model, x, check_trace=False), traced)
    torch.export.save(torch.export.export(model, (x,)), exported)
    assert b'torch.device("cuda:0")' in records(traced) and b'"type": "cuda"' in records(exported)
    assert b'"keel' not in records(traced) + records(exported)
    for switch in SWITCHES:
        switch()
        assert torch.equal(torch.jit.load(io.BytesIO(traced.getvalue()))(x), model(x))
        program = torch.export.load(io.BytesIO(exported.getvalue()))
        assert torch.equal(program.module()(x), model(x))


@pytest.mark.parametrize("switch", [dropin.enable, dropin.disable])
def test_a_checkpoint_of_the_first_release(drop_in, switch):
    switch()
    saved = torch.load(Path(__file__).with_name("saved_by_0.1.0.pt"))
    assert saved["weight"].device == saved["device"] == torch.device(saved["type"], 0)
    assert saved["weight"].is_keel and saved["weight"].tolist() == [[0, 1, 2], [3, 4, 5]]
    (torch.cuda if dropin.is_active() else torch.keel).set_rng_state(saved["rng"])
    assert torch.rand(4, device="keel").tolist() == saved["next"].tolist()


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_distributed_checkpoint(drop_in, tmp_path, asynchronous):
    saved, loaded = (nn.Linear(4, 4).cuda().state_dict() for _ in range(2))
    if asynchronous:
        dcp.async_save(saved, checkpoint_id=tmp_path).result()
    else:
        dcp.save(saved, checkpoint_id=tmp_path)
    dcp.load(loaded, checkpoint_id=tmp_path)
    torch.testing.assert_close(loaded, saved, rtol=0, atol=0)
