"""A model's logp with its machines' log Z cut out, for algorithms that estimate those."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.pytensorf import rewrite_pregrad
from pytensor.gradient import grad
from pytensor.graph import FunctionGraph, Variable, ancestors, graph_replace

from pymc_rbm.distributions.normaliser import IntractableError, LogZ, free_roots
from pymc_rbm.distributions.settling import added_to
from pymc_rbm.machines import EnergyModel
from pymc_rbm.steps.graph import Point, PointFunction, without_names

_FLAT = "flat vector"


class CutModel:
    """logp as ``rest(x) - sum of counts * log Z(x)``, over a flat vector x of some value variables.

    Each cut machine has at most one batch dimension, for rows of biases. Unless `everything` is
    asked for, an exact log Z stays in the rest.
    """

    def __init__(
        self,
        model: pm.Model,
        values: Sequence[Variable],
        point: Point,
        *,
        jacobian: bool,
        everything: bool,
        compile_kwargs: Any = None,
    ) -> None:
        self.shapes = {value.name: point[value.name].shape for value in values}
        self.dtypes = {value.name: value.dtype for value in values}
        (logp,), inputs = without_names([model.logp(jacobian=jacobian)], model.value_vars)
        flat = pt.vector(_FLAT, dtype="float64")
        pieces = {
            inputs[name]: piece.astype(self.dtypes[name])
            for name, piece in self._split(flat).items()
        }
        logp = graph_replace(
            logp,
            {x: pt.specify_shape(piece, self.shapes[x.name]) for x, piece in pieces.items()},
            strict=False,
        )
        fgraph, cut, dropped = FunctionGraph(outputs=[logp], clone=False), [], []
        for x in ancestors([logp]):
            if x.owner and isinstance(x.owner.op, LogZ):
                moved, adds = (
                    flat in free_roots(x.owner.inputs[1:]),
                    added_to(fgraph, x) is not None,
                )
                if adds and not moved:
                    dropped.append(x)
                elif adds and (everything or x.owner.op.plan == "refuse"):
                    cut.append(x)
                elif x.owner.op.plan == "refuse":
                    raise IntractableError(
                        "A mixture needs the value of log Z, and this RBM's has free parameters "
                        "and is too costly to enumerate. Use fewer hidden units."
                    )
        self.structures = [x.owner.op.structure for x in cut]
        zeros = {
            x: x.owner.op.batch(x.owner.inputs[1:]).astype("float64") for x in (*cut, *dropped)
        }
        parameters = [parameter for x in cut for parameter in x.owner.inputs[1:]]
        counts = [-count for count in grad(logp, cut, consider_constant=cut)]
        self._counts = PointFunction(graph_replace(counts, zeros, strict=False), compile_kwargs)
        self._parameters = PointFunction(parameters, compile_kwargs)
        pulls = [parameter.type(f"pull {k}") for k, parameter in enumerate(parameters)]
        rest = graph_replace(logp, zeros, strict=False)
        tangent = pt.add(
            rest, *((pull * x).sum() for pull, x in zip(pulls, parameters, strict=True))
        )
        slope = grad(rewrite_pregrad(tangent), flat, disconnected_inputs="ignore")
        self._rest = PointFunction([rest, slope], compile_kwargs)

    def _split(self, flat: Any) -> dict[str, Any]:
        ends = np.cumsum([0, *(np.prod(shape, dtype=int) for shape in self.shapes.values())])
        return {
            name: flat[ends[k] : ends[k + 1]].reshape(shape)
            for k, (name, shape) in enumerate(self.shapes.items())
        }

    def flatten(self, point: Point) -> NDArray:
        """Return a point's flat vector."""
        return np.concatenate([point[name].ravel() for name in self.shapes], dtype=float)

    def unflatten(self, flat: NDArray) -> Point:
        """Return the values that a flat vector holds."""
        return {name: piece.astype(self.dtypes[name]) for name, piece in self._split(flat).items()}

    def counts(self, flat: NDArray, point: Point) -> list[NDArray]:
        """Return, for each machine, how many rows of data share each of its rows of biases."""
        return [np.array(count, float).ravel() for count in self._counts(point | {_FLAT: flat})]

    def machines(self, flat: NDArray, point: Point) -> list[EnergyModel]:
        """Return the cut machines at a flat vector, with the other variables as in `point`."""
        values = iter(self._parameters(point | {_FLAT: flat}))
        self._built = [
            s.build(np.array(x) for x in islice(values, len(s.core_ndims))) for s in self.structures
        ]
        machines = [machine.rows(slice(None)) for machine in self._built]
        if any(
            machine.parameters[name].ndim > 2 for machine in machines for name in machine.matrices
        ):
            raise IntractableError(
                "Rows must share their weights unless log Z is exact. Use one RBM for each set."
            )
        return machines

    def rest(
        self, flat: NDArray, point: Point, pulls: list[dict[str, NDArray]]
    ) -> tuple[float, NDArray]:
        """Return the rest of logp, and the gradient of the whole.

        `pulls` are the gradients of counts times log Z, in the parameters of the latest `machines`.
        """
        arrays = []
        for built, pull in zip(self._built, pulls, strict=True):
            for name, value in built.parameters.items():
                slope = -np.asarray(pull[name], float)
                if slope.size != value.size:  # the bias was repeated along some axis of the rows
                    slope = slope.reshape(*built.batch_shape, -1)
                    slope = slope.sum(tuple(k for k, n in enumerate(value.shape[:-1]) if n == 1))
                arrays.append(np.ascontiguousarray(slope).reshape(value.shape))
        value, slope = self._rest(
            point | {_FLAT: flat} | {f"pull {k}": x for k, x in enumerate(arrays)}
        )
        return float(value), np.array(slope)
