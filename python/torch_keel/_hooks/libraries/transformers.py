"""Transformers: flash attention, compiled decoding, and the Trainer's device, checks and RNG."""

from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from torch_keel import api
from torch_keel._hooks.libraries import flash_attention
from torch_keel._hooks.libraries.devices import keel_device, skip_warm_up, true_on_keel
from torch_keel._hooks.patches import Function, permanent
from torch_keel.api.devices import index_of


def adapt_attention(utilities: ModuleType) -> None:
    """Keel stands in for flash-attn 2 where that is missing or hidden."""
    row = utilities.FLASH_ATTENTION_COMPATIBILITY_MATRIX[2]
    is_installed = row["general_availability_check"]
    permanent.set_item(
        row, "general_availability_check", lambda **kw: is_installed(**kw) or api.is_available()
    )

    @permanent.around(utilities, "_lazy_imports")
    def _(original: Function, implementation: str | None, *args: Any, **kwargs: Any) -> Any:
        if implementation != "flash_attention_2" or is_installed() or not api.is_available():
            return original(implementation, *args, **kwargs)
        functions = flash_attention.flash_attn_func, flash_attention.flash_attn_varlen_func
        return *functions, None, utilities._pad_input, utilities._unpad_input


class _AsIfOnCuda:
    """A model, for a method that looks its device up in a list."""

    device = SimpleNamespace(type="cuda")

    def __init__(self, model: object) -> None:
        self._model = model

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)


def adapt_generation(utilities: ModuleType) -> None:
    """With a static cache, generate() compiles the step that decodes a token, as on CUDA."""

    @permanent.around(utilities.GenerationMixin, "_valid_auto_compile_criteria")
    def _(original: Function, self: Any, *args: Any, **kwargs: Any) -> Any:
        return original(_AsIfOnCuda(self) if keel_device(self.device) else self, *args, **kwargs)


def adapt_loading(modeling: ModuleType) -> None:
    skip_warm_up(modeling, "caching_allocator_warmup")


def adapt_arguments(training_args: ModuleType) -> None:
    cached = vars(training_args.TrainingArguments)["_setup_devices"]
    accessor = "fget" if isinstance(cached, property) else "func"
    original = getattr(cached, accessor)

    def _setup_devices(self: Any) -> Any:
        device = original(self)
        # Accelerate's choice, which honours use_cpu and its own settings, is where batches go.
        if target := keel_device(getattr(self.distributed_state, "device", None)):
            device = torch.device("keel", index_of(target))
            self._n_gpu = 1  # more would mean nn.DataParallel, which is CUDA's
        return device

    replacement = type(cached)(_setup_devices)
    permanent.set(training_args.TrainingArguments, _setup_devices=replacement)
    if hasattr(replacement, "__set_name__"):
        replacement.__set_name__(training_args.TrainingArguments, "_setup_devices")
    true_on_keel(training_args, "is_torch_bf16_gpu_available")
    true_on_keel(training_args, "is_torch_tf32_available")


def _rng_file(trainer: Any, checkpoint: str) -> Path:
    return Path(checkpoint, f"keel_rng_state_{trainer.args.process_index}.pth")


def adapt_trainer(trainer: ModuleType) -> None:
    @permanent.around(trainer.Trainer, "_save_rng_state")
    def save(original: Function, self: Any, output_dir: str) -> None:
        original(self, output_dir)
        if device := keel_device(self.args.device):
            torch.save(api.get_rng_state(device), _rng_file(self, output_dir))

    @permanent.around(trainer.Trainer, "_load_rng_state")
    def load(original: Function, self: Any, checkpoint: str | None) -> None:
        original(self, checkpoint)
        device = keel_device(self.args.device)
        if device and checkpoint and (file := _rng_file(self, checkpoint)).is_file():
            api.set_rng_state(torch.load(file, weights_only=True), device)
