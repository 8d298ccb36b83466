"""How often an Ising posterior covers planted couplings, and what a Hopfield network can hold."""

import numpy as np
import nutpie
import pymc as pm

import pymc_rbm as pr

QUIET = {"progressbar": False}


def planted_model(n_units, rows):
    with pm.Model() as model:
        W = pm.Normal("W", 0, 0.7, shape=n_units * (n_units - 1) // 2)
        pr.BoltzmannMachine("v", W, pm.Normal("b", shape=n_units), observed=pm.Data("rows", rows))
    return model


def planted(n_units, n_rows, rng):
    W, b = rng.normal(0, 0.7, n_units * (n_units - 1) // 2), rng.normal(size=n_units)
    return W, pr.draw(pr.IsingMachine(W, b), n_rows, random_seed=rng, **QUIET).astype(int)


def describe(title, truths, draws):
    ranks = np.concatenate([(own < W).mean(0) for W, own in zip(truths, draws, strict=True)])
    shares = ", ".join(
        f"{np.mean(abs(ranks - 0.5) < p / 2):.1%} at {p:.0%}" for p in (0.5, 0.89, 0.95)
    )
    means = np.concatenate([own.mean(0) for own in draws])
    correlation = np.corrcoef(np.ravel(truths), means)[0, 1]
    print(
        f"{title}: {len(ranks)} couplings, correlation {correlation:.2f}, covered {shares}",
        flush=True,
    )


def exact_coverage(rng):
    cases = [planted(8, 500, rng) for _ in range(60)]
    compiled = nutpie.compile_pymc_model(planted_model(8, cases[0][1]))
    options = {"chains": 1, "draws": 600, "tune": 300, "seed": 0, "progress_bar": False}
    draws = [
        nutpie.sample(compiled.with_data(rows=rows), **options).posterior["W"][0].to_numpy()
        for _, rows in cases
    ]
    describe("8 units, 500 rows, NUTS", [W for W, _ in cases], draws)


def particle_coverage(rng):
    W, rows = planted(20, 2000, rng)
    with planted_model(20, rows):
        idata = pm.sample(500, tune=500, chains=1, random_seed=0, **QUIET)
    assert "particle_noise" in idata.sample_stats
    describe("20 units, 2,000 rows, ParticleHMC", [W], [idata.posterior["W"][0].to_numpy()])


def capacity(n_units, rng):
    """The load at which half of the stored patterns keep an overlap above 0.9."""
    loads, shares = np.arange(0.11, 0.195, 0.01), []
    for load in loads:
        patterns = rng.choice([-1, 1], (round(load * n_units), n_units))
        recalled = pr.Hopfield(patterns).recall(patterns[:100], random_seed=rng)
        shares.append(np.mean((recalled * patterns[:100]).mean(1) > 0.9))
    return np.interp(-0.5, -np.minimum.accumulate(shares), loads)


def run(bench):
    rng = np.random.default_rng(0)
    for n_units in (1000, 4000):
        print(
            f"Capacity of {n_units} units: {capacity(n_units, rng):.3f} patterns a unit", flush=True
        )
    exact_coverage(rng)
    particle_coverage(rng)
