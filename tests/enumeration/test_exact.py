import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pymc_rbm as pr
from pymc_rbm.machines.general import FormulaEnumerator
from tests import truth


@given(
    shape=st.tuples(st.integers(1, 12), st.integers(1, 150)),
    scale=st.sampled_from([0.0, 0.1, 1.0, 30.0, 500.0, 1e6]),
    transposed=st.booleans(),
)
def test_log_z_equals_brute_force_at_any_scale(shape, scale, transposed):
    parameters = truth.random_parameters(*shape[:: -1 if transposed else 1], scale=scale)
    estimate = pr.log_z(truth.machine(*parameters))
    assert estimate.method == "exact"
    assert estimate.lower == float(estimate) == estimate.upper
    assert estimate.value == pytest.approx(truth.log_z(*parameters), rel=1e-12, abs=1e-11)


def test_24_units_are_enumerated_in_any_number_of_threads(monkeypatch):
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        monkeypatch.setattr("pymc_rbm.enumeration.exact._WORTH_REMEMBERING", np.inf)
        parameters, log_z, _ = truth.large(n_parts=8)
        results.append(pr.log_z(truth.machine(*parameters)))
    assert results[0] == results[1]
    assert results[0].value == pytest.approx(log_z, abs=1e-9)


def test_kernel_equals_formula():
    W, b, c = truth.random_parameters(30, 12)
    machine = truth.machine(W, b + np.arange(3)[:, None], c)
    by_formula = np.logaddexp.reduce(FormulaEnumerator(machine).log_masses(0, 4), axis=1)
    np.testing.assert_allclose(pr.log_z(machine).value, by_formula)


def test_batches_of_weights_and_repeated_biases():
    W, b, c = truth.random_parameters(40, 9)
    scales, shifts = [0.5, 1.0], [0.0, 1.0, 0.0]
    machine = truth.machine(np.multiply.outer(scales, W)[:, None], np.add.outer(shifts, b), c)
    expected = [[truth.log_z(s * W, b + t, c) for t in shifts] for s in scales]
    np.testing.assert_allclose(pr.log_z(machine).value, expected)


@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (10, 9), (9, 10)])
def test_draws_have_the_right_joint_frequencies(shape):
    parameters = truth.random_parameters(*shape, scale=0.7)
    rows = pr.draw(truth.machine(*parameters), 100_000, random_seed=1)
    truth.assert_frequencies(truth.number(rows), truth.probs(*parameters))
    truth.assert_frequencies(
        rows[::2, 0] * 2 + rows[1::2, 0], np.outer(*[np.bincount(rows[:, 0])] * 2)
    )


def test_each_row_of_a_batch_is_drawn_from_its_own_machine():
    W, b, c = truth.random_parameters(4, 3)
    rows = pr.draw(truth.machine([W, -W], [b, 2 * b], c), 20_000, random_seed=1)
    truth.assert_frequencies(truth.number(rows[:, 0]), truth.probs(W, b, c))
    truth.assert_frequencies(truth.number(rows[:, 1]), truth.probs(-W, 2 * b, c))


@pytest.mark.parametrize(
    "call",
    [
        lambda m: pr.log_z(m, method="exact"),
        lambda m: pr.draw(m, 1, method="exact"),
        lambda m: pr.draw(m, 10**12),
        lambda m: pr.gibbs(m, np.zeros((1, 60)), 10**18),
        lambda m: pr.log_z(m, method="ais", steps=10**15),
        lambda m: pr.log_z(m, max_sweeps=1e30),
        lambda m: pr.fit(np.eye(3), 10**9),
        lambda m: pr.fit(np.eye(3), 2, updates=10**15),
    ],
)
def test_what_cannot_finish_is_refused(call):
    with pytest.raises(ValueError, match="the limit is"):
        call(truth.machine(*truth.random_parameters(60, 60)))
