"""Keel: a PyTorch training device for any GPU with a Vulkan driver.

Importing this package registers the device "keel" and the module `torch.keel`. It becomes the
process's accelerator. The GPU is opened on first use, not here.
"""

# Under USE_KEEL=1, torch imports Keel's modules, so it comes before any of them is half made.
import torch  # noqa: F401

from torch_keel import _registration, dropin  # noqa: F401

__version__ = "0.1.0"
