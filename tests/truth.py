"""Independent answers in plain NumPy, and the machines that the tests share."""

import itertools

import numpy as np
from scipy import linalg, special, stats

import pymc_rbm as pr


def machine(W, b, c):
    return pr.Machine(pr.layers.Bernoulli(b), pr.layers.Bernoulli(c), W)


def random_parameters(n_visible, n_hidden, seed=0, scale=1.0):
    rng = np.random.default_rng(seed)
    return tuple(
        rng.normal(0, scale, shape) for shape in [(n_visible, n_hidden), n_visible, n_hidden]
    )


def states(n):
    return np.array(list(itertools.product([0, 1], repeat=n)), dtype=np.int64)


def number(rows):
    """Each row's place in `states`."""
    rows = np.asarray(rows, dtype=np.int64)
    return rows @ 2 ** np.arange(rows.shape[-1])[::-1]


def log_joint(W, b, c):
    v, h = states(len(b)), states(len(c))
    return (v @ b)[:, None] + h @ c + v @ W @ h.T


def log_z(W, b, c):
    if len(b) < len(c):
        W, b, c = W.T, c, b
    h = states(len(c))
    return special.logsumexp(h @ c + np.logaddexp(0, h @ W.T + b).sum(1))


def log_probs(W, b, c):
    joint = log_joint(W, b, c)
    return special.logsumexp(joint, axis=1) - special.logsumexp(joint)


def probs(W, b, c):
    return np.exp(log_probs(W, b, c))


def agrees_with(row, n):
    """Which of `states(n)` match a row with NaN for gaps."""
    return ((states(n) == row) | np.isnan(row)).all(1)


def transition(W, b, c):
    def conditional(fields, n):
        return np.exp(fields @ states(n).T - np.logaddexp(0, fields).sum(1)[:, None])

    v, h = states(len(b)), states(len(c))
    return conditional(v @ W + c, len(c)) @ conditional(h @ W.T + b, len(b))


def assert_frequencies(numbers, probabilities, alpha=1e-4):
    """A chi-square test of independent draws, with rare outcomes pooled."""
    probabilities = np.ravel(probabilities) / np.sum(probabilities)
    counts = np.bincount(np.ravel(numbers), minlength=len(probabilities))
    assert counts[probabilities == 0].sum() == 0
    expected = probabilities * counts.sum()
    order = np.argsort(expected)
    n_rare = max(np.searchsorted(expected[order].cumsum(), 5) + 1, (expected < 5).sum())
    pooled = [np.append(x[order[n_rare:]], x[order[:n_rare]].sum()) for x in (counts, expected)]
    assert stats.chisquare(*pooled).pvalue > alpha


def assert_share(flags, probability):
    """Independent flags are set with the given probability, to four standard errors."""
    flags = np.ravel(flags)
    assert abs(flags.mean() - probability) < 4 * np.sqrt(
        probability * (1 - probability) / len(flags)
    )


def ferromagnet(n, weight, bias):
    """An n x n machine of equal weights, its log Z, and the chance that most units are on."""
    k = np.arange(n + 1)
    log_mass = stats.binom.logpmf(k, n, 0.5) + n * np.log(2) + bias * k
    log_mass += n * np.logaddexp(0, bias + weight * k)
    total = special.logsumexp(log_mass)
    built = machine(np.full((n, n), weight), np.full(n, bias), np.full(n, bias))
    return built, total, np.exp(log_mass - total)[k > n / 2].sum()


def two_modes(n=40):
    """Too large to enumerate, with 0.8 of the mass near all on and the rest near all off."""
    return ferromagnet(n, 12 / n, -6 + np.log(4) / (2 * n))


def glued(parts):
    """Independent (W, b, c) side by side as one machine's, and the sum of their log Z."""
    W, b, c = zip(*parts, strict=True)
    whole = linalg.block_diag(*W), np.concatenate(b), np.concatenate(c)
    return whole, sum(log_z(*part) for part in parts)


def large(seed=0, n_parts=12):
    """A 48 x 36 machine's parameters, its log Z, and its 4 x 3 parts."""
    parts = [random_parameters(4, 3, seed + k) for k in range(n_parts)]
    return *glued(parts), parts
