import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

import pymc_rbm as pr
from pymc_rbm.machines.general import FormulaEngine
from tests import truth

SMALL = truth.random_parameters(5, 3)
MACHINE, V = truth.machine(*SMALL), truth.states(5)


@given(
    seed=st.integers(0, 1000),
    scale=st.sampled_from([0.0, 1.0, 500.0]),
    dtype=st.sampled_from(["f4", "f8"]),
)
def test_log_probabilities_equal_brute_force(seed, scale, dtype):
    parameters = [x.astype(dtype) for x in truth.random_parameters(5, 4, seed, scale)]
    expected = truth.log_probs(*(x.astype(float) for x in parameters))
    np.testing.assert_allclose(pr.log_prob(truth.machine(*parameters), V), expected, atol=1e-9)


@given(seed=st.integers(0, 1000), n_hidden=st.integers(1, 7))
def test_gaps_are_summed_out(seed, n_hidden):
    rng = np.random.default_rng(seed)
    W, b, c = truth.random_parameters(5, n_hidden, seed)
    biases, rows = b + rng.normal(size=(32, 5)), np.where(rng.random(V.shape) < 0.5, np.nan, V)
    expected = [
        logsumexp(truth.log_probs(W, own, c)[truth.agrees_with(row, 5)])
        for own, row in zip(biases, rows, strict=True)
    ]
    np.testing.assert_allclose(pr.log_prob(truth.machine(W, biases, c), rows), expected, atol=1e-9)


def test_a_large_machine_with_few_gaps_many_gaps_or_none():
    parameters, _, parts = truth.large()
    rows = np.random.default_rng(0).integers(2, size=(4, 48)).astype(float)
    rows[1, :3], rows[2, 5:], rows[3] = np.nan, np.nan, np.nan
    expected = [
        sum(
            logsumexp(truth.log_probs(*part)[truth.agrees_with(cells, 4)])
            for part, cells in zip(parts, row.reshape(-1, 4), strict=True)
        )
        for row in rows
    ]
    found = pr.log_prob(truth.machine(*parameters), rows, tol=0.03, random_seed=1)
    np.testing.assert_allclose(found, expected, atol=0.06)
    assert found[1] - found[0] == pytest.approx(expected[1] - expected[0])


@pytest.mark.parametrize("scale", [1.0, 200.0, 2000.0])
def test_pseudo_likelihood_is_exact(scale):
    parameters = truth.random_parameters(5, 6, scale=scale)
    machine, log_probs = truth.machine(*parameters), truth.log_probs(*parameters)
    flipped = log_probs[np.arange(32)[:, None] ^ 2 ** np.arange(5)]
    expected = -np.logaddexp(0, flipped - log_probs[:, None]).sum(1)
    np.testing.assert_allclose(pr.log_prob(machine, V, method="pseudo"), expected, atol=1e-8)
    np.testing.assert_allclose(FormulaEngine(machine).pseudo_log_prob(V * 1.0), expected, atol=1e-8)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "raise", "chains": 400, "steps": 100},
        {"method": "csl", "chains": 100_000},
        {"method": "ais"},
    ],
)
def test_other_estimators_approach_the_truth(options):
    found = pr.log_prob(MACHINE, V, random_seed=1, **options)
    np.testing.assert_allclose(found, truth.log_probs(*SMALL), atol=0.04)


def test_raise_scores_a_normalised_model_however_short_the_annealing():
    found = pr.log_prob(MACHINE, V, method="raise", chains=20_000, steps=1, random_seed=1)
    assert np.exp(found).sum() == pytest.approx(1, abs=0.01)


def test_csl_is_conservative(digits, digits_fit):
    found = pr.log_prob(digits_fit.machine, digits[1], method="csl", chains=50, random_seed=1)
    assert found.mean() < pr.log_prob(digits_fit.machine, digits[1]).mean()


@pytest.mark.parametrize("method", ["auto", "is", "ais"])
def test_expectations(method):
    options = {"steps": 10, "chains": 5000} if method == "ais" else {}
    found = pr.expect(
        MACHINE, lambda v: v[:, :, None] * v[:, None], method=method, random_seed=1, **options
    )
    assert (np.abs(found.value - V.T * truth.probs(*SMALL) @ V) < 4 * found.error).all()
    assert found.error.max() < 0.01


def test_degenerate_importance_weights_raise():
    machine = truth.machine(*truth.random_parameters(200, 100))
    with pytest.raises(pr.ConvergenceError, match="worth only"):
        pr.expect(machine, lambda v: v.sum(1), method="is", chains=100, random_seed=1)
