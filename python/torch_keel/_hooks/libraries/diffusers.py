"""Diffusers: the names that pipelines take as a `device_map`, and the loading of large models."""

from types import ModuleType

from torch_keel._hooks.libraries.devices import skip_warm_up
from torch_keel._hooks.patches import permanent


def adapt(pipelines: ModuleType) -> None:
    names = dict.fromkeys([*pipelines.SUPPORTED_DEVICE_MAP, "keel", "cuda", "mps"])
    permanent.set(pipelines, SUPPORTED_DEVICE_MAP=list(names))


def adapt_loading(loading: ModuleType) -> None:
    skip_warm_up(loading, "_caching_allocator_warmup")
