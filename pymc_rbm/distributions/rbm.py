"""The RBM as a PyMC distribution."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pymc.distributions.distribution import Distribution
from pytensor.graph import Variable, ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.type import RandomType

from pymc_rbm.distributions import checks
from pymc_rbm.distributions.normaliser import IntractableError, free_roots, is_tractable
from pymc_rbm.distributions.observed import (
    check_lengths,
    check_observed_variable,
    observed_states,
    unit_columns,
)
from pymc_rbm.distributions.variable import BoltzmannRV, gap_mark
from pymc_rbm.enumeration.exact import CHEAP
from pymc_rbm.layers import Bernoulli, Counts
from pymc_rbm.layers.component import as_parameter
from pymc_rbm.limits import one_of
from pymc_rbm.machines import Machine, Model, TemporalMachine
from pymc_rbm.machines.context import conditioned
from pymc_rbm.machines.deep.latent import FEW_STATES
from pymc_rbm.machines.model import as_model
from pymc_rbm.tables.covariates import in_row_order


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
        In place of `W`, `b` and `c`, with any types of unit. Any other kind of machine serves too.
    covariates : table or tensor, optional
        For a machine that was learned with them.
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
    #: The parameters that `machine_of` takes, in order.
    spelled: ClassVar[tuple[str, ...]] = ("W", "b", "c")

    @staticmethod
    def machine_of(W: Any, b: Any, c: Any) -> Model:
        return Machine(Bernoulli(as_parameter("b", b, 1)), Bernoulli(as_parameter("c", c, 1)), W)

    @classmethod
    def _take_machine(cls, args: tuple, kwargs: dict[str, Any]) -> Model:
        """Return the machine that was passed or spelled out, and take it from the arguments."""
        if len(args) > len(cls.spelled) or set(cls.spelled[: len(args)]) & set(kwargs):
            raise TypeError(f"{cls.__name__} takes {', '.join(cls.spelled)}, each once.")
        spelled = {name: kwargs.pop(name, None) for name in cls.spelled} | dict(
            zip(cls.spelled, args, strict=False)
        )
        machine, covariates = kwargs.pop("machine", None), kwargs.pop("covariates", None)
        return conditioned(
            chosen_machine(machine, cls.machine_of, **spelled),
            in_row_order(covariates, kwargs.get("observed")),
        )

    def __new__(
        cls, name: str, *args: Any, missing: str = "impute", **kwargs: Any
    ) -> TensorVariable:
        """Add the variable to the model."""
        one_of("missing", missing, ("impute", "marginalize"))
        learned = kwargs.get("machine") is not None
        machine, observed = cls._take_machine(args, kwargs), kwargs.get("observed")
        known = unit_columns(machine.columns, kwargs.get("dims"))
        if isinstance(observed, Variable):
            check_observed_variable(observed, machine.visible)
            shape = checks.present_shape(observed)
        elif observed is not None:
            states, known = observed_states(observed, known, machine.visible, kwargs.get("dims"))
            gaps, shape, dtype = np.isnan(states), states.shape, machine.visible.dtype
            cells = np.where(gaps, gap_mark(dtype), states).astype(dtype)
            kwargs["observed"] = np.ma.masked_array(cells, gaps) if missing == "impute" else cells
            kwargs["_gappy_rows"] = int(gaps.any(-1).sum()) if missing == "marginalize" else 0
            observed = cells
            if not learned:
                check_lengths(cells, machine.visible)
        if observed is not None:
            kwargs["_observed_shape"] = shape
            if learned and isinstance(machine.visible, Counts):
                machine = machine.sized(observed.sum(-1))  # type: ignore[attr-defined]
        variable = super().__new__(cls, name, machine=machine, **kwargs)
        variable.tag.columns = known  # for the labels of the posterior's machine
        return variable

    @classmethod
    def dist(cls, *args: Any, **kwargs: Any) -> TensorVariable:
        """Return the distribution as a variable that belongs to no model."""
        gappy_rows, observed_shape = (
            kwargs.pop("_gappy_rows", 0),
            kwargs.pop("_observed_shape", None),
        )
        model, batch = checks.with_known_sizes(cls._take_machine(args, kwargs))
        checks.check_shape(model, batch, kwargs.get("shape"), kwargs.get("size"))
        if observed_shape is not None and None not in observed_shape:
            checks.check_shape(model, batch, observed_shape, None)
        op = variable_op(model, int(np.prod(batch)), gappy_rows)
        return Distribution.dist.__func__(_with_op(op), list(model.parameters.values()), **kwargs)


def _with_op(op: BoltzmannRV) -> Any:
    # PyMC looks the Op up on the class, and ours depends on the machine's structure.
    return SimpleNamespace(rv_op=op, rv_type=BoltzmannRV)


def chosen_machine(machine: Any, build: Callable[..., Model], **spelled: Any) -> Model:
    """Return the machine that was passed, or build the one whose parameters were."""
    given, (*first, last) = [name for name, value in spelled.items() if value is not None], spelled
    listed = f"{', '.join(first)} and {last}"
    if any(isinstance(spelled[name], Model) for name in given):
        raise TypeError("Pass a machine by keyword: machine=.")
    if machine is not None and given:
        raise ValueError(f"Pass either machine= or {listed}, but not both machine= and {given[0]}.")
    if isinstance(machine, TemporalMachine):
        raise TypeError("A temporal machine is a distribution of sequences. Use pr.TemporalRBM.")
    if machine is not None:
        return as_model(machine)
    if len(given) < len(spelled):
        absent = " and ".join(name for name in spelled if name not in given)
        raise ValueError(f"Pass either machine= or all of {listed}: there is no {absent}.")
    return build(**spelled)


def variable_op(model: Model, n_rows: float, gappy_rows: int = 0) -> BoltzmannRV:
    """Return the Op for a model of tensors, with `n_rows` rows of biases."""
    parameters = list(model.parameters.values())
    sampled = any(isinstance(root.type, RandomType) for root in free_roots(parameters))
    if sampled and model.n_summed > FEW_STATES:
        raise IntractableError(
            f"With free parameters, each row's hidden units must be summed exactly, and there are "
            f"{model.n_summed:.3g} states. Use up to 10 such units, or learn it by pr.fit(data)."
        )
    whole, model = model, model.core
    shared = model.visible.kernel == "counts"  # lengths add next to nothing to the sum
    tractable = is_tractable(model, 1 if shared else n_rows, sampled)
    if gappy_rows and not is_tractable(model, gappy_rows / 16, sampled):
        raise ValueError(
            f"Summing out the gaps of {gappy_rows} rows over {model.n_enumerated:.3g} states is "
            "too costly. Use fewer hidden units, or missing='impute'."
        )
    if sampled and not tractable:
        for parent in random_parents(parameters):
            parent.tag.moves_intractable_log_z = True
    hints = model.hints if model.hints and model.enumeration_cost > CHEAP else None
    return BoltzmannRV(whole.structure, hints, tractable, gappy_rows > 0, dtype=whole.visible.dtype)


def random_parents(parameters: list[Variable]) -> list[Variable]:
    """Return the random variables that the parameters depend on with no other in between."""

    def is_random(x: Variable) -> bool:
        return x.owner is not None and any(isinstance(y.type, RandomType) for y in x.owner.inputs)

    return [
        x
        for x in ancestors(parameters, [x for x in ancestors(parameters) if is_random(x)])
        if is_random(x)
    ]
