"""What a posterior's machines show, once the model says how to build them."""

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph import ancestors

from pymc_rbm.diagnostics.hidden_units import unit_faults
from pymc_rbm.diagnostics.report import Check, at_most
from pymc_rbm.machines.posterior import SAMPLE_DIMS
from pymc_rbm.posterior.machine import posterior_machine, rbm_variables
from pymc_rbm.sampling.survey import observe
from pymc_rbm.steps.graph import find_rbm, machine_parents

_PROBES, _WATCHED_DRAWS = 16, 20
_MOST_NUMBERS = 2**25


def machine_checks(
    posterior: xr.Dataset, model: pm.Model, rng: np.random.Generator
) -> tuple[dict[str, xr.DataArray], list[Check]]:
    """Return traces of the log-odds between typical rows, and a check on the hidden units."""
    traces, checks, free = {}, [], set(machine_parents(model))
    for name, variable in rbm_variables(model).items():
        parameters = find_rbm(variable).parameters
        if not free & set(ancestors(parameters)):
            continue
        one = posterior_machine(posterior.isel(chain=[0], draw=[0]), name, model=model)
        size = sum(x.size for x in one.parameters.values()) * posterior.sizes["chain"]
        step = -(-size * posterior.sizes["draw"] // _MOST_NUMBERS)
        machines = posterior_machine(
            posterior.isel(draw=slice(None, None, step)), name, model=model
        )
        machines, one = machines.core, one.core
        shape, count = machines.batch_shape[:2], int(np.prod(machines.batch_shape[:2]))
        machines = machines.rows(
            np.arange(count) * (machines.n_members // count)
        )  # the first row's
        watched = [machines.rows(k) for k in rng.choice(count, _WATCHED_DRAWS)]
        looks = [observe(m, m.extreme_states(16, rng), 8, rng)[:, 4:] for m in watched]
        states = np.concatenate(looks).reshape(-1, one.visible.n_units)
        energies = np.stack(
            [
                machines.row_free_energy(np.repeat(probe[None], count, 0))
                for probe in rng.choice(states, _PROBES)
            ],
            axis=-1,
        )
        odds = (energies.mean(-1, keepdims=True) - energies).reshape(*shape, -1)
        traces[f"log-odds of {name}"] = xr.DataArray(odds, dims=(*SAMPLE_DIMS, "probe"))
        faults = [unit_faults(machine, states) for machine in watched]
        spare = {kind: np.median([f[kind].sum() for f in faults]) for kind in faults[0]}
        listed = ", ".join(f"{n:.0f} {kind}" for kind, n in spare.items() if n >= 1)
        message = f"Most draws of {name} have spare hidden units ({listed}): fewer would do."
        checks.append(at_most("spare_units", sum(map(int, spare.values())), 0, message, "note"))
    return traces, checks
