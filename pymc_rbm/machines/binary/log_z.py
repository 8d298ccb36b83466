"""The exact log Z of two binary layers as a PyTensor Op, with its gradient."""

from collections.abc import Sequence
from hashlib import sha1
from pathlib import Path
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, FunctionGraph, Op, node_rewriter
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key
from pytensor.tensor import TensorVariable
from pytensor.tensor.rewriting.basic import register_specialize

from pymc_rbm.kernels import enumeration
from pymc_rbm.kernels.enumeration import sum_states
from pymc_rbm.layers.component import Structure
from pymc_rbm.machines.enumerator import log_mass_graph

BINARY = Structure("Machine", (), tuple((x, Structure("Bernoulli")) for x in ("visible", "hidden")))


class BinaryLogZ(Op):
    """Map rows of (W, b, c) to log Z and, with `moments`, to the means of v h, v and h.

    Each input has a leading axis for rows, of length one where they all share it.
    """

    __props__ = ("moments",)

    def __init__(self, moments: bool) -> None:
        self.moments = moments

    def make_node(self, *inputs: Any) -> Apply:
        ndims = (1, 3, 2, 2) if self.moments else (1,)
        outputs = [pt.tensor(dtype="float64", shape=(None,) * ndim) for ndim in ndims]
        return Apply(self, [pt.as_tensor(value).astype("float64") for value in inputs], outputs)

    def perform(self, node: Apply, inputs: Sequence, outputs: list) -> None:
        results = sum_states(*(np.array(value, order="C") for value in inputs), self.moments)
        for output, result in zip(outputs, results, strict=False):
            output[0] = result

    def infer_shape(self, node: Apply, shapes: Sequence) -> list[tuple]:
        W, b, c = shapes
        rows = pt.switch(pt.neq(W[0], 1), W[0], pt.switch(pt.neq(b[0], 1), b[0], c[0]))
        return [(rows,), (rows, *W[1:]), (rows, W[1]), (rows, W[2])][: len(node.outputs)]

    def pullback(self, inputs: Sequence, outputs: Sequence, cotangents: Sequence) -> list:
        if not all(isinstance(other.type, DisconnectedType) for other in cotangents[1:]):
            reason = "The exact log Z has first derivatives only."
            return [grad_not_implemented(self, k, x, reason) for k, x in enumerate(inputs)]
        gradients = []
        for value, mean in zip(inputs, BinaryLogZ(True)(*inputs)[1:], strict=True):
            by_row = pt.shape_padright(cotangents[0], mean.ndim - 1) * mean
            gradients.append(by_row.sum(0, keepdims=True) if value.broadcastable[0] else by_row)
        return gradients


def binary_log_z(*parameters: Any) -> TensorVariable:
    """Return log Z for a batch of (W, b, c)."""
    pairs = [(pt.as_tensor(value), ndim) for value, ndim in zip(parameters, (2, 1, 1), strict=True)]
    batch = pt.add(*(pt.zeros_like(value[(..., *[0] * ndim)]) for value, ndim in pairs))
    rows = []
    for value, ndim in pairs:
        core = tuple(value.shape)[-ndim:]
        if all(value.broadcastable[:-ndim]):
            rows.append(value.squeeze(tuple(range(value.ndim - ndim)))[None])
        elif batch.ndim == 1:
            rows.append(value)
        else:
            rows.append(pt.broadcast_to(value, (*batch.shape, *core)).reshape((-1, *core)))
    log_z = BinaryLogZ(False)(*rows)
    return pt.specify_shape(log_z.reshape(batch.shape, ndim=batch.ndim), batch.type.shape)


@register_specialize
@node_rewriter([BinaryLogZ])
def _share_one_enumeration(fgraph: FunctionGraph, node: Apply) -> list | None:
    if not node.op.moments:
        for other, _ in fgraph.clients[node.inputs[0]]:
            if other.op == BinaryLogZ(True) and other.inputs == node.inputs:
                return [other.outputs[0]]
    return None


@register_funcify_default_op_cache_key(BinaryLogZ)
def _for_numba(op: BinaryLogZ, **_: Any) -> tuple[Any, int]:
    @numba_njit
    def with_moments(W: Any, b: Any, c: Any) -> Any:
        return sum_states(W.copy(), b.copy(), c.copy(), True)

    @numba_njit
    def alone(W: Any, b: Any, c: Any) -> Any:
        return sum_states(W.copy(), b.copy(), c.copy(), False)[0]

    # Compiled graphs are cached on disk with the kernel inside, so its source is their version.
    source = Path(enumeration.__file__).read_bytes()
    return with_moments if op.moments else alone, int(
        sha1(source, usedforsecurity=False).hexdigest(), 16
    )


@node_rewriter([BinaryLogZ])
def _spell_out(fgraph: FunctionGraph, node: Apply) -> list:
    """Put the layers' formulas in the kernel's place, for a backend that cannot call numba."""
    parameters = [x.copy() for x in node.inputs]
    if None in (sizes := [x.type.shape[-1] for x in node.inputs[1:]]):
        raise ValueError("JAX needs the sizes of an RBM's layers. Give its biases a shape or dims.")
    cores = (sizes, sizes[:1], sizes[1:])
    sized = (pt.specify_shape(x, (None, *core)) for x, core in zip(parameters, cores, strict=True))
    found = [log_z := log_mass_graph(BINARY.build(sized))]
    if node.op.moments:
        rows = [x + pt.shape_padright(pt.zeros_like(log_z), x.ndim - 1) for x in parameters]
        sized = (pt.specify_shape(x, (None, *core)) for x, core in zip(rows, cores, strict=True))
        found += pt.grad(log_mass_graph(BINARY.build(sized)).sum(), rows)
    return [out.type.filter_variable(x) for out, x in zip(node.outputs, found, strict=True)]


optdb.register("spell_out_log_z", dfs_rewriter(_spell_out), "jax", position=0.097)
