"""ParticleHMC at its defaults against exact NUTS, on the posterior of each pair's covariance."""

import arviz as az
import numpy as np
import pymc as pm

import pymc_rbm as pr

QUIET = {"chains": 2, "progressbar": False, "compute_convergence_checks": False, "random_seed": 1}


def bayesian_rbm(rows, n_hidden, weight_sd=1.0):
    """Normal priors on the weights and on centred biases."""
    with pm.Model() as model:
        W = pm.Normal("W", 0, weight_sd, shape=(rows.shape[1], n_hidden))
        b, c = pm.Normal("b", 0, 2, shape=rows.shape[1]), pm.Normal("c", shape=n_hidden)
        pr.RBM("v", W, b - W.sum(1) / 2, c - W.sum(0) / 2, observed=rows)
    return model


def pair_moments(idata, model):
    machine = pr.posterior_machine(idata.isel(draw=slice(None, None, 2)), "v", model=model)
    covariance = pr.moments(machine, progressbar=False).covariance.values
    return covariance[..., *np.triu_indices(covariance.shape[-1], 1)]


def run(bench):
    rows = np.random.default_rng(0).permutation(bench.split("nltcs")[0])
    print(
        "| d/N | particles a row | noise | mean gap, in sd: rms (worst) "
        "| sd ratio: median (range) | least ESS |"
    )
    for n_hidden, ratio in [(4, 0.1), (4, 0.25), (4, 0.5), (4, 1.0), (8, 1.0)]:
        n_rows = round((17 * n_hidden + 16) / ratio)
        with bayesian_rbm(rows[:n_rows], n_hidden) as model:
            exact = pair_moments(pm.sample(3000, **QUIET), model)
            idata = pm.sample(3000, step=pr.ParticleHMC(), **QUIET)
        found, stats = pair_moments(idata, model), idata.sample_stats
        gaps = (found.mean((0, 1)) - exact.mean((0, 1))) / exact.std((0, 1))
        ratios = found.std((0, 1)) / exact.std((0, 1))
        print(
            f"| {ratio} ({n_hidden} hidden) | {stats['n_particles'].mean() / n_rows:.0f} "
            f"| {stats['particle_noise'].mean():.3f} "
            f"| {np.sqrt(np.mean(gaps**2)):.2f} ({np.abs(gaps).max():.2f}) "
            f"| {np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f}) "
            f"| {az.ess(az.from_dict({'posterior': {'x': found}}))['x'].min():.0f} |",
            flush=True,
        )
