import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pymc_rbm as pr


def test_a_fit_comes_back_whole(digits_fit, tmp_path):
    digits_fit.save(tmp_path / "fit.nc")
    loaded = pr.load(tmp_path / "fit.nc")
    loaded.save(tmp_path / "fit.nc")
    assert loaded.idata.identical(digits_fit.idata)
    assert loaded.machine.identity() == digits_fit.machine.identity()
    assert loaded.machine.columns == digits_fit.machine.columns
    stages = [
        [m.fingerprint() for m in fit.machine.hints.checkpoints] for fit in (loaded, digits_fit)
    ]
    assert stages[0] == stages[1] != []
    assert str(loaded) == str(digits_fit)
    assert [path.name for path in tmp_path.iterdir()] == ["fit.nc"]


@pytest.mark.parametrize(
    "names",
    [
        ["a/b", "ü <i>"],
        [3, "3"],
        pd.MultiIndex.from_tuples([("x", 1), ("x", 2)]),
        pd.date_range("2020", periods=2),
        [datetime.date(2020, 1, 1), pd.Interval(0, 1)],
    ],
)
def test_any_usual_labels_survive(names, tmp_path):
    frame = pd.DataFrame([["low", 1], ["high", 0]], columns=names)
    fit = pr.fit(frame, 1, updates=5, progressbar=False)
    fit.save(tmp_path / "fit.nc")
    machine = pr.load(tmp_path / "fit.nc").machine
    pd.testing.assert_frame_equal(
        pr.draw(machine, 9, random_seed=1), pr.draw(fit.machine, 9, random_seed=1)
    )
    assert list(pr.draw(machine).columns) == list(names)


def test_bad_files_are_named(digits_fit, tmp_path):
    path = tmp_path / "fit.nc"
    digits_fit.save(path)
    whole = path.read_bytes()
    for content in (whole[: len(whole) // 2], b"a,b\n0,1\n", b""):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated, damaged or not netCDF"):
            pr.load(path)
    xr.Dataset({"x": ("row", np.arange(3))}).to_netcdf(path)
    with pytest.raises(ValueError, match="not a fit saved by"):
        pr.load(path)
    xr.Dataset(attrs={"pymc_rbm_format": 99}).to_netcdf(path)
    with pytest.raises(ValueError, match="format 99"):
        pr.load(path)
    with pytest.raises(FileNotFoundError):
        pr.load(tmp_path / "absent.nc")


def test_a_failed_save_leaves_the_old_file_whole(digits_fit, tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError("No space left on device")

    path = tmp_path / "fit.nc"
    path.write_bytes(b"the old file")
    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        digits_fit.save(path)
    assert [found.read_bytes() for found in tmp_path.iterdir()] == [b"the old file"]


def test_a_file_in_format_1_opens_whole():
    # Written by the first release. Every later version must go on reading this very file.
    fit = pr.load(Path(__file__).parent / "formats" / "format-1.nc")
    np.testing.assert_allclose(
        pr.moments(fit.machine).mean[["tax", "arms"]], [0.66350974, 0.48525606]
    )
    assert fit.machine.columns.levels == (("n", "y"), (False, True))
    assert len(fit.machine.hints.checkpoints) == 6
    assert fit.idata["posterior"]["free_energy"].shape == (4, 400)
    assert fit.idata["learning"]["update"][-1] == 40
    assert fit.finished


def test_a_file_in_format_2_opens_whole():
    fit = pr.load(Path(__file__).parent / "formats" / "format-2.nc")
    row, covariates = [["b", 880.0, "y", 3]], {"age": 30, "area": "s"}
    assert pr.log_prob(fit.machine, row, covariates=covariates) == pytest.approx([-8.53186473])
    assert fit.machine.columns.kinds == ("categorical", "gaussian", "bernoulli", "ordinal")
    assert fit.machine.columns.target == 0
    assert fit.idata["ending"]["gradient_error"] > 0


def test_a_file_in_format_3_opens_whole():
    fit = pr.load(Path(__file__).parent / "formats" / "format-3.nc")
    row = pd.DataFrame({"size": [61.0], "wet": ["no"]})
    assert pr.log_prob(fit.machine, row)[0] == pytest.approx(-4.55082756)
    assert pr.classify(fit.machine, row).loc[0, "tree"] == pytest.approx(0.538467, abs=1e-5)
    assert fit.machine.hidden_sizes == (3, 2)
    assert {"layer_1", "fine_tuning"} < set(fit.idata.children)
