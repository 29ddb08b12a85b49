"""What a backend compiles a partition to. `kernel.rs` is the other half."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias


@dataclass(frozen=True)
class Private:
    """Stands for a tensor that stays on the device. The kernels that read the tensor get this object."""

    value: Any


class Kernel:
    """A compiled partition that needs more than a function can say. Several threads may run it at once."""

    owns_weights: bool = False
    """Whether it has taken in its constant operands. It then gets None in their places."""

    def run(self, operands: list[Any], may_be_private: list[bool]) -> Sequence[Any]:
        """An array for each port. Where `may_be_private` is true, a `Private` will do."""
        raise NotImplementedError(f"{type(self).__name__} must define run")

    def save(self) -> bytes | None:
        """The bytes from which the backend's `load` makes this kernel again, if it can be saved."""
        return None


KernelLike: TypeAlias = Kernel | Callable[..., Sequence[Any]]


class _Function(Kernel):
    def __init__(self, function: Callable[..., Sequence[Any]]) -> None:
        self._function = function

    def run(self, operands: list[Any], may_be_private: list[bool]) -> Sequence[Any]:
        return self._function(*operands)


def as_kernel(answer: object) -> Kernel:
    if isinstance(answer, Kernel):
        return answer
    if not callable(answer):
        raise TypeError(f"a kernel is a function or a subgraft.Kernel, not {type(answer).__name__}")
    return _Function(answer)
