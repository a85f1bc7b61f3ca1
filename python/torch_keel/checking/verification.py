"""Runs each operator on the CPU too, and stops at the first that differs."""

import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from torch_keel.checking.calls import Call, on_keel
from torch_keel.checking.judging import Judge, Outcomes, copy_with_layout
from torch_keel.checking.watcher import Watcher

# Where values tie, these may return the index of any of them.
_SELECTIONS = frozenset({"topk", "sort", "kthvalue", "median", "nanmedian", "mode"})


class VerificationError(RuntimeError):
    """An operator's result on Keel differs from the CPU's by more than rounding."""

    def __init__(self, message: str, operator: str = "", path: Path | None = None) -> None:
        super().__init__(message)
        self.operator = operator
        self.path = path  # the saved inputs, for replay()


def _to_cpu(leaf: Any) -> Any:
    if isinstance(leaf, Tensor):
        return copy_with_layout(leaf, "cpu")
    return torch.device("cpu") if on_keel(leaf) else leaf


def _is_random(call: Call) -> bool:
    named = call.named()
    if "dropout_p" in named:
        return bool(named["dropout_p"] > 0)
    return torch.Tag.nondeterministic_seeded in call.operator.tags


def _selected_values(call: Call, outcomes: Outcomes) -> Outcomes:
    """Replace indices with the values that they point at, and fix an order that is left open."""
    named = call.named()
    if len(outcomes) != 2 or named.get("stable") or named["self"].numel() == 0:
        return outcomes
    values, indices = outcomes.values()
    source, dim = named["self"], named["dim"]
    spread = indices if indices.dim() == source.dim() else indices.unsqueeze(dim)
    length = source.size(dim) if source.dim() else 1
    if ((spread < 0) | (spread >= length)).any():
        return outcomes
    both = [values, source.gather(dim, spread).view_as(values)]
    if not named.get("sorted", True):
        both = [tensor.sort(dim).values for tensor in both]
    return dict(zip(outcomes, both, strict=True))


def _is_unused_workspace(label: str, *values: Any) -> bool:
    """Devices differ in which of their further results they leave empty."""
    return label != "result" and any(isinstance(v, Tensor) and v.shape == (0,) for v in values)


def _save(call: Call, inputs: Call) -> Path:
    saved = {
        "operator": str(call.operator),
        "arguments": (inputs.args, inputs.kwargs),
        "on_keel": [on_keel(leaf) for leaf in call.leaves()],
    }
    with tempfile.NamedTemporaryFile(prefix="keel-verify-", suffix=".pt", delete=False) as file:
        torch.save(saved, file)
    return Path(file.name)


class Verifier(Watcher):
    def __init__(self) -> None:
        super().__init__()
        self.checked: Counter[str] = Counter()  # calls, by operator
        self.unchecked: Counter[str] = Counter()  # random ones, and those that the CPU cannot run

    def check(self, call: Call) -> Any:
        name = call.operator.name()
        if _is_random(call):
            self.unchecked[name] += 1
            return call.run()
        inputs = call.map(_to_cpu)
        result = call.run()
        got = {label: _to_cpu(value) for label, value in call.outcomes(result).items()}
        judge = Judge(inputs)
        if (want := judge.expected()) is None:
            self.unchecked[name] += 1
            return result
        if call.name in _SELECTIONS:
            got, want = _selected_values(inputs, got), _selected_values(inputs, want)
        for label, value in got.items():
            if label not in want or _is_unused_workspace(label, value, want[label]):
                continue
            if objection := judge.objection(label, value, want[label]):
                raise self._error(call, inputs, f"{label}: {objection}")
        self.checked[name] += 1
        return result

    def _error(self, call: Call, inputs: Call, difference: str) -> VerificationError:
        name, path = call.operator.name(), _save(call, inputs)
        return VerificationError(
            f"keel: {name} differs from the CPU in its {difference}\n{self.whereabouts()}\n"
            f"  with\n{call.describe()}\n"
            f"  To run it again: torch_keel.checking.replay({str(path)!r})",
            name,
            path,
        )


def verify() -> Verifier:
    """A context in which each Keel operator, forward and backward, also runs on the CPU. The first
    that differs by more than rounding raises `VerificationError`."""
    return Verifier()


def replay(path: str | Path) -> Any:
    """Verify the call that a `VerificationError` saved. It raises again until it is fixed."""
    saved = torch.load(path, weights_only=True)
    namespace, name, overload = saved["operator"].split(".")
    operator = getattr(getattr(getattr(torch.ops, namespace), name), overload)
    leaves, structure = tree_flatten(saved["arguments"])
    for i in (i for i, there in enumerate(saved["on_keel"]) if there):
        is_tensor = isinstance(leaves[i], Tensor)
        leaves[i] = copy_with_layout(leaves[i], "keel") if is_tensor else torch.device("keel")
    with verify():
        return Call(operator, *tree_unflatten(leaves, structure)).run()
