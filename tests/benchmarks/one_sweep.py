"""Print one library's milliseconds per sweep. Each runs in a process of its own."""

import sys
import time

import numpy as np


def with_pymc_rbm(W, b, c, start):
    import pymc_rbm as pr

    machine = pr.Machine(pr.layers.Bernoulli(b), pr.layers.Bernoulli(c), W)
    return lambda: pr.gibbs(machine, start, SWEEPS, progressbar=False)


def with_scikit_learn(W, b, c, start):
    from sklearn.neural_network import BernoulliRBM

    rbm = BernoulliRBM(len(c), random_state=0)
    rbm.components_, rbm.intercept_visible_, rbm.intercept_hidden_ = W.T.copy(), b, c

    def run():
        v = start
        for _ in range(SWEEPS):
            v = rbm.gibbs(v)

    return run


def with_jax(W, b, c, start):
    import jax

    def sweep(v, key):
        first, second = jax.random.split(key)
        h = jax.random.bernoulli(first, jax.nn.sigmoid(v @ W + c)).astype("float32")
        return jax.random.bernoulli(second, jax.nn.sigmoid(h @ W.T + b)).astype("float32"), None

    scan = jax.jit(lambda v, keys: jax.lax.scan(sweep, v, keys)[0])
    keys = jax.random.split(jax.random.key(0), SWEEPS)
    return lambda: scan(start, keys).block_until_ready()


def with_rbms(W, b, c, start):
    import torch
    from rbms.bernoulli_bernoulli.classes import BBRBM

    torch.set_num_threads(1)
    rbm = BBRBM(*map(torch.from_numpy, (W, b, c)))
    chains = rbm.init_chains(len(start), start_v=torch.from_numpy(start))
    return lambda: rbm.sample_state(chains, SWEEPS)


def with_categorical(W, b, c, start):
    import pymc_rbm as pr

    visible = pr.layers.Categorical(b, len(b) // start.shape[1])
    machine = pr.Machine(visible, pr.layers.Bernoulli(c), W)
    return lambda: pr.gibbs(machine, start, SWEEPS, progressbar=False)


def with_rbms_potts(W, b, c, start):
    import torch
    from rbms.potts_bernoulli.classes import PBRBM

    torch.set_num_threads(1)
    b = b.reshape(start.shape[1], -1)
    rbm = PBRBM(*map(torch.from_numpy, (W.reshape(*b.shape, -1), b, c)))
    chains = rbm.init_chains(len(start), start_v=torch.from_numpy(start))
    return lambda: rbm.sample_state(chains, SWEEPS)


if __name__ == "__main__":
    arrays = np.load(sys.argv[2])
    work = len(arrays["start"]) * (arrays["W"].size + 1e4) + 4 * arrays["W"].size
    SWEEPS = int(np.clip(5e9 / work, 10, 2000))
    run = globals()[f"with_{sys.argv[1]}"](
        *(arrays[k].astype(np.float32) for k in ("W", "b", "c", "start"))
    )
    times = []
    for _ in range(4):
        began = time.perf_counter()
        run()
        times.append(time.perf_counter() - began)
    print(min(times) / SWEEPS * 1e3)
