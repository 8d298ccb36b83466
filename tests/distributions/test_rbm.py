import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy.special import logsumexp

import pymc_rbm as pr
from tests import truth

W, b, c = truth.random_parameters(4, 3)
V = truth.states(4)
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(scope="module")
def logp_and_gradient():
    inputs = [pt.matrix(), pt.matrix(), pt.vector(), pt.lmatrix(), pt.vector()]
    logp = pm.logp(pr.RBM.dist(*inputs[:3]), inputs[3])
    return pytensor.function(inputs, [logp, *pt.grad(logp @ inputs[4], inputs[:3])])


@pytest.mark.parametrize("scale", [0.0, 1.0, 200.0])
@pytest.mark.parametrize("shape", [(4, 3), (3, 5), (10, 9)])
def test_logp_and_gradient_equal_brute_force(logp_and_gradient, shape, scale):
    rng = np.random.default_rng(1)
    W, b, c = truth.random_parameters(*shape, scale=scale)
    biases, rows, weights = (
        b + rng.normal(size=(3, shape[0])),
        rng.integers(2, size=(3, shape[0])),
        rng.normal(size=3),
    )
    v, h = truth.states(shape[0]), truth.states(shape[1])
    expected = [np.zeros(3), np.zeros(shape), np.zeros(biases.shape), np.zeros(shape[1])]
    for k, place in enumerate(truth.number(rows)):
        joint = truth.log_joint(W, biases[k], c)
        expected[0][k] = logsumexp(joint[place]) - logsumexp(joint)
        signed = -np.exp(joint - logsumexp(joint))
        signed[place] += np.exp(joint[place] - logsumexp(joint[place]))
        expected[1] += weights[k] * v.T @ signed @ h
        expected[2][k] = weights[k] * signed.sum(1) @ v
        expected[3] += weights[k] * signed.sum(0) @ h
    for found, wanted in zip(logp_and_gradient(W, biases, c, rows, weights), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-9, rtol=0)


def test_logp_broadcasts_and_is_minus_infinity_outside_the_support():
    dist = pr.RBM.dist(W=np.array([W, 2 * W])[:, None], b=[b, -b, 0 * b], c=c)
    expected = [[truth.log_probs(s * W, t * b, c)[5] for t in (1, -1, 0)] for s in (1, 2)]
    np.testing.assert_allclose(pm.logp(dist, V[5]).eval(), expected)
    assert pm.logp(pr.RBM.dist(W, b, c, size=2), [0, 2, 0, 1]).eval().tolist() == [-np.inf] * 2


def test_float32_and_huge_fields():
    huge = [np.float32(500 * np.sign(x)) for x in (W, b, c)]
    with pytensor.config.change_flags(floatX="float32"):
        found = pm.logp(pr.RBM.dist(*huge), V).eval()
    np.testing.assert_allclose(
        found, truth.log_probs(*(x.astype(float) for x in huge)), rtol=1e-6, atol=1e-6
    )


def test_draws_in_one_call_or_in_many():
    dist = pr.RBM.dist(machine=truth.machine(W, b, c))
    one_by_one = pm.draw(dist, 5000, random_seed=1)
    truth.assert_frequencies(truth.number(one_by_one), truth.probs(W, b, c))
    np.testing.assert_array_equal(pm.draw(dist, 50, random_seed=1), one_by_one[:50])
    rows = pm.draw(pr.RBM.dist(W, [b, -b], c, shape=(5000, 2, 4)), random_seed=1)
    truth.assert_frequencies(truth.number(rows[:, 1]), truth.probs(W, -b, c))


def test_posterior_and_predictions_follow_new_data():
    rng = np.random.default_rng(1)
    x, direction = rng.normal(size=60), np.array([1.0, -1.0, 0.5, 0.0])
    rows = pr.draw(truth.machine(W, b + np.outer(x, direction), c), random_seed=1)[0]
    with pm.Model(coords={"site": range(60), "unit": list("abcd")}):
        covariate, slope = pm.Data("x", x, dims="site"), pm.Normal("slope")
        pr.RBM(
            "v",
            W=W,
            b=b + slope * covariate[:, None] * direction,
            c=c,
            observed=rows,
            dims=("site", "unit"),
        )
        idata = pm.sample(1000, chains=2, cores=1, random_seed=1, progressbar=False)
        assert pm.sample_prior_predictive(3, random_seed=1).prior_predictive["v"].shape == (
            1,
            3,
            60,
            4,
        )
        pm.set_data({"x": np.array([0.0, 50.0])}, coords={"site": ["new", "far"]})
        new = pm.sample_posterior_predictive(
            idata, predictions=True, random_seed=1, progressbar=False
        ).predictions["v"]
    grid = np.linspace(-1, 3, 81)
    log_posterior = -(grid**2) / 2 + [
        sum(
            truth.log_probs(W, b + slope * at * direction, c)[k]
            for at, k in zip(x, truth.number(rows), strict=True)
        )
        for slope in grid
    ]
    mean = np.exp(log_posterior - logsumexp(log_posterior)) @ grid
    assert abs(idata.posterior["slope"].mean() - mean) < 4 * pm.stats.mcse(idata)["slope"]
    truth.assert_frequencies(truth.number(new.sel(site="new")), truth.probs(W, b, c))
    assert new.sel(site="far", unit="a").mean() > 0.95


def test_observed_columns_are_matched_by_name_and_label():
    frame = pd.DataFrame(np.where(V, "yes", "no"), columns=list("abcd"))
    with pm.Model(coords={"row": range(16), "unit": list("abcd")}) as model:
        pr.RBM("v", W, b, c, observed=frame[list("cabd")], dims=("row", "unit"))
    np.testing.assert_allclose(model.compile_logp(sum=False)({})[0], truth.log_probs(W, b, c))


def test_data_set_later_is_not_rounded_into_the_support():
    with pm.Model() as model:
        pr.RBM("v", W, b, c, observed=pm.Data("rows", V * 1.0))
        logp = model.compile_logp()
        assert logp({}) == pytest.approx(truth.log_probs(W, b, c).sum())
        pm.set_data({"rows": V * 0.7})
    assert logp({}) == -np.inf


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pr.RBM("v", W.T, b, c), r"W \(3, 4\), visible bias \(4,\)"),
        (lambda: pr.RBM("v", pm.Normal("W", dims=("three", "four")), b, c), r"W \(3, 4\)"),
        (lambda: pr.RBM("v", W, b, c, shape=(7, 99)), r"\(7, 99\).*4 visible"),
        (lambda: pr.RBM("v", W, b, c, dims=("four", "three")), "4 visible"),
        (lambda: pr.RBM("v", W, [b, b], c, observed=V), r"rows shaped \(2,\).*\(16,\)"),
        (lambda: pr.RBM("v", W, b, c, observed=V[:, :3]), "4 visible"),
        (lambda: pr.RBM("v", W, b, c, observed=V * 0.7), "column 3.*0.7"),
        (lambda: pr.RBM("v", W, b, c, observed=pm.Data("rows", V * 2)), "column 3.*2"),
        (lambda: pr.RBM("v", W * np.nan, b, c), "W must be finite"),
        (lambda: pr.RBM("v", W, b), "there is no c"),
        (lambda: pr.RBM("v", W, machine=truth.machine(W, b, c)), "not both"),
    ],
)
def test_mistakes_are_refused_at_construction(build, message):
    with (
        pm.Model(coords={"three": range(3), "four": range(4)}),
        pytest.raises(ValueError, match=message),
    ):
        build()
