"""Units of several types side by side."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.layers.bernoulli import Bernoulli
from pymc_rbm.layers.categorical import Categorical
from pymc_rbm.layers.component import Array, Structure
from pymc_rbm.layers.formulas import functions
from pymc_rbm.layers.gaussian import Gaussian, check_scale, tempered_normals
from pymc_rbm.layers.layer import Layer
from pymc_rbm.layers.ordinal import Ordinal

TYPES: dict[str, Any] = {cls.kind: cls for cls in (Bernoulli, Gaussian, Categorical, Ordinal)}


class _Plan(NamedTuple):
    """Where each group of like units lies along the axes of units, statistic and bias."""

    structures: list[Structure]
    places: dict[str, list[NDArray]]
    orders: dict[str, NDArray]  # from the groups side by side to the layer's own order
    owners: dict[str, NDArray]
    forms: NDArray


@cache
def _plan(kinds: tuple[str, ...], levels: tuple[int, ...]) -> _Plan:
    groups, each = defaultdict(list), list(zip(kinds, levels, strict=True))
    for unit, (kind, count) in enumerate(each):
        groups[kind, count.bit_length()].append(unit)  # so that padding at most doubles the work
    counts = {
        "units": 1,
        "statistic": [count if kind == "categorical" else 1 for kind, count in each],
        "bias": [count if TYPES[kind].options else 1 for kind, count in each],
    }
    owners = {axis: np.repeat(np.arange(len(each)), n) for axis, n in counts.items()}  # type: ignore[call-overload]
    places = {
        axis: [np.flatnonzero(np.isin(own, units)) for units in groups.values()]
        for axis, own in owners.items()
    }
    structures = [
        Structure(
            TYPES[kind].__name__,
            tuple((k, tuple(levels[u] for u in units)) for k in TYPES[kind].options),
        )
        for (kind, _), units in groups.items()
    ]
    orders = {axis: np.argsort(np.concatenate(found)) for axis, found in places.items()}
    forms = np.array([count * len(TYPES) + list(TYPES).index(kind) for kind, count in each])
    return _Plan(structures, places, orders, owners, forms)


class Mixed(Layer):
    """Layers of any visible type but counts, joined in order.

    Its bias is theirs end to end, and so are the rows of weights. `scale` is 1 for discrete units.

    Parameters
    ----------
    layers : sequence of Layer

    Examples
    --------
    >>> import numpy as np, pymc_rbm as pr
    >>> pr.layers.Mixed([pr.layers.Gaussian([0.0, 0.0]), pr.layers.Categorical(np.zeros(3), 3)])
    Mixed(2 gaussian, 1 categorical)
    """

    arrays: ClassVar = {"bias": 1, "scale": 1}
    options = ("kinds", "levels")
    kinds: tuple[str, ...]
    levels: tuple[int, ...]
    scale: Array

    def __init__(self, layers: Sequence[Layer]) -> None:
        if not layers or not all(type(x) in TYPES.values() and x.n_units for x in layers):
            raise TypeError(f"Mixed joins layers of known size and of the types {list(TYPES)}.")
        scales = [getattr(layer, "scale", np.ones(layer.n_units)) for layer in layers]
        super().__init__(side_by_side([layer.bias for layer in layers]))
        vars(self).update(
            scale=side_by_side(scales),
            kinds=tuple(layer.kind for layer in layers for _ in range(layer.n_units)),
            levels=tuple(count for layer in layers for count in layer.n_levels.tolist()),
        )

    def __repr__(self) -> str:
        return f"Mixed({', '.join(f'{n} {kind}' for kind, n in Counter(self.kinds).items())})"

    @cached_property
    def _plan(self) -> _Plan:
        return _plan(self.kinds, self.levels)

    @cached_property
    def _groups(self) -> list[Any]:
        places = self._plan.places
        return [
            structure.build([self.bias[..., bias], self.scale[..., units]])
            for structure, bias, units in zip(
                self._plan.structures, places["bias"], places["units"], strict=True
            )
        ]

    def _each(self, method: str, axis: str, values: Array, *rest: Any) -> list:
        pairs = zip(self._groups, self._plan.places[axis], strict=True)
        return [getattr(group, method)(values[..., own], *rest) for group, own in pairs]

    def _joined(self, axis: str, parts: Sequence[Array]) -> Array:
        return side_by_side(parts)[..., self._plan.orders[axis]]

    def _joined_parameters(self, parts: list[dict], blank: Callable) -> dict[str, NDArray]:
        scales = [
            part.get("scale", blank((len(units),), part["bias"].dtype))
            for part, units in zip(parts, self._plan.places["units"], strict=True)
        ]
        bias = self._joined("bias", [part["bias"] for part in parts])
        return {"bias": bias, "scale": self._joined("units", scales)}

    def check(self) -> None:
        check_scale(self.scale, self.n_units)

    def conditions(self) -> list[Array]:
        return [self.scale > 0]

    @property
    def dtype(self) -> str:
        return "float64" if 0 in self.levels else "int64"

    @property
    def storage(self) -> Any:
        return np.float64 if self.is_continuous else np.int16

    @property
    def kernel(self) -> str | None:
        return None if self.is_continuous else "discrete"

    @property
    def n_units(self) -> int:
        return len(self.kinds)

    @property
    def width(self) -> int:
        return len(self.owners)

    @property
    def owners(self) -> NDArray:
        return self._plan.owners["statistic"]

    @property
    def bias_owners(self) -> NDArray:
        return self._plan.owners["bias"]

    @property
    def n_levels(self) -> NDArray:
        return self.forms // len(TYPES)

    @property
    def forms(self) -> NDArray:
        return self._plan.forms

    @property
    def spreads(self) -> Array:
        return (self.scale * (self.n_levels == 0))[..., self.owners]

    def statistic(self, x: Array) -> Array:
        return self._joined("statistic", self._each("statistic", "units", x))

    def reported(self, x: Array) -> Array:
        return self._joined("statistic", self._each("reported", "units", x))

    def unit_log_base(self, x: Array) -> Array:
        return self._joined("units", self._each("unit_log_base", "units", x))

    def unit_log_normaliser(self, field: Array) -> Array:
        return self._joined("units", self._each("unit_log_normaliser", "statistic", field))

    def log_base(self, x: Array) -> Array:
        return sum(self._each("log_base", "units", x))

    def log_normaliser(self, field: Array) -> Array:
        return sum(self._each("log_normaliser", "statistic", field))

    def mean(self, field: Array) -> Array:
        return self._joined("statistic", self._each("mean", "statistic", field))

    def moments(self, field: Array) -> tuple[Array, Array]:
        means, variances = zip(*self._each("moments", "statistic", field), strict=True)
        return self._joined("statistic", means), self._joined("statistic", variances)

    def gradient(self, x: NDArray, field: NDArray | None) -> dict[str, NDArray]:
        places = self._plan.places
        parts = [
            group.gradient(x[..., units], None if field is None else field[..., own])
            for group, units, own in zip(
                self._groups, places["units"], places["statistic"], strict=True
            )
        ]
        return self._joined_parameters(parts, np.zeros)

    def normaliser_gradient(self, field: NDArray) -> dict[str, NDArray]:
        return self._joined_parameters(
            self._each("normaliser_gradient", "statistic", field), np.zeros
        )

    def guess(self, means: NDArray) -> NDArray:
        return self._joined("units", self._each("guess", "statistic", means))

    def draw(self, field: NDArray, rng: np.random.Generator) -> NDArray:
        return self._joined("units", self._each("draw", "statistic", field, rng))

    def contains(self, x: Array) -> Array:
        return self._joined("units", self._each("contains", "units", x)) > 0

    def support_point(self) -> Array:
        return self._joined("units", [group.support_point() for group in self._groups])

    def matching(self, states: NDArray) -> Self:
        parts = [group.parameters for group in self._each("matching", "units", states)]
        return self.with_parameters(**self._joined_parameters(parts, np.ones))

    def extremes(self, directions: NDArray, reach: NDArray) -> NDArray:
        pairs = zip(self._groups, self._plan.places["statistic"], strict=True)
        return self._joined("units", [g.extremes(directions[..., k], reach[k]) for g, k in pairs])

    def pseudo_count(self) -> NDArray:
        return self._joined("bias", [group.pseudo_count() for group in self._groups])

    def bias_for(self, field: Array) -> Array:
        return self._joined("bias", self._each("bias_for", "statistic", field))

    def tempered(self, base: Self, beta: NDArray) -> Self:
        return self.with_parameters(**tempered_normals(self, base, beta))

    def select(self, units: NDArray) -> Layer:
        return _simplest(super().select(units))


def side_by_side(parts: Sequence[Array]) -> Array:
    """Join arrays along their last axis, and broadcast the others."""
    xp = functions(*parts)
    if xp is functions() and len({part.shape[:-1] for part in parts}) == 1:
        return xp.concatenate(parts, -1)
    rows = sum(xp.zeros_like(part[..., :1]) for part in parts)
    return xp.concatenate([part + rows for part in parts], -1)


def _simplest(layer: Any) -> Layer:
    alike = len(set(layer.kinds)) == 1 and max(layer.levels) * layer.n_units <= 4 * sum(
        layer.levels
    )
    if not alike:
        return layer
    kind = TYPES[layer.kinds[0]]
    structure = Structure(kind.__name__, tuple((name, layer.levels) for name in kind.options))
    return structure.build([layer.bias, layer.scale])


def blank_layer(kinds: Sequence[str], levels: Sequence[int]) -> Layer:
    """Return the simplest layer of such units, with no bias and unit scales."""
    options = ("kinds", tuple(kinds)), ("levels", tuple(levels))
    n_biases = len(_plan(tuple(kinds), tuple(levels)).owners["bias"])
    return _simplest(Structure("Mixed", options).build([np.zeros(n_biases), np.ones(len(kinds))]))
