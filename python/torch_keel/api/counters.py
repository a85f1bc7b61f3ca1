"""Running totals of what Keel has done."""

from torch_keel import _C
from torch_keel.api.devices import DeviceLike, index_of
from torch_keel.capturing import captured


def stats(device: DeviceLike = None) -> dict[str, float]:
    """Totals since the process began. `cpu_fallbacks` and `replays` cover all devices."""
    replays = captured.totals["replays"] + _C.graph_replays()
    return _C.counters(index_of(device)) | {"replays": replays}
