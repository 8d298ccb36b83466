"""The likelihood of a table under an RBM, with any labels, covariates and sparsity."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from pymc_rbm.learning.batches import Shuffler
from pymc_rbm.learning.coordinates import Centring
from pymc_rbm.learning.objective import default_rate
from pymc_rbm.learning.optimizers import Optimizer
from pymc_rbm.learning.optimizers.geometry import Geometry, Phase
from pymc_rbm.learning.parameters import Parameters, first_machine
from pymc_rbm.learning.priors import Prior
from pymc_rbm.learning.row_objective import RowObjective
from pymc_rbm.learning.rows import Rows
from pymc_rbm.learning.scores import label_log_probs, table_scores
from pymc_rbm.learning.state import restore
from pymc_rbm.learning.steadying import Steadying, first_log_odds
from pymc_rbm.machines import Machine, Scored, bipartite
from pymc_rbm.machines.context import Effects
from pymc_rbm.sampling.sweeps import with_gaps_filled

_RARE_CLASS = 0.01
_IDLE_SPREAD = 0.02
_SPARSITY_COST = 3.0
_HYBRID_RATE = 0.03  # its noise helps a large classifier to generalise


class TableObjective(RowObjective):
    """The mean log-likelihood of rows, of their labels, or a blend, less the penalties."""

    kept = (*RowObjective.kept, "activity", "centring", "steadying", "labelled")

    def begin(self, states: NDArray) -> Parameters:
        settings, columns, covariates = self.settings, self.columns, self.sets["train"].covariates
        self.generative, self.conditional = (
            settings.generative_share(columns),
            covariates is not None,
        )
        discrete = settings.hidden == "bernoulli" and "gaussian" not in columns.kinds
        steadied = discrete and self.generative == 1
        activity = settings.sparsity or (expit(first_log_odds(len(columns))) if steadied else None)
        start = self.first_machine(states, activity)
        own = Parameters(
            start, self.standard.floors, 0 if covariates is None else covariates.shape[1]
        )
        self.centring, self.warm = Centring(start, self.rng), settings.start is not None
        if isinstance(settings.start, Machine):
            own.set_to(settings.start)
        self.steadying = Steadying(start.visible, default_rate(own.flat)) if steadied else None
        # One made-up row, with every level alike, keeps the biases finite.
        rates = start.visible.normaliser_gradient(np.zeros(start.visible.width))["bias"]
        self.pull = np.nan_to_num(start.visible.pseudo_count() - rates)
        features = {kind for place, kind in enumerate(columns.kinds) if place != columns.target}
        self.default_prior = Prior("normal" if features == {"bernoulli"} else "student", 1.0)
        self.activity: Any = None
        self.averaged = columns.target is None and not self.conditional
        return own

    def first_machine(self, states: NDArray, activity: float | None) -> Machine:
        """Return the machine to begin from, whose hidden units have a given mean."""
        size, hidden = self.settings.n_hidden, self.settings.hidden
        return first_machine(self.columns, states, size, hidden, activity, self.rng)

    def first_rate(self) -> float:
        return max(super().first_rate(), _HYBRID_RATE * (0 < self.generative < 1))

    def feed(self, rows: Rows, n_rows: float | None = None) -> None:
        super().feed(rows, n_rows)
        settings, size, self.labelled = self.settings, self.settings.rows_per_batch, None
        if settings.training in ("hybrid", "discriminative"):
            # Gaps filled with the label in view would give it away.
            whole = rows.used[rows.table.filled[rows.used] == len(self.columns)]
            if not len(whole):
                raise ValueError(
                    'No row is both labelled and whole, so only training="generative" can work.'
                )
            self.labelled = Shuffler(rows, whole, size, self.rng)

    def serve(self, optimizer: Optimizer) -> None:
        plain = {*self.columns.kinds} <= {"bernoulli", "categorical"} and not self.own.slopes
        if not plain or self.labelled or self.settings.hidden != "bernoulli":
            super().serve(optimizer)
        if optimizer.geometric and not self.method.likelihood:
            raise ValueError(
                f"optimizer={type(optimizer).__name__} is built on the likelihood, which "
                f'method={type(self.method).__name__} does not climb. Use "adam" or "sgd".'
            )
        if optimizer.geometric:
            self.centring.damps, self.steadying = False, None

    def geometry(self) -> Geometry:
        """Return the two phases of the latest gradient."""
        size, (v, h) = len(self.batch), self.statistics.values()
        data = Phase(v[:size], h[:size], np.full(size, 1 / size, np.float32))
        offsets = [self.centring.offsets[part][0] for part in self.own.model.parts]
        return Geometry(data, Phase(v[size:], h[size:], self.weights), offsets)

    def count_busy(self) -> int:
        rows = self.sample[:: -(-len(self.sample) // 2000)]
        states, model = self.standard.states(self.rows.table.take(rows)), self.at(rows)
        states = with_gaps_filled(model, states, 4, np.random.default_rng(0))
        means = bipartite.hidden_mean(model, states.astype(np.float32))
        # A unit's work is the spread of the field that it sends back.
        self.activity = np.stack([means.mean(0), means.std(0) * np.linalg.norm(model.W, axis=0)])
        return int((self.activity[1] > _IDLE_SPREAD).sum())

    def follow(self, state: dict[str, Any]) -> None:
        """Go on from the end of another round, with its busy hidden units and then new ones."""
        values, (means, spreads) = state["own.named"], state["activity"]
        order = np.argsort(-spreads, kind="stable")
        size = min(self.settings.n_hidden, max(int((spreads > _IDLE_SPREAD).sum()), 1))
        # What the units that go added to the visible ones' fields was all but constant.
        field = values["W"][:, order[size:]] @ means[order[size:]]
        bias = values["visible_bias"] + self.own.model.visible.bias_for(field)
        self.own.named = self.own.shapes  # as they began
        self.own.take_over(values | {"visible_bias": bias}, np.sort(order[:size]))
        restore(self.monitor, state["monitor"])
        if self.steadying and state["steadying"]:
            restore(self.steadying, state["steadying"])

    def resume(self, machine: Any) -> None:
        """Go on from a machine that was learned before, with no covariates."""
        self.own.set_to(self.standard.standardised(machine))

    def at(self, rows: NDArray) -> Any:
        if self.rows.covariates is None:
            return self.own.model
        covariates = self.rows.covariates[rows].astype(np.float32)
        return self.own.model.shifted(
            **{part: covariates @ x for part, x in self.own.slopes.items()}
        )

    def gradient(self) -> NDArray:
        terms = [self._generative_term()] if self.generative else []
        terms += [self._discriminative_term()] if self.labelled else []
        total = terms[0] if len(terms) == 1 else {k: terms[0][k] + terms[1][k] for k in terms[0]}
        slopes, model = self.split(slope := self.flattened(total)), self.own.model
        self.centring.centre("W", slopes["W"], total, model.W, self.prior.coefficients(self.n_rows))
        slopes["visible_bias"] += self.pull / (self.n_rows + 1)
        if "visible_scale" in slopes:
            slopes["visible_scale"] *= model.visible.scale
        for part, values in self.own.slopes.items():
            slopes[f"{part}_slopes"] -= self.decay * values
        return slope

    def _generative_term(self) -> dict[str, NDArray]:
        scored, signed, rows = self.contrast(self.shuffler.next())
        return self.less_exact_part(self._pulls(scored, signed, rows, slice(len(self.batch))))

    def _discriminative_term(self) -> dict[str, NDArray]:
        assert self.labelled is not None
        rows, target = self.labelled.next(), self.columns.target
        assert target is not None
        batch = self.complete(rows, model := self.at(rows))
        rivals, size = np.exp(label_log_probs(model, batch, target)), len(batch)
        rivals[np.arange(size), batch[:, target].astype(int)] = 0
        # Unlikely classes take part only now and then, with weights that make up for it.
        owners, classes = np.nonzero(self.rng.random(rivals.shape) * _RARE_CLASS < rivals)
        weights, states = (
            np.maximum(rivals[owners, classes], _RARE_CLASS),
            np.concatenate([batch, batch[owners]]),
        )
        states[size:, target], rows = classes, np.concatenate([rows, rows[owners]])
        signed = np.concatenate([np.bincount(owners, weights, size), -weights]) / size
        scored = model.scored(states)
        scored.aim(self.at(rows), with_masses=False)
        return self._pulls(
            scored, signed.astype(np.float32), rows, None if self.generative else slice(size)
        )

    def _pulls(
        self, scored: Scored, signed: NDArray, rows: NDArray, data: Any
    ) -> dict[str, NDArray]:
        """Return the gradient in each parameter and in a field on each layer."""
        statistics, found = scored.statistics(), scored.gradient(signed)
        if data is not None:
            self.statistics = statistics
            self.centring.observe(self.own.model, {part: x[data] for part, x in statistics.items()})
        for part, values in statistics.items():
            found[part] = signed @ values
            if self.rows.covariates is not None:
                found[f"{part}_bias"] = np.atleast_2d(found[f"{part}_bias"]).sum(0)
                found[f"{part}_slopes"] = (signed[:, None] * self.rows.covariates[rows]).T @ values
        if data is not None and self.settings.sparsity:
            self._add_sparsity(found, statistics["visible"][data], rows[data])
        return found

    def _add_sparsity(self, found: dict[str, NDArray], statistic: NDArray, rows: NDArray) -> None:
        # The penalty is the divergence of each unit's mean activity from the target.
        model, activity = self.at(rows), np.clip(self.centring.offsets["hidden"][0], 1e-3, None)
        spread = activity * (1 if model.hidden.is_continuous else np.maximum(1 - activity, 1e-3))
        pulls = model.hidden.moments(statistic @ model.W)[1]
        pulls *= _SPARSITY_COST * (self.settings.sparsity - activity) / spread / len(rows)
        found["W"] = found["W"] + statistic.T @ pulls
        found["hidden"], found["hidden_bias"] = (
            found[k] + pulls.sum(0) for k in ("hidden", "hidden_bias")
        )
        if self.rows.covariates is not None:
            found["hidden_slopes"] += self.rows.covariates[rows].T @ pulls

    def move(self, step: NDArray, pace: float) -> None:
        steps = self.split(step)
        if self.steadying:
            self.steadying(steps, self.own.model.W, pace)
        self.centring.restore(self.own.model, steps, self.constrain)
        super().move(step, pace)

    def constrain(self, step: NDArray) -> None:
        """Set to zero the steps of any weights that the machine lacks."""

    def machine(self) -> Any:
        machine, effects = super().machine(), None
        if self.rows.design is not None:
            units = {"visible": self.standard.units[machine.visible.owners], "hidden": 1.0}
            slopes = {part: x.astype(float) * units[part] for part, x in self.own.slopes.items()}
            effects = Effects(self.rows.design, slopes)
        return machine.annotated(effects=effects)

    def scores(self, effort: float) -> dict[str, float]:
        machine = self.machine()
        slopes = machine.effects.slopes if machine.effects else {}
        return table_scores(machine.annotated(effects=None), slopes, self.sets, effort)

    def chain_summary(self) -> dict[str, NDArray]:
        return {} if self.labelled else super().chain_summary()

    def row_variance(self, noise: float) -> float:
        return noise * self.shuffler.size if self.labelled else super().row_variance(noise)

    def facts(self) -> dict[str, Any]:
        training = self.settings.training
        return super().facts() | ({"training": training} if training else {})
