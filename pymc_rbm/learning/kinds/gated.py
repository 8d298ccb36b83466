"""Learning spike-and-slab and mean-covariance machines, on whitened rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymc_rbm.layers import Bernoulli, Gaussian
from pymc_rbm.learning.kinds.kind import RBM_ONLY, Kind
from pymc_rbm.learning.methods import PCD, Method
from pymc_rbm.learning.parameters import Vector, cap_singular_values
from pymc_rbm.learning.row_objective import RowObjective
from pymc_rbm.learning.rows import Rows
from pymc_rbm.learning.standard import Standard
from pymc_rbm.learning.tasks import TableTask
from pymc_rbm.limits import MAX_WEIGHTS, refuse_past, whole_number
from pymc_rbm.machines import MeanCovarianceMachine, SpikeSlabMachine
from pymc_rbm.tables.cells import holds_numbers
from pymc_rbm.tables.reading import as_container

_LEAST_VARIANCE = 1e-10  # of a direction, beside a column's
_BIAS_RATE = 5.0  # beside the weights'


@dataclass(frozen=True)
class _Gated(Kind):
    refused, units = RBM_ONLY, ("gaussian",)

    def task(self, data: Any, options: dict[str, Any]) -> TableTask:
        frame = as_container(data)
        words = isinstance(frame, pd.DataFrame) and not all(
            holds_numbers(x) for _, x in frame.items()
        )
        sets = self.read(
            frame, options | {"visible": options["visible"] or (None if words else "gaussian")}
        )
        for rows in sets.values():
            rows.table.require_complete(f'kind="{self.name}" needs whole rows.')
        width = len(sets["train"].table.columns)
        if len(sets["train"].used) <= width:
            raise ValueError(f'kind="{self.name}" needs more rows than its {width} columns.')
        settings = self.settings(options, n_hidden=options["n_hidden"] or max(width, 2))
        n_weights = width * (width + settings.n_hidden * getattr(self, "slabs", 1))
        refuse_past(MAX_WEIGHTS, n_weights, "weights", f'kind="{self.name}"')
        return TableTask(sets, settings, GatedObjective, steers=False)


@dataclass(frozen=True)
class SpikeSlab(_Gated):
    """``kind="spike-slab"``: a `SpikeSlabMachine`. By default it has a spike for each column.

    Parameters
    ----------
    slabs : int
        The length of each hidden unit's slab.

    Examples
    --------
    >>> import numpy as np, pymc_rbm as pr
    >>> rows, kind = np.random.default_rng(1).laplace(size=(99, 4)), pr.learning.SpikeSlab(slabs=3)
    >>> pr.fit(rows, 2, kind=kind, updates=10, progressbar=False).machine.slab_mean.shape
    (2, 3)
    """

    slabs: int = 2
    name = "spike-slab"

    def __post_init__(self) -> None:
        whole_number("slabs", self.slabs)

    def first_machine(self, visible: Gaussian, n_hidden: int, rng: np.random.Generator) -> Any:
        """Return a machine that is close to a standard normal."""
        W = 0.7 * _directions(visible.n_units, n_hidden * self.slabs, rng)
        spikes = Bernoulli(np.full(n_hidden, -1.0))
        return SpikeSlabMachine(visible, spikes, W.reshape(len(W), n_hidden, -1))


@dataclass(frozen=True)
class MeanCovariance(_Gated):
    """``kind="mean-covariance"``: a `MeanCovarianceMachine`, by default as wide as the table.

    Parameters
    ----------
    n_mean : int, optional
        How many of the hidden units shift the mean: by default a quarter. The others each have a
        factor, and learn to pool the rest.

    Examples
    --------
    >>> import numpy as np, pymc_rbm as pr
    >>> rows, kind = np.random.default_rng(1).laplace(size=(99, 4)), pr.learning.MeanCovariance(2)
    >>> pr.fit(rows, 5, kind=kind, updates=10, progressbar=False).machine.pooling.shape
    (3, 3)
    """

    n_mean: int | None = None
    name = "mean-covariance"

    def first_machine(self, visible: Gaussian, n_hidden: int, rng: np.random.Generator) -> Any:
        """Return a machine that is close to a standard normal."""
        n_mean = whole_number(
            "n_mean", max(n_hidden // 4, 1) if self.n_mean is None else self.n_mean
        )
        if n_mean >= n_hidden:
            raise ValueError(f"n_hidden must be more than the {n_mean} mean units.")
        width, gates = (
            visible.n_units,
            Bernoulli(np.repeat([-1.0, 2.0], [n_mean, n_hidden - n_mean])),
        )
        W, factors = (
            _directions(width, n_mean, rng),
            _directions(width, n_hidden - n_mean, rng),
        )
        return MeanCovarianceMachine(visible, gates, W, factors)


def _directions(width: int, count: int, rng: np.random.Generator) -> NDArray:
    left, _, right = np.linalg.svd(rng.standard_normal((width, count)), full_matrices=False)
    return left @ right


class Whitening(Standard):
    """Standard units in which the columns are uncorrelated too, and turned as little as may be."""

    def __init__(self, rows: Rows, sample: NDArray) -> None:
        super().__init__(rows, sample)
        products, total = np.zeros((len(self.units),) * 2), 0.0
        for states, weights in rows.pieces():
            values, total = (states - self.centres) / self.units, total + weights.sum()
            products += (values.T * weights) @ values
        variances, axes = np.linalg.eigh(products / total)
        if variances[0] < _LEAST_VARIANCE:
            where = rows.table.columns.describe(int(np.abs(axes[:, 0]).argmax()))
            raise ValueError(
                f"The data have no density, since {where} is constant or follows from the others, "
                "as when each row's mean has been taken off. Drop it."
            )
        spreads = np.sqrt(variances)
        self.forth, self.back = axes / spreads @ axes.T, axes * spreads @ axes.T

    def states(self, natural: NDArray) -> NDArray:
        return ((natural - self.centres) / self.units @ self.forth).astype(np.float32)

    def natural_states(self, states: NDArray) -> NDArray:
        return super().natural_states(states @ self.back)

    def natural(self, model: Any) -> Any:
        return model.snapshot().with_parameters(
            whitening=self.forth @ model.whitening,
            visible_bias=self.natural_states(model.visible.bias),
            visible_scale=self.units,
        )


class GatedObjective(RowObjective):
    """The machine's own `whitening` is learned too, and takes the place of the visible scales."""

    standard_kind = Whitening

    def begin(self, states: NDArray) -> Vector:
        visible = Gaussian(np.zeros(states.shape[1]))
        start = self.settings.kind.first_machine(visible, self.settings.n_hidden, self.rng)
        start = start.snapshot(np.float32)

        def build(views: dict[str, NDArray]) -> Any:
            if "pooling" in views:
                np.maximum(views["pooling"], 0, out=views["pooling"])
            else:
                cap_singular_values(min(views["W"], views["W"].T, key=lambda x: x.shape[1]))
            return start.with_parameters(**views)

        return Vector({k: x for k, x in start.parameters.items() if k != "visible_scale"}, build)

    def first_rate(self) -> float:
        return min(0.05, 0.08 / len(self.columns) ** 0.5)

    def default_method(self) -> Method:
        return PCD(sweeps=4 if self.own.model.shares_gates else 1)

    def gradient(self) -> NDArray:
        scored, signed, _ = self.contrast(self.shuffler.next())
        found, model = self.less_exact_part(scored.gradient(signed)), self.own.model
        for name in {*model.matrices} - {"whitening"}:
            found[name] = found[name] - self.decay * model.parameters[name]
        return self.flattened(found)

    def move(self, step: NDArray, pace: float) -> None:
        self.split(step)["hidden_bias"] *= _BIAS_RATE
        super().move(step, pace)
