"""A mark on an RBM's whole term in a logp, by which rewrites can find it."""

from collections.abc import Sequence

from pytensor.graph import Apply, Op
from pytensor.graph.replace import _vectorize_node
from pytensor.tensor import TensorVariable


class Term(Op):
    """The identity. `held` names the value variables that its input depends on."""

    __props__ = ("held",)

    def __init__(self, held: tuple[str, ...]) -> None:
        self.held = held

    def make_node(self, logp: TensorVariable) -> Apply:
        return Apply(self, [logp], [logp.type()])

    def perform(self, node: Apply, inputs: Sequence, outputs: list) -> None:
        outputs[0][0] = inputs[0].copy()

    def infer_shape(self, node: Apply, shapes: Sequence) -> Sequence:
        return shapes

    def pullback(self, inputs: Sequence, outputs: Sequence, cotangents: Sequence) -> Sequence:
        return cotangents


@_vectorize_node.register(Term)
def _vectorize(op: Term, node: Apply, logp: TensorVariable) -> Apply:
    return op.make_node(logp)
