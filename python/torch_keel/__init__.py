"""Keel: a PyTorch training device for any GPU with a Vulkan driver.

Importing this package registers the device "keel" and the module `torch.keel`. It becomes the
process's accelerator. The GPU is opened on first use, not here.
"""

import torch
import torch_keel_switch
from torch.utils import backend_registration

from torch_keel import _loader

_loader.load_extension()

from torch_keel import api, compiler, dropin  # noqa: E402
from torch_keel._hooks import libraries  # noqa: E402
from torch_keel._hooks.pytorch import distributed, printing, profiling  # noqa: E402

__version__ = "0.1.0"

backend_registration.rename_privateuse1_backend("keel")
torch._register_device_module("keel", api)
backend_registration.generate_methods_for_privateuse1_backend(for_storage=True)
printing.format_on_the_host()
distributed.use_gloo()
libraries.install()
compiler.install()
profiling.install()

# Every thread records onto one tape, so handing backward() to autograd's thread for the device
# gains nothing, and the two hand-overs cost a small step a third of its time.
torch.autograd.set_multithreading_enabled(False)

if torch_keel_switch.is_on():
    dropin.enable()
