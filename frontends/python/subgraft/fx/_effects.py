"""What each node does besides computing its result. Where that is not known, the worst is assumed."""

import functools
import inspect
import operator
from collections.abc import Mapping
from types import FunctionType
from typing import Any

import torch
from torch import nn
from torch._ops import HigherOrderOperator, OpOverload, OpOverloadPacket
from torch.fx import GraphModule, Node

# `fx.rs` has the same bits.
ALIASES = 1  # Its result may share memory with its inputs.
WRITES = 2  # It may change its inputs.
SEQUENCED = 4  # It keeps its order among its like, as it draws random numbers or prints.
BARRIER = 8  # Nothing moves across it.
EXTERNAL = 16  # Its result is, or may share memory with, an input of the graph or the module's state.
STATEFUL = 32  # The module's state counts among its inputs.

IMPURE = WRITES | SEQUENCED | BARRIER
_ANYTHING = IMPURE | ALIASES | EXTERNAL | STATEFUL

_AUGMENTED = "add and concat floordiv lshift matmul mod mul or pow rshift sub truediv xor"
_ASSIGNMENTS = {"setitem", "delitem", "setattr", *(f"i{name}" for name in _AUGMENTED.split())}
_UNDERSCORED = {"and_", "or_", "not_", "is_"}
_CASTS = {"bfloat16", "bool", "byte", "char", "double", "float", "half", "int", "long", "short", "type"}
_PURE_MODULES = {"_operator", "math"}
_PURE_FUNCTIONS = (getattr, len, abs, int, float, bool, min, max, round, divmod, pow, slice, torch._assert)
_SYMBOLIC_PREFIX = "sym_"
# Their schemas do not say that they update the running statistics.
_NORMS = {"batch_norm", "native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm", "instance_norm"}
_SEQUENCED_WORDS = ("dropout", "gumbel", "fractional", "multi_head_attention", "print")
# A composite operator may return its input whatever its schema says. These never do.
_FRESH = {"conv1d", "conv2d", "conv3d", "linear", "matmul", "batch_norm", "layer_norm", "max_pool2d"}
_FRESH_MODULES = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.Linear, nn.BatchNorm2d, nn.LayerNorm, nn.MaxPool2d)


def of_nodes(root: GraphModule, nodes: list[Node]) -> bytes:
    # By identity, since hashing an operator calls into Python.
    plain: dict[int, int] = {}

    def examine(node: Node) -> int:
        if node.op == "call_function":
            effect, is_plain = _of_function(root, node)
            if is_plain and not node.kwargs:
                plain[id(node.target)] = effect
            return effect
        if node.op == "call_method":
            return _of_method(node.target) | _of_keywords(node)
        if node.op == "call_module":
            return _of_module(root.get_submodule(node.target))
        return 0 if node.op == "output" else EXTERNAL

    known = plain.get
    return bytes(
        [examine(n) if (effect := known(id(n.target))) is None or n.kwargs else effect for n in nodes]
    )


def _of_function(root: GraphModule, node: Node) -> tuple[int, bool]:
    """The effect, and whether it holds for any positional arguments."""
    target = node.target
    if isinstance(target, HigherOrderOperator):
        attributes = (operator.attrgetter(n.target)(root) for n in node.all_input_nodes if n.op == "get_attr")
        bodies = [_of_module(body) for body in attributes if isinstance(body, GraphModule)]
        return (functools.reduce(operator.or_, bodies) if bodies else _ANYTHING), False
    effect, name, schema = _of_callable(target)
    # A function written in Python may be given by position what others take only by keyword.
    is_python = isinstance(target, FunctionType)
    if is_python and _writes(dict(zip(_parameters(target), node.args, strict=False))):
        return effect | WRITES | ALIASES, False
    effect |= _of_keywords(node)
    if name in _NORMS or (effect & SEQUENCED and not effect & BARRIER):
        if _is_training(node, schema):
            return effect | (WRITES if name in _NORMS else 0), False
        return effect & ~SEQUENCED, False
    return effect, not is_python


@functools.lru_cache(maxsize=4096)
def _parameters(function: FunctionType) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


@functools.lru_cache(maxsize=4096)
def _of_callable(target: Any) -> tuple[int, str, Any]:
    """Its effect in training, its name, and a schema that names its positional arguments."""
    if isinstance(target, OpOverload):
        return _of_overload(target), target.overloadpacket.__name__, target._schema
    name, module = getattr(target, "__name__", ""), getattr(target, "__module__", None) or ""
    if (module in _PURE_MODULES and name != "call") or target in _PURE_FUNCTIONS:
        return ALIASES | _of_spelling(name), name, None
    if module.partition(".")[0] != "torch" and getattr(torch.Tensor, name, None) is not target:
        return _ANYTHING, name, None
    packet = target if isinstance(target, OpOverloadPacket) else _aten(name)
    if packet is not None:
        default = None if isinstance(target, FunctionType) else getattr(packet, "default", None)
        return _of_packet(packet), name, default._schema if default else None
    if module == "torch.nn.functional" or name.startswith(_SYMBOLIC_PREFIX):
        return ALIASES | _of_spelling(name), name, None
    return _ANYTHING, name, None


@functools.lru_cache(maxsize=4096)
def _of_method(name: str) -> int:
    bare = name.strip("_") if name.endswith("__") else name
    if bare in _CASTS or bare in _ASSIGNMENTS or (hasattr(operator, name) and bare != "call"):
        return ALIASES | _of_spelling(bare)
    packet = _aten(name)
    return _of_packet(packet) if packet is not None and hasattr(torch.Tensor, name) else _ANYTHING


def _aten(name: str) -> Any:
    """The operator of this name, unless it only sets state, as `manual_seed` does."""
    packet = getattr(torch.ops.aten, name, None)
    if not isinstance(packet, OpOverloadPacket):
        return None
    return packet if any(getattr(packet, each)._schema.returns for each in packet.overloads()) else None


def _of_packet(packet: Any) -> int:
    overloads = [getattr(packet, name) for name in packet.overloads()]
    # The others are TorchScript's, for lists and numbers, or need the keyword `out`.
    usual = [
        overload
        for overload in overloads
        if torch._C._dispatch_has_kernel(overload.name())
        and not any(argument.is_out for argument in overload._schema.arguments)
    ]
    return functools.reduce(operator.or_, map(_of_overload, usual or overloads))


def _of_overload(overload: Any) -> int:
    schema, name = overload._schema, overload.overloadpacket.__name__
    effect = _of_spelling(name) | (WRITES | ALIASES if schema.is_mutable else 0)
    if torch.Tag.nondeterministic_seeded in overload.tags:
        effect |= SEQUENCED
    if overload.namespace not in ("aten", "prims"):
        return effect | ALIASES | (SEQUENCED if torch._library.utils.is_impure(overload) else 0)
    is_declared = (
        torch._C._dispatch_has_kernel(overload.name())
        and not overload.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd)
        and "unsafe" not in name
    )
    is_fresh = name in _FRESH or (is_declared and not any(result.alias_info for result in schema.returns))
    return effect if is_fresh else effect | ALIASES


def _of_spelling(name: str) -> int:
    is_in_place = name.endswith("_") and not name.endswith("__") and name not in _UNDERSCORED
    writes = WRITES | ALIASES if is_in_place or name in _ASSIGNMENTS else 0
    return writes | (SEQUENCED if any(word in name for word in _SEQUENCED_WORDS) else 0)


def _of_keywords(node: Node) -> int:
    return WRITES | ALIASES if _writes(node.kwargs) else 0


def _writes(arguments: Mapping[str, Any]) -> bool:
    return any(arguments.get(name) not in (None, False) for name in ("out", "inplace", "max_norm"))


def _is_training(node: Node, schema: Any) -> bool:
    formals = schema.arguments if schema else []
    given = {formal.name: formal.default_value for formal in formals}
    given |= dict(zip((formal.name for formal in formals), node.args, strict=False)) | node.kwargs
    is_off = any(given.get(key) is False for key in ("train", "training", "use_input_stats"))
    return not is_off and given.get("dropout_p") != 0


def _of_module(module: nn.Module) -> int:
    if isinstance(module, GraphModule):
        inner = functools.reduce(operator.or_, of_nodes(module, list(module.graph.nodes)))
        has_state = any(node.op in ("get_attr", "call_module") for node in module.graph.nodes)
        return inner & IMPURE | ALIASES | (EXTERNAL | STATEFUL if has_state else 0)
    effect = STATEFUL if type(module) in _FRESH_MODULES else STATEFUL | ALIASES
    for part in module.modules():
        if not type(part).__module__.startswith("torch.nn.modules."):
            return _ANYTHING
        is_updated = part.training and getattr(part, "track_running_stats", False)
        if is_updated or getattr(part, "inplace", False) or getattr(part, "max_norm", None):
            effect |= WRITES
        kind = type(part).__name__
        may_draw = "Dropout" in kind or kind == "RReLU" or getattr(part, "dropout", False)
        if (part.training and may_draw) or "Fractional" in kind:
            effect |= SEQUENCED
    # A layer with no state, such as an in-place ReLU, leaves that of the others alone.
    has_state = next(module.parameters(), None) is not None or next(module.buffers(), None) is not None
    return effect if has_state else effect & ~STATEFUL
