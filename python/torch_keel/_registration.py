"""Importing this makes "keel" a device of PyTorch's."""

import torch
from torch.utils import backend_registration

from torch_keel import _loader

_loader.load_extension()

from torch_keel import api  # noqa: E402
from torch_keel._hooks import libraries, pytorch  # noqa: E402

backend_registration.rename_privateuse1_backend("keel")
torch._register_device_module("keel", api)
backend_registration.generate_methods_for_privateuse1_backend(for_storage=True)
pytorch.install()
libraries.install()

# Every thread records onto one tape, so handing backward() to autograd's thread for the device
# gains nothing, and the two hand-overs cost a small step a third of its time.
torch.autograd.set_multithreading_enabled(False)
