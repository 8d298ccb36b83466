import numpy as np
import pytest

import pymc_rbm as pr
from tests import truth


@pytest.mark.parametrize("method", ["gibbs", "tempering", "annealing"])
def test_each_method_has_the_right_joint_frequencies(method):
    parameters = truth.random_parameters(5, 4, seed=3, scale=2.0)
    rows, report = pr.draw(
        truth.machine(*parameters), 5000, method=method, return_report=True, random_seed=1
    )
    assert report.method == method
    truth.assert_frequencies(truth.number(rows), truth.probs(*parameters))


def test_tempering_along_the_learning_trajectory(digits_fit):
    rows, report = pr.draw(
        digits_fit.machine, 400, method="trajectory", return_report=True, random_seed=1
    )
    exact = digits_fit.machine.free_energy(pr.draw(digits_fit.machine, 20_000, random_seed=1))
    assert abs(digits_fit.machine.free_energy(rows).mean() - exact.mean()) < 4 * exact.std() / 20
    assert report.round_trips > 0


def test_a_large_machine_is_drawn_rightly_part_by_part():
    parameters, _, parts = truth.large()
    rows, report = pr.draw(truth.machine(*parameters), 20_000, return_report=True, random_seed=1)
    assert report.method == "gibbs"
    for k, part in enumerate(parts):
        truth.assert_frequencies(truth.number(rows[:, 4 * k : 4 * k + 4]), truth.probs(*part))


def test_far_apart_modes_get_their_weights_where_plain_gibbs_fails():
    machine, _, weight = truth.two_modes()
    rows, report = pr.draw(machine, 2000, return_report=True, random_seed=1)
    assert weight == pytest.approx(0.8, abs=0.005)
    truth.assert_share(rows.mean(1) > 0.5, weight)
    assert report.method == "tempering"
    assert report.swap_rates.min() > 0.4
    assert report.round_trips > 50
    noise = np.random.default_rng(1).integers(2, size=(2000, 40))
    assert (pr.gibbs(machine, noise, 1000, random_seed=1).mean(1) > 0.5).mean() < 0.6


@pytest.mark.parametrize("method", ["auto", "annealing"])
def test_a_first_order_transition_is_survived(method):
    machine, _, weight = truth.ferromagnet(100, 0.085, -4.256)
    truth.assert_share(pr.draw(machine, 1500, method=method, random_seed=1).mean(1) > 0.5, weight)


def test_rows_of_biases_each_get_what_they_need():
    biases = [-6 + np.log(4) / 80, -12.0, -6 - np.log(4) / 80]
    machine = truth.machine(np.full((40, 40), 0.3), *[np.outer(biases, np.ones(40))] * 2)
    on = pr.draw(machine, 500, random_seed=1).mean(-1) > 0.5
    assert not on[:, 1].any()
    for row in (0, 2):
        truth.assert_share(on[:, row], truth.ferromagnet(40, 0.3, biases[row])[2])


def test_a_seed_fixes_the_draws_whether_or_not_the_check_is_remembered():
    machine = truth.machine(*truth.large(seed=50)[0])
    first, other, again = (pr.draw(machine, 10, random_seed=seed) for seed in (1, 2, 1))
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()


@pytest.mark.parametrize("options", [{"method": "gibbs", "max_sweeps": 1e6}, {"max_sweeps": 1000}])
def test_chains_that_never_mix_raise(options):
    with pytest.raises(pr.ConvergenceError, match="max_sweeps"):
        pr.draw(truth.two_modes()[0], 10, **options)
