"""A unit type that the package has never seen works through every algorithm."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy.special import logsumexp

import pymc_rbm as pr
from tests import truth


class UnitNormal(pr.layers.Layer):
    dtype, storage = "float64", np.float64

    def log_base(self, x):
        return -((x - self.bias) ** 2).sum(-1) / 2

    def log_normaliser(self, field, size=None):
        return (field * self.bias + field**2 / 2 + np.log(2 * np.pi) / 2).sum(-1)

    def draw(self, field, noise, size=None):
        return self.bias + field + np.sqrt(2) * pt.erfinv(2 * noise - 1)

    def contains(self, x):
        return pt.abs(x) < np.inf

    def support_point(self):
        return self.bias

    def matching(self, states):
        return self.with_parameters(bias=np.nanmean(states, -2))

    def extremes(self, directions):
        return 3 * np.sign(directions)


W, b, c = truth.random_parameters(4, 2, scale=0.7)
MACHINE, V = pr.Machine(pr.layers.Bernoulli(b), UnitNormal(c), W), truth.states(4)


def by_quadrature():
    axis = np.linspace(-12, 12, 241)
    h = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    log_mass = logsumexp(V @ W @ h.T - ((h - c) ** 2).sum(1) / 2, axis=1) + V @ b + np.log(0.01)
    return logsumexp(log_mass), log_mass - logsumexp(log_mass)


LOG_Z, LOG_PROBS = by_quadrature()


def test_log_probabilities():
    np.testing.assert_allclose(pr.log_prob(MACHINE, V), LOG_PROBS)
    np.testing.assert_allclose(pm.logp(pr.RBM.dist(machine=MACHINE), V).eval(), LOG_PROBS)
    row = np.array([1, np.nan, 0, np.nan])
    assert pr.log_prob(MACHINE, row) == pytest.approx(
        logsumexp(LOG_PROBS[truth.agrees_with(row, 4)])
    )


def test_draws():
    for rows in (
        pr.draw(MACHINE, 5000, random_seed=1),
        pr.gibbs(MACHINE, np.zeros((5000, 4)), 40, random_seed=1),
    ):
        truth.assert_frequencies(truth.number(rows), np.exp(LOG_PROBS))


def test_annealing():
    estimate = pr.log_z(MACHINE, method="annealing", random_seed=1)
    assert abs(float(estimate) - LOG_Z) < 4 * estimate.error
