"""The general and the deep Boltzmann machine."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.layers import Bernoulli
from pymc_rbm.layers.component import Array, Structure, as_parameter, known_shape
from pymc_rbm.layers.formulas import evaluate, functions
from pymc_rbm.layers.mixed import side_by_side
from pymc_rbm.limits import whole_number
from pymc_rbm.machines.bipartite import times
from pymc_rbm.machines.deep.marginal import Marginal
from pymc_rbm.machines.ising.machine import IsingMachine
from pymc_rbm.machines.machine import Machine


class GeneralMachine(Marginal):
    """A Boltzmann machine with hidden units, and any symmetric connections.

    Parameters
    ----------
    W, b : array or tensor
        As in `IsingMachine`, for the visible units and then the hidden ones.
    n_hidden : int
        How many of the units, from the last, are hidden.

    Examples
    --------
    >>> import numpy as np, pymc_rbm as pr
    >>> machine = pr.GeneralMachine(W=[0.0, 4.0, 4.0], b=[-2.0, -2.0, -4.0], n_hidden=1)
    >>> np.exp(pr.log_prob(machine, [[1, 1], [1, 0]])).round(2)
    array([0.4, 0.1])
    """

    def __init__(self, W: Array, b: Array, n_hidden: int) -> None:
        joint, n_hidden = IsingMachine(W, b), whole_number("n_hidden", n_hidden)
        n_units = joint.visible.n_units or known_shape(joint.W)[-1]
        if n_units is None or n_units <= n_hidden:
            raise ValueError(f"n_hidden={n_hidden} must leave some of the {n_units} units visible.")
        vars(self).update(joint=joint, sizes=(n_units - n_hidden, n_hidden))

    @property
    def W(self) -> Array:
        """The weights between all units."""
        return self.joint.W

    @property
    def n_summed(self) -> float:
        return 2.0 ** min(self.sizes[1], 900)

    def in_layer_order(self, rest: NDArray, hidden: NDArray) -> NDArray:
        return rest

    def visible_field(self, hidden: NDArray) -> NDArray:
        return evaluate(times, hidden, self.W[..., self.sizes[0] :, : self.sizes[0]])

    def lateral(self, states: NDArray) -> Any:
        return self.joint.lateral(self.padded(states, 0))


class DeepMachine(Marginal):
    """A deep Boltzmann machine (Salakhutdinov and Hinton, 2009): a stack of binary layers.

    Its even layers against its odd ones form one RBM, the `joint` machine, whose sweeps and
    annealing serve it.

    Parameters
    ----------
    weights : sequence of array or tensor
        From the bottom up, each shaped ``(layer, layer above)``.
    biases : sequence of array or tensor
        One for each layer, the visible one first.

    Examples
    --------
    >>> import numpy as np, pymc_rbm as pr
    >>> pr.DeepMachine([np.ones((4, 3)), np.ones((3, 2))], [np.zeros(4), np.zeros(3), np.zeros(2)])
    DeepMachine(visible=Bernoulli(4 units), hidden=(3, 2))
    """

    def __init__(self, weights: Sequence[Array], biases: Sequence[Array]) -> None:
        if len(weights) < 2 or len(biases) != len(weights) + 1:
            raise ValueError(
                "A deep machine needs two or more weight matrices and one more bias, "
                f"not {len(weights)} and {len(biases)}."
            )
        layers = [Bernoulli(bias) for bias in biases]
        weights = [as_parameter(f"weights[{k}]", W, 2) for k, W in enumerate(weights)]
        for W, (lower, upper) in zip(weights, pairwise(layers), strict=True):
            Machine(lower, upper, W)  # which checks their shapes
        sizes = tuple(layer.n_units for layer in layers)
        if None in sizes or any(W.ndim > 2 for W in weights):
            raise ValueError("Each layer needs a known size, and weights that all rows share.")

        def block(even: int, odd: int) -> Array:
            if abs(even - odd) > 1:
                return np.zeros((sizes[even], sizes[odd]))
            return weights[even] if even < odd else weights[odd].T

        xp, evens, odds = functions(*weights), range(0, len(sizes), 2), range(1, len(sizes), 2)
        W = xp.concatenate([xp.concatenate([block(i, j) for j in odds], 1) for i in evens])
        sides = (Bernoulli(side_by_side([x.bias for x in layers[k::2]])) for k in (0, 1))
        vars(self).update(joint=Machine(next(sides), next(sides), W), sizes=sizes)

    @classmethod
    def around(cls, joint: Machine, sizes: tuple[int, ...]) -> Self:
        """Return the deep machine that has a given joint one, without checks."""
        structure = Structure(cls.__name__, (("sizes", sizes),), (("joint", joint.structure),))
        return structure.build(joint.parameters.values())

    def _place(self, layer: int) -> slice:
        """Return where a layer lies on its side of the joint machine."""
        stop = list(accumulate(self.sizes[layer % 2 :: 2]))[layer // 2]
        return slice(stop - self.sizes[layer], stop)

    @property
    def weights(self) -> list[Array]:
        """The weights from each layer to the one above."""
        W, place = self.joint.W, self._place
        return [
            W[..., place(k + 1), place(k)].mT if k % 2 else W[..., place(k), place(k + 1)]
            for k in range(len(self.sizes) - 1)
        ]

    @property
    def biases(self) -> list[Array]:
        """Each layer's bias, the visible one first."""
        sides = self.joint.visible.bias, self.joint.hidden.bias
        return [sides[k % 2][..., self._place(k)] for k in range(len(self.sizes))]

    @property
    def n_summed(self) -> float:
        return 2.0 ** min(sum(self.sizes[1::2]), sum(self.sizes[2::2]), 900)

    def in_layer_order(self, rest: NDArray, hidden: NDArray) -> NDArray:
        sides = np.pad(rest, [(0, 0), (self.sizes[0], 0)]), hidden
        return np.hstack([sides[k % 2][:, self._place(k)] for k in range(1, len(self.sizes))])

    def visible_field(self, hidden: NDArray) -> NDArray:
        return evaluate(times, hidden[:, : self.sizes[1]], self.weights[0].mT)
