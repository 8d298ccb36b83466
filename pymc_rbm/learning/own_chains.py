"""Chains of a fitted machine, which show ArviZ how well it mixes."""

import numpy as np
import xarray as xr

from pymc_rbm.machines import EnergyModel
from pymc_rbm.sampling.sweeps import dispersed_starts

_CHAINS, _DRAWS, _WARM_UP = 4, 400, 100
_MOST_WORK = 5e8  # in one chain's sweeps for a draw


def trace_chains(model: EnergyModel, updates: int, rng: np.random.Generator) -> xr.Dataset:
    """Run Gibbs chains from dispersed starts, for a small share of the time that `updates` took."""
    thin = int(np.clip(updates / 50 / model.sweep_factor**1.5, 1, 500))
    thin = min(thin, int(_MOST_WORK / model.sweep_cost) + 1)
    chains = model.chains(dispersed_starts(model, _CHAINS, rng), rng)
    chains.sweep(_WARM_UP * thin)
    visible, hidden = [], []
    for _ in range(_DRAWS):
        chains.sweep(thin)
        visible.append(chains.visible)
        hidden.append((states := chains.hidden).sum(-1, dtype=float) / max(states.shape[1], 1))
    layer = model.visible
    spreads = layer.spreads[np.searchsorted(layer.owners, np.arange(layer.n_units))]
    units = np.where(spreads > 0, spreads, 1)
    traces = {
        "free_energy": np.stack([model.row_free_energy(s) for s in np.stack(visible, 1)]),
        "visible_activity": np.stack([(states / units).mean(-1) for states in visible], 1),
        "hidden_activity": np.stack(hidden, 1),
    }
    if model.visible.kernel == "counts":
        del traces["visible_activity"]  # the length fixes it
    if not states.size:
        del traces["hidden_activity"]
    return xr.Dataset(
        {name: (("chain", "draw"), trace) for name, trace in traces.items()},
        {"chain": np.arange(_CHAINS), "draw": np.arange(_DRAWS)},
        {"sweeps_per_draw": thin},
    )
