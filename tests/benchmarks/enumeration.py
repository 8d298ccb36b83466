"""The exact log Z, alone and with its gradient inside a model."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import logsumexp

import pymc_rbm as pr
from tests import truth
from tests.benchmarks.bench import best_time, report, timed


def with_numpy(W, b, c):
    parts = []
    for numbers in np.arange(2 ** len(c)).reshape(-1, 1024):
        h = (numbers[:, None] >> np.arange(len(c)) & 1).astype(float)
        parts.append(logsumexp(h @ c + np.logaddexp(0, h @ W.T + b).sum(1)))
    return logsumexp(parts)


def gradient_time(rows, n_hidden, plain):
    with pm.Model() as model:
        W = pm.Normal("W", shape=(rows.shape[1], n_hidden))
        b, c = pm.Normal("b", shape=rows.shape[1]), pm.Normal("c", shape=n_hidden)
        if plain:
            h = truth.states(n_hidden).astype(float)
            log_z = pt.logsumexp(h @ c + pt.softplus(h @ W.T + b).sum(1))
            pm.Potential("v", rows @ b + pt.softplus(rows @ W + c).sum(1) - log_z)
        else:
            pr.RBM("v", W, b, c, observed=rows)
    function = model.logp_dlogp_function(ravel_inputs=True)
    function.set_extra_values({})
    point = np.random.default_rng(0).normal(0, 0.5, (rows.shape[1] + 1) * (n_hidden + 1) - 1)
    return best_time(lambda: function(point), 50) * 1e3, function(point)[0]


def run(bench):
    learned = bench.machine("mnist", 20)
    W, b, c = learned.parameters.values()
    # New weights each time, since results are remembered.
    times = [timed(pr.log_z, truth.machine(W + k * 1e-9, b, c))[0] for k in range(1, 6)]
    seconds, expected = timed(with_numpy, W, b, c)
    assert abs(float(pr.log_z(learned)) - expected) < 1e-9
    report("log Z of 784 x 20", "s", min(times), {"NumPy in chunks": seconds})

    for n_rows in (100, 1000):
        rows = np.random.default_rng(0).integers(2, size=(n_rows, 100)).astype(float)
        (ours, value), (theirs, expected) = (
            gradient_time(rows, 12, plain) for plain in (False, True)
        )
        assert abs(value - expected) < 1e-6
        report(
            f"logp and gradient, 100 x 12, {n_rows} rows", "ms", ours, {"PyTensor graph": theirs}
        )
