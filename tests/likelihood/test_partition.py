import numpy as np
import pytest

import pymc_rbm as pr
from tests import truth

PARAMETERS, LOG_Z, _ = truth.large()
LARGE = truth.machine(*PARAMETERS)


def test_the_default_meets_its_tolerance_and_its_bracket_holds():
    estimates = [pr.log_z(LARGE, random_seed=seed) for seed in range(30)]
    assert {(e.method, e.converged) for e in estimates} == {("annealing", True)}
    assert sum(e.lower <= LOG_Z <= e.upper for e in estimates) >= 28
    z = np.array([(e.value - LOG_Z) / e.error for e in estimates])
    assert abs(z.mean()) < 4 / np.sqrt(30)
    assert 0.55 < z.std() < 1.5
    assert max(e.error for e in estimates) < 0.04
    assert abs(pr.log_z(LARGE, tol=0.01, random_seed=0).value - LOG_Z) < 0.015


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("bias", [-4.2, -4.256])
def test_a_narrow_mode_is_counted(bias, seed):
    machine, log_z, _ = truth.ferromagnet(100, 0.085, bias)
    assert abs(float(pr.log_z(machine, random_seed=seed)) - log_z) < 0.13


def test_a_mode_that_the_recorded_base_misses_is_found_backward():
    machine, log_z, _ = truth.ferromagnet(100, 0.085, -4.2)
    base = truth.machine(np.zeros((100, 100)), machine.visible.bias, machine.hidden.bias)
    misled = machine.annotated(hints=pr.machines.Hints(base, np.zeros((4, 100), np.int8), ()))
    assert log_z == pytest.approx(12.88, abs=0.005)
    assert pr.log_z(misled, method="ais", steps=300, random_seed=1).value == pytest.approx(
        3.2, abs=0.05
    )
    assert float(pr.log_z(misled, random_seed=1)) == pytest.approx(log_z, abs=0.1)


def test_a_learned_machine_anneals_to_its_exact_value(digits_fit):
    estimate = pr.log_z(digits_fit.machine, method="annealing", random_seed=1)
    assert abs(float(estimate) - float(pr.log_z(digits_fit.machine))) < 4 * estimate.error
    assert set(estimate.runs["direction"].values) == {"forward", "backward", "probe"}


def test_without_budget_the_estimate_is_wide_and_gives_no_number():
    estimate = pr.log_z(LARGE, max_sweeps=300, random_seed=1)
    assert not estimate.converged
    assert estimate.lower < LOG_Z < estimate.upper
    assert estimate.upper - estimate.lower > 0.5
    with pytest.raises(pr.ConvergenceError, match="max_sweeps"):
        float(estimate)
    with pytest.raises(pr.ConvergenceError):
        pr.log_prob(LARGE, np.zeros((1, 48)), log_z=estimate)


@pytest.mark.parametrize("method", ["is", "ais", "reverse-ais"])
def test_named_methods_are_right_and_bound_one_side(method):
    parameters = truth.random_parameters(12, 8, scale=0.6)
    options = {} if method == "is" else {"steps": 50, "chains": 4000}
    estimate = pr.log_z(truth.machine(*parameters), method=method, random_seed=1, **options)
    assert abs(float(estimate) - truth.log_z(*parameters)) < 4 * estimate.error
    assert np.isinf(estimate.lower if method == "reverse-ais" else estimate.upper)


def test_one_step_of_annealing_is_unbiased_for_z():
    parameters = truth.random_parameters(4, 3)
    estimate = pr.log_z(
        truth.machine(*parameters), method="ais", steps=1, chains=200_000, random_seed=1
    )
    assert abs(estimate.value - truth.log_z(*parameters)) < 4 * estimate.error < 0.02


def test_uncoupled_units_have_no_error():
    _, b, c = PARAMETERS
    estimate = pr.log_z(truth.machine(np.zeros((48, 36)), b, c), random_seed=1)
    assert estimate.lower <= np.logaddexp(0, [*b, *c]).sum() <= estimate.upper
    assert estimate.error < 0.01


def test_a_batch_is_estimated_member_by_member():
    other, other_log_z, _ = truth.large(seed=20)
    estimate = pr.log_z(
        truth.machine(*map(np.array, zip(PARAMETERS, other, strict=True))), random_seed=1
    )
    assert (np.abs(estimate.value - [LOG_Z, other_log_z]) < 4 * estimate.error).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "AIS"}, "must be one of"),
        ({"tol": 0}, "tol"),
        ({"steps": 10}, "steps= applies to"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        pr.log_z(LARGE, **options)
