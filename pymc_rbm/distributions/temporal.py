"""The temporal machine as a PyMC distribution over sequences."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.distributions.distribution import Distribution, _support_point
from pymc.logprob.abstract import _logprob
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from pymc_rbm.distributions import checks
from pymc_rbm.distributions.normaliser import (
    IntractableError,
    free_roots,
    is_tractable,
    log_z_expression,
)
from pymc_rbm.distributions.variable import ModelRV, checked_logp
from pymc_rbm.layers.component import Structure
from pymc_rbm.limits import whole_number
from pymc_rbm.machines import TemporalMachine
from pymc_rbm.sampling.equilibrium import draw_sequences


class TemporalRV(ModelRV):
    """Sequences of `n_frames`, each zero past its own length, which is the last input."""

    name = "temporal_rbm"
    _print_name = ("TemporalRBM", "\\operatorname{TemporalRBM}")
    __props__ = (*ModelRV.__props__, "n_frames")

    def __init__(
        self, structure: Structure, hints: None, tractable: bool, n_frames: int, **base: Any
    ) -> None:
        self.n_frames = n_frames
        super().__init__(structure, hints, tractable, ",()->(frames,units)", **base)

    def model(self, parameters: Sequence) -> Any:
        ndims = self.structure.core_ndims.values()
        return super().model(
            [x[(0,) * (x.ndim - n)] for x, n in zip(parameters, ndims, strict=False)]
        )

    def _supp_shape_from_params(self, dist_params: Sequence, param_shapes: Any = None) -> tuple:
        return self.n_frames, self.model(dist_params).visible.n_units

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> NDArray:
        *parameters, lengths, size = arguments
        shape = lengths.shape if size is None else tuple(map(int, size))
        memories = (
            np.zeros((int(np.prod(shape)), 1)) + (model := self.checked_model(parameters)).initial
        )
        frames = draw_sequences(model, memories, self.n_frames, rng)[0]
        return frames.reshape(*shape, *frames.shape[1:]) * _within(self, lengths)[..., None]


def _within(op: TemporalRV, lengths: Any) -> Any:
    return lengths[..., None] > np.arange(op.n_frames)


@_logprob.register(TemporalRV)
def _logp(
    op: TemporalRV, values: Sequence, rng: Any, size: Any, *inputs: Any, **_: Any
) -> TensorVariable:
    (*parameters, lengths), value = inputs, values[0]
    model, states = op.model([x.astype("float64") for x in parameters]), value.astype("float64")
    frames = model.at(model.memory_graph(states))
    logp = -frames.free_energy_formula(states) - log_z_expression(frames, op.tractable, value)
    logp = pt.switch(model.visible.contains(value).all(-1), logp, -np.inf)
    padding = pt.switch(pt.eq(value, 0).all(-1), 0.0, -np.inf)
    return checked_logp(pt.switch(_within(op, lengths), logp, padding).sum(-1), model)


@_support_point.register(TemporalRV)
def _support(
    op: TemporalRV, rv: TensorVariable, rng: Any, size: Any, *inputs: Any
) -> TensorVariable:
    point = _within(op, inputs[-1])[..., None] * op.model(inputs).visible.support_point()
    return pt.broadcast_to(point, op._infer_shape(size, inputs))


class TemporalRBM(pm.Discrete):
    """The distribution of a `TemporalMachine`'s sequences, shaped ``(..., frames, units)``.

    Parameters
    ----------
    name : str
    machine : TemporalMachine
        Its parameters may be free, if its hidden layer is small enough to enumerate at every frame.
    length : int or sequence of int, optional
        Of every sequence, or of each. Shorter ones are padded with zeros. `observed` implies it.
    **kwargs
        As for any distribution. `observed` takes sequences in any form that `fit` does.

    Examples
    --------
    >>> import numpy as np, pymc as pm, pymc_rbm as pr
    >>> frame = pr.Machine(pr.layers.Bernoulli([0.0]), pr.layers.Bernoulli([0.0]), [[2.0]])
    >>> with pm.Model():
    ...     machine = pr.TemporalMachine(frame, U=pm.Normal("U", shape=(1, 1)))
    ...     v = pr.TemporalRBM("v", machine, observed=[np.ones((3, 1)), np.zeros((5, 1))])
    >>> v.type.shape
    (2, 5, 1)
    """

    rv_type = TemporalRV

    def __new__(cls, name: str, machine: Any, length: Any = None, **kwargs: Any) -> TensorVariable:
        """Add the variable to the model."""
        if (observed := kwargs.get("observed")) is not None and not isinstance(observed, Variable):
            if length is not None:
                raise ValueError("observed= gives the lengths. Pass sequences without padding.")
            frames = _temporal(machine).read(observed)
            if frames.soft:
                raise ValueError("Observed binary units must be 0 or 1, and not probabilities.")
            length, dtype = frames.lengths, machine.visible.dtype
            kwargs["observed"] = np.zeros((len(length), length.max(), len(frames.columns)), dtype)
            kwargs["observed"][length[:, None] > np.arange(length.max())] = frames.take()
        return super().__new__(cls, name, machine, length, **kwargs)

    @classmethod
    def dist(cls, machine: Any, length: Any, **kwargs: Any) -> TensorVariable:
        """Return the distribution as a variable that belongs to no model."""
        lengths = np.vectorize(lambda n: whole_number("length", n))(length)
        model, batch = checks.with_known_sizes(_temporal(machine))
        if batch:
            raise ValueError("A temporal machine's parameters must be the same for all sequences.")
        free = bool(free_roots(list(model.parameters.values())))
        tractable = is_tractable(model.frame, lengths.sum(), free)
        if free and not tractable:
            raise IntractableError(
                "With free parameters, every frame's log Z must be summed exactly. Use up to 8 "
                'hidden units, or learn the machine by pr.fit(..., kind="temporal").'
            )
        op = TemporalRV(
            model.structure, None, tractable, int(lengths.max()), dtype=model.visible.dtype
        )
        maker = SimpleNamespace(rv_op=op, rv_type=TemporalRV)
        return Distribution.dist.__func__(maker, [*model.parameters.values(), lengths], **kwargs)


def _temporal(machine: Any) -> TemporalMachine:
    if not isinstance(machine, TemporalMachine):
        raise TypeError(f"machine must be a TemporalMachine, not a {type(machine).__name__}.")
    return machine
