"""What the author of a backend implements."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ._answers import Adjust, Constant, FusedNode, Grouping, Limits, Refuse, Trim
from ._kernel import KernelLike
from ._native import Graph, KeptSubgraph, Node, Options, Value

if TYPE_CHECKING:
    from onnx import ModelProto


@dataclass(frozen=True)
class Subgraph:
    """A group of nodes that can become one, with one port for each value that crosses its boundary."""

    index: int
    nodes: tuple[Node, ...]
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    pattern: str | None
    captures: dict[str, Node]
    token: int
    private_outputs: tuple[Value, ...]
    """In `compile`, a forecast of the outputs that only this backend reads. A kernel is told the truth."""
    _kept: KeptSubgraph = field(repr=False, compare=False)

    def to_onnx(self) -> ModelProto:
        """A model of at most 2 GB, with the weights. It takes the inputs that are not constants."""
        import onnx

        return onnx.load_model_from_string(self._kept.to_onnx())

    def fingerprint(self) -> str:
        """A key for caches, of 32 hex digits: a hash of all but names, which is the same in every process."""
        return self._kept.fingerprint()

    @property
    def sizes(self) -> dict[str, int]:
        """The sizes that `dims` and `inputs` give to named dimensions. A run may have others."""
        return dict(self._kept.sizes())

    def planned_shape(self, value: Value) -> tuple[int, ...] | None:
        """The shape that planning assumes for `value`, if its rank is known."""
        shape = self._kept.planned_shape(value)
        return None if shape is None else tuple(shape)


class SubgraphProperty:
    """A backend. Only `supports` is required. The hooks are called in the order in which they stand here.

    Those up to `review` may be asked again, for a plan that is compared and dropped. The others are asked
    once, so side effects belong in them.
    """

    name: str = "python"
    version: str = ""
    """A saved kernel loads only in the version that saved it."""
    free_options: Sequence[str] = ()
    """The options that may differ between saving and loading. `threads` always may."""

    def read_options(self, options: Options) -> None:
        """Gets every option that the backend knows, even those that it needs only later."""

    def pre_partition(self, graph: Graph) -> None:
        """Called first for each graph and body, and again for each further plan of one job."""

    def grouping(self) -> Grouping:
        """How supported nodes are gathered into subgraphs."""
        return Grouping()

    def limits(self) -> Limits:
        """What every partition must satisfy."""
        return Limits()

    def supports(self, node: Node) -> bool | Refuse:
        """Whether the backend can run `node`, or why not."""
        raise NotImplementedError(f"{type(self).__name__} must define supports")

    def lowering(self, node: Node) -> str | None:
        """For bridging: a graph, in the text form, that computes what the unsupported `node` does."""
        return None

    def review(self, subgraph: Subgraph) -> Trim | Adjust | Refuse | None:
        """Judges a proposed subgraph. None accepts it."""
        return None

    def create_subgraph_node(self, subgraph: Subgraph) -> FusedNode | Refuse:
        """The node that replaces a final subgraph."""
        return FusedNode()

    def connect_subgraph_outputs(self, subgraph: Subgraph) -> dict[Value, int | Value]:
        """For each output, the port that carries it, or an outer value that always equals it."""
        return {value: port for port, value in enumerate(subgraph.outputs)}

    def connect_subgraph_inputs(self, subgraph: Subgraph) -> Iterable[Value | Constant | None]:
        """The fused node's operands, in order. None leaves an optional one out."""
        return subgraph.inputs

    def compile(self, subgraph: Subgraph) -> KernelLike | Refuse | None:
        """A `Kernel`, or a function from the operands to a list with an array for each port.

        With None, ONNX Runtime stands in. `Refuse` or an exception hands the partition to the next backend.
        """
        return None

    def load(self, saved: bytes) -> KernelLike:
        """In place of `compile`, for a compiled model: the kernel whose `save` gave `saved`."""
        raise NotImplementedError(f"{type(self).__name__} must define load, since its kernels are saved")

    def post_partition(self, graph: Graph) -> None:
        """Called last, with the graph as this backend leaves it."""


class SubgraphSelector:
    """Grows one subgraph from a seed, breadth first, among the supported nodes."""

    def select(self, seed: Node) -> bool:
        """Whether to start at `seed`."""
        raise NotImplementedError(f"{type(self).__name__} must define select")

    def select_input(self, member: Node, producer: Node) -> bool:
        """Whether to add `producer`, which feeds `member`."""
        return False

    def select_output(self, member: Node, reader: Node) -> bool:
        """Whether to add `reader`, which `member` feeds."""
        return False

    def filter(self, members: list[Node]) -> Iterable[Node]:
        """The members to keep."""
        return members

    def reset(self) -> None:
        """Returns to the state just after `select`, since an accepted node would close a cycle."""

    def token(self) -> int:
        """A number that later hooks read as `Subgraph.token`."""
        return 0
