"""Memory figures and limits, under the names that `torch.cuda` and `torch.mps` use."""

import math
import operator
from typing import Any

import torch

from torch_keel import _C
from torch_keel.api.devices import DeviceLike, get_device_properties, index_of
from torch_keel.capturing import captured


def _placed(device: DeviceLike) -> int:
    """The device's index, once recorded work has its memory. The slabs' figures lag until then."""
    index = index_of(device)
    _C.place_recorded_work(index)
    return index


def memory_stats_as_nested_dict(device: DeviceLike = None) -> dict[str, Any]:
    """The figures of `memory_stats`, nested at the dots."""
    return torch._C._accelerator_getDeviceStats(_placed(device))


def memory_stats(device: DeviceLike = None) -> dict[str, int]:
    """The allocator's figures, with CUDA's keys. A segment is a slab, and only "all" is filled."""
    return torch.accelerator.memory_stats(_placed(device))


def _bytes(gauge: str, figure: str, index: int) -> int:
    return int(torch._C._accelerator_getDeviceStats(index)[gauge]["all"][figure])


def memory_allocated(device: DeviceLike = None) -> int:
    """Bytes that live tensors hold. It submits nothing and waits for nothing."""
    return _bytes("allocated_bytes", "current", index_of(device))


def max_memory_allocated(device: DeviceLike = None) -> int:
    """The peak of `memory_allocated` since `reset_peak_memory_stats`."""
    return _bytes("allocated_bytes", "peak", index_of(device))


def memory_reserved(device: DeviceLike = None) -> int:
    """Bytes taken from the driver. A tensor takes none before its first use."""
    return _bytes("reserved_bytes", "current", _placed(device))


def max_memory_reserved(device: DeviceLike = None) -> int:
    """The peak of `memory_reserved` since `reset_peak_memory_stats`."""
    return _bytes("reserved_bytes", "peak", _placed(device))


def reset_peak_memory_stats(device: DeviceLike = None) -> None:
    """Start the peaks again from the current figures."""
    torch.accelerator.reset_peak_memory_stats(index_of(device))


def reset_accumulated_memory_stats(device: DeviceLike = None) -> None:
    """Zero the "allocated" and "freed" totals of `memory_stats`."""
    torch.accelerator.reset_accumulated_memory_stats(index_of(device))


def host_memory_stats_as_nested_dict() -> dict[str, Any]:
    """The figures of `host_memory_stats`, nested at the dots."""
    return _C.host_memory_stats()


def host_memory_stats() -> dict[str, int]:
    """Pinned memory's figures, with CUDA's keys. What is allocated but not active awaits reuse."""
    flat: dict[str, int] = {}
    for name, value in host_memory_stats_as_nested_dict().items():
        parts = value.items() if isinstance(value, dict) else [(None, value)]
        flat |= {f"{name}.{part}" if part else name: figure for part, figure in parts}
    return dict(sorted(flat.items()))


def reset_peak_host_memory_stats() -> None:
    """Start the peaks of `host_memory_stats` again from the current figures."""
    _C.reset_peak_host_memory_stats()


def reset_accumulated_host_memory_stats() -> None:
    """Zero the "allocated" and "freed" totals of `host_memory_stats`."""
    _C.reset_accumulated_host_memory_stats()


def empty_cache() -> None:
    """Give back the memory that no tensor needs, on the device and pinned on the host."""
    torch.accelerator.empty_cache()


def mem_get_info(device: DeviceLike = None) -> tuple[int, int]:
    """The bytes that tensors can still take under the limit, and the device's total."""
    return torch.accelerator.get_memory_info(index_of(device))


def get_memory_limit(device: DeviceLike = None) -> int:
    """The most bytes that Keel will take on the device."""
    return _C.memory_limit(index_of(device))


def _bytes_of(size: float | str) -> int:
    if isinstance(size, str):
        return _C.parse_size(size)
    # A small float is a fraction, or has lost its unit.
    if isinstance(size, float) and 1024 <= size < math.inf:
        return int(size)
    try:
        return operator.index(size)  # type: ignore[arg-type]
    except TypeError:
        raise TypeError(
            f'keel: a memory limit is a number of bytes or a size such as "1.5G", not {size!r}. '
            "For a share of the device, use set_per_process_memory_fraction()."
        ) from None


def set_memory_limit(limit: float | str | None, device: DeviceLike = None) -> None:
    """Limit the device's memory to bytes or a size such as "4GiB". `None` restores the default."""
    size = None if limit is None else _bytes_of(limit)
    if size is not None and not 0 <= size < 2**63:
        raise ValueError(f"keel: a memory limit must be a size in bytes, not {limit!r}")
    _C.set_memory_limit(index_of(device), size)


def get_per_process_memory_fraction(device: DeviceLike = None) -> float:
    """The limit, as a fraction of the device's memory."""
    return get_memory_limit(device) / get_device_properties(device).total_memory


def set_per_process_memory_fraction(fraction: float, device: DeviceLike = None) -> None:
    """Set the limit to a fraction of the device's memory."""
    if not 0 <= fraction <= 1:
        raise ValueError(f"Invalid fraction value: {fraction}. Allowed range: 0~1")
    set_memory_limit(int(fraction * get_device_properties(device).total_memory), device)


def memory_summary(device: DeviceLike = None, abbreviated: bool = False) -> str:
    """A table of the device's memory and, unless `abbreviated`, of every cache and its bound."""
    index = index_of(device)
    title = f"keel:{index} ({get_device_properties(index).name})"
    stats = memory_stats_as_nested_dict(index)

    def row(name: str, first: int, second: int, in_bytes: bool) -> tuple[str, str, str]:
        show = _C.format_size if in_bytes else str
        return name, show(first), show(second)

    rows = [("", "now", "peak")]
    for name, key in _GAUGES.items():
        gauge = stats[key]["all"]
        rows.append(row(name, gauge["current"], gauge["peak"], key.endswith("_bytes")))
    rows.append(("limit", _C.format_size(get_memory_limit(index)), ""))
    rows.append(("out-of-memory errors", str(stats["num_ooms"]), ""))
    if not abbreviated:
        rows += [("", "", ""), ("caches and queues", "now", "bound")]
        rows += [row(*holding) for holding in _C.holdings(index)]
        rows.append(row("captured steps", captured.host_bytes(), captured.MAX_HOST_BYTES, True))
        rows.append(row("compiled graphs", *_C.graph_recordings(), True))
        tuning = _C.tuning(index)
        rows.append(row("tuned parameters", len(tuning.values), tuning.bound, False))
    width = max(len(name) for name, _, _ in rows)
    lines = (f"{name:<{width}} {first:>12} {second:>12}".rstrip() for name, first, second in rows)
    return "\n".join([title, *lines])


_GAUGES = {
    "allocated": "allocated_bytes",
    "reserved": "reserved_bytes",
    "blocks": "allocation",
    "slabs": "segment",
}

# Older names in torch.cuda.
memory_cached = memory_reserved
max_memory_cached = max_memory_reserved
reset_max_memory_allocated = reset_peak_memory_stats
reset_max_memory_cached = reset_peak_memory_stats

# The names in torch.mps.
current_allocated_memory = memory_allocated
driver_allocated_memory = memory_reserved
recommended_max_memory = get_memory_limit
