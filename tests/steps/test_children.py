"""Every route through a variable's children, against enumeration of two rows of three units."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.special import expit, softmax

import pymc_rbm as pr
from tests import truth

W, b, c = truth.random_parameters(3, 2, scale=0.8)
ALL = truth.states(6).reshape(-1, 2, 3)
PRIOR = truth.probs(W, b, c)[truth.number(ALL)].prod(1)
Y, BETA = np.array([[1, 0, 1], [0, 0, 1]]), np.array([1.0, -0.7, 0.4])
GAPPY = np.where([[1, 0, 1], [0, 1, 1]], Y, np.nan)
QUIET = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 1, "chains": 1}
pytestmark = pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")


def normal(x, mean, sd=1.0):
    return np.nanprod(stats.norm.pdf(x, mean, sd))


CASES = {
    "flip noise": (
        "blocks",
        lambda v: pm.Bernoulli("y", pm.math.switch(v, 0.8, 0.2), observed=Y),
        lambda v: np.where(v == Y, 0.8, 0.2).prod(),
    ),
    "looked-up mean": (
        "blocks",
        lambda v: pm.Normal("y", pt.as_tensor([-0.3, 1.2])[v], observed=Y),
        lambda v: normal(Y, 1.5 * v - 0.3),
    ),
    "child with gaps": (
        "blocks",
        lambda v: pm.Normal("y", v, observed=GAPPY),
        lambda v: normal(GAPPY, v),
    ),
    "repeated, indexed rows": (
        "blocks",
        lambda v: pm.Normal("y", v[[0, 0, 1]].T, observed=Y[[0, 1, 1]]),
        lambda v: normal(Y[[0, 1, 1]], v[[0, 0, 1]].T),
    ),
    "summed potential": (
        "blocks",
        lambda v: pm.Potential("y", 1 - (v * BETA).sum() / 2),
        lambda v: np.exp(-(v * BETA).sum() / 2),
    ),
    "linear potential": (
        "blocks",
        lambda v: pm.Potential("y", -(v @ BETA)),
        lambda v: np.exp(-(v @ BETA).sum()),
    ),
    "a mixture": (
        "blocks",
        lambda v: pm.ZeroInflatedPoisson("y", 0.6, 0.5 + v, observed=Y),
        lambda v: (0.6 * stats.poisson.pmf(Y, 0.5 + v) + 0.4 * (Y == 0)).prod(),
    ),
    "another machine": (
        "columns",
        lambda v: pr.RBM("y", W, b + v, c, observed=Y),
        lambda v: np.prod([truth.probs(W, b + v[k], c)[truth.number(Y[k])] for k in range(2)]),
    ),
    "forced units": (
        "blocks",
        lambda v: pm.Bernoulli("y", 0.6 * v, observed=Y),
        lambda v: np.where(Y, 0.6 * v, 1 - 0.6 * v).prod(),
    ),
    "a scale that one value makes invalid": (
        "blocks",
        lambda v: pm.Normal("y", 0, v + 2 * Y - 0.5, observed=Y),
        lambda v: stats.norm.pdf(Y, 0, v + 2 * Y - 0.5).prod(),
    ),
    "regression and noise": (
        "columns",
        lambda v: (pm.Normal("y", v @ BETA, 0.7, observed=[1, 0]), pm.Normal("z", v, observed=Y)),
        lambda v: normal([1, 0], v @ BETA, 0.7) * normal(Y, v),
    ),
    "hidden activations": (
        "columns",
        lambda v: pm.Normal("y", truth.machine(W, b, c).hidden_mean(v), 0.3, observed=Y[:, :2]),
        lambda v: normal(Y[:, :2], expit(v @ W + c), 0.3),
    ),
    "a constraint that the start breaks": (
        "columns",
        lambda v: pm.Potential("y", pt.switch(v.sum(1) >= 2, 0, -np.inf)),
        lambda v: (v.sum(1) >= 2).all(),
    ),
    "a fixed sum": (
        "columns",
        lambda v: pm.Potential("y", pt.switch(pt.eq(v.sum(1), 1), 0, -np.inf)),
        lambda v: (v.sum(1) == 1).all(),
    ),
    "categories from joined columns": (
        "columns",
        lambda v: pm.Categorical(
            "y", logit_p=pt.concatenate([v[:, :1], v @ W], 1), observed=[0, 2]
        ),
        lambda v: softmax(np.c_[v[:, :1], v @ W], 1)[[0, 1], [0, 2]].prod(),
    ),
    "centred columns": (
        "sites",
        lambda v: pm.Normal("y", v - v.mean(0), 0.7, observed=Y),
        lambda v: normal(Y, v - v.mean(0), 0.7),
    ),
    "an unknown Op": (
        "sites",
        lambda v: pm.Potential("y", pt.sort(v.ravel() * np.arange(6.0))[-2] / 3),
        lambda v: np.exp(np.sort(v.ravel() * np.arange(6.0))[-2] / 3),
    ),
}


def check(model, variable, expected, route, **options):
    step = pr.BlockGibbs([model[variable]], model=model, sweeps=8, **options)
    assert step.route == route
    v = pm.sample(2500, tune=40, step=step, model=model, **QUIET).posterior["v"].values
    truth.assert_frequencies(truth.number(v.reshape(-1, 6)), np.nan_to_num(expected))


@pytest.mark.parametrize("case", CASES)
def test_the_fastest_exact_route_is_taken(case):
    route, add_children, likelihood = CASES[case]
    with pm.Model() as model:
        add_children(pr.RBM("v", W, b, c, shape=(2, 3)))
    check(model, "v", PRIOR * [likelihood(v) for v in ALL], route)


@pytest.mark.parametrize("case", ["forced units", "regression and noise", "centred columns"])
def test_tempering_stays_exact(case):
    route, add_children, likelihood = CASES[case]
    with pm.Model() as model:
        add_children(pr.RBM("v", W, b, c, shape=(2, 3)))
    check(model, "v", PRIOR * [likelihood(v) for v in ALL], route, tempering=True)


@pytest.mark.parametrize("tempering", [False, True])
@pytest.mark.parametrize("case", ["flip noise", "regression and noise", "centred columns"])
def test_missing_cells_with_children(case, tempering):
    route, add_children, likelihood = CASES[case]
    observed = np.array([[np.nan, 1, np.nan], [np.nan, np.nan, 0]])
    with pm.Model() as model:
        add_children(pr.RBM("v", W, b, c, observed=observed))
    expected = PRIOR * [likelihood(v) for v in ALL] * truth.agrees_with(observed.ravel(), 6)
    check(model, "v_unobserved", expected, route, tempering=tempering)


def test_a_wholly_missing_row():
    observed = np.array([[0, 1, 1], [np.nan] * 3])
    with pm.Model() as model:
        pr.RBM("v", W, b, c, observed=observed)
    check(model, "v_unobserved", PRIOR * truth.agrees_with(observed.ravel(), 6), "blocks")


def test_free_noise_beside_nuts():
    with pm.Model():
        v, noise = pr.RBM("v", W, b, c, shape=(2, 3)), pm.Beta("noise", 2, 5)
        pm.Bernoulli("y", pm.math.switch(v, 1 - noise, noise), observed=Y)
        draws = pm.sample(8000, tune=300, **QUIET).posterior["v"].values[0, ::5]
    flips = (ALL != Y).sum((1, 2))
    likelihood = stats.betabinom.pmf(flips, 6, 2, 5) / stats.binom.pmf(flips, 6, 0.5)
    truth.assert_frequencies(truth.number(draws.reshape(-1, 6)), PRIOR * likelihood)


def test_one_machine_drives_another():
    with pm.Model():
        first = pr.RBM("first", W, b, c)
        pr.RBM("second", -W, b + 1.5 * first, c)
        draws = pm.sample(8000, tune=50, **QUIET).posterior.isel(chain=0, draw=slice(0, None, 4))
    expected = truth.probs(W, b, c)[:, None] * [
        truth.probs(-W, b + 1.5 * v, c) for v in truth.states(3)
    ]
    truth.assert_frequencies(
        8 * truth.number(draws["first"]) + truth.number(draws["second"]), expected
    )


@pytest.mark.parametrize(
    "forbid",
    [lambda v: pt.switch(v[1, 2] < 2, -np.inf, 0), lambda v: pt.switch(v.sum(1) > 3, 0, -np.inf)],
)
def test_children_that_forbid_everything_name_the_variable(forbid):
    with pm.Model():
        pm.Potential("never", forbid(pr.RBM("units", W, b, c, shape=(2, 3))))
        with pytest.raises(pm.exceptions.SamplingError, match="value of units"):
            pm.sample(10, **QUIET)
