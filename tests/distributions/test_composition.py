"""The RBM among PyMC's other tools."""

import arviz as az
import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytest
import xarray as xr
from scipy.special import expit, logsumexp

import pymc_rbm as pr
import pymc_rbm.dims as prd
from tests import truth

W, b, c = truth.random_parameters(4, 3)
V, PROBS = truth.states(4), truth.probs(W, b, c)
ROWS = pr.draw(truth.machine(W, b, c), 60, random_seed=1)
COORDS = {"site": range(60), "unit": list("abcd"), "hidden": range(3)}
QUIET = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 1, "chains": 1}


def assert_posterior_mean(draws, grid, log_posterior):
    mean = np.exp(log_posterior - logsumexp(log_posterior)) @ grid
    assert abs(draws.mean() - mean) < 4 * az.mcse(draws.values)


def test_a_mixture_of_machines():
    with pm.Model():
        weight = pm.Uniform("weight")
        mixed = pm.Mixture(
            "v", [weight, 1 - weight], [pr.RBM.dist(W, b, c), pr.RBM.dist(-W, b, c)], observed=ROWS
        )
        idata = pm.sample(**QUIET)
    grid, both = np.linspace(0.001, 0.999, 500), np.array([PROBS, truth.probs(-W, b, c)])
    log_posterior = np.log(np.c_[grid, 1 - grid] @ both[:, truth.number(ROWS)]).sum(1)
    assert_posterior_mean(idata.posterior["weight"], grid, log_posterior)
    truth.assert_frequencies(truth.number(pm.draw(mixed, 3000, random_seed=1)[:, 0]), both.mean(0))


def test_a_mixture_over_a_batch_of_free_machines():
    with pm.Model() as model:
        pm.Mixture("v", [0.3, 0.7], pr.RBM.dist(pm.Normal("W", shape=(2, 4, 3)), b, c), observed=V)
    found = model.compile_logp(model["v"], sum=False)({"W": np.array([W, -W])})[0]
    np.testing.assert_allclose(np.exp(found), 0.3 * PROBS + 0.7 * truth.probs(-W, b, c))


def test_hidden_activations_feed_a_regression():
    y = np.random.default_rng(1).normal(expit(ROWS @ W + c).sum(1), 0.3)
    with pm.Model():
        machine = truth.machine(pm.Normal("scale", 1, 0.5) * W, b, c)
        v = pr.RBM("v", machine=machine, observed=ROWS)
        pm.Normal("y", machine.hidden_mean(v).sum(1), 0.3, observed=y)
        idata = pm.sample(**QUIET)
    grid = np.linspace(0, 2, 201)
    log_posterior = [
        truth.log_probs(s * W, b, c)[truth.number(ROWS)].sum()
        - ((y - expit(ROWS @ (s * W) + c).sum(1)) ** 2).sum() / 0.18
        - 2 * (s - 1) ** 2
        for s in grid
    ]
    assert_posterior_mean(idata.posterior["scale"], grid, np.array(log_posterior))


def test_do_and_observe():
    with pm.Model(coords=COORDS) as model:
        pr.RBM("v", pm.Normal("W", dims=("unit", "hidden")), b, c, dims=("site", "unit"))
    fixed = pm.sample(100, tune=100, model=pm.do(model, {"W": W}), **QUIET)
    truth.assert_frequencies(truth.number(fixed.posterior["v"]), PROBS)
    observed = pm.observe(model, {"v": ROWS})
    assert observed.compile_logp(observed["v"])({"W": W}) == pytest.approx(
        np.log(PROBS)[truth.number(ROWS)].sum()
    )


def test_find_map_and_advi_run_on_the_exact_log_z():
    with pm.Model():
        pr.RBM("v", pm.Normal("scale", 1, 0.5) * W, b, c, observed=ROWS)
        mode = pm.find_MAP(progressbar=False)
        approximation = pm.fit(
            4000, obj_optimizer=pm.adam(learning_rate=0.003), progressbar=False, random_seed=1
        )
    grid = np.linspace(0, 2, 2001)
    best = grid[
        np.argmax(
            [
                truth.log_probs(s * W, b, c)[truth.number(ROWS)].sum() - 2 * (s - 1) ** 2
                for s in grid
            ]
        )
    ]
    assert float(
        mode["scale"] if isinstance(mode, dict) else mode.posterior["scale"].item()
    ) == pytest.approx(best, abs=0.002)
    assert approximation.mean.eval().item() == pytest.approx(best, abs=0.06)


def test_named_dimensions_in_any_order():
    observed = xr.DataArray(ROWS.T, dims=("unit", "site"))
    with pm.Model(coords=COORDS) as model:
        weights, biases = (
            pmd.Normal("W", dims=("hidden", "unit")),
            pmd.Normal("b", dims=("unit", "site")),
        )
        prd.RBM(
            "v",
            weights,
            biases,
            pmd.as_xtensor(c, dims=("hidden",)),
            core_dims=("unit", "hidden"),
            observed=observed,
        )
        prior = pm.sample_prior_predictive(2, random_seed=1).prior
        machine = pr.posterior_machine(prior, "v")
    found = model.compile_logp(model["v"])({"W": W.T.copy(), "b": np.tile(b, (60, 1)).T.copy()})
    assert found == pytest.approx(np.log(PROBS)[truth.number(ROWS)].sum())
    np.testing.assert_allclose(machine.W[0, 1, 0], prior["W"][0, 1].T)
    assert pr.moments(machine).mean.dims == ("chain", "draw", "site", "unit")


def test_a_latent_variable_with_named_dimensions_goes_to_block_gibbs():
    with pm.Model(coords=COORDS):
        v = prd.RBM(
            "v", machine=truth.machine(W, b, c), core_dims=("unit", "hidden"), dims=("unit", "site")
        )
        pmd.Normal(
            "y", v, observed=xr.DataArray(np.tile([1.0, 0, 2, -1], (60, 1)), dims=("site", "unit"))
        )
        assert pr.BlockGibbs().route == "blocks"
        idata = pm.sample(100, tune=100, block_gibbs={"sweeps": 20}, **QUIET)
    expected = PROBS * np.exp(-((V - [1, 0, 2, -1]) ** 2).sum(1) / 2)
    truth.assert_frequencies(truth.number(idata.posterior["v"].transpose(..., "unit")), expected)
