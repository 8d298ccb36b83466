"""Deep machines on sampled MNIST, beside the RBM that is their first layer."""

import numpy as np

import pymc_rbm as pr

QUIET = {"random_seed": 0, "progressbar": False}
KINDS = {"dbn": (pr.learning.DeepBelief, 2000), "dbm": (pr.learning.DeepBoltzmann, 1000)}


def learned(bench, name):
    (kind, size), path = KINDS[name], bench.cache / f"mnist-{name}.nc"
    if not path.exists():
        stack = kind(first=bench.fit("mnist", 500))
        pr.fit(bench.split("mnist")[0], (500, size), kind=stack, **QUIET).save(path)
    return pr.load(path)


def score(bench, name):
    fit, test = learned(bench, name), bench.split("mnist")[1]
    seconds = fit.idata.attrs["seconds"] + bench.fit("mnist", 500).idata.attrs["seconds"]
    log_z = pr.log_z(fit.machine, progressbar=False)
    print(f"{fit.machine} in {seconds:.0f} s with its first layer; {log_z}", flush=True)
    # A DBM's "auto" would anneal each of the 10,000 images.
    for method in ("bound", "auto") if name == "dbn" else ("bound",):
        found, how = pr.log_prob(
            fit.machine, test, method=method, log_z=log_z.upper, return_report=True, **QUIET
        )
        print(f"    {method}: {found.mean():.2f} ({how.kind})", flush=True)


def classify(bench):
    arrays = np.load(bench.data / "mnist.npz")
    train, test = (arrays[part] / np.float32(255) for part in ("train", "test"))
    fit = learned(bench, "dbn")
    tuned = pr.fine_tune(fit, train, arrays["train_labels"], **QUIET)
    wrong = pr.classify(tuned.machine, test).argmax(1) != arrays["test_labels"]
    seconds = tuned.idata.attrs["seconds"] - fit.idata.attrs["seconds"]
    print(f"Fine-tuned on the grey levels for {seconds:.0f} s: errs on {wrong.mean():.2%}")


def run(bench):
    print(bench.default_fit("mnist", 500), flush=True)
    for name in KINDS:
        score(bench, name)
    classify(bench)
