"""What categorical and ordinal units share: a state is a code, and each level has a bias."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.layers.component import Array, known_shape
from pymc_rbm.layers.formulas import functions
from pymc_rbm.layers.layer import Layer
from pymc_rbm.limits import MAX_LEVELS, refuse_past, whole_number


class Layout(NamedTuple):
    """Each level's unit and code, and a grid by code and unit of the levels' places."""

    owners: NDArray
    codes: NDArray
    grid: NDArray
    absent: NDArray  # -inf where a unit has no such level


@cache
def layout(levels: tuple[int, ...]) -> Layout:
    """Lay out the levels of some units side by side."""
    counts = np.array(levels)
    starts, owners = counts.cumsum() - counts, np.repeat(np.arange(len(counts)), counts)
    codes = np.arange(counts.max())[:, None]
    absent = np.where(codes < counts, 0, -np.inf).astype(np.float32)
    grid = starts + np.minimum(codes, counts - 1)
    return Layout(owners, np.arange(len(owners)) - starts[owners], grid, absent)


class Levelled(Layer):
    """Units whose states are the codes 0, 1, ... of their levels."""

    options = ("levels",)
    kernel = "discrete"
    levels: tuple[int, ...]

    def __init__(self, bias: Array, levels: int | Sequence[int]) -> None:
        super().__init__(bias)
        if isinstance(levels, int | np.integer):
            total, count = known_shape(self.bias)[-1], whole_number("levels", levels)
            if total is None:
                raise ValueError("The length of the bias is unknown, so list each unit's levels.")
            levels = [count] * max(total // count, 1)
        vars(self)["levels"] = tuple(whole_number("levels", count) for count in levels)
        refuse_past(MAX_LEVELS, max(self.levels), "levels", "A unit")
        self.check()

    def check(self) -> None:
        if known_shape(self.bias)[-1] not in (None, sum(self.levels)):
            raise ValueError(
                f"The bias needs an entry for each of the units' {sum(self.levels)} levels, "
                f"but has shape {known_shape(self.bias)}."
            )

    @property
    def n_units(self) -> int:
        return len(self.levels)

    @property
    def n_levels(self) -> NDArray:
        return np.array(self.levels)

    @property
    def bias_owners(self) -> NDArray:
        return layout(self.levels).owners

    @abstractmethod
    def bias_for(self, field: Array) -> Array: ...

    def one_hot(self, x: Array) -> Array:
        """Return 1 at each unit's level, and 0 at its others."""
        places, xp = layout(self.levels), functions(x)
        dtype = x.dtype if str(x.dtype).startswith("float") else "float64"
        return xp.equal(x[..., places.owners], places.codes).astype(dtype)

    def _logits(self, field: Array) -> Array:
        places = layout(self.levels)
        return (self.bias + self.bias_for(field))[..., places.grid] + places.absent

    def chances(self, field: Array) -> Array:
        """Return each level's probability under a field, as ``(..., code, unit)``."""
        return functions(self, field).softmax(self._logits(field), -2)

    def level_chances(self, field: Array) -> Array:
        """Return the same, laid out like the bias."""
        places = layout(self.levels)
        return self.chances(field)[..., places.codes, places.owners]

    def unit_log_base(self, x: Array) -> Array:
        places = layout(self.levels)
        return ((self.one_hot(x) * self.bias)[..., places.grid] * (places.absent == 0)).sum(-2)

    def log_base(self, x: Array) -> Array:
        return (self.one_hot(x) * self.bias).sum(-1)

    def unit_log_normaliser(self, field: Array) -> Array:
        return functions(self, field).logsumexp(self._logits(field), -2)

    def gradient(self, x: NDArray, field: NDArray | None) -> dict[str, NDArray]:
        return {"bias": self.one_hot(x)}

    def normaliser_gradient(self, field: NDArray) -> dict[str, NDArray]:
        return {"bias": self.level_chances(field)}

    def draw(self, field: NDArray, rng: np.random.Generator) -> NDArray:
        logits = self._logits(field)
        edges = functions().exp(logits - logits.max(-2, keepdims=True)).cumsum(-2)
        marks = rng.random(edges[..., -1:, :].shape) * edges[..., -1:, :]
        return (edges <= marks).sum(-2, dtype=logits.dtype)

    def contains(self, x: Array) -> Array:
        xp = functions(x)
        return (x >= 0) & (x < self.n_levels) & xp.equal(x, xp.floor(x))

    def support_point(self) -> NDArray:
        return np.arange(self.n_units) % self.n_levels

    def matching(self, states: NDArray) -> Self:
        counts = self.one_hot(states).sum(-2, dtype=float) + self.pseudo_count()
        totals = (~np.isnan(states)).sum(-2) + 1
        return self.with_parameters(bias=np.log(counts / totals[..., self.bias_owners]))

    def extremes(self, directions: NDArray, reach: NDArray) -> NDArray:
        places = layout(self.levels)
        return (self.bias_for(directions)[..., places.grid] + places.absent).argmax(-2)

    def pseudo_count(self) -> NDArray:
        return 1 / self.n_levels[self.bias_owners]
