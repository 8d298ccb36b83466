import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import pymc_rbm as pr
from tests import truth


@pytest.mark.parametrize("n_chains", [3, 200])
@given(shape=st.tuples(st.integers(1, 200), st.integers(1, 200)), bias=st.sampled_from([-4, 0, 4]))
def test_gains_equal_the_energy_by_every_route(n_chains, shape, bias):
    # The gain is read off the kept inputs, so it shows any mistake in keeping them.
    W, b, c = truth.random_parameters(*shape, scale=0.2)
    machine, base = truth.machine(W, b + bias, c + bias), truth.machine(0 * W, -b, c / 2)
    chains = machine.chains(np.zeros((n_chains, shape[0])), np.random.default_rng(1), base)
    gain = chains.temper(np.ones((1, 14)))[:, -1]
    v, h = chains.visible, chains.hidden
    expected = ((v @ W) * h).sum(1) + v @ (2 * b + bias) + h @ (c / 2 + bias)
    np.testing.assert_allclose(gain, expected, atol=2e-3)


def test_inputs_do_not_drift():
    W, b, c = truth.random_parameters(100, 70, scale=0.5)
    machine = truth.machine(W, b, c)
    chains = machine.chains(np.zeros((2, 100)), np.random.default_rng(1), machine)
    gain = chains.temper(np.ones((1, 200_000)))[:, -1]
    np.testing.assert_allclose(gain, ((chains.visible @ W) * chains.hidden).sum(1), atol=5e-4)


def test_units_are_drawn_with_their_probability_far_into_the_tails():
    b = np.linspace(-11, 11, 128)
    machine = truth.machine(np.zeros((128, 1)), b, [0.0])
    counts = pr.gibbs(machine, np.zeros((1_000_000, 128), np.int8), random_seed=1).sum(0, dtype=int)
    z = (counts - 1e6 * expit(b)) / np.sqrt(1e6 * expit(b) * expit(-b))
    assert np.abs(z).max() < 4.5
    assert 0.6 < np.mean(z**2) < 1.5


def test_fair_units_are_independent_across_lanes_chains_and_sweeps():
    machine = truth.machine(np.zeros((130, 1)), np.zeros(130), [0.0])
    chains, draws = machine.chains(np.zeros((50, 130)), np.random.default_rng(2)), []
    for _ in range(2000):
        chains.sweep(1)
        draws.append(chains.visible)
    draws = np.array(draws)
    spins = 2.0 * draws.reshape(-1, 130) - 1
    z = (spins.T @ spins / np.sqrt(len(spins)))[np.triu_indices(130, 1)]
    assert np.abs(z).max() < 5
    assert abs(z.std() - 1) < 0.04
    for axis, length in [(0, 10), (1, 10), (2, 10)]:
        runs = np.moveaxis(draws, axis, -1).reshape(-1, length)
        truth.assert_frequencies(truth.number(runs), np.ones(2**length))


def test_a_seed_fixes_the_result_whatever_the_threads(monkeypatch):
    machine = truth.machine(*truth.random_parameters(150, 90, scale=0.3))
    results = []
    for threads in (1, 2, 5):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        results.append(pr.gibbs(machine, np.zeros((300, 150)), 100, random_seed=3))
    assert (np.array(results) == results[0]).all()
