"""A tiny machine of each kind, with its probabilities worked out from the joint energy."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

import pymc_rbm as pr
from tests import truth

Bernoulli, Gaussian = pr.layers.Bernoulli, pr.layers.Gaussian


@dataclass
class Case:
    """`log_masses` are for `states`, which for measurements are a grid of cells of `volume`."""

    machine: object
    states: np.ndarray
    log_masses: np.ndarray
    volume: float = 1.0

    @cached_property
    def log_z(self):
        return special.logsumexp(self.log_masses) + np.log(self.volume)

    @property
    def log_probs(self):
        return self.log_masses - self.log_z

    @property
    def probs(self):
        return np.exp(self.log_probs) * self.volume

    @property
    def some(self):
        return np.random.default_rng(0).choice(len(self.states), 12, p=self.probs)

    def draws(self, count):
        return self.states[np.random.default_rng(1).choice(len(self.states), count, p=self.probs)]

    def assert_drawn(self, rows, probs=None):
        probs = self.probs if probs is None else probs
        if self.volume == 1:
            truth.assert_frequencies(truth.number(rows), probs)
            return
        # Cells of 8 x 8 grid points.
        coarse = [
            np.clip((x - EDGE) // (8 * STEP), 0, 39).astype(int) @ [40, 1]
            for x in (rows, self.states)
        ]
        truth.assert_frequencies(coarse[0], np.bincount(coarse[1], probs))


def couplings(n, seed=0, scale=0.8):
    rng = np.random.default_rng(seed)
    W = np.triu(rng.normal(0, scale, (n, n)), 1)
    return W + W.T, rng.normal(0, 0.5, n)


def ising_log_masses(W, b):
    v = truth.states(len(b))
    return v @ b + sum(W[i, j] * v[:, i] * v[:, j] for j in range(len(b)) for i in range(j))


def ising():
    W, b = couplings(5)
    return Case(pr.IsingMachine(W, b), truth.states(5), ising_log_masses(W, b))


def hopfield():
    patterns, spins = np.array([[1, 1, 0, 0, 1], [1, 0, 1, 0, 0]]), 2 * truth.states(5) - 1
    overlaps = spins @ (2 * patterns - 1).T
    energies = -((overlaps**2).sum(1) - 2 * 5) / (2 * 5)
    network = pr.Hopfield(patterns, temperature=0.8)
    return Case(network, truth.states(5), (energies[0] - energies) / 0.8)


def general():
    W, b = couplings(7, 1)
    masses = special.logsumexp(ising_log_masses(W, b).reshape(16, 8), axis=1)
    return Case(pr.GeneralMachine(W, b, n_hidden=3), truth.states(4), masses)


def stack(sizes, seed=2):
    rng = np.random.default_rng(seed)
    weights = [rng.normal(0, 1.2, pair) for pair in itertools.pairwise(sizes)]
    return weights, [rng.normal(0, 0.5, size) for size in sizes]


def deep_as_ising(weights, biases):
    edges = np.cumsum([0, *map(len, biases)])
    W = np.zeros((edges[-1], edges[-1]))
    for k, block in enumerate(weights):
        W[edges[k] : edges[k + 1], edges[k + 1] : edges[k + 2]] = block
    return W + W.T, np.concatenate(biases)


def deep():
    weights, biases = stack((4, 3, 2, 2))
    masses = ising_log_masses(*deep_as_ising(weights, biases)).reshape(16, -1)
    return Case(pr.DeepMachine(weights, biases), truth.states(4), special.logsumexp(masses, axis=1))


def belief():
    parts = [
        truth.random_parameters(*sizes, seed=k) for k, sizes in enumerate([(4, 3), (3, 2), (2, 3)])
    ]
    masses = special.logsumexp(truth.log_joint(*parts[-1]), axis=1)
    for part in parts[-2::-1]:
        masses = special.logsumexp(special.log_softmax(truth.log_joint(*part), 0) + masses, axis=1)
    return Case(pr.BeliefNetwork([truth.machine(*part) for part in parts]), truth.states(4), masses)


STEP, EDGE = 0.1, -16.0
GRID = np.array(list(itertools.product(EDGE + STEP * (np.arange(320) + 0.5), repeat=2)))
BIAS, SCALE, WHITENING = [0.5, -1.0], [1.2, 0.9], np.array([[1.1, 0.3], [-0.2, 0.9]])
X = (GRID - BIAS) / SCALE @ WHITENING


def spike_slab():
    rng = np.random.default_rng(3)
    W, means, c = rng.normal(size=(2, 3, 2)), rng.normal(0, 0.7, (3, 2)), rng.normal(-0.5, 0.5, 3)
    W *= 0.8 / np.linalg.norm(W.reshape(2, -1), 2)
    # Each slab is integrated out by Gauss-Hermite quadrature.
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    pulls = np.einsum("nv,vhk->nhk", X, W)
    on = sum(
        w / weights.sum() * np.exp(pulls * (means + s)) for s, w in zip(nodes, weights, strict=True)
    )
    masses = np.logaddexp(0, c + np.log(on).sum(2)).sum(1) - (X**2).sum(1) / 2
    machine = pr.SpikeSlabMachine(Gaussian(BIAS, SCALE), Bernoulli(c), W, means, WHITENING)
    return Case(machine, GRID, masses, STEP**2)


def mean_covariance():
    rng = np.random.default_rng(4)
    W, factors, pooling = rng.normal(size=(2, 2)), rng.normal(size=(2, 3)), rng.random((3, 2))
    factors, c, h = 2 * factors, np.array([0.0, -1.0, 1.5, 1.5]), truth.states(4)
    joint = h @ c + X @ W @ h[:, :2].T - (X @ factors) ** 2 @ pooling @ h[:, 2:].T / 2
    masses = special.logsumexp(joint, axis=1) - (X**2).sum(1) / 2
    machine = pr.MeanCovarianceMachine(
        Gaussian(BIAS, SCALE), Bernoulli(c), W, factors, pooling, WHITENING
    )
    return Case(machine, GRID, masses, STEP**2)


def convolutional(shape, size, n_filters, seed=5):
    """`shape` and `size` end in the channels. Pools have the length 2."""
    rng, v = np.random.default_rng(seed), truth.states(np.prod(shape))
    filters, b = rng.normal(size=(*size, n_filters)), rng.normal(0, 0.5, v.shape[1])
    c, masses = rng.normal(size=n_filters), v @ b
    images, counts = (
        v.reshape(-1, *shape),
        [(n - k + 1) // 2 for n, k in zip(shape[:-1], size, strict=False)],
    )
    for pool in np.ndindex(*counts):
        odds = 0
        for member in np.ndindex(*[2] * len(counts)):
            corner = 2 * np.array(pool) + member
            window = images[:, *(slice(i, i + k) for i, k in zip(corner, size, strict=False))]
            odds = odds + np.exp(np.tensordot(window, filters, len(size)) + c)
        masses = masses + np.log1p(odds).sum(1)
    return Case(pr.ConvolutionalMachine(Bernoulli(b), filters, c, shape[:-1]), v, masses)


CASES = {
    "ising": ising(),
    "hopfield": hopfield(),
    "general": general(),
    "deep": deep(),
    "belief": belief(),
    "spike-slab": spike_slab(),
    "mean-covariance": mean_covariance(),
    "signal": convolutional((6, 1), (2, 1), 2),
    "channels": convolutional((3, 2), (2, 2), 3),
    "image": convolutional((3, 3, 1), (2, 2, 1), 2),
}
