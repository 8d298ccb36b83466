"""The default estimate of log Z at scale: its errors, its time, and the speed of its sweeps."""

from itertools import pairwise

import numpy as np
from scipy import linalg
from scipy.special import expit

import pymc_rbm as pr
from tests import truth
from tests.benchmarks.bench import best_time, report, timed


def with_numpy(machine, n_chains, steps):
    """AIS from the same base in float32, with the hidden layer summed out."""
    rng = np.random.default_rng(0)
    (W, b, c), (_, b0, c0) = (
        [x.astype(np.float32) for x in m.parameters.values()] for m in (machine, machine.hints.base)
    )
    v = (rng.random((n_chains, len(b)), np.float32) < expit(b0)).astype(np.float32)
    log_weights, betas = np.zeros(n_chains), np.linspace(0, 1, steps + 1, dtype=np.float32)
    for before, beta in pairwise(betas):
        field = v @ W + (c - c0)
        odds = np.exp(c0 + beta * field)
        log_weights += (beta - before) * (v @ (b - b0))
        log_weights += np.log((1 + odds) / (1 + np.exp(c0 + before * field))).sum(1)
        h = (rng.random(odds.shape, np.float32) * (1 + odds) < odds).astype(np.float32)
        odds = np.exp(b0 + beta * (h @ W.T + (b - b0)))
        v = (rng.random(odds.shape, np.float32) * (1 + odds) < odds).astype(np.float32)
    return log_weights


def run(bench):
    parts = [bench.machine(("digits", "nltcs")[seed % 2], 20, seed) for seed in range(25)]
    W, b, c = zip(*(part.parameters.values() for part in parts), strict=True)
    glued = truth.machine(linalg.block_diag(*W), np.concatenate(b), np.concatenate(c))
    exact = sum(float(pr.log_z(part)) for part in parts)
    times, estimates = zip(
        *(timed(pr.log_z, glued, random_seed=seed, progressbar=False) for seed in range(20)),
        strict=True,
    )
    errors = np.array([float(estimate) - exact for estimate in estimates])
    held = sum(estimate.lower <= exact <= estimate.upper for estimate in estimates)
    print(
        f"25 learned machines glued into {glued.W.shape}, 20 seeds: error sd {errors.std():.3f}, "
        f"worst {np.abs(errors).max():.3f}; the bracket held {held} times; "
        f"{np.median(times):.0f} s, at most {max(times):.0f} s",
        flush=True,
    )

    machine = bench.machine("mnist", 500)
    seconds, estimate = timed(pr.log_z, machine, random_seed=0, progressbar=False)
    forward, backward = estimate.runs.attrs["forward"], estimate.runs.attrs["backward"]
    score = pr.log_prob(machine, bench.split("mnist")[1], log_z=estimate).mean()
    print(
        f"MNIST, 784 x 500: forward {forward:.3f}, backward {backward:.3f}, in {seconds:.0f} s; "
        f"test log-likelihood {score:.2f}"
    )
    ours = best_time(
        lambda: pr.log_z(machine, method="ais", chains=100, steps=2000, progressbar=False), 2
    )
    theirs = best_time(lambda: with_numpy(machine, 100, 2000), 2)
    report("AIS, 100 chains of 2,000 sweeps", "s", ours, {"NumPy in float32": theirs})
