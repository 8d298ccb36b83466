import pickle

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy.special import expit, logsumexp

import pymc_rbm as pr
from tests import truth

W, b, c = truth.random_parameters(4, 3)
MACHINE, V, H = truth.machine(W, b, c), truth.states(4), truth.states(3)


def test_closed_forms_equal_brute_force():
    joint = truth.log_joint(W, b, c)
    np.testing.assert_allclose(MACHINE.energy(V[:, None], H), -joint)
    np.testing.assert_allclose(MACHINE.free_energy(V), -logsumexp(joint, axis=1))
    np.testing.assert_allclose(MACHINE.hidden_mean(V), expit(V @ W + c))
    np.testing.assert_allclose(MACHINE.visible_mean(H), expit(H @ W.T + b))
    assert MACHINE.free_energy(V[3]) == pytest.approx(-logsumexp(joint[3]))


def test_symbolic_parameters_or_states_give_expressions():
    weights, v = pt.matrix(), pt.matrix()
    by_weights = truth.machine(weights, b, c).hidden_mean(V).eval({weights: W})
    np.testing.assert_allclose(by_weights, expit(V @ W + c))
    np.testing.assert_allclose(MACHINE.free_energy(v).eval({v: V * 1.0}), MACHINE.free_energy(V))


def test_batches_broadcast_against_rows():
    scales, shifts = np.array([1.0, 2.0])[:, None, None, None], np.linspace(0, 1, 16)[:, None]
    found = truth.machine(scales * W, b + shifts, c).free_energy(V)
    expected = -(V * (b + shifts)).sum(1) - np.logaddexp(0, V @ (scales[:, 0] * W) + c).sum(-1)
    np.testing.assert_allclose(found, expected)
    with pytest.raises(ValueError, match=r"rows shaped \(16,\).*\(3,\)"):
        truth.machine(W, b + shifts, c).free_energy(V[:3])


def test_labelled_input_gives_labelled_output():
    frame = pd.DataFrame(V[:2], index=["x", "y"])
    assert list(MACHINE.free_energy(frame).index) == ["x", "y"]
    assert list(MACHINE.visible_mean(MACHINE.hidden_mean(frame)).index) == ["x", "y"]
    array = xr.DataArray(V[:2], {"site": ["x", "y"]}, ("site", "unit"))
    assert MACHINE.hidden_mean(array).sel(site="y").dims == ("hidden",)


def test_a_machine_is_an_immutable_value():
    weights = W.copy()
    machine = truth.machine(weights, b, c)
    weights[:] = 0
    np.testing.assert_array_equal(machine.W, W)
    with pytest.raises(AttributeError):
        machine.W = weights
    with pytest.raises(ValueError, match="read-only"):
        machine.W[0, 0] = 1
    assert pickle.loads(pickle.dumps(machine)).fingerprint() == machine.fingerprint()
    assert len({machine.structure, truth.machine(W.T, c, b).structure}) == 1


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ((W.T, b, c), r"W \(3, 4\), visible bias \(4,\).*transposed"),
        ((W, b[:2], c), r"W \(4, 3\), visible bias \(2,\)"),
        ((W, np.zeros((5, 4)), np.zeros((6, 3))), "leading dimensions"),
        ((W * np.nan, b, c), "W must be finite"),
        ((W, b, c * np.inf), "bias must be finite"),
        ((b, b, c), "W must be a matrix"),
    ],
)
def test_bad_parameters_are_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        truth.machine(*parameters)


def test_a_fit_or_an_array_in_the_wrong_place_is_named(digits_fit):
    with pytest.raises(TypeError, match=r"Pass its \.machine"):
        pr.log_z(digits_fit)
    with pytest.raises(TypeError, match="visible must be a layer"):
        pr.Machine(b, c, W)
