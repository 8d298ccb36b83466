"""pr.fit at its defaults: likelihood, time, memory and the wait before learning starts."""

import numpy as np
from sklearn.neural_network import BernoulliRBM

import pymc_rbm as pr
from tests import truth
from tests.benchmarks.bench import in_new_process, timed

PUBLISHED = {
    ("mnist", 16): -143.86,
    ("adult", 23): -16.26,
    ("dna_larochelle", 23): -96.74,
    ("mushrooms", 23): -15.15,
    ("ocr_letters", 23): -43.05,
}
MEMORY = """
import sys, numpy as np, pymc_rbm as pr
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1e3
before = peak()
rows = np.load(sys.argv[1])
pr.fit(rows, 16, updates=1000, progressbar=False)
print(peak() - before - rows.nbytes / 1e6)
"""
WAIT = """
import time, numpy as np, pymc_rbm as pr
began = time.perf_counter()
pr.fit(np.eye(20), 5, updates=1, progressbar=False)
print(time.perf_counter() - began)
"""


def run(bench):
    for (name, n_hidden), published in PUBLISHED.items():
        train, test = bench.split(name)
        seconds, fit = timed(pr.fit, train, n_hidden, random_seed=1, progressbar=False)
        their_seconds, peer = timed(BernoulliRBM(n_hidden, random_state=1).fit, train)
        peer = truth.machine(peer.components_.T, peer.intercept_visible_, peer.intercept_hidden_)
        ours, theirs = (pr.log_prob(machine, test).mean() for machine in (fit.machine, peer))
        print(
            f"{name}, {n_hidden} hidden: {ours:.2f} in {seconds:.0f} s; published {published}; "
            f"scikit-learn's defaults {theirs:.2f} in {their_seconds:.0f} s",
            flush=True,
        )
    bench.cache.mkdir(exist_ok=True)
    for copies in (1, 10):
        np.save(path := bench.cache / "rows.npy", np.tile(bench.split("mnist")[0], (copies, 1)))
        extra = float(in_new_process("-c", MEMORY, path))
        print(f"{60_000 * copies:,} rows of MNIST: {extra:.0f} MB beyond the imports and the data")
    path.unlink()
    print(f"A whole fit of one update in a new process: {float(in_new_process('-c', WAIT)):.1f} s")
