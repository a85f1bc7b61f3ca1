import torch
import yaml
from omegaconf import OmegaConf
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


def test_a_configuration_keeps_the_name_as_cudas():
    dropin.enable()
    try:
        settings = {"device": str(torch.device("cuda:0"))}
    finally:
        dropin.disable()
    for dump in (yaml.dump, yaml.safe_dump, lambda it: OmegaConf.to_yaml(OmegaConf.create(it))):
        assert dump(settings) == "device: cuda:0\n"
