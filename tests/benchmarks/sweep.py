"""A Gibbs sweep of 100 chains, on one core and on two."""

from pathlib import Path

import numpy as np

import pymc_rbm as pr
from tests import truth
from tests.benchmarks.bench import in_new_process, report

SCRIPT = Path(__file__).with_name("one_sweep.py")


def run(bench):
    learned = bench.machine("mnist", 500)
    machines = {
        "784 x 500, learned from MNIST": learned,
        "784 x 500, untrained": truth.machine(*truth.random_parameters(784, 500, scale=0.01)),
        "64 x 16, learned from digits": bench.machine("digits", 16),
    }
    path = bench.cache / "sweep.npz"
    for title, machine in machines.items():
        start = pr.draw(machine, 100, random_seed=0, progressbar=False)
        np.savez(path, W=machine.W, b=machine.visible.bias, c=machine.hidden.bias, start=start)

        def time(library, cores=1, **options):
            return float(in_new_process("-P", SCRIPT, library, path, cores=cores, **options))

        peers = {"scikit-learn": time("scikit_learn"), "JAX scan": time("jax")}
        if bench.rbms_python.exists():
            peers["rbms"] = time("rbms", python=bench.rbms_python)
        else:
            print(f"rbms is left out: there is no {bench.rbms_python}")
        report(f"{title}, one core", "ms", ours := time("pymc_rbm"), peers)
        report(f"{title}, two cores", "ms", time("pymc_rbm", 2), {"one core": ours})
