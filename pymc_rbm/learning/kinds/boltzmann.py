"""Learning machines whose units are joined to each other."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymc_rbm.layers import Bernoulli
from pymc_rbm.learning.coordinates import Centring, damp_weights
from pymc_rbm.learning.kinds.kind import RBM_ONLY, Kind
from pymc_rbm.learning.methods import Draws, Exact, Method
from pymc_rbm.learning.parameters import Vector
from pymc_rbm.learning.row_objective import RowObjective
from pymc_rbm.learning.tasks import TableTask
from pymc_rbm.limits import MAX_WEIGHTS, refuse_past
from pymc_rbm.machines import GeneralMachine, Hopfield, IsingMachine
from pymc_rbm.machines.ising.hopfield import hebbian
from pymc_rbm.tables import Columns

_HEBBIAN_UPDATES, _COLDEST = 500, 3.0


@dataclass(frozen=True, eq=False)
class Boltzmann(Kind):
    """``kind="boltzmann"``: an `IsingMachine` or, with `n_hidden`, a `GeneralMachine`.

    Parameters
    ----------
    connections : array or DataFrame, optional
        A symmetric table that is true for the pairs that have a weight: the visible units, and then
        the hidden ones. By default all pairs do.

    Examples
    --------
    >>> import numpy as np, pymc_rbm as pr
    >>> chain = pr.learning.Boltzmann(np.eye(3, k=1) + np.eye(3, k=-1))
    >>> fit = pr.fit([[0, 0, 0], [1, 1, 1]] * 9, kind=chain, updates=50, progressbar=False)
    >>> np.sign(fit.machine.W[0])
    array([0., 1., 0.])
    """

    connections: Any = None
    name, refused, units = "boltzmann", RBM_ONLY, ("bernoulli",)

    def task(self, data: Any, options: dict[str, Any]) -> TableTask:
        sets, settings = (
            self.read(data, options),
            self.settings(options, n_hidden=options["n_hidden"] or 0),
        )
        if settings.n_hidden and settings.method and not settings.method.likelihood:
            raise ValueError("With hidden units, the method must climb the likelihood.")
        self.mask(sets["train"].table.columns, settings.n_hidden)
        return TableTask(sets, settings, BoltzmannObjective, steers=True)

    def mask(self, columns: Columns, n_hidden: int) -> NDArray:
        """Return the checked connections."""
        size, given = len(columns) + n_hidden, self.connections
        refuse_past(MAX_WEIGHTS, size**2, "weights", f"Joining {size} units")
        if isinstance(given, pd.DataFrame) and columns.names and not n_hidden:
            given = given.iloc[columns.order_in(given.index), columns.order_in(given.columns)]
        mask = np.ones((size, size), bool) if given is None else np.asarray(given, float) != 0
        if mask.shape != (size, size):
            raise ValueError(
                f"connections needs a row and a column for each of the {size} visible and hidden "
                f"units, but its shape is {mask.shape}."
            )
        if (mask != mask.T).any():
            raise ValueError(
                "connections must be symmetric. To give one triangle, add its transpose."
            )
        return mask & ~np.eye(size, dtype=bool)


class BoltzmannObjective(RowObjective):
    """Hidden units are gaps in every row, so each row keeps a chain for them."""

    kept = (*RowObjective.kept, "centring")

    def begin(self, states: NDArray) -> Vector:
        n_visible, n_hidden = states.shape[1], self.settings.n_hidden
        self.mask = self.settings.kind.mask(self.columns, n_hidden)
        W = np.triu(self.rng.normal(0, 0.1, self.mask.shape)) * (
            np.arange(len(self.mask)) >= n_visible
        )
        W, bias = (W + W.T) * self.mask, Bernoulli(np.zeros(n_visible)).matching(states).bias
        bias = np.concatenate([bias, np.zeros(n_hidden)])
        means = Bernoulli(bias).mean(0.0)
        start = IsingMachine(W, bias - W @ means)
        self.centring, self.pull = Centring(start, self.rng), 0.5 - means
        return Vector(start.parameters, lambda views: start.with_parameters(**views))

    def default_method(self) -> Method:
        method = super().default_method()
        return Exact() if isinstance(method, Draws) else method

    def pulls(self) -> dict[str, NDArray]:
        """Return the likelihood's gradient in each weight and bias."""
        scored, signed, _ = self.contrast(self.shuffler.next())
        return self.less_exact_part(scored.gradient(signed))

    def gradient(self) -> NDArray:
        found, model = self.pulls(), self.own.model
        bias = found["visible_bias"] + self.pull / (self.n_rows + 1)
        slope = self.flattened({"W": 2 * found["W"], "visible_bias": bias})  # a weight stands twice
        pairs, prior = self.split(slope)["W"], self.prior.coefficients(self.n_rows)
        self.centring.observe(model, {"visible": self.batch})
        self.centring.centre("W", pairs, {"visible": bias}, model.W, prior)
        pairs *= self.mask
        return slope

    def move(self, step: NDArray, pace: float) -> None:
        (pairs, bias), directions = self.split(step).values(), self.centring.directions["visible"]
        damp_weights(pairs, directions, directions)
        directions.damp(bias)
        pairs[...] = (pairs + pairs.T) * self.mask / 2
        bias -= pairs @ self.centring.offsets["visible"][0]
        super().move(step, pace)

    def machine(self) -> Any:
        joint = super().machine()
        if not (n_hidden := self.settings.n_hidden):
            return joint
        return GeneralMachine(joint.W, joint.visible.bias, n_hidden).annotated(columns=self.columns)


@dataclass(frozen=True)
class Hebbian(Kind):
    """``kind="hopfield"``: the rows are stored by Hebb's rule, and the temperature is learned."""

    name, refused, units = "hopfield", (*RBM_ONLY, "n_hidden", "weight_decay"), ("bernoulli",)

    def task(self, data: Any, options: dict[str, Any]) -> TableTask:
        updates = options["updates"] or _HEBBIAN_UPDATES
        settings = self.settings(options, n_hidden=0, updates=updates)
        return TableTask(self.read(data, options), settings, HebbianObjective, steers=False)


class HebbianObjective(BoltzmannObjective):
    """The log of the weights' common factor has a standard normal prior."""

    kept = RowObjective.kept

    def begin(self, states: NDArray) -> Vector:
        rows = self.sets["train"]
        W = 4 * hebbian(
            rows.table, np.ones(len(rows.table)) if rows.weights is None else rows.weights
        )
        # The first temperature is the critical one, however many rows there are.
        self.critical = max(float(np.linalg.eigvalsh(W)[-1]) / 4, 1e-3)
        self.unit = IsingMachine(W / self.critical, -W.sum(1) / 2 / self.critical).parameters
        start = IsingMachine(*self.unit.values())

        def build(views: dict[str, NDArray]) -> IsingMachine:
            factor = np.exp(
                np.clip(views["log_factor"], -_COLDEST, _COLDEST, out=views["log_factor"])
            )
            return start.with_parameters(**{name: factor * x for name, x in self.unit.items()})

        return Vector({"log_factor": np.zeros(1)}, build)

    def gradient(self) -> NDArray:
        found, own = self.pulls(), self.own.model.parameters
        slope = sum((found[name] * own[name]).sum() for name in own)
        return self.flattened({"log_factor": slope - self.parameters / self.n_rows})

    def move(self, step: NDArray, pace: float) -> None:
        RowObjective.move(self, step, pace)

    def machine(self) -> Any:
        temperature = self.critical / float(np.exp(self.parameters)[0])
        return Hopfield.of(self.own.model.snapshot(), temperature).annotated(columns=self.columns)
