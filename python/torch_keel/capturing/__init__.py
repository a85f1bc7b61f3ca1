"""`torch.keel.capture`: replays a step's tape without running its Python."""

from torch_keel.capturing.captured import Captured, capture
from torch_keel.capturing.cuda_graphs import (
    CUDAGraph,
    graph,
    graph_pool_handle,
    is_current_stream_capturing,
)

__all__ = [
    "CUDAGraph",
    "Captured",
    "capture",
    "graph",
    "graph_pool_handle",
    "is_current_stream_capturing",
]
