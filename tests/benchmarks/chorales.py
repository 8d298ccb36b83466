"""The temporal machine on Bach's chorales, beside a static one."""

import numpy as np

import pymc_rbm as pr
from tests.benchmarks.bench import timed

QUIET = {"random_seed": 0, "progressbar": False}


def sequences(bench, part):
    arrays = np.load(bench.data / "jsb_chorales.npz")
    return np.split(arrays[part], arrays[f"{part}_lengths"].cumsum()[:-1])


def run(bench):
    train, valid, test = (sequences(bench, part) for part in ("train", "valid", "test"))
    for kind, form in (("temporal", list), ("rbm", np.concatenate)):
        fit = pr.fit(form(train), kind=kind, valid=form(valid), **QUIET)
        seconds, found = timed(pr.log_prob, fit.machine, form(test), tol=0.25, **QUIET)
        print(
            f"{fit.machine}: {found.mean():.3f} a frame, learned in "
            f"{fit.idata.attrs['seconds']:.0f} s and scored in {seconds:.0f} s",
            flush=True,
        )
