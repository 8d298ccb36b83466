"""Each machine's sweep of 100 chains and update on 100 rows, on one core, beside its peers."""

import time
from pathlib import Path

import numba
import numpy as np

import pymc_rbm as pr
from pymc_rbm.kernels.threads import single_threaded_blas
from pymc_rbm.learning import PCD, Adam
from pymc_rbm.learning.conduct import Conductor
from tests.benchmarks import in_numpy, patches
from tests.benchmarks.bench import best_time, in_new_process, report
from tests.benchmarks.chorales import sequences

QUIET = {"random_seed": 0, "progressbar": False}
SWEEPS, UPDATES = 20, 48


def cases(bench):
    digits = bench.split("mnist")[0][:5000]
    measured = patches.whitened_patches("valid")[0][:5000]
    return {
        "boltzmann": (digits, None),
        "dbn": (digits, (500, 2000)),
        "dbm": (digits, (500, 1000)),
        "spike-slab": (measured, 64),
        "mean-covariance": (measured, 64),
        "temporal": ([x[:25] for x in sequences(bench, "train") if len(x) >= 25], 150),
        "convolutional": (digits.reshape(-1, 28, 28), 24),
    }


def learned(kind, data, n_hidden):
    """A briefly learned machine, and the seconds of one more update in its last stage."""
    found, plain = [], Conductor._fit

    def with_more_updates(conductor, *arguments):
        objective, optimizer = conductor.rounds.run.objective, Adam()
        memory, began = optimizer.start(objective), time.perf_counter()
        for _ in range(UPDATES):
            objective.move(optimizer.step(memory, objective.gradient(), 0.1, objective), 0.1)
        found.append((time.perf_counter() - began) / UPDATES)
        return plain(conductor, *arguments)

    Conductor._fit = with_more_updates
    options = {"method": PCD(1, 100), "batch_size": 100, "updates": 200}
    machine = pr.fit(data, n_hidden, kind=kind, **options, **QUIET).machine
    Conductor._fit = plain
    return machine, found[-1]


def compare(bench, kind, data, n_hidden):
    machine, update = learned(kind, data, n_hidden)
    rows = np.concatenate(data[:4]) if kind == "temporal" else data[:100].reshape(100, -1)
    start = data[:4] if kind == "temporal" else rows
    if kind == "dbn":  # draws come from its top machine
        machine = machine.core
        start = rows = pr.gibbs(machine, np.zeros((100, 500)), 20, **QUIET)
    sweep = best_time(lambda: pr.gibbs(machine, start, SWEEPS, **QUIET), 3) / SWEEPS
    peer = in_numpy.PEERS[kind](machine, rows)
    times = {"NumPy": [best_time(peer.sweep, 10), best_time(peer.update, 10)]}
    if kind in ("dbn", "convolutional") and bench.rbms_python.exists():
        script = Path(__file__).with_name("in_learnergy.py")
        line = in_new_process("-P", script, kind, python=bench.rbms_python, cores=1)
        times["learnergy"] = list(map(float, line.split()))
    for k, (name, ours) in enumerate({"sweep": sweep, "update": update}.items()):
        report(f"{kind}, {name}", "ms", 1e3 * ours, {who: 1e3 * x[k] for who, x in times.items()})


def run(bench, kinds=None):
    threads, numba.config.NUMBA_NUM_THREADS = numba.config.NUMBA_NUM_THREADS, 1
    with single_threaded_blas():
        for kind, case in cases(bench).items():
            if kinds is None or kind in kinds:
                compare(bench, kind, *case)
    numba.config.NUMBA_NUM_THREADS = threads
