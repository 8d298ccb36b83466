"""A last look at the gradient and the chains, with the parameters held still."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from pymc_rbm.kernels.threads import single_threaded_blas, thread_pool

_FEWEST_LOOKS, _LOOKS = 8, 32


def summaries(model: Any, states: NDArray) -> dict[str, NDArray]:
    """Return, for each state, what chains and fresh draws are compared by."""
    scored = model.scored(states)
    free_energy, hidden = -scored.aim(model), scored.statistics()["hidden"]
    return {
        "free_energy": free_energy,
        "visible": model.visible.comparable(states),
    } | ({"hidden": hidden} if hidden.size else {})


def final_look(objective: Any, n_rows: int) -> xr.Dataset:
    """Return what `diagnose` needs of the data and the chains, neither of which a fit keeps.

    The gradient's error joins the noise of these looks to that of having only `n_rows` rows.
    """
    total, squares = np.zeros(len(objective.parameters)), 0.0
    chains: list[dict] = []
    looks = min(max(objective.monitor.update // 16, _FEWEST_LOOKS), _LOOKS)
    with thread_pool(), single_threaded_blas():
        for _ in range(looks):
            gradient = objective.gradient()
            total += gradient
            squares += np.square(gradient, dtype=float).sum()
            chains.append(objective.chain_summary())
    size = np.square(total / looks).sum()
    noise = max(squares / looks - size, 0.0) * looks / (looks - 1)
    error = np.sqrt(noise / looks + objective.row_variance(noise) / n_rows)
    found: dict = {"gradient_norm": np.sqrt(size), "gradient_error": error}
    if chains[0]:
        found["chain_free_energy"] = (("look", "particle"), [c.pop("free_energy") for c in chains])
        found |= {f"chain_{k}": (k, np.mean([c[k] for c in chains], 0)) for k in chains[0]}
    return xr.Dataset(found)
