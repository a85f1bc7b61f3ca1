"""The drop-in: while it is active, code that says "cuda" or "mps" runs on Keel."""

# USE_KEEL=1 can bring torch here while the package's own import still waits for torch's.
from torch_keel import _registration  # noqa: F401
from torch_keel._hooks import dropin, patches


def is_active() -> bool:
    return bool(patches.drop_in)


def enable() -> None:
    """Do what `keel run` and `USE_KEEL=1` do, in this process only."""
    if not is_active():
        dropin.install()


def disable() -> None:
    """Undo `enable`. Keel stays loaded, and modules imported meanwhile keep what they saw."""
    dropin.remove()
