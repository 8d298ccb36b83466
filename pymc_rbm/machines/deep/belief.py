"""The deep belief network."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.threads import single_threaded_blas
from pymc_rbm.layers import Bernoulli, Counts, Layer
from pymc_rbm.layers.component import Array
from pymc_rbm.layers.formulas import evaluate, functions
from pymc_rbm.machines import bipartite
from pymc_rbm.machines.deep.belief_chains import BeliefChains
from pymc_rbm.machines.deep.latent import LatentModel
from pymc_rbm.machines.deep.network import Network
from pymc_rbm.machines.machine import Machine
from pymc_rbm.machines.model import as_model
from pymc_rbm.machines.protocols import Chains
from pymc_rbm.tables.table import row_chunks

_DRAWS_PER_BOUND = 4


class BeliefNetwork(LatentModel):
    """A deep belief network (Hinton, Osindero and Teh, 2006).

    The top machine gives the distribution of the layer below it. Each lower machine then draws its
    visible layer given its hidden one. Their hidden biases serve only to infer, from the bottom up.

    Parameters
    ----------
    machines : sequence of Machine or Fit
        From the bottom up. All hidden layers are binary.

    Examples
    --------
    >>> import numpy as np, pymc_rbm as pr
    >>> a, b, c = (pr.layers.Bernoulli(np.zeros(size)) for size in (4, 3, 2))
    >>> pr.BeliefNetwork([pr.Machine(a, b, np.ones((4, 3))), pr.Machine(b, c, np.ones((3, 2)))])
    BeliefNetwork(visible=Bernoulli(4 units), hidden=(3, 2))
    """

    parts = ("below", "above")
    below: Machine
    above: Any
    #: What `fine_tune` has learned.
    network: Network | None = None

    def __init__(self, machines: Sequence[Any]) -> None:
        machines = [as_model(getattr(x, "machine", x)) for x in machines]
        if len(machines) < 2 or any(type(x) is not Machine or x.effects for x in machines):
            raise ValueError("A belief network stacks two or more RBMs that have no covariates.")
        above = BeliefNetwork(machines[1:]) if len(machines) > 2 else machines[1]
        vars(self).update(below=machines[0], above=above)
        vars(self).update(columns=machines[0].columns, hints=machines[-1].hints)
        self.check()

    def check(self) -> None:
        self.below.check()
        self.above.check()
        shared = self.below.hidden, self.above.visible
        if isinstance(self.visible, Counts) or not all(
            type(layer) is Bernoulli for layer in self.layers[1:]
        ):
            raise ValueError("A belief network has binary hidden layers, and no word counts.")
        if None not in (sizes := [layer.n_units for layer in shared]) and sizes[0] != sizes[1]:
            raise ValueError(
                f"A machine has {sizes[0]} hidden units, but the next has {sizes[1]} visible ones."
            )

    def conditions(self) -> list[Array]:
        return self.below.conditions()

    @property
    def machines(self) -> list[Machine]:
        """The RBMs, from the bottom up."""
        return [self.below, *getattr(self.above, "machines", [self.above])]

    @property
    def core(self) -> Machine:
        return self.machines[-1].annotated(hints=self.hints)

    @property
    def visible(self) -> Layer:  # type: ignore[override]
        return self.below.visible

    @property
    def hidden_sizes(self) -> tuple[int, ...]:
        return tuple(machine.hidden.n_units for machine in self.machines)

    @property
    def first_weights(self) -> NDArray:
        return self.below.W

    @property
    def sweep_cost(self) -> float:
        return sum(8 * x.sweep_cost for x in self.machines[:-1]) + self.core.sweep_cost

    @property
    def n_summed(self) -> float:
        return 2.0 ** min(sum(self.hidden_sizes[:-1]), 900)

    def emit(self, states: NDArray, rng: np.random.Generator) -> NDArray:
        shape, hidden = states.shape[:-1], self.above.emit(states, rng)
        hidden, drawn = hidden.reshape(-1, hidden.shape[-1]), []
        for rows in row_chunks(len(hidden), 4 * self.below.width):
            below = self.below.rows(rows, shape).for_draws()
            with single_threaded_blas():
                field = bipartite.visible_field(below, hidden[rows].astype(below.W.dtype))
            drawn.append(below.visible.draw(field, rng).astype(self.visible.storage))
        return np.concatenate(drawn).reshape(*shape, -1)

    def by_cause(self, v: Array) -> tuple[NDArray, Array]:
        """Return all states of the first hidden layer and, on a first axis, joint log masses."""
        below = self.below
        causes = below.hidden.states(np.arange(int(below.hidden.n_states))).astype(float)
        causes = causes.reshape(len(causes), *[1] * max(v.ndim - 1, self.batch_ndim), -1)
        own = (bipartite.hidden_field(below, v) * causes).sum(-1) + below.visible.log_base(v)
        normaliser = below.visible.log_normaliser(bipartite.visible_field(below, causes))
        return causes, own + self.above.log_mass_formula(causes) - normaliser

    def log_mass_formula(self, v: Array) -> Array:
        return functions(self, v).logsumexp(self.by_cause(v)[1], 0)

    def log_weights(self, states: NDArray, rng: np.random.Generator, draws: int) -> NDArray:
        """Draw causes from the bottom up, and return their log importance weights, by row."""
        below, above = self.below.for_each_row(len(states)), self.above
        chances = evaluate(bipartite.hidden_mean, below, states).astype(np.float32)[:, None]
        causes = rng.random((len(states), draws, chances.shape[-1]), np.float32) < chances
        causes = causes.reshape(-1, chances.shape[-1])
        if isinstance(above, BeliefNetwork):
            prior = above.log_weights(causes, rng, 1)[:, 0]
        else:
            prior = above.scored(causes).aim(above)
        # The proposal is the lower machine's own posterior, so its prior is all that is replaced.
        quick = below.for_each_row(len(causes)).for_draws()
        with single_threaded_blas():
            replaced = bipartite.hidden_free_energy(quick, causes.astype(quick.W.dtype))
        return (prior + replaced).reshape(-1, draws) - below.row_free_energy(states)[:, None]

    def log_mass_bound(self, states: NDArray, rng: np.random.Generator) -> NDArray:
        return self.log_weights(states, rng, _DRAWS_PER_BOUND).mean(1)

    def inferred(self, states: NDArray) -> NDArray:
        means = [states]
        for machine in self.machines:
            means.append(evaluate(bipartite.hidden_mean, machine, means[-1]))
        return np.hstack(means[1:])

    def chains(
        self,
        start: NDArray,
        rng: np.random.Generator,
        base: Any = None,
        clamped: NDArray | None = None,
    ) -> Chains:
        return BeliefChains(self, start, rng, clamped)

    def visible_field(self, hidden: NDArray) -> NDArray:
        return self.below.visible_field(hidden[:, : self.hidden_sizes[0]])

    def tilted(self, change: NDArray) -> Any:
        structure = replace(self.structure, kind=_WithEvidence.__name__)
        return structure.build([change, *self.parameters.values()]).rows(slice(None))

    def _rebuilt(self, parameters: Iterable[Array]) -> Self:
        return super()._rebuilt(parameters).annotated(network=self.network)


class _WithEvidence(BeliefNetwork):
    """Evidence cannot join the visible bias, since it leaves p(v | h)'s normaliser as it was."""

    arrays: ClassVar = {"evidence": 1}
    evidence: NDArray

    @property
    def emitting(self) -> Layer:
        return self.visible.with_parameters(bias=self.visible.bias + self.evidence)
