"""The logp of an RBM with scattered gaps, split so that one term scores observed cells only.

PyMC puts the whole of it on the observed variable, whose pointwise log-likelihood then includes
imputed cells. Here their conditional log-probability moves to the unobserved variable. In a sum of
both terms it cancels, and `settling` leaves it out.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import PartialObservedRV
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import constant_fold
from pytensor.gradient import disconnected_grad
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable

from pymc_rbm.distributions.python_op import PythonOp
from pymc_rbm.distributions.variable import BoltzmannRV
from pymc_rbm.layers.component import Structure
from pymc_rbm.likelihood.masses import log_mass

_pymc_logp = _logprob.dispatch(PartialObservedRV)


class ImputedLogp(PythonOp):
    """`sign` times each row's log p(masked cells | the rest), from (states, mask, *parameters)."""

    __props__ = ("structure", "sign")
    hints = None

    def __init__(self, structure: Structure, sign: int) -> None:
        self.structure, self.sign = structure, sign

    def make_node(self, *inputs: TensorVariable) -> Apply:
        return Apply(
            self, inputs, [pt.tensor(dtype="float64", shape=(None,) * (inputs[0].ndim - 1))]
        )

    def infer_shape(self, node: Apply, shapes: Sequence) -> list[tuple]:
        return [shapes[0][:-1]]

    def do_constant_folding(self, fgraph: Any, node: Apply) -> bool:
        return False

    def compute(self, *inputs: Any) -> tuple:
        states, mask = (x.reshape(-1, x.shape[-1]) for x in inputs[:2])
        model = self.structure.build(np.array(x, float) for x in inputs[2:]).rows(
            slice(None), inputs[0].shape[:-1]
        )
        gappy = np.where(mask, np.nan, states)
        logp = np.subtract(*(log_mass(model, x, progressbar=False) for x in (states, gappy)))
        return (self.sign * logp.reshape(inputs[0].shape[:-1]),)


@_logprob.register(PartialObservedRV)
def _logp(
    op: PartialObservedRV,
    values: Sequence,
    dist: TensorVariable,
    mask: TensorVariable,
    **kwargs: Any,
) -> Any:
    terms = _pymc_logp(op, values, dist, mask, **kwargs)
    if not isinstance(dist.owner.op, BoltzmannRV):
        return terms
    states = pt.zeros(constant_fold([mask.shape], raise_not_constant=False)[0])
    states = pt.set_subtensor(pt.set_subtensor(states[~mask], values[0])[mask], values[1])
    inputs = [disconnected_grad(x) for x in (states, mask, *dist.owner.op.dist_params(dist.owner))]
    minus, plus = (ImputedLogp(dist.owner.op.structure, sign)(*inputs).ravel() for sign in (-1, 1))
    return terms[0] + minus, plus
