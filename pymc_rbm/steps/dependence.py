"""Which cells of a variable each element of an expression depends on.

Each element gets the lowest and the highest number of such a cell. If the two are equal it depends
on one cell, and if they lie in one row, on one row. An Op that only moves data is simply run on
these numbers, so any indexing is followed exactly. An unknown Op makes all depend on all.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pytensor
from numpy.typing import NDArray
from pytensor.compile import Mode
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import ViewOp
from pytensor.graph import Apply, FunctionGraph, Variable, clone_replace, node_rewriter
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar import Second
from pytensor.tensor import basic, extra_ops, special, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from pymc_rbm.distributions.normaliser import LogZ, free_roots
from pymc_rbm.distributions.term import Term

_NONE = np.iinfo(np.int32).max
_READS = (
    subtensor.Subtensor,
    subtensor.AdvancedSubtensor,
    DimShuffle,
    Reshape,
    basic.Alloc,
    SpecifyShape,
    ViewOp,
)
_WRITES = (subtensor.IncSubtensor, subtensor.AdvancedIncSubtensor)
_ALONG_AXES = (CAReduce, extra_ops.CumOp, special.Softmax, special.LogSoftmax)


class Span(NamedTuple):
    """The lowest and highest cell for each element. Where there is none, `high` is -1."""

    low: NDArray
    high: NDArray

    def within(self, size: int) -> bool:
        """Tell whether each element depends on one run of `size` cells at most."""
        return self.low is self.high or bool((self.low // size >= self.high // size).all())

    def merged(self, axis: Any = None) -> "Span":
        """Return the span of all elements along some axes."""
        return Span(
            self.low.min(axis, keepdims=True, initial=_NONE),
            self.high.max(axis, keepdims=True, initial=-1),
        )

    def spread(self, shape: tuple[int, ...]) -> "Span":
        """Return the span broadcast to a shape."""
        return self if self.low.shape == shape else Span(*(np.broadcast_to(x, shape) for x in self))


def _join(first: Span, second: Span) -> Span:
    return (
        first
        if first is second
        else Span(np.minimum(first.low, second.low), np.maximum(first.high, second.high))
    )


def _reads_values(node: Apply) -> list[Variable]:
    if isinstance(node.op, Shape | Shape_i):
        return []
    return (
        node.inputs[1:] if isinstance(getattr(node.op, "scalar_op", None), Second) else node.inputs
    )


def _n_moved(node: Apply) -> int:
    # How many leading inputs are data, if the Op only moves data. The others say where to.
    if isinstance(node.op, _WRITES):
        return 2 * node.op.set_instead_of_inc
    return (
        len(node.inputs)
        if isinstance(node.op, basic.Join | basic.MakeVector)
        else int(isinstance(node.op, _READS))
    )


@node_rewriter([OpFromGraph, Term])
def _inline(fgraph: FunctionGraph, node: Apply) -> list[Variable]:
    return node.inputs if isinstance(node.op, Term) else node.op.fgraph.bind(node.inputs)


def spelled_out(outputs: Sequence[Variable]) -> tuple[list[Variable], list[Variable]]:
    """Return expressions with composite Ops inlined and checks removed, and the checks' conditions.

    A check reduces all cells to one verdict, which would make every cell depend on every other.
    """
    conditions: list[Variable] = []

    @node_rewriter([CheckAndRaise])
    def lift(fgraph: FunctionGraph, node: Apply) -> list[Variable]:
        conditions.extend(node.inputs[1:])
        return node.inputs[:1]

    fgraph = FunctionGraph(outputs=clone_replace(list(outputs)), clone=False)
    dfs_rewriter(_inline, ignore_newtrees=False).rewrite(fgraph)
    dfs_rewriter(lift).rewrite(fgraph)
    return fgraph.outputs, conditions


class Dependence:
    """The spans of all that lies between a variable and some outputs, at a point's shapes."""

    def __init__(
        self, outputs: Sequence[Variable], variable: Variable, cells: NDArray, point: dict
    ) -> None:
        reached, nodes = {variable}, []
        for node in toposort(outputs):
            if reached.intersection(_reads_values(node)):
                reached.update(node.outputs)
                nodes.append(node)
        self._measure(nodes, point)
        cells = cells.astype(np.int32)
        self.spans = {variable: Span(cells, cells)}
        for node in nodes:
            for output in node.outputs:
                if output in self.shapes:
                    self.spans[output] = self._follow(node, output).spread(self.shapes[output])
                else:
                    self.spans[output] = self._everything(node)

    def _measure(self, nodes: list[Apply], point: dict) -> None:
        tensors = [
            x
            for node in nodes
            for x in (*node.outputs, *node.inputs[: _n_moved(node)])
            if hasattr(x, "shape")
        ]
        places = [x for node in nodes if _n_moved(node) for x in node.inputs[_n_moved(node) :]]
        # An index that another variable moves is unknown. A shape is not moved by any.
        places = [x for x in dict.fromkeys(places) if not _depends_on_values(x)]
        wanted = [x.shape for x in dict.fromkeys(tensors)] + [basic.as_tensor(x) for x in places]
        inputs = free_roots(wanted)
        mode = Mode("py", "fast_compile").including(
            "ShapeOpt", "canonicalize", "local_remove_check_parameter"
        )
        with np.errstate(all="ignore"):
            values = (
                pytensor.function(inputs, wanted, mode, on_unused_input="ignore")(
                    *(point[x.name] for x in inputs)
                )
                if wanted
                else []
            )
        self.shapes = {
            x: tuple(map(int, shape))
            for x, shape in zip(dict.fromkeys(tensors), values, strict=False)
        }
        self.places = dict(zip(places, values[len(self.shapes) :], strict=True))

    def _everything(self, node: Apply) -> Span:
        whole = [
            Span(*(end.reshape(()) for end in self.spans[x].merged()))
            for x in node.inputs
            if x in self.spans
        ]
        return reduce(_join, whole)

    def _follow(self, node: Apply, output: Variable) -> Span:
        op, known = node.op, [self.spans[x] for x in _reads_values(node) if x in self.spans]
        if isinstance(op, Elemwise):
            return reduce(_join, known)
        if isinstance(op, _ALONG_AXES):
            merged = known[0].merged(op.axis)
            return (
                Span(*(x.reshape(self.shapes[output]) for x in merged))
                if isinstance(op, CAReduce)
                else merged
            )
        if isinstance(getattr(op, "core_op", op), Dot):
            sides = [
                self.spans[x].merged(axis)
                for x, axis in zip(node.inputs, (-1, -2), strict=True)
                if x in self.spans
            ]
            return reduce(_join, sides)
        if isinstance(op, Blockwise):
            return self._by_batch(node, output, op.batch_ndim(node))
        if isinstance(op, LogZ):
            return self._by_batch(node, output, output.ndim)
        moved = _n_moved(node)
        if moved and all(x in self.places for x in node.inputs[moved:]):
            return Span(*(self._move(node, moved, end) for end in range(2)))
        return self._looked_up(node, output) or self._everything(node)

    def _by_batch(self, node: Apply, output: Variable, batch: int) -> Span:
        spans = []
        for x in node.inputs:
            if x in self.spans:
                merged = self.spans[x].merged(tuple(range(batch, x.ndim)))
                spans.append(
                    Span(
                        *(
                            end.reshape(end.shape[:batch] + (1,) * (output.ndim - batch))
                            for end in merged
                        )
                    )
                )
        return reduce(_join, spans)

    def _move(self, node: Apply, moved: int, end: int) -> NDArray:
        data = [
            np.array(self.spans[x][end], np.int64)
            if x in self.spans
            else np.full(self.shapes[x], (_NONE, -1)[end])
            for x in node.inputs[:moved]
        ]
        stand_ins = [x.type.clone(dtype="int64")() for x in node.inputs[:moved]]
        op = basic.MakeVector("int64") if isinstance(node.op, basic.MakeVector) else node.op
        copy, result = op.make_node(*stand_ins, *node.inputs[moved:]), [[None]]
        op.perform(copy, [*data, *(self.places[x] for x in node.inputs[moved:])], result)
        return np.asarray(result[0][0], np.int32)

    def _looked_up(self, node: Apply, output: Variable) -> Span | None:
        # As in mu[v]: the variable picks among values that do not depend on it.
        if not isinstance(node.op, subtensor.AdvancedSubtensor) or node.inputs[0] in self.spans:
            return None
        if any(isinstance(entry, slice) for entry in node.op.idx_list) or any(
            x.dtype == "bool" for x in node.inputs[1:]
        ):
            return None
        rest = node.inputs[0].ndim - len(node.inputs[1:])
        span = reduce(_join, [self.spans[x] for x in node.inputs[1:] if x in self.spans])
        return Span(*(end.reshape(end.shape + (1,) * rest) for end in span))


def _depends_on_values(x: Variable) -> bool:
    if x.owner is None:
        return bool(free_roots([x]))
    return any(_depends_on_values(y) for y in _reads_values(x.owner))
