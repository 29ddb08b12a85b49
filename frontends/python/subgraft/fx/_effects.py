"""What each node does besides computing its result. Where that is not known, the worst is assumed."""

import functools
import inspect
import operator
import sys
from collections.abc import Hashable, Mapping
from types import BuiltinFunctionType, FunctionType
from typing import Any

import torch
from torch import nn
from torch._ops import HigherOrderOperator, OpOverload, OpOverloadPacket
from torch.fx import GraphModule, Node

# `fx.rs` has the same bits.
ALIASES = 1  # Its result may share memory with its inputs.
WRITES = 2  # It may change its inputs.
SEQUENCED = 4  # It keeps its order among its like, as it draws random numbers, prints or asserts.
BARRIER = 8  # Nothing moves across it.
EXTERNAL = 16  # Its result is, or may share memory with, an input of the graph or the module's state.
STATEFUL = 32  # The module's state counts among its inputs.
FIRST_ONLY = 64  # Of its inputs, it writes and aliases only the first.

IMPURE = WRITES | SEQUENCED | BARRIER
_ANYTHING = IMPURE | ALIASES | EXTERNAL | STATEFUL

_AUGMENTED = "add and concat floordiv lshift matmul mod mul or pow rshift sub truediv xor"
_ASSIGNMENTS = {"setitem", "delitem", "setattr", *(f"i{name}" for name in _AUGMENTED.split())}
_UNDERSCORED = {"and_", "or_", "not_", "is_"}
_CASTS = {"bfloat16", "bool", "byte", "char", "double", "float", "half", "int", "long", "short", "type"}
_PURE_MODULES = {"_operator", "math"}
# Where a function is the operator of its name. Elsewhere it is not: `torch.distributed.gather` sends.
_OPERATOR_MODULES = {"torch", "torch.functional", "torch.nn.functional", "torch._tensor"} | {
    f"torch._C.{name}" for name in ("_nn", "_fft", "_linalg", "_special")
}
# Any other operator may do what no schema can say, such as count its calls or draw random numbers.
_KNOWN_NAMESPACES = {"aten", "prims", "quantized", "quantized_decomposed", "dim_order_ops"}
# Higher-order operators that do no more than their bodies do.
_CONTROL_FLOW = {"cond", "while_loop", "scan", "associative_scan", "map_impl", "flex_attention"}
_WRAPPERS = {"invoke_subgraph", "wrap", "wrap_with_autocast", "wrap_with_set_grad_enabled"}
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_PURE_FUNCTIONS = (getattr, len, abs, int, float, bool, min, max, round, divmod, pow, slice, torch._assert)
_SYMBOLIC_PREFIX = "sym_"
# Their schemas do not say that they update the running statistics.
_NORMS = {"instance_norm", "_batch_norm_impl_index"} | {
    *(f"{maker}batch_norm" for maker in ("", "native_", "cudnn_", "miopen_")),
    *(f"batch_norm_{step}" for step in ("update_stats", "gather_stats", "gather_stats_with_counts")),
}
# They return nothing, and only state what is known of a shape or type.
_ANNOTATIONS = {"_assert_tensor_metadata", "sym_constrain_range", "sym_constrain_range_for_size"}
_SEQUENCED_WORDS = ("dropout", "gumbel", "fractional", "multi_head_attention", "print", "assert")
# A composite operator may return its input whatever its schema says. These never do.
_FRESH = {"conv1d", "conv2d", "conv3d", "linear", "matmul", "batch_norm", "layer_norm", "max_pool2d"}
_FRESH_MODULES = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.Linear, nn.BatchNorm2d, nn.LayerNorm, nn.MaxPool2d)


def of_nodes(root: GraphModule, nodes: list[Node]) -> bytes:
    # By identity, since hashing an operator calls into Python.
    plain: dict[int, int] = {}
    unknown_calls: set[Node] = set()
    unknown_modules: set[str] = set()

    def examine(node: Node) -> int:
        if node.op == "call_function":
            effect, is_plain = _of_function(root, node)
            if is_plain and not node.kwargs:
                plain[id(node.target)] = effect
        elif node.op == "call_method":
            is_known = _is_tensor_like(root, node.args[0], unknown_calls)
            effect = _of_method(node.target) | _of_keywords(node) if is_known else _ANYTHING
        elif node.op == "call_module":
            effect = _of_module(root.get_submodule(node.target))
            if effect & BARRIER:
                unknown_modules.add(node.target)
        else:
            return 0 if node.op == "output" else EXTERNAL
        if effect & BARRIER:
            unknown_calls.add(node)
        return effect

    known = plain.get
    effects = [examine(n) if (effect := known(id(n.target))) is None or n.kwargs else effect for n in nodes]
    for position in [at for at, effect in enumerate(effects) if effect == WRITES | ALIASES]:
        if _is_in_place_operator(nodes[position]):
            effects[position] |= FIRST_ONLY
    if unknown_modules:
        # Such a module may replace an attribute when it is called, or compute one when it is read.
        for position, node in enumerate(nodes):
            if node.op == "get_attr" and not unknown_modules.isdisjoint(_owners(node.target)):
                effects[position] = _ANYTHING
    return bytes(effects)


def _is_in_place_operator(node: Node) -> bool:
    """Whether it is like `x.copy_(y)`, which leaves `y` alone."""
    # After `insert_arg`, the inputs are not in the order of the arguments.
    first_input = next(iter(node.all_input_nodes), None)
    if first_input is None or not node.args or node.args[0] is not first_input or _writes(node.kwargs):
        return False
    if isinstance(node.target, OpOverload):
        return node.target.namespace == "aten" and _changes_only_self(node.target.overloadpacket.__name__)
    return node.op == "call_method" and _changes_only_self(node.target)


@functools.lru_cache(maxsize=4096)
def _changes_only_self(name: str) -> bool:
    # `set_` gives its first operand the memory of its second.
    packet = _aten(name) if name.endswith("_") and not name.startswith(("_", "set_")) else None
    if packet is None:
        return False
    schemas = (getattr(packet, overload)._schema for overload in packet.overloads())
    return not any(argument.alias_info for schema in schemas for argument in schema.arguments[1:])


def _owners(path: str) -> list[str]:
    """`a` and `a.b`, for `a.b.c`."""
    return [path[:end] for end, character in enumerate(path) if character == "."]


def _is_tensor_like(root: GraphModule, receiver: Any, unknown_calls: set[Node]) -> bool:
    """Whether a method of `receiver` is a tensor's. An input counts as one, unless it is annotated."""
    if not isinstance(receiver, Node):
        return False
    if receiver.op == "get_attr":
        return isinstance(operator.attrgetter(receiver.target)(root), torch.Tensor)
    if receiver.op == "placeholder" and isinstance(receiver.type, type):
        return issubclass(receiver.type, torch.Tensor)
    example = receiver.meta.get("val", receiver.meta.get("example_value"))
    return receiver not in unknown_calls or isinstance(example, torch.Tensor)


def _of_function(root: GraphModule, node: Node) -> tuple[int, bool]:
    """The effect, and whether it holds for any positional arguments."""
    target = node.target
    if isinstance(target, HigherOrderOperator):
        return _of_higher_order(root, node), False
    if not isinstance(target, Hashable):
        return _ANYTHING, False
    effect, name, schema = _of_callable(target)
    if effect & BARRIER:
        return effect, False
    # A function written in Python may be given by position what others take only by keyword.
    is_python = isinstance(target, FunctionType)
    if is_python and _writes(dict(zip(_parameters(target), node.args, strict=False))):
        return effect | WRITES | ALIASES, False
    effect |= _of_keywords(node)
    if name in _NORMS or effect & SEQUENCED:
        if _is_training(node, schema):
            return effect | (WRITES if name in _NORMS else 0), False
        return effect & ~SEQUENCED, False
    return effect, not is_python


def _of_higher_order(root: GraphModule, node: Node) -> int:
    if node.target.name() not in _CONTROL_FLOW | _WRAPPERS:
        return _ANYTHING
    attributes = (operator.attrgetter(n.target)(root) for n in node.all_input_nodes if n.op == "get_attr")
    bodies = [_of_module(body) | ALIASES for body in attributes if isinstance(body, nn.Module)]
    return functools.reduce(operator.or_, bodies) if bodies else _ANYTHING


@functools.lru_cache(maxsize=4096)
def _parameters(function: FunctionType) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


@functools.lru_cache(maxsize=4096)
def _of_callable(target: Any) -> tuple[int, str, Any]:
    """Its effect in training, its name, and a schema that names its positional arguments."""
    if type(target).__module__.startswith("executorch.exir.dialects."):
        # ExecuTorch's operators only pass a call on to torch's.
        target = getattr(target, "_op", target)
    if isinstance(target, OpOverload):
        return _of_overload(target), target.overloadpacket.__name__, target._schema
    name, module = getattr(target, "__name__", ""), getattr(target, "__module__", None) or ""
    # A wrapper made by `functools.wraps` has the name and module of what it wraps.
    is_genuine = (
        isinstance(target, BuiltinFunctionType) or getattr(sys.modules.get(module), name, None) is target
    )
    if (is_genuine and module in _PURE_MODULES and name != "call") or target in _PURE_FUNCTIONS:
        return ALIASES | _of_spelling(name), name, None
    is_operator = (is_genuine and module in _OPERATOR_MODULES) or getattr(torch.Tensor, name, None) is target
    if not is_operator and not isinstance(target, OpOverloadPacket):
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
    if overload.namespace not in _KNOWN_NAMESPACES:
        return _ANYTHING
    if name in _ANNOTATIONS:
        return 0
    effect = _of_spelling(name) | (WRITES | ALIASES if schema.is_mutable else 0)
    if torch.Tag.nondeterministic_seeded in overload.tags:
        effect |= SEQUENCED
    if not schema.returns and not effect:
        # It is there for some effect, and does not say which.
        return _ANYTHING
    is_declared = (
        overload.namespace in ("aten", "prims")
        and torch._C._dispatch_has_kernel(overload.name())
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
    if any(getattr(nn.modules.module, f"_global{hooks}") for hooks in _HOOKS):
        return _ANYTHING
    if isinstance(module, GraphModule):
        if _has_hooks(module) or "forward" in vars(module):
            return _ANYTHING
        inner = functools.reduce(operator.or_, of_nodes(module, list(module.graph.nodes)))
        has_state = any(node.op in ("get_attr", "call_module") for node in module.graph.nodes)
        return inner & IMPURE | ALIASES | (EXTERNAL | STATEFUL if has_state else 0)
    effect = STATEFUL if type(module) in _FRESH_MODULES else STATEFUL | ALIASES
    for part in module.modules():
        if not _is_stock(part):
            return _ANYTHING
        is_updated = part.training and getattr(part, "track_running_stats", False)
        if is_updated or getattr(part, "inplace", False) or getattr(part, "max_norm", None):
            effect |= WRITES
        kind = type(part).__name__
        may_draw = "Dropout" in kind or kind == "RReLU" or getattr(part, "dropout", False)
        if (part.training and may_draw) or "Fractional" in kind or kind == "SyncBatchNorm":
            effect |= SEQUENCED
    # A layer with no state, such as an in-place ReLU, leaves that of the others alone.
    has_state = next(module.parameters(), None) is not None or next(module.buffers(), None) is not None
    return effect if has_state else effect & ~STATEFUL


def _is_stock(layer: nn.Module) -> bool:
    """Whether it runs only torch's own code. A parametrized layer has a class of its own, and so does not."""
    if not type(layer).__module__.startswith("torch.nn.modules.") or _has_hooks(layer):
        return False
    # A transformer's activation is such an attribute, and so is a `forward` that someone has replaced.
    functions = (value for value in vars(layer).values() if callable(value) and not torch.is_tensor(value))
    return all(isinstance(each, Hashable) and not _of_callable(each)[0] & IMPURE for each in functions)


def _has_hooks(module: nn.Module) -> bool:
    return any(getattr(module, hooks) for hooks in _HOOKS)
