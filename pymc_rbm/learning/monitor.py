"""Learning curves, and the waypoints that later serve as a path to the machine."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from pymc_rbm.learning.methods.method import overlap
from pymc_rbm.machines import EnergyModel, Hints
from pymc_rbm.sampling.sweeps import swept

#: The name of rows that were held out and are now learned from, whose scores are not reported.
RETURNED = "returned"
_TRACED_CHAINS = 32
_STARTS = 64
_WAYPOINTS = (0.01, 0.02, 0.04, 0.08, 0.16, 0.32)  # shares of the run, which is fastest at first


class Monitor:
    """Collects the `learning` group of a fit."""

    kept = ("points", "scores", "waypoints", "last_states", "path_length", "start", "share")

    def __init__(self) -> None:
        self.points: list[dict[str, Any]] = []
        self.scores: list[dict[str, float]] = []
        self.waypoints: list[dict[str, NDArray]] = []
        self.last_states: NDArray | None = None
        self.path_length, self.start, self.share = 0.0, 0, 0.0

    @property
    def update(self) -> int:
        """The number of updates at the last point."""
        return self.points[-1]["update"] if self.points else 0

    def begin_round(self) -> None:
        """Count further updates on from the last point."""
        self.start, self.last_states = self.update, None

    def moved(self, step: NDArray) -> None:
        """Take in one update of the parameters."""
        self.path_length += float(np.sqrt(step @ step / len(step)))

    def mark(self, done: int, share: float) -> None:
        """Open a point on the curves, after `done` updates that make up a `share` of the round."""
        self.share = share
        if self.start + done > self.update:
            self.points.append({"update": self.start + done, "path_length": self.path_length})

    def record(self, weights: NDArray) -> None:
        """Add what every fit has to the point."""
        self.points[-1]["weight_rms"] = float(np.sqrt(np.mean(np.square(weights, dtype=float))))

    def record_chains(
        self, model: EnergyModel, batch: NDArray, states: NDArray, earlier: NDArray | None
    ) -> None:
        """Add the chains to the point. `earlier` are their states of the update before."""
        states = states[: _STARTS * 4] if not model.batch_shape else states
        scored = [model.scored(x).aim(model) for x in (batch, states)]
        look, last = model.rows(0).visible.comparable(states), self.last_states
        self.points[-1] |= {
            "free_energy_gap": float(scored[1].mean() - scored[0].mean()),
            "flip_rate": np.nan if earlier is None else np.mean(states != earlier[: len(states)]),
            "chain_memory": np.nan if last is None else overlap(last, look),
            "chain_free_energy": -scored[1][:_TRACED_CHAINS],
        }
        self.last_states = np.ascontiguousarray(look)  # as a restored copy is, and so summed alike

    def score(self, scores: dict[str, float]) -> None:
        """Add scores, which belong to the last point."""
        if scores:
            self.scores.append({"scored_update": self.update, **scores})

    def last_scores(self) -> dict[str, float]:
        """Return the scores of the last point, if it has any."""
        return self.scores[-1] if self.scores else {}

    def wants_waypoint(self) -> bool:
        """Tell whether the model as it stands should be added to `waypoints`."""
        return not self.start and sum(self.share >= x for x in _WAYPOINTS) > len(self.waypoints)

    def add_waypoint(self, model: EnergyModel) -> None:
        """Keep the model."""
        precision = float if model.visible.is_continuous else np.float32
        self.waypoints.append(model.snapshot(precision).parameters)

    def hints(
        self, machine: EnergyModel, data: NDArray, states: NDArray | None, rng: np.random.Generator
    ) -> Hints:
        """Return what will help to anneal the final machine, given some data and its chains."""
        # Chains from the data show where its modes are. They run on, so that no row is kept.
        rows = data[rng.choice(len(data), _STARTS)]
        starts = rows if states is None else np.concatenate([rows, states[:_STARTS]])
        path = tuple(
            machine.structure.build(own.values())
            for own in self.waypoints
            if all(x.shape == machine.parameters[name].shape for name, x in own.items())
        )
        return Hints(machine.base(data, rng), swept(machine, starts, 50, rng), path)

    def dataset(self) -> xr.Dataset:
        """Return the curves."""
        curves: dict[str, tuple] = {}
        for dim, entries in {"update": self.points, "scored_update": self.scores}.items():
            for name in dict.fromkeys(name for entry in entries for name in entry):
                if name.startswith(RETURNED):
                    continue
                values = [entry.get(name, np.nan) for entry in entries]
                if np.ndim(values[0]):
                    width = min(map(len, values))
                    curves[name] = (dim, "particle"), np.array([x[:width] for x in values], float)
                else:
                    curves[name] = dim, np.array(values, int if name == dim else float)
        return xr.Dataset(curves, attrs={"last_round_from": self.start})


def table_facts(filled: NDArray, width: int) -> dict[str, int]:
    """Count rows and gaps, from the number of observed cells in each row."""
    n_rows = int(np.count_nonzero(filled))
    return {
        "rows": n_rows,
        "empty_rows": filled.size - n_rows,
        "gaps": n_rows * width - int(filled.sum()),
    }
