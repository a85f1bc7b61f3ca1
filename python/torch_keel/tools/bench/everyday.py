"""The zoo's jobs as entries of `keel bench`."""

import importlib.util

import torch

from ...bench.workloads import Size, synchronize
from ...bench.zoo import JOBS
from .entries import Task
from .training import FIRST_STEPS
from .trials import COMPILED

_LIBRARIES = {
    "resnet50_fp16": ["torchvision"],
    "mobilenet_fp32": ["torchvision"],
    "convnext_bf16": ["torchvision"],
    "vit_bf16": ["torchvision"],
    "bert_bf16": ["transformers"],
    "gpt2_bf16": ["transformers"],
    "lora_bf16": ["transformers", "peft"],
    "generate_bf16": ["transformers"],
    "gcn_fp32": ["torch_geometric"],
}


def missing_libraries(name: str) -> list[str]:
    return [each for each in _LIBRARIES.get(name, []) if importlib.util.find_spec(each) is None]


class ZooJob:
    """It has a process to itself, in which no setting has been touched."""

    def __init__(self, name: str, mode: str, device: torch.device, size: Size) -> None:
        self._device = device
        step = JOBS[name](device.type, small=size == "tiny")
        if mode in COMPILED:
            step.compile(**COMPILED[mode])
        self.task = Task(step)

    def rehearse(self) -> None:
        """Compile what the steps need."""
        for _ in range(FIRST_STEPS):
            self.task.step()
            synchronize(self._device)
