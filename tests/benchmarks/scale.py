"""Time and memory against the number of rows, for a table that stays on disk. And JAX."""

import sys
import tempfile
import threading
import time
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr

import pymc_rbm as pr
from tests import truth
from tests.benchmarks.bench import best_time, in_new_process, report, timed

QUIET = {"random_seed": 0, "progressbar": False}
WIDTH, CHUNK, BATCH = 784, 5000, 512


def write(path, n_rows):
    rng = np.random.default_rng(0)
    block = (
        rng.random((20, WIDTH))[rng.integers(20, size=CHUNK)] ** 4 > rng.random((CHUNK, WIDTH))
    ).view(np.uint8)
    rows = da.concatenate([da.from_array(block)] * (n_rows // CHUNK))
    xr.DataArray(rows, dims=("row", "unit"), name="rows").to_zarr(path, consolidated=False)


def own_bytes():
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(x.split()[1]) * 1024 for x in lines if x.startswith("VmRSS"))


def one_pass(path):
    """Return the seconds to learn from every row once and to score them, and the peak memory."""
    rows = xr.open_zarr(path, consolidated=False)["rows"]
    pr.log_prob(pr.fit(rows[:2000], 12, updates=50, **QUIET).machine, rows[:2000])
    before, seen = own_bytes(), []

    def watch():
        while True:
            seen.append(own_bytes())
            time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    learning, fit = timed(pr.fit, rows, 12, updates=len(rows) // BATCH, batch_size=BATCH, **QUIET)
    return learning, timed(pr.log_prob, fit.machine, rows, **QUIET)[0], max(seen) - before


def streaming():
    found = []
    for n_rows in (200_000, 2_000_000):
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, "rows.zarr"), n_rows)
            found.append(np.array(in_new_process("-m", __name__, path).split(), float))
        learning, scoring, peak = found[-1]
        print(
            f"{n_rows:,} rows ({n_rows * WIDTH / 1e6:.0f} MB): a pass in {learning:.1f} s, "
            f"log_prob in {scoring:.1f} s, and {peak / 1e6:.0f} MB at the peak",
            flush=True,
        )
    print(f"Ten times the rows take {(found[1] / found[0])[:2].round(1)} times as long")


def jax_on_this_device():
    machine, small = (
        truth.machine(*truth.random_parameters(784, n, scale=0.05)) for n in (500, 16)
    )
    rows = np.random.default_rng(0).random((1000, 784)) < 0.2
    calls = {
        "100 sweeps of 100 chains": lambda **x: pr.gibbs(machine, rows[:100], 100, **x),
        "AIS, 100 chains of 128 steps": lambda **x: pr.log_z(
            machine, method="ais", chains=100, steps=128, **x
        ),
        "Exact log Z, 784 x 16": lambda **x: pr.log_z(
            small.shifted(hidden=np.full(16, time.time() % 1)), **x
        ),
        "A fit of 100 updates": lambda **x: pr.fit(rows, 500, updates=100, method="pcd", **x),
    }
    for title, call in calls.items():
        ours, theirs = (
            best_time(lambda x=x, call=call: call(backend=x, **QUIET), 1) for x in ("numba", "jax")
        )
        report(title, "s", ours, {'backend="jax"': theirs})


def run(bench):
    streaming()
    jax_on_this_device()


if __name__ == "__main__":
    print(*one_pass(sys.argv[1]))
