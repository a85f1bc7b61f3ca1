"""Renames the devices in a TorchScript archive, which PyTorch writes and reads in C++."""

import io
import itertools
import os
import pickletools
import re
import struct
from typing import Any, NamedTuple

import torch


class _Step(NamedTuple):
    """An instruction of a pickle. One that recalls a value has the value as its argument."""

    name: str
    argument: Any
    start: int


def _steps(pickled: bytes) -> list[_Step]:
    steps: list[_Step] = []
    memo: dict[object, _Step] = {}
    for opcode, argument, start in pickletools.genops(pickled):
        assert start is not None
        if opcode.name.endswith("BINPUT"):
            memo[argument] = steps[-1]
        is_recall = opcode.name.endswith("BINGET")
        step = memo[argument] if is_recall else _Step(opcode.name, argument, start)
        steps.append(step._replace(start=start))
    return steps


def _renamed_pickle(pickled: bytes, kinds: str, new: str) -> bytes:
    """The model's own strings stay, even those that share a memo entry with a device's name."""
    if not re.search(kinds.encode(), pickled):
        return pickled
    steps = _steps(pickled)
    ends = {step.start: after.start for step, after in itertools.pairwise(steps)}
    steps = [step for step in steps if not step.name.endswith("BINPUT")]
    result, copied, changed = bytearray(), 0, False
    for at, (name, text, start) in enumerate(steps):
        if name != "BINUNICODE" or not re.fullmatch(rf"({kinds})(:\d+)?", text):
            continue
        is_device = steps[at - 1][:2] == ("GLOBAL", "torch device")
        # A storage is the tuple ("storage", type, key, device, size).
        if is_device or [step.name for step in steps[at + 2 : at + 4]] == ["TUPLE", "BINPERSID"]:
            text, changed = re.sub(kinds, new, text), True
        result += pickled[copied:start] + b"X" + struct.pack("<I", len(text)) + text.encode()
        copied = ends[start]
    return bytes(result + pickled[copied:]) if changed else pickled


def renamed(source: Any, old_kinds: tuple[str, ...], new: str) -> io.BytesIO | None:
    """A copy of the archive in a path or buffer, if it has any device of the old kinds."""
    if isinstance(source, io.BytesIO):
        source.seek(0)
    reader = torch._C.PyTorchFileReader(source if hasattr(source, "read") else os.fspath(source))
    kinds, changed = "|".join(old_kinds), {}
    for name in reader.get_all_records():
        if name.startswith("code/") and name.endswith(".py"):
            record = reader.get_record(name)
            result = re.sub(rf'(?<=torch\.device\(")({kinds})\b'.encode(), new.encode(), record)
        elif name in ("data.pkl", "constants.pkl", "traced_inputs.pkl"):
            record = reader.get_record(name)
            result = _renamed_pickle(record, kinds, new)
        else:
            continue
        if result != record:
            changed[name] = result
    if not changed:
        return None
    copy = io.BytesIO()
    writer = torch._C.PyTorchFileWriter(copy)
    for name in reader.get_all_records():
        record = changed.get(name) or reader.get_record(name)
        writer.write_record(name, record, len(record))
    writer.write_end_of_file()
    return copy
