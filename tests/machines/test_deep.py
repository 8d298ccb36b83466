"""Deep machines that are too large to sum, built from parts that are not."""

import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, special

import pymc_rbm as pr
from tests import truth
from tests.machines.family import CASES, deep_as_ising, ising_log_masses, stack

QUIET = {"progressbar": False, "random_seed": 1}
COPIES = 12


def repeated(arrays):
    return [linalg.block_diag(*[x] * COPIES) if x.ndim == 2 else np.tile(x, COPIES) for x in arrays]


def large(name):
    case = CASES[name]
    if name == "deep":
        machine = pr.DeepMachine(repeated(case.machine.weights), repeated(case.machine.biases))
    else:
        parts = [repeated(x.parameters.values()) for x in case.machine.machines]
        machine = pr.BeliefNetwork([truth.machine(*part) for part in parts])
    rows = case.draws(60 * COPIES)
    return machine, rows.reshape(60, -1), case.log_probs[truth.number(rows)].reshape(60, -1).sum(1)


def test_a_large_boltzmann_machines_estimate_is_right_and_its_bound_is_lower():
    machine, rows, exact = large("deep")
    found, report = pr.log_prob(machine, rows, return_report=True, **QUIET)
    assert (report.kind, np.abs(found - exact).max() < 0.25) == ("estimate", True)
    bound, report = pr.log_prob(machine, rows, method="bound", return_report=True, **QUIET)
    assert (report.kind, (bound < exact).all()) == ("estimated bound", True)


def test_importance_sampling_tightens_a_large_belief_networks_bound():
    machine, rows, exact = large("belief")
    found, report = pr.log_prob(machine, rows, return_report=True, **QUIET)
    assert report.kind == "estimated bound"
    assert pr.log_prob(machine, rows, method="bound", **QUIET).mean() < found.mean() < exact.mean()
    with pytest.raises(pr.IntractableError, match="only a bound"):
        pm.logp(pr.RBM.dist(machine=machine), rows).eval(mode="FAST_COMPILE")


@pytest.mark.parametrize("name", ["deep", "belief"])
def test_sweeps_of_a_large_machine_reach_equilibrium(name):
    machine = large(name)[0]
    CASES[name].assert_drawn(
        pr.gibbs(machine, np.zeros((400, 4 * COPIES)), 60, **QUIET).reshape(-1, 4)
    )


def test_a_large_machine_is_a_prior_beside_nuts():
    case, seen = CASES["deep"], np.tile([1, 0, 1, 1], (20, COPIES))
    with pm.Model():
        v = pr.RBM("v", machine=large("deep")[0], shape=seen.shape)
        pm.Bernoulli("y", 0.2 + 0.6 * v, observed=seen)
        pm.Normal("other")
        idata = pm.sample(
            20,
            tune=20,
            chains=1,
            block_gibbs={"sweeps": 20},
            compute_convergence_checks=False,
            **QUIET,
        )
    probs = case.probs * 4.0 ** (case.states == seen[0, :4]).sum(1)
    case.assert_drawn(idata.posterior["v"].to_numpy().reshape(-1, 4), probs)
    with pm.Model(), pytest.raises(pr.IntractableError, match="summed exactly"):
        pr.BoltzmannMachine("v", pm.Normal("W", shape=(14, 14)), np.zeros(14), n_hidden=12)


def test_hidden_layers_are_drawn_from_their_posterior():
    joint = ising_log_masses(*deep_as_ising(*stack((4, 3, 2, 2)))).reshape(16, -1)
    hidden = pr.draw_hidden(CASES["deep"].machine, [[0, 1, 0, 1]], 6000, **QUIET)[:, 0]
    truth.assert_frequencies(truth.number(hidden), special.softmax(joint[5]))


def test_measurements_explain_their_causes_away():
    W, top = np.array([[2.0, 2.0, -1.0] * 4]), truth.random_parameters(12, 2)
    first = pr.Machine(pr.layers.Gaussian([0.0]), pr.layers.Bernoulli(np.zeros(12)), W)
    drawn = pr.gibbs(
        pr.BeliefNetwork([first, truth.machine(*top)]), np.zeros((4000, 1)), 80, **QUIET
    )
    centres, probs = truth.states(12) @ W[0], truth.probs(*top)
    edges = np.arange(-4.0, 18)
    truth.assert_frequencies(
        np.digitize(drawn[:, 0], edges),
        np.diff(probs @ special.ndtr(edges - centres[:, None]), prepend=0, append=1),
    )


@given(st.integers(2, 7), st.integers(1, 8), st.integers(0, 1000))
def test_k_plus_one_hidden_units_reproduce_any_distribution_on_k_patterns(n, k, seed):
    rng = np.random.default_rng(seed)
    numbers = rng.choice(2**n, min(k, 2**n), replace=False)
    patterns, probs = truth.states(n)[numbers], rng.dirichlet(np.ones(len(numbers)))
    W = 2 * 60.0 * (patterns.T - 0.5)
    c = np.log(probs) + 30.0 - (patterns.T * W).sum(0)
    # The unit that Le Roux and Bengio's proof adds is idle here.
    machine = truth.machine(np.pad(W, [(0, 0), (0, 1)]), np.zeros(n), np.append(c, 0))
    np.testing.assert_allclose(np.exp(pr.log_prob(machine, patterns)), probs, atol=1e-9)
