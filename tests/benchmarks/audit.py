"""Every kind of machine through every door, at three sizes, on generated data.

Each line gives the first call, a second with new values, its peak memory, and what it compiled.
"""

import logging
import tracemalloc

import numpy as np
import pymc as pm
from numba.core import event

import pymc_rbm as pr
from pymc_rbm.sklearn import RBMClassifier, RBMTransformer
from tests.benchmarks.bench import in_new_process, timed

QUIET = {"random_seed": 0, "progressbar": False}
#: Rows, columns and hidden units. The last has ten times the rows and the weights of the second.
SIZES = {"tiny": (50, 6, 3), "usual": (2000, 60, 40), "large": (20_000, 190, 126)}
UNITS = ("bernoulli", "gaussian", "categorical", "ordinal", "counts", "mixed", "rectified")
KINDS = (
    "boltzmann",
    "hopfield",
    "dbn",
    "dbm",
    "spike-slab",
    "mean-covariance",
    "temporal",
    "convolutional",
)


def problem(name, n_rows, width, n_hidden, seed):
    """Rows from five noisy factors, and the options that learn them."""
    rng = np.random.default_rng(seed)
    real = rng.normal(size=(n_rows, 5)) @ rng.normal(0, width**-0.3, (5, width)) + rng.normal(
        size=(n_rows, width)
    )
    bits, codes = (real > 0.5).astype(np.int8), np.digitize(real, [-1, 0, 1])
    thirds = np.arange(width) % 3
    options = {"n_hidden": n_hidden, "kind" if name in KINDS else "visible": name}
    if name == "mixed":
        options["visible"] = dict(enumerate(np.array(UNITS)[thirds].tolist()))
        return np.choose(thirds, [bits, real, codes]), options
    if name == "rectified":
        return bits, {"n_hidden": n_hidden, "hidden": name}
    sizes = {"boltzmann": None, "hopfield": None, "convolutional": n_hidden // 10 + 2}
    sizes |= dict.fromkeys(("dbn", "dbm"), (n_hidden, n_hidden))
    rows = dict.fromkeys(("gaussian", "spike-slab", "mean-covariance"), real)
    rows |= dict.fromkeys(("categorical", "ordinal", "counts"), codes)
    rows["temporal"] = bits.reshape(-1, 10, width)
    return rows.get(name, bits), options | {"n_hidden": sizes.get(name, n_hidden)}


def latent(machine, n_rows):
    with pm.Model():
        pr.RBM("v", machine=machine, shape=(n_rows, machine.visible.n_units))
        pm.sample(50, tune=50, chains=1, compute_convergence_checks=False, **QUIET)


def doors(name, data, options):
    """Yield each call's name and the call. Costly ones take a tenth of the rows."""
    fits, some = [], data[: -(-len(data) // 10)]
    yield "fit, 200 updates", lambda: fits.append(pr.fit(data, updates=200, **options, **QUIET))
    machine, flat = fits[0].machine, name != "temporal"
    yield "gibbs, 10 sweeps", lambda: pr.gibbs(machine, data, 10, **QUIET)
    yield "log_prob", lambda: pr.log_prob(machine, some, **QUIET)
    yield "diagnose", lambda: pr.diagnose(fits[0], **QUIET)
    yield "draw", lambda: pr.draw(machine, len(some), **({} if flat else {"length": 10}), **QUIET)
    if hasattr(machine, "hidden_mean"):
        yield "hidden_mean", lambda: machine.hidden_mean(data)
    if name not in ("boltzmann", "hopfield", "dbn"):
        yield "draw_hidden", lambda: pr.draw_hidden(machine, some, **QUIET)
    if name not in ("counts", "dbn", "spike-slab", "mean-covariance", "temporal"):
        gappy = np.where(np.random.default_rng(0).random(some.shape) < 0.03, np.nan, some)[:200]
        yield "impute", lambda: pr.impute(machine, gappy, **QUIET)
    if flat:
        yield "moments", lambda: pr.moments(machine, **QUIET)
        yield "pm.sample", lambda: latent(machine, len(some))
    if name in ("bernoulli", "gaussian"):
        settings, labels = {"n_components": options["n_hidden"], "n_iter": 2}, data[:, 0] > 0
        yield "RBMTransformer", lambda: RBMTransformer(**settings).fit_transform(data)
        yield "RBMClassifier", lambda: RBMClassifier(**settings).fit(data, labels).predict(data)


def measure(name, size):
    runs = [doors(name, *problem(name, *SIZES[size], seed)) for seed in (0, 1, 2)]
    for (door, first), (_, again), (_, traced) in zip(*runs, strict=True):
        try:
            seconds = timed(first)[0]
            with event.install_recorder("numba:compile") as compiled:
                later = timed(again)[0]
            peak = np.nan
            if door.startswith("fit") or later < 1:
                tracemalloc.start()
                traced()
                peak = tracemalloc.get_traced_memory()[1] / 1e6
                tracemalloc.stop()
            found = f"{seconds:7.2f} s {later:7.2f} s {peak:6.0f} MB "
            found += f"{len(compiled.buffer) // 2} compiled"
        except pr.ConvergenceError:
            found = "did not converge"
        print(f"{name:16}{size:6}{door:18}{found}", flush=True)


def import_seconds(statement):
    script = f"import time, pymc; t = time.time(); {statement}; print(time.time() - t)"
    return min(float(in_new_process("-c", script)) for _ in range(3))


def run(bench, names=(*UNITS, *KINDS), sizes=tuple(SIZES)):
    for statement in ("import pymc_rbm", "from pymc_rbm import RBM", "from pymc_rbm import *"):
        print(f"{statement} adds {import_seconds(statement):.3f} s to import pymc")
    logging.disable(logging.WARNING)
    for size in sizes:
        for name in names:
            measure(name, size)
