import numpy as np
import pymc as pm
import pytest
from scipy import optimize

import pymc_rbm as pr
from tests import truth

QUIET = {"random_seed": 1, "progressbar": False}
pytestmark = pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")


@pytest.mark.parametrize("gaps", [0.0, 0.2])
@pytest.mark.parametrize("tractable", [True, False])
def test_the_mode_is_that_of_the_posterior_with_its_priors(tractable, gaps, monkeypatch):
    monkeypatch.setattr("pymc_rbm.distributions.rbm.is_tractable", lambda *_: tractable)
    rows = pr.draw(
        truth.machine(*truth.random_parameters(5, 2, seed=2, scale=2.0)), 200, random_seed=1
    )
    rows = np.where(np.random.default_rng(1).random(rows.shape) < gaps, np.nan, rows)
    matches = np.array([truth.agrees_with(row, 5) for row in rows], float)
    with pm.Model():
        # Tight, off-centre priors on the biases show any gradient that was centred too early.
        W, b, c = (
            pm.Normal("W", 0, 2, shape=(5, 2)),
            pm.Normal("b", 1, 0.3, shape=5),
            pm.Normal("c", -1, 0.3, shape=2),
        )
        pr.RBM("v", W, b, c, observed=rows)
        fit = pr.fit(**QUIET)

    def loss(x):
        prior = (
            (x[:10] ** 2).sum() / 8
            + ((x[10:15] - 1) ** 2).sum() / 0.18
            + ((x[15:] + 1) ** 2).sum() / 0.18
        )
        return prior - np.log(matches @ truth.probs(x[:10].reshape(5, 2), x[10:15], x[15:])).sum()

    found = np.concatenate([fit.point[name].ravel() for name in "Wbc"])
    assert loss(found) - optimize.minimize(loss, found).fun < (
        0.01 if tractable and not gaps else 0.1
    )
    np.testing.assert_array_equal(fit.machine.W, fit.point["W"])


def test_a_large_machine_with_covariates_and_the_point_as_initvals(tmp_path):
    (W, b, c), _, parts = truth.large()
    x = np.tile([-1.0, 1.0], 20)
    rows = pr.draw(truth.machine(W, b + 0.5 * x[:, None], c), random_seed=1)[0]
    with pm.Model() as model:
        pr.RBM(
            "v", pm.HalfNormal("scale") * W, b + pm.Normal("slope") * x[:, None], c, observed=rows
        )
    pr.fit(model=model, updates=1500, **QUIET).save(tmp_path / "fit.nc")
    fit = pr.load(tmp_path / "fit.nc")

    def loss(point):
        return (point**2).sum() / 2 - sum(
            truth.log_probs(point[0] * W, b + sign * point[1], c)[
                truth.number(rows[x == sign, 4 * k : 4 * k + 4])
            ].sum()
            for k, (W, b, c) in enumerate(parts)
            for sign in (-1, 1)
        )

    best = optimize.minimize(loss, [1.0, 0.0]).x
    np.testing.assert_allclose([fit.point["scale"], fit.point["slope"]], best, atol=0.015)
    assert fit.machine.batch_shape == (40,)
    first = pm.sample(
        1,
        tune=0,
        chains=1,
        initvals=fit.point,
        model=model,
        compute_convergence_checks=False,
        **QUIET,
    )
    assert first.posterior["slope"].item() == pytest.approx(best[1], abs=0.25)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (
            lambda: pm.Normal("W", 0, pm.HalfNormal("tau"), shape=(3, 2)),
            "'tau' is a free scale over 'W'",
        ),
        (
            lambda: pm.Normal("W", tau=pm.Gamma("precision", 1, 1), shape=(3, 2)),
            "'precision' is a free scale",
        ),
        (lambda: pm.Normal("W", shape=(3, 2)) * pm.Bernoulli("on", 0.5), "'on' is discrete"),
        (lambda: np.ones((3, 2)), "a free continuous variable"),
    ],
)
def test_models_without_a_mode_are_refused(weights, message):
    with pm.Model():
        pr.RBM("v", weights(), np.zeros(3), np.zeros(2), observed=np.eye(3))
        with pytest.raises(ValueError, match=message):
            pr.fit(**QUIET)


def test_a_free_location_is_no_obstacle_and_table_options_are():
    with pm.Model():
        pr.RBM(
            "v",
            pm.Normal("W", pm.Normal("mu"), shape=(3, 2)),
            np.zeros(3),
            np.zeros(2),
            observed=np.eye(3),
        )
        point = pr.fit(updates=1000, **QUIET).point
        assert point["mu"] == pytest.approx(point["W"].sum() / 7, abs=1e-3)
        with pytest.raises(ValueError, match="n_hidden= is for learning from a table"):
            pr.fit(n_hidden=3)
