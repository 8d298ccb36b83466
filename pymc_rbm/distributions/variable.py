"""The random variable behind every Boltzmann distribution: its draws, logp and support point."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pytensor import config
from pytensor.compile import optdb
from pytensor.graph import Apply, FunctionGraph, node_rewriter
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.scalar import Cast
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from pymc_rbm.distributions.forward import WholeBatch, draw_in_series
from pymc_rbm.distributions.normaliser import log_z_expression, root_names
from pymc_rbm.distributions.summed import log_mass_expression
from pymc_rbm.distributions.term import Term
from pymc_rbm.layers.component import Structure, check_finite
from pymc_rbm.machines import Hints, Model


def gap_mark(dtype: Any) -> float:
    """Return what stands for a missing cell in observed data whose gaps are summed out."""
    return -np.inf if np.dtype(dtype).kind == "f" else -1


class ModelRV(RandomVariable):
    """Draws from a model with the given structure, whose parameters are the first inputs.

    `tractable` says whether log Z can be enumerated as the parameters move.
    """

    __props__: tuple[str, ...] = (*RandomVariable.__props__, "structure", "hints", "tractable")

    def __init__(
        self, structure: Structure, hints: Hints | None, tractable: bool, ending: str, **base: Any
    ) -> None:
        self.structure, self.hints, self.tractable = structure, hints, tractable
        cores = [
            ",".join(f"{name}_{k}" for k in range(n)) for name, n in structure.core_ndims.items()
        ]
        super().__init__(**{"signature": f"({'),('.join(cores)}){ending}", **base})

    def __str__(self) -> str:
        return f"rbm_rv{{{self.structure.kind}}}"

    def model(self, parameters: Sequence) -> Any:
        """Return the model that has these parameters."""
        return self.structure.build(parameters).annotated(hints=self.hints)

    def checked_model(self, parameters: Sequence) -> Any:
        """Return the same for arrays, if they are valid."""
        model = self.model([np.array(value, float) for value in parameters])
        check_finite(model.parameters)
        model.check()
        return model


class BoltzmannRV(ModelRV):
    """Rows of visible states."""

    name = "rbm"
    _print_name = ("RBM", "\\operatorname{RBM}")
    __props__ = (*ModelRV.__props__, "sums_gaps")

    def __init__(
        self,
        structure: Structure,
        hints: Hints | None,
        tractable: bool,
        sums_gaps: bool,
        **base: Any,
    ) -> None:
        self.sums_gaps = sums_gaps
        super().__init__(structure, hints, tractable, "->(units)", **base)

    def _supp_shape_from_params(self, dist_params: Sequence, param_shapes: Any = None) -> tuple:
        visible = self.model(dist_params).visible
        return (visible.n_units or visible.bias.shape[-1],)

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> NDArray:
        model, size = self.checked_model(arguments[:-1]), arguments[-1]
        shape = model.batch_shape if size is None else tuple(map(int, size))
        return draw_in_series(model, shape, rng)


@_logprob.register(BoltzmannRV)
def _logp(
    op: BoltzmannRV, values: Sequence, rng: Any, size: Any, *parameters: Any, **_: Any
) -> TensorVariable:
    model, value = op.model([x.astype("float64") for x in parameters]), _uncast(values[0])
    possible = model.visible.contains(value)
    if op.sums_gaps:
        known = pt.neq(value, gap_mark(op.dtype))
        possible, log_mass = possible | ~known, model.log_mass_graph(value.astype("float64"), known)
    else:
        log_mass = log_mass_expression(model, value.astype("float64"))
    logp = log_mass - log_z_expression(model.core, op.tractable, value)
    logp = Term(root_names([value, *parameters]))(pt.switch(possible.all(-1), logp, -np.inf))
    if getattr(size, "ndim", None):
        logp = pt.broadcast_arrays(logp, pt.empty(size))[0]
    return checked_logp(logp, model)


def checked_logp(logp: TensorVariable, model: Model) -> TensorVariable:
    """Return a logp that is impossible under parameters that are not valid."""
    finite = [pt.abs(parameter) < np.inf for parameter in model.parameters.values()]
    message = "finite RBM parameters, positive scales, and a density that can be normalised"
    return check_parameters(logp.astype(config.floatX), *finite, *model.conditions(), msg=message)


def _uncast(value: TensorVariable) -> TensorVariable:
    # PyMC casts pm.Data to integers, which would turn a later 0.7 into a possible 0.
    cast = value.owner is not None and isinstance(getattr(value.owner.op, "scalar_op", None), Cast)
    return value.owner.inputs[0] if cast and value.owner.inputs[0].owner is None else value


@_support_point.register(BoltzmannRV)
def _support(
    op: BoltzmannRV, rv: TensorVariable, rng: Any, size: Any, *parameters: Any
) -> TensorVariable:
    shape = op._infer_shape(size, parameters)
    return pt.broadcast_to(op.model(parameters).visible.support_point(), shape)


@node_rewriter([ModelRV])
def _draw_whole_batch(fgraph: FunctionGraph, node: Apply) -> list:
    return WholeBatch(node.op).make_node(*node.inputs).outputs


optdb.register("draw_whole_batch", dfs_rewriter(_draw_whole_batch), "numba", position=99)
