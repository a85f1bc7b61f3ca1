"""Teaches libraries that keep a closed list of devices about Keel, as each one is imported."""

import importlib
import sys
import warnings
from functools import partial
from types import ModuleType

from torch_keel._hooks.imports import when_imported

# A library's module, and the function in this package that adapts it.
_HOOKS = {
    "accelerate.state": "accelerate.adapt_state",
    "bitsandbytes": "bitsandbytes.adapt",
    "diffusers.models.model_loading_utils": "diffusers.adapt_loading",
    "diffusers.pipelines.pipeline_utils": "diffusers.adapt",
    "kernels": "kernels.adapt",
    "lightning.fabric.connector": "lightning.adapt_fabric",
    "lightning.pytorch.trainer.connectors.accelerator_connector": "lightning.adapt_trainer",
    "lightning.pytorch.trainer.setup": "lightning.adapt_banner",
    "lightning_fabric.connector": "lightning.adapt_fabric",
    "pytorch_lightning.trainer.connectors.accelerator_connector": "lightning.adapt_trainer",
    "pytorch_lightning.trainer.setup": "lightning.adapt_banner",
    "safetensors": "safetensors.adapt",
    "torchao.dtypes.nf4tensor": "torchao.adapt_nf4",
    "torchao.optim.cpu_offload": "offloading.adapt_optimizer",
    "torchtune.training._activation_offloading": "offloading.adapt_activations",
    "torchtune.training.precision": "torchtune.adapt_precision",
    "torchtune.utils._device": "torchtune.adapt_devices",
    "torchtune.utils._import_guard": "torchtune.adapt_attention",
    "transformers.generation.utils": "transformers.adapt_generation",
    "transformers.modeling_flash_attention_utils": "transformers.adapt_attention",
    "transformers.modeling_utils": "transformers.adapt_loading",
    "transformers.trainer": "transformers.adapt_trainer",
    "transformers.training_args": "transformers.adapt_arguments",
}


def _adapt(hook: str, module: ModuleType) -> None:
    file, function = hook.split(".")
    adapt = getattr(importlib.import_module(f"{__name__}.{file}"), function)
    try:
        adapt(module)
    except (AttributeError, ImportError, KeyError) as error:
        # The hooks use private names, and a release that lacks one must still import.
        warnings.warn(
            f"keel: this release of {module.__name__} is not one that Keel knows ({error!r}), "
            "so it may not use Keel",
            stacklevel=1,
        )


def adapt(name: str) -> None:
    """For a library that calls its back ends as its import ends."""
    _adapt(_HOOKS[name], sys.modules[name])


def install() -> None:
    """Adapt the libraries that are loaded now, and the others when they are. This imports none."""
    for name, hook in _HOOKS.items():
        when_imported(name, partial(_adapt, hook))
