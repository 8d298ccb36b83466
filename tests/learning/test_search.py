import numpy as np
import pytest
from scipy import sparse

import pymc_rbm as pr
from pymc_rbm.learning.rounds import Plan
from pymc_rbm.learning.settings import Settings
from tests import truth
from tests.learning.parts import table_task

QUIET = {"random_seed": 1, "progressbar": False}


def planted(n_features, n_rows, seed=0):
    """Each feature turns on four columns of its own."""
    rng = np.random.default_rng(seed)
    features = np.repeat(rng.random((n_rows, n_features)) < 0.4, 4, axis=1)
    return features ^ (rng.random(features.shape) < 0.1)


def planted_log_prob(rows):
    ones = rows.reshape(len(rows), -1, 4).sum(-1)
    on, off = 0.9**ones * 0.1 ** (4 - ones), 0.1**ones * 0.9 ** (4 - ones)
    return np.log(0.4 * on + 0.6 * off).sum(1)


@pytest.fixture(scope="module")
def searched():
    return pr.fit(planted(11, 1500), **QUIET)


def test_the_size_is_found_and_the_fit_is_near_the_truth(searched):
    test = planted(11, 20_000, seed=1)
    assert 11 <= searched.machine.hidden.n_units <= 14
    assert pr.log_prob(searched.machine, test).mean() > planted_log_prob(test).mean() - 0.1
    assert pr.diagnose(searched, **QUIET).ok


def test_borrowed_rows_go_back_for_the_last_round(searched):
    rounds = searched.idata["search"].to_dataset().to_dataframe()
    assert rounds["valid_score"].isna().tolist() == [False] * (len(rounds) - 1) + [True]
    assert rounds["kept"].iloc[-1]
    assert rounds["updates"][rounds["kept"]].sum() == searched.idata.attrs["updates"]
    assert searched.idata.attrs["ended_by"] == "held-out"
    assert searched.idata.attrs["rows"] == 1500
    assert f"{len(rounds)} rounds" in str(searched)


def test_the_prior_is_tightened_on_noise_and_valid_is_never_learned():
    rng = np.random.default_rng(0)
    train, valid, test = rng.random((3, 200, 40)) < 0.5
    valid[:, 0] = train[:, 0] = test[:, 0] = False
    valid[:20, 0] = True
    machine = pr.fit(train, 10, valid=valid, **QUIET).machine
    fixed = pr.fit(train, 10, updates=2000, **QUIET).machine
    # 39 estimated rates cost 0.1 nat.
    scores = [pr.log_prob(x, test).mean() + 39 * np.log(2) for x in (machine, fixed)]
    assert scores[0] > -0.2 > -0.6 > scores[1]
    assert pr.moments(machine).mean[0] < 0.01


def test_counts_of_patterns_are_held_out_as_their_copies_would_be():
    patterns, counts = np.unique(rows := planted(2, 4000), axis=0, return_counts=True)
    task = table_task(patterns, Settings(2), weights=counts)
    train, valid = task.objective(Plan(trial=True), 0, np.random.default_rng(0)).sets.values()
    np.testing.assert_array_equal(train.weights + valid.weights, counts)
    common = counts > 200
    assert valid.weights[common] / counts[common] == pytest.approx(0.15, abs=0.06)
    fit = pr.fit(patterns, weights=counts, **QUIET)
    assert pr.log_prob(fit.machine, rows).mean() > planted_log_prob(rows).mean() - 0.01


@pytest.mark.parametrize("kind", ["few rows", "labels", "counts", "ratings", "covariates"])
def test_every_kind_of_fit_chooses_a_size(kind):
    rows, options = planted(5, 300), {}
    if kind == "labels":
        options = {"target": rows[:, ::4] @ [1, 2, 4, 0, 0]}
    elif kind == "counts":
        rows, options = 3 * rows + 0, {"visible": "counts"}
    elif kind == "ratings":
        rows, options = sparse.csr_array(1 + 4 * rows), {"kind": "collaborative"}
    elif kind == "covariates":
        options = {"covariates": np.arange(300.0)}
    fit = pr.fit(rows, updates=150, **QUIET, **options)
    rounds = fit.idata["search"].to_dataset().to_dataframe()
    scores = rounds.dropna(subset="valid_score").set_index("n_hidden")["valid_score"]
    assert 2 < (size := fit.machine.hidden.n_units) <= 256
    assert scores[size] == pytest.approx(scores.max(), rel=0.005, abs=0.01)


def test_a_search_stops_growing_where_its_method_would_refuse():
    fit = pr.fit(planted(15, 300), method="draws", updates=100, **QUIET)
    assert fit.idata["search"]["n_hidden"].max() == 8


def test_one_wild_measurement_does_not_decide_the_held_out_score():
    train, valid = np.random.default_rng(0).normal(size=(2, 200, 3))
    wild = np.where(np.arange(600).reshape(200, 3), valid, 999)
    curves = [
        pr.fit(train, 2, valid=x, updates=60, **QUIET).idata["learning"] for x in (valid, wild)
    ]
    clean, spoilt = (float(x["valid_log_likelihood"][-1]) for x in curves)
    assert clean - 0.5 < spoilt < clean


def test_a_run_too_short_to_leave_its_start_is_no_success(digits):
    assert "only 5 updates" in pr.diagnose(pr.fit(digits[0], 8, updates=5, **QUIET)).problems[0]


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_the_tracked_likelihood_of_a_large_machine_is_near_the_exact_one(gaps):
    parts = [truth.random_parameters(4, 3, seed) for seed in range(12)]
    rng = np.random.default_rng(0)
    rows = np.hstack([pr.draw(truth.machine(*x), 200, random_seed=rng) for x in parts])
    rows = np.where(rng.random(rows.shape) < gaps, np.nan, rows)
    exact = sum(
        np.log([truth.agrees_with(row, 4) @ truth.probs(*x) for row in block]).mean()
        for x, block in zip(parts, np.hsplit(rows, 12), strict=True)
    )
    objective = table_task(rows, Settings(36)).objective(Plan(), 0, rng)
    objective.resume(truth.machine(*truth.glued(parts)[0]))
    scores = objective.scores(1500)
    assert 0 < scores["score_error"] < 0.05
    assert scores["train_log_likelihood"] == pytest.approx(exact, abs=0.15)


def test_the_average_takes_the_place_of_weights_that_end_in_noise(digits):
    class Restless(pr.learning.Adam):
        def step(self, memory, gradient, pace, objective):
            return super().step(memory, gradient, 3.0, objective)

    ends = []

    class Watched(Restless):
        def step(self, memory, gradient, pace, objective):
            ends[:] = [objective.machine()]
            return super().step(memory, gradient, pace, objective)

    fit = pr.fit(digits[0], 8, optimizer=Watched(), updates=800, **QUIET)
    last, kept = (pr.log_prob(x, digits[1]).mean() for x in (ends[0], fit.machine))
    assert kept > last + 0.1


@pytest.mark.parametrize("options", [{"updates": 10**7}, {}])
def test_a_time_budget_brings_the_rate_down_to_zero(monkeypatch, options):
    paces = []

    class Watched(pr.learning.Adam):
        def step(self, memory, gradient, pace, objective):
            paces.append(pace)
            return super().step(memory, gradient, pace, objective)

    monkeypatch.setattr("time.perf_counter", lambda: len(paces) / 100)  # a clock of updates
    fit = pr.fit(planted(3, 600), 3, optimizer=Watched(), max_seconds=20, **QUIET, **options)
    assert 1500 < len(paces) <= 2000
    assert paces[-1] < 1e-3
    assert fit.finished
    assert fit.idata.attrs["ended_by"] == "time"
