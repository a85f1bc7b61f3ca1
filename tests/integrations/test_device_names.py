import torch
from safetensors.torch import load_file, save_file
from torch_keel import dropin


def test_safetensors_takes_every_name_of_the_device(tmp_path):
    save_file({"weight": torch.ones(2)}, tmp_path / "model.safetensors")
    dropin.enable()
    try:
        for device in ("cuda", "cuda:0", "mps", 0):
            weight = load_file(tmp_path / "model.safetensors", device=device)["weight"]
            assert (str(weight.device), weight.tolist()) == ("keel:0", [1, 1])
    finally:
        dropin.disable()
