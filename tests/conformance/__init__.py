"""Runs PyTorch's OpInfo and ModuleInfo databases on Keel against the CPU: `make conformance`."""

import torch

# The databases ask on import. Where there is CUDA, some samples would then be made on it, and
# asking starts its driver, after which a forked worker cannot even pin memory.
torch.cuda.is_available = lambda: False
