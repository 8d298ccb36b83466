"""An RBM variable of a model, seen as rows of units: its machine, and which cells are free."""

from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import NDArray
from pytensor.graph import Variable

from pymc_rbm.distributions.checks import present_values
from pymc_rbm.layers.component import check_finite
from pymc_rbm.machines import Model
from pymc_rbm.steps.graph import Point, PointFunction, find_rbm, without_names


class Latent:
    """Translates between a value in a point and a matrix of the rows that have a free cell.

    `cells` is shaped like the value, and gives each element's place in the flattened matrix.
    """

    def __init__(self, value: Variable, model: pm.Model, point: Point, compile_kwargs: Any) -> None:
        variable = model.values_to_rvs[value]
        found = find_rbm(variable)
        self.name, self.dtype, self.op = value.name, value.dtype, found.plain.owner.op
        self.own = [x for x in variable.owner.outputs if x in model.basic_RVs]
        parameters = without_names(model.replace_rvs_by_values(found.parameters), model.value_vars)[
            0
        ]
        self.parameters = PointFunction(parameters, compile_kwargs)
        self.rows: Any = slice(None)
        self.clamped: NDArray | None = None
        if found.mask is None:
            axes = found.axes or tuple(range(value.ndim))
            shape = tuple(np.array(point[self.name].shape, int)[np.argsort(axes)])
            self.cells = np.arange(np.prod(shape), dtype=np.int32).reshape(shape).transpose(axes)
            self.in_order, self.template = (
                axes == tuple(sorted(axes)),
                np.zeros(shape, np.int8).reshape(-1, shape[-1]),
            )
        else:
            mask, observed = present_values(
                [found.mask, model.rvs_to_values[variable.owner.outputs[0]]]
            )
            shape, gaps = mask.shape, mask.reshape(-1, mask.shape[-1])
            whole = np.zeros(gaps.shape, observed.dtype)
            whole[~gaps], self.rows = observed, np.flatnonzero(gaps.any(1))
            self.template, self.clamped = whole[self.rows], ~gaps[self.rows]
            self.cells, self.in_order = np.flatnonzero(gaps[self.rows]), False
        self.row_shape = tuple(map(int, shape[:-1]))

    def machine(self, point: Point) -> Model:
        """Return the machine at a point, with one batch dimension at most."""
        model = self.op.model(self.parameters(point))
        check_finite(model.parameters)
        return model.rows(self.rows, self.row_shape)

    def to_states(self, value: NDArray) -> NDArray:
        """Return the matrix for a value."""
        if self.in_order:
            return value.reshape(self.template.shape)
        states = self.template.astype(self.dtype)
        states.ravel()[self.cells] = value
        return states

    def to_value(self, states: NDArray) -> NDArray:
        """Return a new value for a matrix."""
        value = states.reshape(self.cells.shape) if self.in_order else states.ravel()[self.cells]
        return value.astype(self.dtype, order="C")
