"""The switch for Keel's drop-in. Every `import torch` loads this, so it imports nothing new."""

import os

VARIABLE = "USE_KEEL"


def is_on() -> bool:
    value = os.environ.get(VARIABLE, "")
    if value not in ("", "0", "1"):
        raise ValueError(f"keel: {VARIABLE} is {value!r}, but the valid values are 0 and 1")
    return value == "1"


def autoload() -> None:
    """The `torch.backends` entry point. Keel reads the switch again at the end of its import."""
    if is_on():
        import torch_keel  # noqa: F401
