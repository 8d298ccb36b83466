import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

import pymc_rbm as pr
from pymc_rbm.tables import Columns
from tests import truth

PARAMETERS, V = truth.random_parameters(4, 3), truth.states(4)
MACHINE = truth.machine(*PARAMETERS)
NAMED = MACHINE.annotated(columns=Columns((("n", "y"),) * 4, tuple("abcd"), "frame"))
GAPPY = np.array([[1, np.nan, 0, np.nan], [np.nan] * 4, [0, 1, 1, 0], [np.nan, 1, 1, 1]])


def conditional(parameters, row):
    weights = truth.probs(*parameters) * truth.agrees_with(row, len(row))
    return weights / weights.sum()


@given(seed=st.integers(0, 1000), shape=st.sampled_from([(5, 2), (5, 7), (1, 1), (12, 11)]))
def test_moments_equal_brute_force(seed, shape):
    rng, parameters, v = (
        np.random.default_rng(seed),
        truth.random_parameters(*shape, seed),
        truth.states(shape[0]),
    )
    rows = np.where(
        rng.random((3, shape[0])) < [[0.3], [0.7], [1]], np.nan, v[rng.integers(len(v), size=3)]
    )
    found = pr.moments(truth.machine(*parameters), rows)
    for k, row in enumerate(rows):
        weights = conditional(parameters, row)
        np.testing.assert_allclose(found.mean[k], weights @ v, atol=1e-12)
        np.testing.assert_allclose(
            found.covariance[k], np.cov(v.T, aweights=weights, ddof=0), atol=1e-12
        )
    assert not found.error.any()


def test_moments_come_in_the_machines_labels():
    found, weights = pr.moments(NAMED, given={"c": "n", "a": 1}), conditional(PARAMETERS, GAPPY[0])
    assert found.mean["b"] == pytest.approx(weights @ V[:, 1])
    covariance = np.cov(V.T[[1, 3]], aweights=weights)
    assert found.correlation.loc["b", "d"] == pytest.approx(
        covariance[0, 1] / np.sqrt(np.diag(covariance).prod())
    )
    assert np.isnan(found.correlation.loc["a", "b"])
    with pytest.raises(ValueError, match="'z', which is not one of"):
        pr.moments(NAMED, given={"z": 1})
    with pytest.raises(ValueError, match="column 'a', 2 is not one of"):
        pr.moments(NAMED, given={"a": 2})


def test_a_large_machine_is_summed_by_draws_with_honest_errors():
    parameters, _, parts = truth.large()
    found = pr.moments(truth.machine(*parameters), {0: 1}, random_seed=1)
    rows = [np.array([1 if k == 0 else np.nan, np.nan, np.nan, np.nan]) for k in range(12)]
    expected = np.concatenate(
        [conditional(part, row) @ V for part, row in zip(parts, rows, strict=True)]
    )
    z = (found.mean - expected)[1:] / found.error[1:]
    assert np.abs(z).max() < 4
    assert 0.6 < z.std() < 1.4
    assert np.abs(found.correlation[4:8, 8:]).max() < 0.07


def test_imputation_gives_the_likelier_value_its_chance_or_draws():
    chances = np.array([conditional(PARAMETERS, row) @ V for row in GAPPY])
    np.testing.assert_allclose(pr.impute(MACHINE, GAPPY, probabilities=True), chances)
    np.testing.assert_array_equal(pr.impute(MACHINE, GAPPY), chances > 0.5)
    drawn = pr.impute(MACHINE, GAPPY, draws=5000, random_seed=1)
    for k in (0, 1, 3):
        truth.assert_frequencies(truth.number(drawn[:, k]), conditional(PARAMETERS, GAPPY[k]))
    assert (drawn[:, 2] == GAPPY[2]).all()


def test_imputed_tables_keep_their_labels_and_their_order():
    frame = pd.DataFrame(GAPPY, list("wxyz"), list("abcd")).map({0: "n", 1: "y"}.get)[list("dbca")]
    expected = pd.DataFrame(
        np.where(pr.impute(MACHINE, GAPPY), "y", "n"), list("wxyz"), list("abcd")
    )
    pd.testing.assert_frame_equal(pr.impute(NAMED, frame), expected[list("dbca")])
    assert [one.shape for one in pr.impute(NAMED, frame, draws=2)] == [(4, 4)] * 2
    array = xr.DataArray(GAPPY, dims=("site", "unit"))
    assert pr.impute(MACHINE, array, draws=2).dims == ("imputation", "site", "unit")
    assert pr.draw_hidden(NAMED, frame, draws=2).sel(row="x").dims == ("sample", "hidden")


def test_hidden_draws_sum_the_gaps_out():
    W, b, c = PARAMETERS
    biases = c + np.arange(4)[:, None] / 2
    drawn = pr.draw_hidden(truth.machine(W, b, biases), GAPPY, draws=5000, random_seed=1)
    for k, row in enumerate(GAPPY):
        expected = softmax(
            logsumexp(truth.log_joint(W, b, biases[k])[truth.agrees_with(row, 4)], axis=0)
        )
        truth.assert_frequencies(truth.number(drawn[:, k]), expected)


@pytest.mark.parametrize("two_modes", [False, True])
def test_means_alone_have_honest_errors_whether_or_not_plain_chains_mix(two_modes):
    if two_modes:
        machine, _, weight = truth.two_modes()
        found = pr.moments(machine, pairs=False, draws=500, random_seed=1)
        assert abs(found.mean.mean() - weight) < 4 * found.error.mean()
        return
    parameters, _, parts = truth.large(n_parts=40)
    found = pr.moments(truth.machine(*parameters), pairs=False, random_seed=1)
    exact = np.concatenate([truth.probs(*part) @ truth.states(4) for part in parts])
    assert ((found.mean - exact) / found.error).std() == pytest.approx(1, abs=0.25)
    assert np.square(found.error).sum() < 1.02 * (exact * (1 - exact)).sum() / 4000
