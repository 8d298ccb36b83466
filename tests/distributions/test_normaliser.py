"""log Z in a model: each cell of fixed or free, cheap or costly."""

import numpy as np
import pymc as pm
import pytest

import pymc_rbm as pr
from pymc_rbm.distributions import normaliser
from tests import truth

(W, b, c), LOG_Z, PARTS = truth.large()
ROWS = np.random.default_rng(0).integers(2, size=(3, 48))
QUIET = {"progressbar": False, "compute_convergence_checks": False, "cores": 1, "random_seed": 1}


def exact_log_probs(rows, W=W, log_z=LOG_Z):
    return rows @ b + np.logaddexp(0, rows @ W + c).sum(1) - log_z


@pytest.fixture
def tolerances(monkeypatch):
    asked = []

    def spy(model, tol, **options):
        asked.append(tol)
        return pr.log_z(model, tol=tol, **options)

    monkeypatch.setattr(normaliser, "log_z", spy)
    return asked


def test_logp_of_large_fixed_weights_is_normalised_and_repeats():
    first, second = (pm.logp(pr.RBM.dist(W, b, c), ROWS).eval() for _ in range(2))
    np.testing.assert_allclose(first, exact_log_probs(ROWS), atol=0.13)
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("n_parts", [6, 12])
def test_new_weights_get_a_new_value(n_parts):
    (W, b, c), log_z, parts = truth.large(n_parts=n_parts)
    with pm.Model() as model:
        weights = pm.Data("W", W)
        pr.RBM("v", weights, b, c, observed=np.zeros(len(b)))
        logp, free = model.compile_logp(), np.logaddexp(0, c).sum()
        assert logp({}) == pytest.approx(free - log_z, abs=0.13)
        pm.set_data({"W": -W})
        assert logp({}) == pytest.approx(
            free - sum(truth.log_z(-x, y, z) for x, y, z in parts), abs=0.13
        )
        weights.get_value(borrow=True)[:] = 0
        assert logp({}) == pytest.approx(-np.logaddexp(0, b).sum(), abs=0.13)


def test_gibbs_and_nuts_beside_it_never_pay_for_log_z(tolerances):
    with pm.Model() as model:
        v, x = pr.RBM("v", W, b, c, shape=(3, 48)), pm.Normal("x", 2)
        pm.Bernoulli("y", logit_p=pm.Normal("strength") * v, observed=ROWS)
        idata = pm.sample(400, tune=200, chains=1, **QUIET)
    assert not tolerances
    assert abs(idata.posterior[x.name].mean() - 2) < 4 * pm.stats.mcse(idata, var_names="x")["x"]
    model.compile_logp()(model.initial_point())
    assert tolerances == [0.1]


def test_nuts_works_beside_a_large_observed_machine():
    with pm.Model():
        pr.RBM("v", W, b, c, observed=ROWS)
        pm.Normal("x", 2)
        idata = pm.sample(400, chains=1, **QUIET)
    assert abs(idata.posterior["x"].mean() - 2) < 4 * pm.stats.mcse(idata)["x"]


def test_a_mixture_gets_a_tolerance_to_suit_its_rows(tolerances):
    rows = np.random.default_rng(1).integers(2, size=(400, 48))
    with pm.Model() as model:
        components = [pr.RBM.dist(W, b, c), pr.RBM.dist(np.zeros((48, 1)), np.zeros(48), [0.0])]
        pm.Mixture("v", pm.Dirichlet("w", [1, 1]), components, observed=rows)
    found = model.compile_logp(model["v"], sum=False)(model.initial_point())[0]
    expected = np.logaddexp(exact_log_probs(rows), -48 * np.log(2)) - np.log(2)
    np.testing.assert_allclose(found, expected, atol=0.04)
    assert set(tolerances) == {0.025}


def test_an_estimate_that_does_not_converge_is_refused(monkeypatch):
    monkeypatch.setattr("pymc_rbm.likelihood.partition.default_sweeps", lambda model: 200)
    with pytest.raises(pr.ConvergenceError, match="between"):
        pm.logp(pr.RBM.dist(W, b, c), ROWS).eval()


def test_predictive_draws_of_a_large_machine_get_the_modes_weights():
    machine, _, weight = truth.two_modes()
    with pm.Model():
        pr.RBM("v", machine=machine)
        prior = pm.sample_prior_predictive(2000, random_seed=1).prior["v"]
    truth.assert_share(prior.values.mean(-1) > 0.5, weight)
