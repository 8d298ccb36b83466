"""Learning a temporal machine, by back-propagation through pieces of its sequences."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.recurrence import blame, remember
from pymc_rbm.learning.batches import Shuffler
from pymc_rbm.learning.coordinates import Centring
from pymc_rbm.learning.kinds.kind import RBM_ONLY, Kind
from pymc_rbm.learning.methods import PCD, Draws, Method
from pymc_rbm.learning.parameters import Parameters, Vector, first_machine
from pymc_rbm.learning.row_objective import RowObjective
from pymc_rbm.learning.rows import Rows
from pymc_rbm.learning.scores import evenly_spaced
from pymc_rbm.learning.tasks import TableTask
from pymc_rbm.likelihood.many import rough_log_z_by_row
from pymc_rbm.limits import MAX_WEIGHTS, refuse_past
from pymc_rbm.machines import Model, TemporalMachine
from pymc_rbm.tables.sequences import read_sequences

_PIECE, _FEWEST_TO_SPLIT = 32, 20
_SCORED_FRAMES, _SWEEPS = 2000, 10
_LONGEST_GRADIENT = 3.0  # of the memory's part, beside a frame's own


@dataclass(frozen=True)
class Temporal(Kind):
    """``kind="temporal"``: a `TemporalMachine`."""

    name, refused = "temporal", (*RBM_ONLY, "weights")
    units = ("bernoulli", "gaussian", "categorical", "ordinal")

    def task(self, data: Any, options: dict[str, Any]) -> TableTask:
        table = read_sequences(data, None, options["visible"])
        self.check_units(table.columns)
        sets: dict[str, Rows] = {"train": _Frames(table)}
        if options["valid"] is not None:
            sets["valid"] = _Frames(read_sequences(options["valid"], table.columns))
        size = options["n_hidden"] or int(np.clip(len(table) ** 0.5, 4, 256))
        settings = self.settings(options, n_hidden=size)
        refuse_past(MAX_WEIGHTS, size**2, "weights", f"n_hidden={size}")
        return TableTask(sets, settings, TemporalObjective, steers=True)


class _Frames(Rows):
    @property
    def piece_starts(self) -> NDArray:
        """Whether each frame begins a piece."""
        lengths = self.table.lengths
        times = np.arange(len(self.table)) - np.repeat(lengths.cumsum() - lengths, lengths)
        return times % _PIECE == 0

    def split(self, share: float, rng: np.random.Generator) -> tuple[Rows, Rows]:
        # Frames of one sequence resemble each other, so whole ones are held out if there are many.
        many = len(self.table.lengths) >= _FEWEST_TO_SPLIT
        owners = (self.table.firsts if many else self.piece_starts).cumsum() - 1
        held = (rng.permutation(owners[-1] + 1) < np.ceil(share * (owners[-1] + 1)))[owners]
        if held.all():
            raise ValueError("There are too few frames to hold some out. Pass valid=.")
        return replace(self, chosen=self.used[~held]), replace(self, chosen=self.used[held])


class TemporalObjective(RowObjective):
    """The memory acts as a frame's covariates, and passes its gradient on to the frames before."""

    kept = (*RowObjective.kept, "centring", "carried", "visits")
    conditional, slowness = True, 4.0

    def begin(self, states: NDArray) -> Vector:
        size = self.settings.n_hidden
        start = first_machine(self.columns, states, size, "bernoulli", None, self.rng)
        self.centring, self.visits, self.carried = Centring(start, self.rng), 0, np.empty(0)
        rates = start.visible.normaliser_gradient(np.zeros(start.visible.width))["bias"]
        self.pull = np.nan_to_num(start.visible.pseudo_count() - rates)
        return Parameters(start, self.standard.floors, size, initial=np.full(size, 0.5))

    def first_rate(self) -> float:
        return super().first_rate() / 3

    def feed(self, rows: Any, n_rows: float | None = None) -> None:
        super().feed(rows, n_rows)
        self.firsts, self.starts = rows.table.firsts, np.flatnonzero(rows.piece_starts)
        self.sizes = np.diff(self.starts, append=len(rows.table))
        pieces = np.flatnonzero(np.isin(self.starts, rows.used))
        count = round(self.settings.rows_per_batch / self.sizes.mean())
        self.shuffler = Shuffler(None, pieces, max(count, 1), self.rng)

    def default_method(self) -> Method:
        cheap = self.own.model.enumeration_cost <= _SWEEPS * self.own.model.sweep_cost
        return Draws() if cheap else PCD(_SWEEPS)

    def at(self, rows: NDArray) -> Any:
        memories = (
            self.memories if len(rows) == len(self.memories) else np.tile(self.memories, (2, 1))
        )
        return self.own.model.shifted(**{k: memories @ x for k, x in self.own.slopes.items()})

    def _recall(self) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        """Return the next frames, their statistics and hidden means, and which begin a piece."""
        # A piece begins with the memory that its sequence had at the last pass over all of them.
        if self.visits <= 0:
            self.carried = (
                self.machine().memories(self.rows.table)[0][self.starts].astype(np.float32)
            )
            self.visits = max(len(self.starts), 16 * self.shuffler.size)
        pieces, own = self.shuffler.next(), self.own
        self.visits, sizes = self.visits - len(pieces), self.sizes[pieces]
        times = np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
        rows = np.repeat(self.starts[pieces], sizes) + times
        self.memories = np.repeat(self.carried[pieces], sizes, 0)
        self.memories[self.firsts[rows]] = own.named["initial"]
        statistic = own.model.visible.statistic(self.standard.states(self.rows.table.take(rows)))
        drives = own.model.up(statistic) + own.model.hidden.bias
        return (
            rows,
            statistic,
            remember(drives, own.slopes["hidden"], times == 0, self.memories),
            times == 0,
        )

    def gradient(self) -> NDArray:
        (rows, statistic, means, begins), own = self._recall(), self.own
        scored, signed, _ = self.contrast(rows)
        found, statistics, size = scored.gradient(signed), scored.statistics(), len(rows)
        fields = {part: (x[:size] - x[size:]) / size for part, x in statistics.items()}
        pulls: Any = sum(x @ own.slopes[part].T for part, x in fields.items())
        back = blame(pulls, means, own.slopes["hidden"], begins)
        back /= max(
            np.linalg.norm(back) / _LONGEST_GRADIENT / (np.linalg.norm(fields["hidden"]) + 1e-20), 1
        )
        fields["hidden"] += back
        self.centring.observe(own.model, {"visible": statistic, "hidden": means})
        centred, sums = self.memories - self.centring.offsets["hidden"][0], {}
        found["W"], found["initial"] = (
            found["W"] + statistic.T @ back,
            pulls[self.firsts[rows]].sum(0),
        )
        for part, field in fields.items():
            found[f"{part}_slopes"] = centred.T @ field - self.prior.pull(
                own.slopes[part], self.n_rows
            )
            sums[part] = field.sum(0)
        found["visible_bias"] = np.atleast_2d(found["visible_bias"]).sum(0) + self.pull / (
            self.n_rows + 1
        )
        found["hidden_bias"] = sums["hidden"]
        if own.model.visible.is_continuous:
            through = (
                -2 * (statistic * (back @ own.model.W.T)).sum(0) * (own.model.visible.spreads > 0)
            )
            found["visible_scale"] = found["visible_scale"] * own.model.visible.scale + np.bincount(
                own.model.visible.owners, through
            )
        slope = self.flattened(found)
        prior = self.prior.coefficients(self.n_rows)
        self.centring.centre("W", self.split(slope)["W"], sums, own.model.W, prior)
        return slope

    def move(self, step: NDArray, pace: float) -> None:
        steps, model = self.split(step), self.own.model
        self.centring.restore(model, steps)
        for part in model.parts:
            self.centring.directions["hidden"].damp(steps[f"{part}_slopes"].T)
            field = self.centring.offsets["hidden"][0] @ steps[f"{part}_slopes"]
            steps[f"{part}_bias"] -= getattr(model, part).bias_for(field)
        super().move(step, pace)

    def machine(self) -> TemporalMachine:
        frame, slopes = super().machine(), self.own.slopes
        V = slopes["visible"] * self.standard.units[frame.visible.owners]
        return TemporalMachine(frame, slopes["hidden"], V, self.own.named["initial"])

    def scores(self, effort: float) -> dict[str, float]:
        machine, rng, scores = self.machine(), np.random.default_rng(0), {}
        for part, rows in self.sets.items():
            chosen = evenly_spaced(rows, _SCORED_FRAMES / (4 if part == "train" else 1))
            frames = machine.at(machine.memories(rows.table)[0][chosen])
            states = rows.table.drawn(chosen, rng)
            log_z, scores["score_error"] = rough_log_z_by_row(frames, states, rng)
            scores[f"{part}_log_likelihood"] = np.mean(-frames.row_free_energy(states) - log_z)
        return scores

    def record(self) -> None:
        self.monitor.record(self.own.model.W)

    def finish(self) -> tuple[Model, dict, dict]:
        return self.machine(), {}, self.facts() | {"sequences": len(self.rows.table.lengths)}
