"""A machine's parameters as one flat vector, which stays where the machine is valid."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from pymc_rbm.layers import Bernoulli, Gaussian, Rectified
from pymc_rbm.layers.mixed import blank_layer
from pymc_rbm.learning.objective import split_like
from pymc_rbm.machines import Machine
from pymc_rbm.machines.bipartite import continuous_couplings
from pymc_rbm.tables import Columns

HIDDEN = {layer.kind: layer for layer in (Bernoulli, Gaussian, Rectified)}
_LARGEST_STEP, _LARGEST_SCALE, _LARGEST_COUPLING = 0.25, 3.0, 0.99


def first_machine(
    columns: Columns,
    states: NDArray,
    n_hidden: int,
    hidden: str,
    activity: float | None,
    rng: np.random.Generator,
) -> Machine:
    """Return nearly independent units that fit some rows, which are in standard units."""
    visible = blank_layer(columns.kinds, [len(own) for own in columns.levels]).matching(states)
    # Labels may depend on columns only together, which tiny weights would never find.
    spread = 0.01 if columns.target is None else max(0.01, 4 / visible.width)
    if hidden != "bernoulli":
        spread = min(spread, 0.3 / np.sqrt(visible.width + n_hidden))
    W = rng.normal(0, spread, (visible.width, n_hidden))
    # The hidden units start half on, whichever value of a column is called 1.
    bias = -np.einsum("v,vh->h", visible.mean(np.zeros(visible.width)), W)
    if activity:  # far below zero, a rectified unit's mean is one over its depth
        bias += logit(activity) if hidden == "bernoulli" else 1.25 - 1 / activity
    return Machine(visible, HIDDEN[hidden](bias), W)


class Vector:
    """Named arrays as views of one flat vector, from which `build` makes a valid model."""

    def __init__(self, shapes: dict[str, NDArray], build: Callable[[dict], Any]) -> None:
        self.shapes, self.build = shapes, build
        self.flat = np.concatenate([x.ravel() for x in shapes.values()], dtype=np.float32)
        self.rebuild()

    @property
    def named(self) -> dict[str, NDArray]:
        """Views of the vector's parts. Setting them copies values in."""
        return split_like(self.flat, self.shapes)

    @named.setter
    def named(self, values: dict[str, NDArray]) -> None:
        for name, view in self.named.items():
            view[...] = values[name]

    def rebuild(self) -> None:
        """Make `model` anew, after the vector has changed."""
        self.model = self.build(self.named)

    def add(self, step: NDArray) -> None:
        """Take a step."""
        self.flat += step
        self.rebuild()


class Parameters(Vector):
    """Weights, biases, the logs of the visible scales, and each layer's slopes on covariates."""

    def __init__(
        self, start: Machine, floors: NDArray, n_covariates: int, **others: NDArray
    ) -> None:
        self.start = start.snapshot(np.float32)
        shapes = {k: x for k, x in start.parameters.items() if not k.endswith("scale")}
        if start.visible.is_continuous:
            shapes["visible_scale"] = np.log(start.parameters["visible_scale"])
            self.log_scale_range = np.log(floors), np.where(floors < 1, np.log(_LARGEST_SCALE), 0)
        for part in start.parts if n_covariates else ():
            shapes[f"{part}_slopes"] = np.zeros((n_covariates, getattr(start, part).width))
        super().__init__(shapes | others, dict)

    def take_over(self, values: dict[str, NDArray], units: NDArray) -> None:
        """Copy another size of machine's values, of some hidden `units`. Other units stay new."""
        for name, view in self.named.items():
            if name == "W" or name.startswith("hidden"):
                view[..., : len(units)] = values[name][..., units]
            else:
                view[...] = values[name]
        self.rebuild()

    def rebuild(self) -> None:
        views = self.named
        self.slopes = {
            part: views.pop(f"{part}_slopes")
            for part in self.start.parts
            if f"{part}_slopes" in views
        }
        if "visible_scale" in views:
            np.clip(views["visible_scale"], *self.log_scale_range, out=views["visible_scale"])
            views["visible_scale"] = np.exp(views["visible_scale"])
        self.model = self.start.structure.build((self.start.parameters | views).values())

    def set_to(self, model: Machine) -> None:
        """Take over another machine's values."""
        for name, view in self.named.items():
            view[...] = (np.log if name.endswith("scale") else np.asarray)(model.parameters[name])
        self.rebuild()

    def add(self, step: NDArray) -> None:
        """Take a step. Continuous units bound it, so that no rate can make their energy diverge."""
        continuous = [layer.is_continuous for layer in (self.start.visible, self.start.hidden)]
        if any(continuous):
            np.clip(step, -_LARGEST_STEP, _LARGEST_STEP, out=step)
        super().add(step)
        if all(continuous):
            real, W = self.model.visible.spreads > 0, self.model.W
            W[real] = cap_singular_values(W[real], continuous_couplings(self.model))


def cap_singular_values(W: NDArray, couplings: NDArray | None = None) -> NDArray:
    """Shrink weights in place until they, or the `couplings` that they give, can be normalised."""
    couplings = W if couplings is None else couplings
    if np.square(couplings).sum() > _LARGEST_COUPLING**2:
        squares, axes = np.linalg.eigh(couplings.T @ couplings)
        excess = 1 - _LARGEST_COUPLING / np.sqrt(np.maximum(squares, _LARGEST_COUPLING**2))
        W -= (W @ axes * excess) @ axes.T
    return W
