"""The log mass of a deep machine's rows inside a graph, where the sum is too large to spell out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable

from pymc_rbm.distributions.normaliser import IntractableError
from pymc_rbm.distributions.python_op import PythonOp
from pymc_rbm.layers.component import Structure
from pymc_rbm.likelihood.masses import log_mass
from pymc_rbm.machines import Model
from pymc_rbm.machines.deep.latent import FEW_STATES


class LogMass(PythonOp):
    """Each row's log mass under fixed parameters, from (states, *parameters)."""

    __props__ = ("structure",)
    hints = None

    def __init__(self, structure: Structure) -> None:
        self.structure = structure

    def make_node(self, *inputs: TensorVariable) -> Apply:
        return Apply(self, inputs, [pt.tensor(dtype="float64", shape=inputs[0].type.shape[:-1])])

    def infer_shape(self, node: Apply, shapes: Sequence) -> list[tuple]:
        return [shapes[0][:-1]]

    def do_constant_folding(self, fgraph: Any, node: Apply) -> bool:
        return False

    def compute(self, *inputs: Any) -> tuple:
        shape, kinds = inputs[0].shape[:-1], set[str]()
        model = self.structure.build(np.array(x, float) for x in inputs[1:]).rows(
            slice(None), shape
        )
        masses = log_mass(
            model, inputs[0].reshape(-1, inputs[0].shape[-1]), kinds=kinds, progressbar=False
        )
        if "estimated bound" in kinds:
            raise IntractableError(
                "This belief network's logp has only a bound, which pr.log_prob gives. BlockGibbs "
                "can still sample it as an unobserved variable."
            )
        return (masses.reshape(shape),)


def log_mass_expression(model: Model, states: TensorVariable) -> TensorVariable:
    """Return the unnormalised log-probability of states under a symbolic model."""
    if model.n_summed <= FEW_STATES:
        return model.log_mass_formula(states)
    inputs = (states, *model.parameters.values())
    return LogMass(model.structure)(*map(disconnected_grad, inputs))
