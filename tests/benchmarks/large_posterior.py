"""A posterior over a machine that cannot be enumerated: digits, 64 x 32."""

import arviz as az
import numpy as np
import pymc as pm

import pymc_rbm as pr
from tests.benchmarks.bench import timed
from tests.benchmarks.particles import QUIET, bayesian_rbm


def summaries(rows):
    pairs = np.cov(rows.T)[np.triu_indices(64, 1)]
    return {
        "means": rows.mean(0),
        "covariances": pairs,
        "counts": np.bincount(rows.sum(1, dtype=int), minlength=65),
    }


def run(bench):
    train, test = bench.split("digits")
    with bayesian_rbm(train, 32):
        seconds, idata = timed(pm.sample, **QUIET)
        machine = pr.posterior_machine(idata, "v")
        thinned = idata.isel(draw=slice(None, None, 10))
        replicas = pm.sample_posterior_predictive(
            thinned, random_seed=1, progressbar=False
        ).posterior_predictive["v"]
        scores = pr.log_prob(
            pr.posterior_machine(thinned, "v"), test, random_seed=1, progressbar=False
        )
    means = idata.sample_stats.mean()
    print(f"2 chains of 1,000 draws after 1,000 of warm-up: {seconds:.0f} s")
    print("   ", ", ".join(f"{name} {float(value):.3g}" for name, value in means.data_vars.items()))
    # Differences of free energy between rows do not depend on how hidden units are labelled.
    energies = machine.free_energy(test[:100])
    contrasts = (energies - energies.mean("row")).to_dataset(name="x")
    ess, r_hat = az.ess(contrasts)["x"], az.rhat(contrasts)["x"]
    print(
        f"    test rows' free energies: ESS {ess.median():.0f}, least {ess.min():.0f}; "
        f"R-hat {r_hat.median():.3f}, most {r_hat.max():.3f}"
    )
    within = [az.ess(contrasts.isel(chain=[chain]))["x"].median() for chain in (0, 1)]
    print(f"    the median ESS within each chain: {within[0]:.0f} and {within[1]:.0f}")
    predictive = np.log(np.exp(scores).mean(("chain", "draw"))).mean()
    print(f"    test log-likelihood of the posterior predictive: {predictive:.2f}")
    replicated = [summaries(rows) for rows in replicas.values.reshape(-1, *train.shape)]
    for name, seen in summaries(train).items():
        low, high = np.quantile([each[name] for each in replicated], [0.025, 0.975], axis=0)
        varied = high > low
        print(
            f"    {name} inside their 95% predictive intervals: "
            f"{((low <= seen) & (seen <= high))[varied].mean():.1%}"
        )
