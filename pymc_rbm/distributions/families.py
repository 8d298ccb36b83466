"""`RBM` with the usual parameters of other machines spelled out."""

from typing import Any

import numpy as np

from pymc_rbm.distributions.rbm import RBM
from pymc_rbm.layers import Bernoulli, Categorical, Counts, Gaussian
from pymc_rbm.layers.component import as_parameter
from pymc_rbm.machines import GeneralMachine, IsingMachine, Machine, Model


class BoltzmannMachine(RBM):
    r"""Binary units with a weight for every pair: the Ising model.

    .. math::

        p(v) = \frac{1}{Z} \exp\Big(v \cdot b + \sum_{i < j} W_{ij} v_i v_j\Big)

    Free parameters go to NUTS for up to 18 units, and otherwise to `ParticleHMC`.

    Parameters
    ----------
    name : str
    W, b : tensor_like
        As in `IsingMachine`. A vector W, with a weight for each pair, suits a prior best.
    n_hidden : int, optional
        How many of the units, from the last, are hidden and summed out.
    **kwargs
        As in `RBM`.

    Examples
    --------
    >>> import numpy as np, pymc as pm, pymc_rbm as pr
    >>> v = pr.BoltzmannMachine.dist(W=[np.log(7)], b=np.zeros(2))
    >>> round(float(np.exp(pm.logp(v, [1, 1]).eval())), 6)
    0.7
    """

    spelled = ("W", "b", "n_hidden")

    @classmethod
    def _take_machine(cls, args: tuple, kwargs: dict[str, Any]) -> Model:
        if len(args) < len(cls.spelled) and kwargs.get("machine") is None:
            kwargs.setdefault("n_hidden", 0)
        return super()._take_machine(args, kwargs)

    @staticmethod
    def machine_of(W: Any, b: Any, n_hidden: int) -> Model:  # type: ignore[override]
        return GeneralMachine(W, b, n_hidden) if n_hidden else IsingMachine(W, b)


class GaussianRBM(RBM):
    r"""Real-valued visible units under binary hidden ones: a mixture of normals.

    .. math::

        E(v, h) = \sum_i \frac{(v_i - b_i)^2}{2 \sigma_i^2} - h \cdot c - (v / \sigma^2)^\top W h

    so that v given h is normal with mean ``b + W @ h``. Centre the data, or `c`, since the hidden
    units' log-odds are ``c + v / sigma**2 @ W``.

    Parameters
    ----------
    name : str
    W, b, c : tensor_like
        As in `RBM`.
    sigma : tensor_like
        The standard deviation given the hidden units: one, or one for each visible unit.
    **kwargs
        As in `RBM`.

    Examples
    --------
    >>> import numpy as np, pymc as pm, pymc_rbm as pr
    >>> v = pr.GaussianRBM.dist(W=np.zeros((1, 1)), b=[0.0], c=[0.0], sigma=1)
    >>> round(float(pm.logp(v, [0.0]).eval()), 3)
    -0.919
    """

    spelled = ("W", "b", "c", "sigma")

    @staticmethod
    def machine_of(W: Any, b: Any, c: Any, sigma: Any) -> Machine:  # type: ignore[override]
        return Machine(
            Gaussian(as_parameter("b", b, 1), sigma), Bernoulli(as_parameter("c", c, 1)), W
        )


class CategoricalRBM(RBM):
    """Visible units that each take one of several levels, as the codes 0, 1, ...

    Parameters
    ----------
    name : str
    W, b : tensor_like
        A row of weights and a bias for each level, one unit after another.
    c : tensor_like
    levels : int or sequence of int
        Each unit's number of levels.
    **kwargs
        As in `RBM`. Observed words are coded in the order of their pandas categories, or else
        alphabetically.

    Examples
    --------
    >>> import numpy as np, pymc as pm, pymc_rbm as pr
    >>> v = pr.CategoricalRBM.dist(W=np.zeros((5, 1)), b=np.zeros(5), c=[0.0], levels=[2, 3])
    >>> round(float(np.exp(-pm.logp(v, [1, 2]).eval())), 6)
    6.0
    """

    spelled = ("W", "b", "c", "levels")

    @staticmethod
    def machine_of(W: Any, b: Any, c: Any, levels: Any) -> Machine:  # type: ignore[override]
        return Machine(
            Categorical(as_parameter("b", b, 1), levels), Bernoulli(as_parameter("c", c, 1)), W
        )


class ReplicatedSoftmax(RBM):
    r"""The word counts of documents of known length (Salakhutdinov and Hinton, 2009).

    .. math::

        p(v \mid n) \propto \frac{n!}{\prod_i v_i!} \exp(v \cdot b)
        \prod_j \left(1 + \exp(n c_j + v \cdot W_{:j})\right)

    Parameters
    ----------
    name : str
    W, b, c : tensor_like
        As in `RBM`, but `c` counts once for every word.
    n : tensor_like of int
        The length of the document, or of each.
    **kwargs
        As in `RBM`.

    Examples
    --------
    >>> import numpy as np, pymc as pm, pymc_rbm as pr
    >>> v = pr.ReplicatedSoftmax.dist(W=np.ones((4, 2)), b=np.zeros(4), c=np.zeros(2), n=[3, 50])
    >>> pm.draw(v, random_seed=1).sum(1)
    array([ 3, 50])
    """

    spelled = ("W", "b", "c", "n")

    @staticmethod
    def machine_of(W: Any, b: Any, c: Any, n: Any) -> Machine:  # type: ignore[override]
        # The counts add up to n, so c can join the weights, and every length shares one machine.
        c = as_parameter("c", c, 1)
        plain = Machine(Counts(as_parameter("b", b, 1), n), Bernoulli(c), W)
        zeros = np.zeros(plain.hidden.n_units) if plain.hidden.n_units else 0 * c
        return plain.with_parameters(W=plain.W + c[..., None, :], hidden_bias=zeros)
