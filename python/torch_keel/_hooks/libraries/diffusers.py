"""Diffusers' pipelines take only the accelerator's own name as a `device_map`."""

from types import ModuleType

from torch_keel._hooks.patches import permanent


def adapt(pipelines: ModuleType) -> None:
    names = dict.fromkeys([*pipelines.SUPPORTED_DEVICE_MAP, "keel", "cuda", "mps"])
    permanent.set(pipelines, SUPPORTED_DEVICE_MAP=list(names))
