"""The switch for Keel's drop-in. Every `import torch` loads this, so it imports nothing new."""

import os
import sys

_ON, _OFF = ("1", "true", "on", "yes"), ("0", "false", "off", "no")


def is_on() -> bool:
    value = os.environ.get("USE_KEEL", "")
    word = value.strip().lower()
    if word and word not in _ON + _OFF:
        valid = ", ".join(_ON + _OFF)
        raise ValueError(f"keel: USE_KEEL={value!r} is not valid. Use one of: {valid}.")
    return word in _ON


def autoload() -> None:
    """The `torch.backends` entry point."""
    if is_on():
        from torch_keel import dropin

        dropin.enable()


def serve_bitsandbytes() -> None:
    """The `bitsandbytes.backends` entry point. If Keel loads later, it does the same itself."""
    if "torch_keel" in sys.modules:
        from torch_keel._hooks import libraries

        libraries.adapt("bitsandbytes")
