"""Backends and executors: the same answers, wherever they are worked out."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytest
from scipy import special

import pymc_rbm as pr
from pymc_rbm.sampling import annealing, equilibrium
from tests import truth
from tests.layers.cases import CASES
from tests.machines import family

QUIET = {"progressbar": False, "random_seed": 1}
ON_JAX = {"backend": "jax", **QUIET}
PARAMETERS = truth.random_parameters(5, 3)
JAX_CASES = {
    name: case for name, case in CASES.items() if name in ("bernoulli", "mixed", "rectified hidden")
}
JAX_CASES["signal"] = family.CASES["signal"]


@pytest.mark.parametrize("case", JAX_CASES.values(), ids=JAX_CASES)
def test_jax_sweeps_anneals_and_sums(case):
    case.assert_drawn(
        pr.gibbs(case.machine, np.tile(case.states[case.some[0]], (3000, 1)), 80, **ON_JAX)
    )
    assert float(pr.log_z(case.machine, **ON_JAX)) == pytest.approx(case.log_z, abs=1e-6)
    estimate = pr.log_z(case.machine, method="ais", steps=32, chains=64, **ON_JAX)
    assert abs(estimate.value - case.log_z) < 4 * estimate.error


def test_jax_sums_over_many_blocks_and_rows():
    (W, b, c), shifts = truth.random_parameters(20, 13, scale=0.3), np.array([[0.0], [1.0]])
    found = pr.log_z(truth.machine(W, b + shifts, c), **ON_JAX).value
    np.testing.assert_allclose(found, [truth.log_z(W, b + x, c) for x in shifts])


def test_jax_learns_without_the_kernels(monkeypatch):
    monkeypatch.setattr("pymc_rbm.machines.binary.chains.run_sweeps", None)
    monkeypatch.setattr("pymc_rbm.machines.binary.scored.sum_pairs", None)
    probs, states = truth.probs(*PARAMETERS), truth.states(5)
    fit = pr.fit(states, 3, weights=1e6 * probs, method=pr.learning.PCD(4), updates=800, **ON_JAX)
    assert probs @ (np.log(probs) - pr.log_prob(fit.machine, states)) < 0.005


def test_what_has_no_jax_form_is_refused():
    with pytest.raises(TypeError, match='cannot use backend="jax"'):
        pr.log_z(family.CASES["ising"].machine, backend="jax")
    with pytest.raises(ValueError, match="backend must be"):
        pr.log_z(family.CASES["ising"].machine, backend="gpu")


@pytest.mark.parametrize("sampler", ["numpyro", "blackjax"])
def test_jax_samplers_find_the_exact_posterior(sampler):
    (W, b, c), counts = PARAMETERS, np.round(60 * truth.probs(*PARAMETERS)).astype(int)
    with pm.Model():
        pr.RBM(
            "v", W=pm.Normal("t", 1) * W, b=b, c=c, observed=np.repeat(truth.states(5), counts, 0)
        )
        idata = pm.sample(2000, tune=300, chains=1, nuts_sampler=sampler, **QUIET)
    grid = np.linspace(-3, 5, 401)
    weights = special.softmax(
        [counts @ truth.log_probs(t * W, b, c) - (t - 1) ** 2 / 2 for t in grid]
    )
    row, mean = pr.diagnose(idata).table.loc["t"], weights @ grid
    assert abs(row["mean"] - mean) < 4 * row["mcse"]
    assert row["sd"] == pytest.approx(np.sqrt(weights @ (grid - mean) ** 2), rel=0.12)


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(annealing, "_WORK_PER_GROUP", 1e6)
    monkeypatch.setattr(equilibrium, "_WORK_PER_PART", 1e6)


def results(executor):
    machine, options = truth.machine(*truth.large()[0]), {"executor": executor, **QUIET}
    rows = pr.draw(machine, 3000, **options)
    fit = pr.fit(rows, [1, 4], restarts=2, updates=60, **options)
    batch = machine.shifted(hidden=np.linspace(-1, 1, 16)[:, None] * np.ones(36))
    return (
        rows.tobytes(),
        pr.log_z(machine, method="ais", steps=64, **options).value,
        pr.log_prob(batch, rows[:16], **options).tobytes(),
        fit.machine.fingerprint(),
        fit.idata["candidates"]["score"].to_numpy().tobytes(),
    )


class Counting(ThreadPoolExecutor):
    def submit(self, function, backend, task, arguments):
        self.tasks = {*getattr(self, "tasks", ()), task.__name__}
        return super().submit(function, backend, task, arguments)


@pytest.mark.usefixtures("small_parts")
def test_threads_share_draws_annealing_and_fits_and_change_nothing():
    with Counting(3) as executor:
        assert results(executor) == results(None)
    assert executor.tasks == {"draw", "_anneal_group", "_learn"}


@pytest.mark.usefixtures("small_parts")
def test_a_dask_cluster_gives_the_same_although_a_worker_is_lost():
    from distributed import Client, LocalCluster

    wanted = results(None)
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        executor, before = client.get_executor(), client.run(os.getpid)
        submit, calls = executor.submit, []

        def submit_and_kill(*arguments):
            calls.append(submit(*arguments))
            if len(calls) == 2:
                threading.Timer(0.3, os.kill, (min(before.values()), signal.SIGKILL)).start()
            return calls[-1]

        executor.submit = submit_and_kill
        assert results(executor) == wanted
        assert min(before.values()) not in client.run(os.getpid).values()


@pytest.mark.usefixtures("small_parts")
def test_a_broken_pool_of_processes_loses_nothing():
    machine, options = truth.machine(*truth.large()[0]), {"method": "ais", "steps": 64, **QUIET}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os._exit, (1,)) as executor:
        assert pr.log_z(machine, executor=executor, **options) == pr.log_z(machine, **options)


def test_listed_sizes_are_judged_by_held_out_rows_and_the_winner_learns_from_all():
    rows = pr.draw(truth.machine(*truth.random_parameters(8, 4, scale=2.5)), 2000, **QUIET)
    fit = pr.fit(rows, [1, 6], restarts=2, updates=200, **QUIET)
    tried = fit.idata["candidates"].to_dataset().to_dataframe()
    assert tried[["n_hidden", "restart"]].to_numpy().tolist() == [[1, 0], [6, 0], [6, 0], [6, 1]]
    assert tried["score"][2] != tried["score"][3]
    assert pr.log_prob(fit.machine, rows).mean() == pytest.approx(
        tried["score"][2:].max(), abs=1e-4
    )
