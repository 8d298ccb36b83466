"""Learning curves, and the checkpoints that later serve as a path to the machine."""

from collections import defaultdict

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from pymc_rbm.machines import EnergyModel
from pymc_rbm.tables import Table, read_table

_TRACED_CHAINS = 32
_SCORED_ROWS = 2000
# Shares of the run. The machine changes fastest at first.
_CHECKPOINTS = (0.01, 0.02, 0.03, 0.05, 0.08, 0.13, 0.2, 0.35, 0.6)


def snapshot(model: EnergyModel, dtype: type = np.float64) -> EnergyModel:
    """Return a model that owns read-only copies of its parameters."""
    copies = {name: np.array(value, dtype) for name, value in model.parameters.items()}
    for value in copies.values():
        value.flags.writeable = False
    return model.with_parameters(**copies)


class Monitor:
    """Collects the `learning` group of a fit."""

    def __init__(self, updates: int, tables: dict[str, Table]) -> None:
        self.due = [share * updates for share in _CHECKPOINTS]
        self.checkpoints: list[EnergyModel] = []
        self.updates: list[int] = []
        self.curves: dict[str, list] = defaultdict(list)
        self.scored = {name: _thinned(table) for name, table in tables.items()}

    def record(
        self, update: int, model: EnergyModel, batch: NDArray, states: NDArray, earlier: NDArray | None
    ) -> None:
        """Add a point to every curve."""
        self.updates.append(update)
        free_energy = model.row_free_energy(states)
        weights = np.concatenate([model.parameters[name].ravel() for name in model.couplings])
        point = {
            "free_energy_gap": model.row_free_energy(batch).mean() - free_energy.mean(),
            "flip_rate": np.nan if earlier is None else np.mean(states != earlier),
            "weight_rms": np.sqrt(np.mean(np.square(weights), dtype=float)),
            "chain_free_energy": free_energy[:_TRACED_CHAINS],
        }
        for name, value in point.items():
            self.curves[name].append(value)
        if self.due and update >= self.due[0] and self.scored:
            self.due = [mark for mark in self.due if mark > update]
            self.checkpoints.append(snapshot(model, np.float32))

    def dataset(self) -> xr.Dataset:
        """Return the curves by update."""
        variables = {
            name: (("update", "particle")[: np.ndim(values)], np.array(values, float))
            for name, values in self.curves.items()
        }
        return xr.Dataset(variables, {"update": self.updates}, {"sample_dims": ["update"]})


def _thinned(table: Table) -> Table:
    rows = np.flatnonzero(table.filled)
    return read_table(table.take(rows[:: -(-len(rows) // _SCORED_ROWS)]))
