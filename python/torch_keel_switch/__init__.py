"""The switch for Keel's drop-in. Every `import torch` loads this, so it imports nothing new."""

import os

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
