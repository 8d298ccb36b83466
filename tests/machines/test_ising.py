import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, special

import pymc_rbm as pr
from tests import truth
from tests.machines.family import couplings, ising_log_masses

QUIET = {"progressbar": False, "random_seed": 1}


@given(st.integers(1, 13), st.integers(0, 1000))
def test_exact_sums_at_any_size(n, seed):
    W, b = couplings(n, seed)
    machine, masses, v = pr.IsingMachine(W, b), ising_log_masses(W, b), truth.states(n)
    assert float(pr.log_z(machine)) == pytest.approx(special.logsumexp(masses))
    pairs = (v.T * special.softmax(masses)) @ v
    slopes = machine.log_z_gradient()
    np.testing.assert_allclose(2 * slopes["W"] + np.diag(slopes["visible_bias"]), pairs, atol=1e-10)


def test_annealing_finds_log_z_of_a_machine_past_enumeration():
    parts = [couplings(6, seed, 1.5) for seed in range(12)]
    W, b = zip(*parts, strict=True)
    estimate = pr.log_z(pr.IsingMachine(linalg.block_diag(*W), np.concatenate(b)), **QUIET)
    exact = sum(special.logsumexp(ising_log_masses(*part)) for part in parts)
    assert (estimate.method, estimate.lower < exact < estimate.upper) == ("annealing", True)


@pytest.mark.parametrize(
    ("W", "message"),
    [
        ([[0, 1], [0, 0]], "symmetric"),
        (np.eye(2), "diagonal"),
        ([1, 2], "each pair"),
        ([1, 2, 3], "shaped"),
    ],
)
def test_weights_that_are_no_ising_models_are_refused(W, message):
    with pytest.raises(ValueError, match=message):
        pr.IsingMachine(W, [0.0, 0.0])


@pytensor.config.change_flags(cxx="")
def test_gaps_are_summed_out_in_a_model():
    W, b = couplings(4)
    rows = np.array([[1, np.nan, 0, np.nan], [0, 1, 1, 0]])
    with pm.Model() as model:
        pr.BoltzmannMachine("v", W[np.triu_indices(4, 1)], b, observed=rows, missing="marginalize")
    probs = special.softmax(ising_log_masses(W, b))
    wanted = sum(np.log(probs @ truth.agrees_with(row, 4)) for row in rows)
    assert model.compile_logp(mode="FAST_COMPILE")({}) == pytest.approx(wanted)


def test_the_posterior_over_couplings_matches_quadrature():
    rows = np.repeat(truth.states(2), [14, 4, 6, 16], 0)
    with pm.Model():
        pr.BoltzmannMachine("v", pm.Normal("W", shape=1), [-0.5, -0.5], observed=rows)
        idata = pm.sample(2000, tune=300, chains=1, nuts_sampler="pymc", **QUIET)
        report, machine = pr.diagnose(idata), pr.posterior_machine(idata, "v")
    assert pr.plot_weights(machine, backend="none").viz["plot"].size == 2
    grid = np.linspace(-4, 5, 901)
    weights = special.softmax(
        16 * grid - 40 * np.log(1 + 2 * np.exp(-0.5) + np.exp(grid - 1)) - grid**2 / 2
    )
    mean, row = weights @ grid, report.table.loc["W[0]"]
    assert abs(row["mean"] - mean) < 4 * row["mcse"]
    assert row["sd"] == pytest.approx(np.sqrt(weights @ (grid - mean) ** 2), rel=0.12)
    assert report.ok


@given(st.integers(1, 12), st.integers(2, 40), st.integers(0, 1000))
def test_recall_never_raises_the_energy_and_ends_in_a_minimum(n_patterns, n, seed):
    rng = np.random.default_rng(seed)
    patterns, cues = rng.integers(2, size=(n_patterns, n)), rng.integers(2, size=(10, n))
    J = (2 * patterns - 1).T @ (2 * patterns - 1) / n * (1 - np.eye(n))
    network = pr.Hopfield(patterns)
    steps = [network.recall(cues, sweeps, random_seed=seed) for sweeps in (0, 1, 2, None)]
    spins = 2.0 * np.array(steps) - 1
    energies = -np.einsum("kni,ij,knj->kn", spins, J, spins) / 2
    np.testing.assert_allclose([network.energy(x) for x in steps], energies, atol=1e-9)
    assert (np.diff(energies, axis=0) < 1e-9).all()
    assert (spins[-1] * (spins[-1] @ J) > -1e-9).all()


@pytest.mark.parametrize(("load", "recalled"), [(0.12, True), (0.2, False)])
def test_capacity_lies_near_the_published_0_138(load, recalled):
    patterns = np.random.default_rng(0).choice([-1, 1], (int(1000 * load), 1000))
    overlaps = (pr.Hopfield(patterns).recall(patterns[:40], random_seed=1) * patterns[:40]).mean(1)
    assert (np.median(overlaps) > 0.97) if recalled else (np.median(overlaps) < 0.7)


def test_recall_completes_labelled_cues():
    answers = np.random.default_rng(0).choice(["no", "yes"], (4, 60))
    patterns = pd.DataFrame(answers).add_prefix("q").astype(pd.CategoricalDtype(["no", "yes"]))
    cues = patterns.mask(np.tile(np.arange(60) % 2 == 0, (4, 1)))
    pd.testing.assert_frame_equal(pr.Hopfield(patterns).recall(cues, random_seed=1), patterns)
