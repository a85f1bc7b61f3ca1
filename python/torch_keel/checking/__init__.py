"""Checks that users run on their own models: `verify()` and `detect_nonfinite()`."""

from torch_keel.checking.nonfinite import detect_nonfinite
from torch_keel.checking.verification import VerificationError, replay, verify

__all__ = ["VerificationError", "detect_nonfinite", "replay", "verify"]
