"""pm.sample with BlockGibbs, beside PyMC's default sampler on Bernoulli units and a Potential."""

import arviz as az
import numpy as np
import pymc as pm

import pymc_rbm as pr
from tests import truth
from tests.benchmarks.bench import report


def ours(machine, shape):
    return pr.RBM("v", machine=machine, shape=shape)


def theirs(machine, shape):
    v = pm.Bernoulli("v", 0.5, shape=shape)
    pm.Potential("energy", -machine.free_energy(v).sum())
    return v


def measure(prior, machine, shape, draws, tune, noisy=None):
    """Draws a second, and the least ESS a draw. Warm-up counts as time, and compiling does not."""
    with pm.Model():
        v = prior(machine, shape)
        if noisy is not None:
            pm.Bernoulli("y", pm.math.switch(v, 0.9, 0.1), observed=noisy)
        options = {"chains": 1, "progressbar": False, "compute_convergence_checks": False}
        pm.sample(2, tune=0, **options)
        idata = pm.sample(draws, tune=tune, random_seed=1, **options)
    ess = float(az.ess(idata, method="mean")["v"].min())
    return draws / idata.posterior.attrs["sampling_time"], ess / draws


def run(bench):
    machines = {
        "random 64 x 16": truth.machine(*truth.random_parameters(64, 16, scale=0.5)),
        "64 x 16, learned from digits": bench.machine("digits", 16),
    }
    for title, machine in machines.items():
        found = [np.prod(measure(prior, machine, 64, 10_000, 1000)) for prior in (ours, theirs)]
        report(title, "least ESS/s", found[0], {"default sampler": found[1]}, higher_is_better=True)

    machine = truth.machine(*truth.random_parameters(32, 16, scale=0.5))
    noisy = pr.draw(machine, 200, random_seed=1) ^ (
        np.random.default_rng(1).random((200, 32)) < 0.1
    )
    rate, ess = measure(ours, machine, (200, 32), 4000, 1000, noisy)
    default = measure(theirs, machine, (200, 32), 40, 10, noisy)[0]
    report(
        "200 noisy rows of 32", "draws/s", rate, {"default sampler": default}, higher_is_better=True
    )
    print(f"    our least ESS a draw: {ess:.2f}")
