"""`torch.keel.capture`: replays a step's tape without running its Python."""

from torch_keel.capturing.captured import Captured, capture

__all__ = ["Captured", "capture"]
