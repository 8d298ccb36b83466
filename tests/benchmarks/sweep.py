"""A Gibbs sweep on one core, for machines and numbers of chains of all sizes."""

from pathlib import Path

import numpy as np

import pymc_rbm as pr
from tests import truth
from tests.benchmarks.bench import in_new_process, report

SCRIPT = Path(__file__).with_name("one_sweep.py")


def cases(bench):
    """Yield a title, a machine, and its number of chains."""

    def random(*shape, scale):
        return truth.machine(*truth.random_parameters(*shape, scale=scale))

    learned, untrained = bench.machine("mnist", 500), random(784, 500, scale=0.01)
    for chains in (100, 1, 4000):
        yield "784 x 500, learned from MNIST", learned, chains
        yield "784 x 500, untrained", untrained, chains
    yield "784 x 500, dense weights of sd 0.1", random(784, 500, scale=0.1), 100
    for chains in (100, 1, 4000):
        yield "64 x 16, learned from digits", bench.machine("digits", 16), chains
    for chains in (100, 1):
        yield "4,000 x 2,000, untrained", random(4000, 2000, scale=0.01), chains


def run(bench, only=""):
    path = bench.cache / "sweep.npz"
    for title, machine, chains in cases(bench):
        if only not in (title := f"{title}, {chains} chains"):
            continue
        noise = np.random.default_rng(0).random((chains, len(machine.W))) < 0.15
        start = pr.gibbs(machine, noise, 20 if machine.W.size > 1e6 else 300, random_seed=0)
        np.savez(path, W=machine.W, b=machine.visible.bias, c=machine.hidden.bias, start=start)

        def time(library, **options):
            return float(in_new_process("-P", SCRIPT, library, path, cores=1, **options))

        peers = {"scikit-learn": time("scikit_learn"), "JAX scan": time("jax")}
        if bench.rbms_python.exists():
            peers["rbms"] = time("rbms", python=bench.rbms_python)
        else:
            print(f"rbms is left out: there is no {bench.rbms_python}")
        report(title, "ms", time("pymc_rbm"), peers)
