"""One call of an operator, as the checks see it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves, tree_map

# These compute nothing, or leave their result uninitialised.
_NO_VALUES = frozenset(
    {
        "empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided",
        "resize_", "resize_as_", "set_", "is_set_to", "record_stream", "is_pinned", "_pin_memory",
        "_unsafe_view", "_has_compatible_shallow_copy_type", "_fused_sdp_choice",
    }
)  # fmt: skip
_SIDE_EFFECTS = frozenset({"c10d", "_c10d_functional", "profiler"})

# After the first result, these return working space that each device fills in its own way.
_ONE_RESULT = frozenset(
    {
        "_scaled_dot_product_fused_attention_overrideable", "_ctc_loss", "_embedding_bag",
        "_embedding_bag_forward_only", "log_sigmoid_forward", "nll_loss_forward",
        "nll_loss2d_forward", "multilabel_margin_loss_forward",
    }
)  # fmt: skip

# Batch normalisation updates these, although its schema does not say so.
_UNDECLARED_WRITES = frozenset({"running_mean", "running_var"})


def _is_plain(tensor: Tensor) -> bool:
    return (
        type(tensor) in (Tensor, torch.nn.Parameter)
        and tensor.layout == torch.strided
        and not (tensor.is_nested or tensor.is_meta)
    )


def on_keel(value: object) -> bool:
    device = value.device if isinstance(value, Tensor) else value
    return isinstance(device, torch.device) and device.type == "keel"


def _describe(value: object) -> str:
    if isinstance(value, Tensor):
        return f"{value.dtype} of shape {tuple(value.shape)} and strides {value.stride()}"
    if isinstance(value, list | tuple):
        more = [f"and {len(value) - 8} more"] if len(value) > 8 else []
        return "[" + ", ".join([*map(_describe, value[:8]), *more]) + "]"
    return repr(value)


@dataclass(frozen=True)
class Call:
    operator: OpOverload
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def name(self) -> str:
        """The operator's name without its namespace and overload."""
        return str(self.operator.overloadpacket.__name__)

    def run(self) -> Any:
        return self.operator(*self.args, **self.kwargs)

    def leaves(self) -> list[Any]:
        return tree_leaves((self.args, self.kwargs))

    def map(self, convert: Callable[[Any], Any]) -> "Call":
        """Convert each leaf. A tensor that is passed twice stays one tensor."""
        converted: dict[int, Any] = {}

        def once(leaf: Any) -> Any:
            if id(leaf) not in converted:
                converted[id(leaf)] = convert(leaf)
            return converted[id(leaf)]

        return Call(self.operator, *tree_map(once, (self.args, self.kwargs)))

    def named(self) -> dict[str, Any]:
        """All arguments by name, with the defaults of those that were left out."""
        schema = self.operator._schema.arguments
        given = dict(zip((argument.name for argument in schema), self.args, strict=False))
        return {argument.name: argument.default_value for argument in schema} | given | self.kwargs

    def computes_on_keel(self) -> bool:
        if self.operator.is_view or self.name in _NO_VALUES:
            return False
        if self.operator.namespace in _SIDE_EFFECTS or torch.Tag.inplace_view in self.operator.tags:
            return False
        leaves = self.leaves()
        plain = all(_is_plain(leaf) for leaf in leaves if isinstance(leaf, Tensor))
        return plain and any(map(on_keel, leaves))

    def written(self) -> list[str]:
        """The names of the arguments that the operator may change."""
        return [
            argument.name
            for argument in self.operator._schema.arguments
            if (argument.alias_info and argument.alias_info.is_write)
            or argument.name in _UNDECLARED_WRITES
        ]

    def outcomes(self, result: Any) -> dict[str, Any]:
        """What the call returned or changed, under names for messages."""
        named = self.named()
        found: dict[str, Any] = {}
        for name in self.written():
            found |= _numbered(f"argument `{name}`", tree_leaves(named[name]))
        written = {id(leaf) for leaf in found.values()}
        results = tree_leaves(result)[: 1 if self.name in _ONE_RESULT else None]
        found |= {k: v for k, v in _numbered("result", results).items() if id(v) not in written}
        return {
            label: value
            for label, value in found.items()
            if value is not None and (not isinstance(value, Tensor) or _is_plain(value))
        }

    def describe(self) -> str:
        return "\n".join(f"    {name}: {_describe(value)}" for name, value in self.named().items())


def _numbered(label: str, values: list[Any]) -> dict[str, Any]:
    return {f"{label} {i}" if i else label: value for i, value in enumerate(values)}
