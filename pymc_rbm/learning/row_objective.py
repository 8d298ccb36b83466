"""The likelihood of a table's rows under an energy model, as something for the loop to climb."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.enumeration.exact import CHEAP, is_enumerable
from pymc_rbm.learning.batches import Completer, Shuffler
from pymc_rbm.learning.ending import summaries
from pymc_rbm.learning.methods import Exact, Method, suitable_method
from pymc_rbm.learning.methods.by_row import advance_rows
from pymc_rbm.learning.monitor import Monitor, table_facts
from pymc_rbm.learning.objective import Objective, default_rate, default_updates
from pymc_rbm.learning.parameters import Vector
from pymc_rbm.learning.priors import Prior
from pymc_rbm.learning.rows import Rows
from pymc_rbm.learning.scores import table_scores
from pymc_rbm.learning.settings import Settings
from pymc_rbm.learning.standard import Standard
from pymc_rbm.learning.state import restore
from pymc_rbm.likelihood.partition import annealed_log_z
from pymc_rbm.machines import Model, Scored

_SAMPLE_CELLS = 2**22
_SUMMARISED_CHAINS = 128
_ASSESSING_WORK, _ROUGH_TOLERANCE = 1e12, 0.3


class RowObjective(Objective):
    """Batches of rows against the states that a method supplies, in standard units.

    A kind of machine says how it begins, and in which coordinates it takes gradients and steps.
    """

    kept: tuple[str, ...] = (
        *("own.named", "monitor", "rng"),
        *("shuffler", "complete", "memory", "states"),
    )
    averaged = True
    standard_kind: ClassVar[Any] = Standard
    #: Whether each row has biases of its own, and the weight of the rows' likelihood.
    conditional, generative = False, 1.0
    default_prior = Prior("normal", 1.0)

    def __init__(self, sets: dict[str, Rows], settings: Settings, rng: np.random.Generator) -> None:
        rows, self.sets, self.settings, self.rng = sets["train"], sets, settings, rng
        self.columns = rows.table.columns
        width = len(self.columns) + settings.n_hidden
        self.sample = rows.sample(max(_SAMPLE_CELLS // width, 256), rng)
        self.standard, self.monitor = self.standard_kind(rows, self.sample), Monitor()
        self.own: Any = self.begin(self.standard.states(rows.table.take(self.sample)))
        self.parameters, self.shapes, self.rate = self.own.flat, self.own.shapes, self.first_rate()
        self.updates = default_updates(settings.updates, rows.count, self.own.model)
        self.states: Any = None
        self.feed(rows)
        self.method: Method = settings.method or self.default_method()
        self.method.check(self.own.model, self.conditional)
        self.memory: dict = {"seen": np.zeros(len(rows.table), bool)} if self.conditional else {}
        if self.generative and not self.conditional:
            first = self.complete(self.shuffler.next(), self.own.model)
            self.memory = self.method.start(self.own.model, first, rng)

    @abstractmethod
    def begin(self, states: NDArray) -> Vector:
        """Return the first parameters, given some rows."""

    def first_rate(self) -> float:
        """Return Adam's."""
        return default_rate(self.own.flat)

    def default_method(self) -> Method:
        """Return what method="auto" stands for."""
        n_rows = self.shuffler.size if self.conditional else 1
        return suitable_method(self.own.model, n_rows, self.generative < 1)

    def feed(self, rows: Rows, n_rows: float | None = None) -> None:
        """Go on with other rows of the same columns, as a part of `n_rows` in all."""
        settings, self.rows, self.n_rows = self.settings, rows, n_rows or rows.count
        self.shuffler = Shuffler(rows, rows.used, settings.rows_per_batch, self.rng)
        self.complete: Any = Completer(rows, self.standard, self.own.model, self.rng)
        self.decay = settings.decay(self.n_rows)
        self.prior = settings.prior or self.default_prior
        if settings.weight_decay is not None:
            self.prior = Prior("normal", self.decay * self.n_rows)

    def restored(self) -> None:
        self.own.rebuild()

    def follow(self, state: dict[str, Any]) -> None:
        """Go on from the end of another round."""
        self.own.named = state["own.named"]
        self.own.rebuild()
        restore(self.monitor, state["monitor"])

    def at(self, rows: NDArray) -> Any:
        """Return the model that some rows follow."""
        return self.own.model

    def contrast(self, rows: NDArray) -> tuple[Scored, NDArray, NDArray]:
        """Return the rows and then the method's states, their signed weights, and their rows."""
        self.latest, self.earlier = (model := self.at(rows)), self.states
        self.batch, size = self.complete(rows, model), len(rows)
        if self.conditional:
            found = advance_rows(self.method, self.memory, model, rows, self.batch, self.rng)
            rows = np.tile(rows, 2)
        else:
            found = self.method.advance(self.memory, model, self.batch, self.rng)
        self.states, self.weights = found
        both = model.scored(np.concatenate([self.batch, self.states]))
        both.aim(self.at(rows), with_masses=False)
        against = self.weights * (0 if isinstance(self.method, Exact) else -1)
        signed = np.concatenate([np.full(size, 1 / size, np.float32), against])
        return both, self.generative * signed, rows

    def less_exact_part(self, pulls: dict[str, NDArray]) -> dict[str, NDArray]:
        """Take the gradient of log Z off a contrast's, if the method left it out."""
        if isinstance(self.method, Exact):
            for name, mean in self.own.model.log_z_gradient().items():
                if name in pulls:
                    pulls[name] = pulls[name] - self.generative * mean
        return pulls

    def flattened(self, slopes: dict[str, Any]) -> NDArray:
        """Return a vector like the parameters, from its named parts."""
        flat = np.empty_like(self.parameters)
        for name, out in self.split(flat).items():
            out[...] = slopes[name]
        return flat

    def move(self, step: NDArray, pace: float) -> None:
        self.own.add(step)
        self.monitor.moved(step)

    def machine(self) -> Any:
        """Return the machine as it stands, in the data's units and labels."""
        return self.standard.natural(self.own.model).snapshot().annotated(columns=self.columns)

    def can_be_assessed(self) -> bool:
        if self.conditional or is_enumerable(self.own.model, CHEAP):
            return True
        core = self.finish()[0].core
        budget = _ASSESSING_WORK / core.sweep_cost
        return annealed_log_z(core, _ROUGH_TOLERANCE, budget, self.rng, False).converged

    def scores(self, effort: float) -> dict[str, float]:
        return table_scores(self.machine(), {}, self.sets, effort)

    def record(self) -> None:
        self.monitor.record(self.own.model.W)
        if self.generative and self.method.likelihood:
            self.monitor.record_chains(self.latest, self.batch, self.states, self.earlier)
        if not self.conditional and self.monitor.wants_waypoint():
            self.monitor.add_waypoint(self.standard.natural(self.own.model))

    def chain_summary(self) -> dict[str, NDArray]:
        if self.conditional or not self.method.likelihood:
            return {}
        model = self.standard.natural(self.own.model)
        found = summaries(model, self.standard.natural_states(self.states))
        energies = found.pop("free_energy")[:_SUMMARISED_CHAINS]
        return {"free_energy": energies, **{k: x.mean(0) for k, x in found.items()}}

    def row_variance(self, noise: float) -> float:
        return noise / (1 / len(self.batch) + 1 / len(self.states))

    def facts(self) -> dict[str, Any]:
        """Return what a fit tells of its data and settings."""
        return {
            "method": repr(self.method),
            "weight_decay": self.prior.strength / self.n_rows,
            "prior": self.prior.shape,
            **table_facts(self.rows.table.filled, len(self.columns)),
        }

    def finish(self) -> tuple[Model, dict, dict]:
        machine, natural = self.machine(), self.standard.natural_states
        data = natural(self.complete(self.sample, self.at(self.sample)))
        states = natural(self.states) if self.generative else None
        hints = self.monitor.hints(machine.annotated(effects=None).core, data, states, self.rng)
        return machine.annotated(hints=hints), {}, self.facts()
