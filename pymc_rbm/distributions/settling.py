"""Rewrites that decide, for each compiled function, how much it needs of an RBM's logp.

PyMC's step methods compile the whole model's logp, with the variables that they do not move held
in shared variables. To such a step a term, or a log Z, that merely adds a constant is of no use,
and it is left out. Anywhere else log Z stays: to the default tolerance where it only adds, and to
one that suits the number of rows in a mixture or a pointwise log-likelihood.
"""

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile import SharedVariable, optdb
from pytensor.compile.ops import ViewOp
from pytensor.graph import Apply, Constant, FunctionGraph, Variable, node_rewriter
from pytensor.graph.fg import Output
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, MakeVector, get_underlying_scalar_constant_value
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Sum
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from pymc_rbm.convergence import ConvergenceError
from pymc_rbm.distributions.imputed import ImputedLogp
from pymc_rbm.distributions.normaliser import LogZ, free_roots
from pymc_rbm.distributions.term import Term

_PASSES_ON = (
    Sum,
    DimShuffle,
    MakeVector,
    Reshape,
    Alloc,
    SpecifyShape,
    CheckAndRaise,
    ViewOp,
    Term,
)
_ADDS = (ps.Add, ps.Sub, ps.Neg, ps.Cast, ps.Identity, ps.Second)
_HELD_SUFFIXES = ("_shared", "_shared__")


def _is_impossible(branch: Variable) -> bool:
    value = get_underlying_scalar_constant_value(branch, raise_not_constant=False)
    return not isinstance(value, Variable) and bool(np.isneginf(value))


def _keeps_offset(node: Apply, place: int, carriers: set[Variable]) -> bool:
    scalar = node.op.scalar_op if isinstance(node.op, Elemwise) else None
    others = [x for k, x in enumerate(node.inputs) if k != place]
    if isinstance(node.op, _PASSES_ON) or isinstance(scalar, _ADDS):
        return True
    if isinstance(scalar, ps.Mul):
        return not free_roots(others) and not carriers.intersection(others)
    if isinstance(scalar, ps.Switch) and place:
        return _is_impossible(node.inputs[3 - place]) or not free_roots(node.inputs[:1])
    return False


def added_to(fgraph: FunctionGraph, variable: Variable) -> set[Variable] | None:
    """Return the function's outputs to which a variable is added, or None if it does more."""
    carriers, waiting = {variable}, [variable]
    while waiting:
        for node, place in fgraph.clients[waiting.pop()]:
            fills = isinstance(getattr(node.op, "scalar_op", None), ps.Second) and place == 0
            if fills or isinstance(node.op, Output | Shape | Shape_i):
                continue
            if not _keeps_offset(node, place, carriers):
                return None
            waiting += [output for output in node.outputs if output not in carriers]
            carriers.update(node.outputs)
    return carriers.intersection(fgraph.outputs)


def _is_held_by_a_step(fgraph: FunctionGraph, node: Apply, inputs: list[Variable]) -> bool:
    names = {name + suffix for name in node.op.held for suffix in _HELD_SUFFIXES}
    holds = any(isinstance(x, SharedVariable) and x.name in names for x in fgraph.inputs)
    return holds and not free_roots(inputs)


@node_rewriter([Term])
def _settle_term(fgraph: FunctionGraph, node: Apply) -> list:
    held = _is_held_by_a_step(fgraph, node, node.inputs)
    unused = held and added_to(fgraph, node.outputs[0]) is not None
    return [pt.zeros_like(node.inputs[0])] if unused else node.inputs


@node_rewriter([LogZ])
def _settle_log_z(fgraph: FunctionGraph, node: Apply) -> list | None:
    op, (n_rows, *parameters) = node.op, node.inputs
    if op.plan == "enumerate":
        return [op.structure.build(parameters).log_z_graph()]
    if (outputs := added_to(fgraph, node.outputs[0])) is None:
        return None
    if _is_held_by_a_step(fgraph, node, parameters):
        return [op.batch(parameters).astype("float64")]
    # The scores of observed rows as a function of other variables are meant for model comparison.
    compared = not op.held and free_roots(fgraph.inputs) and any(output.ndim for output in outputs)
    settled = isinstance(n_rows, Constant) and n_rows.data == 1
    return None if compared or settled else [op(1, *parameters)]


@node_rewriter([ImputedLogp])
def _cancel_imputed(fgraph: FunctionGraph, node: Apply) -> dict | None:
    for other, _ in fgraph.clients[node.inputs[0]]:
        if (
            isinstance(other.op, ImputedLogp)
            and other.op.sign != node.op.sign
            and other.inputs == node.inputs
        ):
            outputs = [added_to(fgraph, each.outputs[0]) for each in (node, other)]
            if outputs[0] is not None and outputs[0] == outputs[1]:
                zeros = pt.zeros(node.inputs[0].shape[:-1], "float64")
                return {node.outputs[0]: zeros, other.outputs[0]: zeros}
    return None


@node_rewriter([LogZ])
def _fold_log_z(fgraph: FunctionGraph, node: Apply) -> list | None:
    if node.op.plan != "remember" or not all(isinstance(x, Constant) for x in node.inputs):
        return None
    try:
        return [pt.constant(node.op.compute(*(x.data for x in node.inputs))[0])]
    except (ConvergenceError, ValueError):
        return None  # a rewrite's errors are only logged, so the function raises it when called


optdb.register(
    "settle_log_z",
    dfs_rewriter(_settle_term, _settle_log_z, _cancel_imputed),
    "fast_run",
    "fast_compile",
    position=0.095,
)
optdb.register("fold_log_z", dfs_rewriter(_fold_log_z), "fast_run", position=1.95)
