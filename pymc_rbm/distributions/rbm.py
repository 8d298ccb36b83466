"""The RBM as a PyMC distribution."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.distribution import Distribution
from pytensor.graph import Variable, ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.type import RandomType

from pymc_rbm.distributions import checks
from pymc_rbm.distributions.normaliser import free_roots, is_tractable
from pymc_rbm.distributions.variable import GAP, BoltzmannRV
from pymc_rbm.enumeration.exact import CHEAP
from pymc_rbm.layers import Bernoulli
from pymc_rbm.layers.component import as_parameter
from pymc_rbm.limits import one_of
from pymc_rbm.machines import EnergyModel, Machine
from pymc_rbm.machines.model import as_model


class RBM(pm.Discrete):
    r"""The distribution of a restricted Boltzmann machine's visible units.

    .. math::

        p(v) = \frac{1}{Z} \exp(v \cdot b) \prod_j \left(1 + \exp(c_j + v \cdot W_{:j})\right)

    `pm.sample` gives an unobserved one to `BlockGibbs`. Free parameters go to NUTS where log Z can
    be enumerated, and otherwise to `ParticleHMC`.

    Parameters
    ----------
    name : str
    W : tensor_like
        Weights, shaped ``(..., visible, hidden)``.
    b, c : tensor_like
        Visible and hidden biases. Leading dimensions give each row its own.
    machine : Machine, optional
        In place of `W`, `b` and `c`.
    missing : {"impute", "marginalize"}
        What to do with gaps in `observed`: sample them, or sum them out. The second needs a small
        layer, and leaves no discrete variable in the model.
    **kwargs
        As for any distribution: `dims`, `shape`, `observed`, `initval`. The units come last.

    Examples
    --------
    >>> import numpy as np, pymc as pm, pymc_rbm as pr
    >>> with pm.Model():
    ...     v = pr.RBM("v", W=np.zeros((3, 2)), b=np.zeros(3), c=np.zeros(2), shape=(5, 3))
    >>> pm.draw(v, random_seed=1).shape
    (5, 3)
    """

    rv_type = BoltzmannRV

    def __new__(
        cls, name: str, *args: Any, missing: str = "impute", **kwargs: Any
    ) -> TensorVariable:
        """Add the variable to the model."""
        one_of("missing", missing, ("impute", "marginalize"))
        machine, observed = kwargs.get("machine"), kwargs.get("observed")
        known = checks.unit_columns(getattr(machine, "columns", None), kwargs.get("dims"))
        if isinstance(observed, Variable):
            checks.check_observed_variable(observed)
            shape = checks.present_shape(observed)
        elif observed is not None:
            states, known = checks.observed_states(observed, known, kwargs.get("dims"))
            gaps, shape = np.isnan(states), states.shape
            cells = np.where(gaps, GAP, states).astype(np.int64)
            kwargs["observed"] = np.ma.masked_array(cells, gaps) if missing == "impute" else cells
            kwargs["_gappy_rows"] = int(gaps.any(-1).sum()) if missing == "marginalize" else 0
        if observed is not None:
            kwargs["_observed_shape"] = shape
        variable = super().__new__(cls, name, *args, **kwargs)
        variable.tag.columns = known  # for the labels of the posterior's machine
        return variable

    @classmethod
    def dist(
        cls,
        W: Any = None,
        b: Any = None,
        c: Any = None,
        *,
        machine: EnergyModel | None = None,
        **kwargs: Any,
    ) -> TensorVariable:
        """Return the distribution as a variable that belongs to no model."""
        gappy_rows, observed_shape = (
            kwargs.pop("_gappy_rows", 0),
            kwargs.pop("_observed_shape", None),
        )
        model, batch = checks.with_known_sizes(chosen_machine(machine, W=W, b=b, c=c))
        checks.check_shape(model, batch, kwargs.get("shape"), kwargs.get("size"))
        if observed_shape is not None and None not in observed_shape:
            checks.check_shape(model, batch, observed_shape, None)
        op = variable_op(model, int(np.prod(batch)), gappy_rows)
        return Distribution.dist.__func__(_with_op(op), list(model.parameters.values()), **kwargs)


def _with_op(op: BoltzmannRV) -> Any:
    # PyMC looks the Op up on the class, and ours depends on the machine's structure.
    return SimpleNamespace(rv_op=op, rv_type=BoltzmannRV)


def chosen_machine(machine: Any, **spelled: Any) -> EnergyModel:
    """Return the machine that was passed, or the one whose parameters were."""
    given = [name for name, value in spelled.items() if value is not None]
    if any(isinstance(spelled[name], EnergyModel) for name in given):
        raise TypeError("Pass a machine by keyword: machine=.")
    if machine is not None and given:
        raise ValueError(
            f"Pass either machine= or W, b and c, but not both machine= and {given[0]}."
        )
    if machine is not None:
        return as_model(machine)
    if len(given) < len(spelled):
        absent = " and ".join(name for name in spelled if name not in given)
        raise ValueError(f"Pass either machine= or all of W, b and c: there is no {absent}.")
    b, c = (Bernoulli(as_parameter(name, spelled[name], 1)) for name in "bc")
    return Machine(b, c, spelled["W"])


def variable_op(model: EnergyModel, n_rows: float, gappy_rows: int = 0) -> BoltzmannRV:
    """Return the Op for a model of tensors, with `n_rows` rows of biases."""
    parameters = list(model.parameters.values())
    sampled = any(isinstance(root.type, RandomType) for root in free_roots(parameters))
    tractable = is_tractable(model, n_rows, sampled)
    if gappy_rows and not is_tractable(model, gappy_rows / 16, sampled):
        raise ValueError(
            f"Summing out the gaps of {gappy_rows} rows over {model.n_enumerated:.3g} states is "
            "too costly. Use fewer hidden units, or missing='impute'."
        )
    if sampled and not tractable:
        for parent in random_parents(parameters):
            parent.tag.moves_intractable_log_z = True
    hints = model.hints if model.hints and model.enumeration_cost > CHEAP else None
    return BoltzmannRV(model.structure, hints, tractable, gappy_rows > 0, dtype=model.visible.dtype)


def random_parents(parameters: list[Variable]) -> list[Variable]:
    """Return the random variables that the parameters depend on with no other in between."""

    def is_random(x: Variable) -> bool:
        return x.owner is not None and any(isinstance(y.type, RandomType) for y in x.owner.inputs)

    return [
        x
        for x in ancestors(parameters, [x for x in ancestors(parameters) if is_random(x)])
        if is_random(x)
    ]
