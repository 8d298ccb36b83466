"""The interface of a unit type."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.layers.component import Array, Component, as_parameter, known_shape

#: Log-odds that leave no chance, but unlike infinity can be subtracted and multiplied by zero.
CERTAIN = 1e9


class Layer(Component, ABC):
    """Units that are independent given a field.

    With field f, a state x has density ``exp(log_base(x) + statistic(x) @ f - log_normaliser(f))``.
    Methods that take an `Array` serve NumPy arrays and PyTensor variables alike, with the units
    on the last axis.

    Parameters
    ----------
    bias : array or tensor
        Shaped ``(..., units)``.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> isinstance(pr.layers.Bernoulli([0.0]), pr.layers.Layer)
    True
    """

    arrays: ClassVar = {"bias": 1}
    #: The name by which `fit` knows this type.
    kind: ClassVar[str]
    #: The type of a state in a PyMC model, and the narrowest type that holds one.
    dtype: Any = "int64"
    storage: Any = np.int16
    #: Names the numba kernels that implement the formulas, if any do.
    kernel: Any = None
    #: If x -> mirror - x, with the bias negated, gives a layer of the same kind.
    mirror: ClassVar[float | None] = None
    bias: Array

    def __init__(self, bias: Array) -> None:
        vars(self)["bias"] = as_parameter("bias", bias, 1)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.n_units} unit{'s' * (self.n_units != 1)})"

    def check(self) -> None:
        """Raise if the parameters do not fit together."""

    def conditions(self) -> list[Array]:
        """Return what must hold of the parameters, beyond being finite."""
        return []

    @cached_property
    def n_units(self) -> int:
        """The length of a state."""
        return known_shape(self.bias)[-1]  # type: ignore[return-value]

    @cached_property
    def kinds(self) -> tuple[str, ...]:
        """Each unit's type."""
        return (self.kind,) * self.n_units

    @property
    def width(self) -> int:
        """The length of a statistic, and so of a field."""
        return self.n_units

    @property
    def owners(self) -> NDArray:
        """The unit to which each place in the statistic belongs."""
        return np.arange(self.n_units)

    @property
    def bias_owners(self) -> NDArray:
        """The unit to which each bias belongs."""
        return self.owners

    @property
    def n_levels(self) -> NDArray:
        """Each unit's number of values, or 0 if that is not finite."""
        return np.zeros(self.n_units, int)

    @property
    def forms(self) -> NDArray:
        """A number for each unit, which is equal for units of the same type and size."""
        return self.n_levels

    @cached_property
    def n_states(self) -> float:
        """The number of joint states."""
        levels = self.n_levels
        return float(np.round(2 ** min(np.log2(levels).sum(), 900))) if levels.all() else np.inf

    @property
    def spreads(self) -> Array:
        """For each place in the statistic, the scale of a continuous unit, and otherwise 0."""
        return np.zeros(self.width)

    @property
    def is_continuous(self) -> bool:
        """Whether any unit is, which lets a field move its mean without bound."""
        return self.dtype == "float64"

    def states(self, numbers: Array) -> Array:
        """Return the states with the given whole numbers, which are below `n_states`."""
        levels = self.n_levels
        return numbers[..., None] // (levels.cumprod() // levels) % levels

    def statistic(self, x: Array) -> Array:
        """Return what meets the weights."""
        return x

    def reported(self, x: Array) -> Array:
        """Return the statistic in the form that users are told: a value, or one-hot levels."""
        return self.statistic(x)

    @abstractmethod
    def unit_log_base(self, x: Array) -> Array:
        """Return each unit's unnormalised log-density with no field."""

    @abstractmethod
    def unit_log_normaliser(self, field: Array) -> Array:
        """Return the log of the sum over each unit's states, under a field."""

    def log_base(self, x: Array) -> Array:
        """Return a state's unnormalised log-density with no field."""
        return self.unit_log_base(x).sum(-1)

    def log_normaliser(self, field: Array) -> Array:
        """Return the log of the sum over all states, under a field."""
        return self.unit_log_normaliser(field).sum(-1)

    @abstractmethod
    def mean(self, field: Array) -> Array:
        """Return the statistic's mean under a field."""

    @abstractmethod
    def moments(self, field: Array) -> tuple[Array, Array]:
        """Return the mean and the variance of `reported` under a field."""

    def gradient(self, x: NDArray, field: NDArray | None) -> dict[str, NDArray]:
        """Differentiate each row's ``log_base(x) + statistic(x) @ field`` in the parameters.

        Only continuous layers are given the field.
        """
        return {"bias": self.statistic(x)}

    def normaliser_gradient(self, field: NDArray) -> dict[str, NDArray]:
        """Differentiate each row's `log_normaliser` in the parameters."""
        return {"bias": self.mean(field)}

    @abstractmethod
    def draw(self, field: NDArray, rng: np.random.Generator) -> NDArray:
        """Draw a state under each row of a field."""

    @abstractmethod
    def contains(self, x: Array) -> Array:
        """Tell, unit by unit, whether a value is a possible state."""

    @abstractmethod
    def support_point(self) -> Array:
        """Return a possible state that no user would choose as a start."""

    @abstractmethod
    def matching(self, states: NDArray) -> Self:
        """Return this layer with the parameters that fit rows of states, which may hold NaN."""

    @abstractmethod
    def extremes(self, directions: NDArray, reach: NDArray) -> NDArray:
        """Return, for each row, a state far out in that direction, for fields up to `reach`."""

    def pseudo_count(self) -> NDArray:
        """Return each bias's statistic in one made-up row, which keeps it finite, or else NaN."""
        return np.full(self.n_units, np.nan)

    def comparable(self, x: NDArray) -> NDArray:
        """Return what is `reported`, in units that let one place be compared with another."""
        if not self.is_continuous:
            return self.reported(x)
        spreads = np.reshape(self.spreads, (-1, self.width))[0]
        return self.reported(x) / np.where(spreads, spreads, 1)

    def guess(self, means: NDArray) -> NDArray:
        """Return the best single state, given the means of what is `reported`."""
        return means if self.is_continuous else means.round()

    def check_means(self, values: NDArray) -> None:
        """Raise unless every value is a state or an average of states."""

    def bias_for(self, field: Array) -> Array:
        """Return the change of bias that acts as a field does."""
        return field

    def shifted(self, field: Array) -> Self:
        """Return this layer with a field taken into its bias."""
        return self.with_parameters(bias=self.bias + self.bias_for(field))

    def tempered(self, base: Self, beta: NDArray) -> Self:
        """Return the layer whose log-density lies the share `beta` of the way from `base`'s."""
        return self.with_parameters(bias=base.bias + beta * (self.bias - base.bias))

    def select(self, units: NDArray) -> "Layer":
        """Return the layer of some units, with a row of `units` for each row of the batch.

        Each column of `units` must hold units of one form.
        """
        options = tuple((x, tuple(getattr(self, x)[k] for k in units[0])) for x in self.options)
        return replace(self.structure, options=options).build(
            pick(value, spans(self.bias_owners, units) if name == "bias" else units)
            for name, value in self.parameters.items()
        )


def spans(owners: NDArray, units: NDArray) -> NDArray:
    """Return the places that rows of units own. Each column's units own equally many."""
    if len(owners) == owners[-1] + 1:
        return units
    starts = np.searchsorted(owners, units)
    counts = np.searchsorted(owners, units[0], "right") - starts[0]
    within = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return np.repeat(starts, counts, 1) + within


def pick(values: NDArray, places: NDArray) -> NDArray:
    """Index the last axis of one vector, or of a vector for each row, by rows of places."""
    return values[places] if values.ndim == 1 else np.take_along_axis(values, places, -1)
