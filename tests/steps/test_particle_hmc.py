import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy.special import softmax

import pymc_rbm as pr
from tests import truth

(W, b, c), _, PARTS = truth.large()
QUIET = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 1, "chains": 1}


def assert_close(draws, grid, log_posterior):
    weights = softmax(log_posterior)
    mean = weights @ grid
    sd = np.sqrt(weights @ (grid - mean) ** 2)
    assert abs(draws.mean() - mean) < 4 * az.mcse(draws.values) + 0.05 * sd
    assert abs(draws.std() - sd) < 4 * az.mcse(draws.values, method="sd") + 0.08 * sd


def log_likelihood(rows, scale=1.0, shift=0.0):
    pieces = np.split(rows, len(PARTS), axis=1)
    return sum(
        truth.log_probs(scale * W, b + shift, c)[truth.number(x)].sum()
        for x, (W, b, c) in zip(pieces, PARTS, strict=True)
    )


@pytest.fixture(scope="module")
def rows():
    return pr.draw(truth.machine(W, b, c), 40, random_seed=1)


@pytest.fixture
def model(rows):
    with pm.Model() as model:
        pr.RBM("v", pm.Normal("scale", 1, 0.3) * W, b, c, observed=rows)
    return model


def test_plain_sample_assigns_it_beside_nuts_and_matches_quadrature(model, rows):
    with model:
        pm.Normal("other", 3)
        idata = pm.sample(1000, tune=400, **QUIET)
    grid = np.linspace(0.6, 1.4, 81)
    assert_close(
        idata.posterior["scale"],
        grid,
        [log_likelihood(rows, s) - (s - 1) ** 2 / 0.18 for s in grid],
    )
    assert abs(idata.posterior["other"].mean() - 3) < 4 * az.mcse(idata.posterior["other"].values)
    assert 0.02 < idata.sample_stats["particle_noise"].mean() < 0.08


def test_the_recorded_noise_is_rows_per_particle(model):
    with model:
        stats = pm.sample(600, tune=100, particle_hmc={"particles": 160}, **QUIET).sample_stats
    assert (stats["n_particles"] == 160).all()
    assert stats["particle_noise"].mean() == pytest.approx(40 / 160, rel=0.3)


def test_biases_that_differ_by_row(rows):
    x = np.tile([-1.0, 1.0], 20)
    with pm.Model():
        pr.RBM("v", W, b + pm.Normal("slope") * x[:, None], c, observed=rows)
        idata = pm.sample(1000, tune=400, **QUIET)
    grid = np.linspace(-0.4, 0.4, 81)
    log_posterior = [
        log_likelihood(rows[::2], shift=-s) + log_likelihood(rows[1::2], shift=s) - s**2 / 2
        for s in grid
    ]
    assert_close(idata.posterior["slope"], grid, log_posterior)


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_it_runs_on_a_small_machine_with_gaps_and_a_transformed_variable():
    W, b, c = truth.random_parameters(4, 3)
    rows = pr.draw(truth.machine(W, b, c), 60, random_seed=1).astype(float)
    rows[::3, 1] = np.nan
    with pm.Model():
        pr.RBM("v", pm.HalfNormal("scale") * W, b, c, observed=rows)
        idata = pm.sample(1500, tune=400, step=pr.ParticleHMC(), **QUIET)
    grid, matches = (
        np.linspace(0.005, 3, 300),
        np.array([truth.agrees_with(row, 4) for row in rows]),
    )
    assert_close(
        idata.posterior["scale"],
        grid,
        [np.log(matches @ truth.probs(s * W, b, c)).sum() - s**2 / 2 for s in grid],
    )


# A spawned worker loads PyTensor's code from disk, which can round differently from newly compiled
# code. A long run would magnify that.
@pytest.mark.parametrize(("method", "length"), [("fork", 20), ("spawn", 2)])
def test_chains_are_the_same_in_turn_and_in_processes_outside_the_context(model, method, length):
    with model:
        pm.Normal("other")
    options = QUIET | {"model": model, "chains": 2, "tune": length, "draws": length}
    in_turn = pm.sample(cores=1, **options).posterior["scale"]
    found = pm.sample(cores=2, mp_ctx=method, **options | {"progressbar": True})
    np.testing.assert_allclose(found.posterior["scale"], in_turn, rtol=1e-6)


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: pm.find_MAP(progressbar=False),
        lambda: pm.fit(10, progressbar=False),
        lambda: pm.sample_smc(20, chains=1, progressbar=False),
        lambda: pm.sample(10, step=pm.Metropolis(), **QUIET),
        lambda: pm.sample(10, step=pm.Slice(), **QUIET),
        lambda: pm.sample(10, step=pm.NUTS(), **QUIET),
        lambda: pm.sample(10, nuts_sampler="nutpie", **QUIET),
    ],
    ids=["find_MAP", "ADVI", "SMC", "Metropolis", "Slice", "NUTS", "nutpie"],
)
def test_other_ways_to_move_the_weights_name_the_remedy(model, attempt):
    with model, pytest.raises(Exception, match=r"pr\.ParticleHMC and pr\.fit\(\)"):
        attempt()


def test_a_mixture_of_intractable_free_machines_is_refused(rows):
    with pm.Model():
        parts = [pr.RBM.dist(pm.Normal("scale") * W, b, c), pr.RBM.dist(0 * W, b, c)]
        pm.Mixture("v", [0.5, 0.5], parts, observed=rows)
        with pytest.raises(pr.IntractableError, match="mixture"):
            pm.sample(10, **QUIET)
