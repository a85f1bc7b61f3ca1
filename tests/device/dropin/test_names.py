"""Where a device's name enters PyTorch, and what a script then reads back."""

import copy
import importlib.util
import json
import pickle
import sys

import pytest
import torch
from torch import nn
from torch_keel import dropin

pytestmark = pytest.mark.usefixtures("drop_in")

HOST = torch.ones(2, 2)
MAKERS = {
    "zeros": lambda device: torch.zeros(2, device=device),
    "unpacked": lambda device: torch.ones(*(2, 3), **{"device": device}),
    "tensor": lambda device: torch.tensor([1.0], device=device),
    "as_tensor": lambda device: torch.as_tensor([1.0], device=device),
    "asarray": lambda device: torch.asarray([1.0], device=device),
    "arange": lambda device: torch.arange(3, device=device),
    "randn": lambda device: torch.randn(2, device=device, generator=torch.Generator(device)),
    "fftfreq": lambda device: torch.fft.rfftfreq(4, device=device),
    "like": lambda device: torch.full_like(HOST, 2, device=device),
    "new_zeros": lambda device: HOST.new_zeros(2, device=device),
    "new_tensor": lambda device: HOST.new_tensor([2], device=device),
    "to": lambda device: HOST.to(device, torch.float16),
    "bound to": lambda device: HOST.to(**{"device": device}),
    "cuda": lambda device: HOST.cuda(device),
    "module": lambda device: nn.Linear(2, 2, device=device).weight,
    "module.to": lambda device: nn.Linear(2, 2).to(device).weight,
    "to_empty": lambda device: nn.Linear(2, 2, device="meta").to_empty(device=device).weight,
    "storage": lambda device: torch.UntypedStorage(4, device=device),
    "torch.ops": lambda device: torch.ops.aten.ones([2], device=device),
    "stream": torch.Stream,
}


@pytest.mark.parametrize("name", MAKERS)
def test_every_spelling_gives_keel(name):
    for device in ("cuda", "cuda:0", "mps", "mps:0", torch.device("cuda", 0), torch.device(0)):
        assert str(MAKERS[name](device).device) == "keel:0"


def test_other_ways_to_name_a_device():
    dropin.disable()
    made_earlier = torch.device("cuda:0")
    dropin.enable()
    moved = [HOST.cuda(), HOST.cuda(0), HOST.to(0), HOST.to(made_earlier), torch.ones(1, device=0)]
    moved += [HOST.untyped_storage().cuda(), nn.Linear(2, 2).cuda().bias]
    with torch.device("cuda"):
        moved.append(torch.ones(2))
    torch.set_default_device("mps")
    try:
        moved += [torch.ones(2), nn.Linear(2, 2).weight]
    finally:
        torch.set_default_device(None)
    assert {each.device for each in moved} == {torch.device("keel:0")}
    x = moved[0]
    assert x.cuda() is x.to("cuda:0") is x.to("mps") is x
    assert x.tolist() == HOST.tolist()


def test_bad_devices_are_refused():
    for name in ("cuda:x", "cudas", "cuda:-1", "\ud800"):
        with pytest.raises((RuntimeError, UnicodeError)):
            torch.ones(1, device=name)
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        HOST.cuda(torch.cuda.device_count())
    with pytest.raises(RuntimeError, match="must be cuda device"):
        HOST.cuda("cpu")
    options = {"device": "cuda"}
    torch.ones(1, **options), HOST.to(**options)
    assert options == {"device": "cuda"}


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_devices_inside_torchscript():
    unit = torch.jit.CompilationUnit("""
def scaled(x):
    moved = x.to(torch.device("cuda:0"), torch.float32)
    return moved * torch.arange(2, device="cuda") + torch.full([2], 2.0, device="mps")
""")
    result = unit.scaled(HOST)
    assert (str(result.device), result.tolist()) == ("keel:0", [[2, 3], [2, 3]])


def test_a_script_is_told_that_keel_is_cuda_and_mps():
    x = HOST.cuda()
    assert x.is_cuda and x.is_mps and x.is_keel and not x.is_cpu
    assert not HOST.is_cuda and not HOST.is_mps and HOST.device.type != "cuda"
    assert x.device == torch.device("cuda:0") == torch.device("mps", 0) == torch.device("keel:0")
    assert x.device != torch.device("cuda")  # as on CUDA, where the index differs
    kind = x.device.type
    assert kind == "cuda" and kind == "mps" and kind == "keel" and kind != "cpu"
    assert kind in ("cpu", "cuda") and "cuda" in kind and not kind != "cuda"  # noqa: SIM202
    assert f"{kind}" == str(kind) == "keel" and getattr(torch, kind) is torch.cuda
    saved = pickle.loads(pickle.dumps(kind))
    assert type(saved) is str and saved == "cuda" and copy.deepcopy(kind) == "keel"
    with torch.device("cuda"):
        assert x.is_cuda


def asks_for_cuda(device):
    name = str(device)
    answers = ["cuda" in name, "cuda" in f"{device}", name.startswith("cuda"), name == "cuda:0"]
    return [*answers, name.split(":")[0] == "cuda", name[:4] == "cuda", device.type in {"cuda"}]


def test_a_script_that_asks_by_string_gets_its_gpu_branch():
    x = HOST.cuda()
    name = str(x.device)
    assert all(asks_for_cuda(x.device)) and not any(asks_for_cuda(HOST.device))
    assert name == "keel:0" and name != "cuda:1" and "cpu" not in name
    assert json.dumps(name) == '"keel:0"' and name.partition(":") == ("keel", ":", "0")
    assert name.lower().find("cuda") == 0 and int(name.replace("cuda:", "")) == 0
    assert {"cpu": 1, "cuda:0": 2}[name] == 2 and HOST.to(name).device == x.device

    def count(x):
        return x * sum(asks_for_cuda(x.device))

    assert torch.equal(torch.compile(count, backend="eager", fullgraph=True)(x), count(x))


def test_a_library_is_told_the_truth():
    library = {"__file__": pytest.__file__, "x": HOST.cuda(), "torch": torch}
    assert eval("x.is_cuda, x.is_mps, x.device.type == 'cuda'", library) == (False, False, False)
    assert eval("type(str(x.device))", library) is str
    assert eval("x.device == torch.device('cuda:0')", library)
    assert not hasattr(library["x"], "__cuda_array_interface__")


def test_packages_of_cuda_kernels_look_absent(tmp_path, monkeypatch):
    dropin.disable()
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("triton", "flash_attn", "xformers"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported')")
        monkeypatch.delitem(sys.modules, name, raising=False)
        assert importlib.util.find_spec(name)
        dropin.enable()
        assert importlib.util.find_spec(name) is None
        for statement in ("import {}", "from {}.ops import f", "importlib.import_module('{}')"):
            with pytest.raises(
                ModuleNotFoundError, match=f"Keel hid it.*del sys.*{name}"
            ) as refusal:
                exec(statement.format(name))
            assert refusal.value.name == name
        del sys.modules[name]
        with pytest.raises(SystemExit, match="imported"):
            importlib.import_module(name)
        dropin.disable()


def test_no_operator_is_wrapped_or_watched():
    def built_ins():
        functions = torch.add, torch.zeros, torch.device, torch.Tensor.to, torch.Tensor.__add__
        return [(function, hash(function)) for function in functions]

    assert torch._C._len_torch_function_stack() == torch._C._len_torch_dispatch_stack() == 0
    during = built_ins()
    dropin.disable()
    assert built_ins() == during
    assert str(torch.device("cuda")) == "cuda" and not HOST.to("keel").is_cuda
    assert torch.cuda.is_available.__module__ == "torch.cuda"
