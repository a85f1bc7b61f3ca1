"""Saves tensors from a device with safetensors, and loads them straight back onto it."""

import json
import sys
from pathlib import Path

from safetensors import safe_open  # isort: skip - a name that is bound before torch loads
import torch
from safetensors.torch import load_file, load_model, save_file, save_model

device = sys.argv[1]
torch.manual_seed(0)
dtypes = (torch.float32, torch.bfloat16, torch.float16, torch.float64, torch.int64, torch.bool)
tensors = {str(dtype): (4 * torch.randn(5, 3)).to(dtype) for dtype in dtypes}
tensors |= {"scalar": torch.tensor(2.5), "empty": torch.empty(0, 3)}
save_file({name: tensor.to(device) for name, tensor in tensors.items()}, "tensors.safetensors")

target = torch.empty(0, device=device).device
for loaded in (
    load_file("tensors.safetensors", device=device),
    load_file("tensors.safetensors", f"{device}:0", backend="pread"),
):
    assert {tensor.device for tensor in loaded.values()} == {target}
    torch.testing.assert_close(loaded, tensors, rtol=0, atol=0, check_device=False)
torch.testing.assert_close(load_file("tensors.safetensors"), tensors, rtol=0, atol=0)

with safe_open("tensors.safetensors", framework="pt", device=device) as file:
    assert isinstance(file, safe_open)
    rows = file.get_slice("torch.bfloat16")[1:3]
assert rows.device == target and rows.cpu().equal(tensors["torch.bfloat16"][1:3])


def tied_model():
    model = torch.nn.Sequential(torch.nn.Embedding(7, 4), torch.nn.Linear(4, 7))
    model[1].weight = model[0].weight
    return model.to(device)


saved, restored = tied_model(), tied_model()
save_model(saved, "model.safetensors")
load_model(restored, "model.safetensors", device=device)
torch.testing.assert_close(restored.state_dict(), saved.state_dict(), rtol=0, atol=0)
result = {"device": target.type, "stored": sorted(load_file("model.safetensors"))}
Path("result.json").write_text(json.dumps(result))
