import dask.array as da
import numpy as np
import pytest
import xarray as xr

import pymc_rbm as pr
from pymc_rbm.tables import stores
from tests import truth

QUIET = {"progressbar": False, "random_seed": 1}
PARAMETERS = truth.random_parameters(8, 2, scale=2)
# Sorted, so that a window that was not drawn from all over would be far from typical.
ROWS = np.repeat(
    truth.states(8), np.round(20_000 * truth.probs(*PARAMETERS)).astype(int), 0
).astype(np.int8)


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    for name, value in {
        "WINDOW": 2**15,
        "_BLOCK": 2**10,
        "_HANDY_BYTES": 1,
        "_FEWEST_HANDY": 6000,
    }.items():
        monkeypatch.setattr(stores, name, value)


def in_zarr(rows, path, **options):
    table = xr.DataArray(rows, {"item": list("abcdefgh")}, ("row", "item"), "table")
    table.chunk(row=1000).to_zarr(path / "rows.zarr", consolidated=False)
    return xr.open_zarr(path / "rows.zarr", consolidated=False, **options)["table"]


def mapped(rows, path):
    np.save(path / "rows.npy", rows)
    return np.load(path / "rows.npy", mmap_mode="r")


FORMS = {
    "dask and zarr": in_zarr,
    "zarr": lambda rows, path: in_zarr(rows, path, chunks=None),
    "dask": lambda rows, path: da.from_array(rows, (1000, 4)),
    "memory map": mapped,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_store_is_learned_and_scored_in_pieces(form, tmp_path, monkeypatch):
    sizes, read = [], stores._computed
    monkeypatch.setattr(stores, "_computed", lambda part: sizes.append(part.shape[0]) or read(part))
    fit = pr.fit(data := form(ROWS, tmp_path), 2, updates=600, **QUIET)
    found = pr.log_prob(fit.machine, data)
    np.testing.assert_array_equal(found, pr.log_prob(fit.machine, ROWS))
    assert found.mean() > truth.log_probs(*PARAMETERS)[truth.number(ROWS)].mean() - 0.05
    assert max(sizes) <= 1000
    assert sum(sizes) < (6 + 600 * 128 / len(ROWS)) * len(ROWS)  # the updates' passes, and a few


def test_a_pass_visits_each_row_once(tmp_path):
    store, rows = stores.Store(mapped(ROWS, tmp_path)), np.arange(5, len(ROWS), 3)
    order = store.shuffled(rows, np.random.default_rng(0))
    np.testing.assert_array_equal(np.sort(order), rows)
    for some in (order[:500], store.handy[::-7], slice(100, 5000)):
        np.testing.assert_array_equal(store[some], ROWS[some])


def test_measurements_with_gaps_and_held_out_rows(tmp_path):
    rng = np.random.default_rng(0)
    rows = 100 + 5 * ROWS[:, :4] + rng.normal(size=(len(ROWS), 4))
    rows[rng.random(rows.shape) < 0.05] = np.nan
    fits = [pr.fit(x, [3, 4], updates=150, **QUIET) for x in (mapped(rows, tmp_path), rows)]
    scores = [pr.log_prob(fit.machine, rows[::20]).mean() for fit in fits]
    assert scores[0] == pytest.approx(scores[1], abs=0.4)


def test_a_bad_cell_deep_in_a_store_is_found(tmp_path):
    rows = ROWS.copy()
    rows[17_001, 3] = 7
    with pytest.raises(ValueError, match="column 3, row 17001 holds 7"):
        pr.log_prob(truth.machine(*PARAMETERS), mapped(rows, tmp_path))
