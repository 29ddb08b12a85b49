"""What the author of a backend implements."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ._answers import Adjust, Constant, FusedNode, Grouping, Limits, Refuse, Trim
from ._native import Graph, Node, Value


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


class SubgraphProperty:
    """A backend. Only `supports` is required. The hooks are called in the order in which they stand here.

    Those up to `review` may be asked again, for a plan that is compared and dropped. The others are asked
    once, so side effects belong in them.
    """

    name: str = "python"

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

    def compile(self, subgraph: Subgraph) -> Callable[..., Sequence[Any]] | None:
        """For `run` and `verify`: a function from the operands to a list with an array for each port.

        With none, ONNX Runtime stands in.
        """
        return None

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
