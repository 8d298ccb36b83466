"""Every kind of machine through `fit`, saving and `diagnose`."""

import functools

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import special

import pymc_rbm as pr
from pymc_rbm.learning.fine_tuning import NetworkObjective
from pymc_rbm.learning.kinds.temporal import Temporal
from pymc_rbm.learning.priors import FLAT
from pymc_rbm.learning.rounds import Plan
from pymc_rbm.learning.rows import training_rows
from pymc_rbm.learning.settings import Settings
from tests import truth
from tests.machines import test_temporal
from tests.machines.family import CASES

QUIET = {"progressbar": False, "random_seed": 1}
CHAIN = np.eye(5, k=1) + np.eye(5, k=-1)
OPTIONS = {
    "ising": {"kind": "boltzmann"},
    "general": {"kind": "boltzmann", "n_hidden": 3},
    "deep": {"kind": "dbm", "n_hidden": (3, 2, 2)},
    "belief": {"kind": "dbn", "n_hidden": (3, 4, 3)},
    "spike-slab": {"kind": "spike-slab", "n_hidden": 3},
    "mean-covariance": {"kind": pr.learning.MeanCovariance(2), "n_hidden": 5},
    "signal": {"kind": pr.learning.Convolutional(size=2), "n_hidden": 3},
    "image": {"kind": pr.learning.Convolutional(size=2, shape=(3, 3)), "n_hidden": 3},
}
EACH = pytest.mark.parametrize("name", OPTIONS)


@functools.cache
def learned(name):
    return pr.fit(
        CASES[name].draws(6000), updates=2000 if name == "image" else 600, **OPTIONS[name], **QUIET
    )


def divergence(case, machine):
    return case.probs @ (case.log_probs - pr.log_prob(machine, case.states))


@EACH
def test_the_true_distribution_is_learned(name):
    case = CASES[name]
    if case.volume == 1:
        means = case.probs @ case.states
        simple = special.entr([means, 1 - means]).sum()
    else:
        covariance = np.cov(case.states.T, aweights=case.probs)
        simple = np.linalg.slogdet(2 * np.pi * np.e * covariance)[1] / 2
    # Most of the way from independent units, or from a normal.
    assert (
        divergence(case, learned(name).machine)
        < 0.3 * (simple + case.probs @ case.log_probs) + 0.003
    )


@EACH
def test_a_fit_is_saved_diagnosed_and_plotted(name, tmp_path):
    (fit := learned(name)).save(tmp_path / "fit.nc")
    loaded = pr.load(tmp_path / "fit.nc")
    assert (loaded.machine.identity(), str(loaded)) == (fit.machine.identity(), str(fit))
    assert loaded.idata.identical(fit.idata)
    checks = pr.diagnose(loaded, progressbar=False).checks
    assert set(checks.loc[["equilibrium", "unfinished"], "verdict"]) == {"ok"}
    assert pr.plot_weights(loaded, backend="none").viz["plot"].size


@pytest.mark.parametrize("method", ["exact", "pt", "pseudolikelihood"])
def test_each_method_recovers_planted_couplings(method):
    case = CASES["ising"]
    fit = pr.fit(
        case.states,
        kind="boltzmann",
        weights=1e6 * case.probs,
        method=method,
        updates=1000,
        **QUIET,
    )
    np.testing.assert_allclose(fit.machine.W, case.machine.W, atol=0.1)


def test_connections_go_by_name_and_a_search_tunes_the_prior():
    names = list("abcde")
    rows, order = pd.DataFrame(CASES["ising"].draws(600), columns=names), list("cadeb")
    kind = pr.learning.Boltzmann(pd.DataFrame(CHAIN, names, names).loc[order, order])
    fit = pr.fit(rows, kind=kind, max_seconds=3, **QUIET)
    np.testing.assert_array_equal(fit.machine.W != 0, CHAIN)
    assert "search" in fit.idata.children


def test_hebbs_rule_is_kept_and_the_temperature_is_the_likeliest(tmp_path):
    rows = CASES["hopfield"].draws(2000)
    pr.fit(rows, kind="hopfield", **QUIET).save(tmp_path / "fit.nc")
    network = pr.load(tmp_path / "fit.nc").machine
    np.testing.assert_allclose(network.J, pr.Hopfield(rows).J, rtol=1e-5)
    scores = [
        pr.log_prob(pr.Hopfield(rows, network.temperature * x), rows).mean() for x in (0.9, 1, 1.1)
    ]
    assert np.argmax(scores) == 1


@pytest.mark.parametrize("name", ["spike-slab", "mean-covariance"])
def test_units_of_measurement_do_not_matter(name):
    rows, units = CASES[name].draws(300), np.array([1000, 0.01])
    fits = [pr.fit(x, updates=20, **OPTIONS[name], **QUIET) for x in (rows, (rows + 1e3) * units)]
    moved = pr.log_prob(fits[1].machine, (rows + 1e3) * units) + np.log(units).sum()
    np.testing.assert_allclose(pr.log_prob(fits[0].machine, rows), moved, atol=0.02)


def test_filters_learn_measured_signals_in_any_units():
    filters, visible = (
        np.reshape([1.0, -1.0, 0.5], (3, 1, 1)),
        pr.layers.Gaussian(np.zeros(10), 0.7),
    )
    source = pr.ConvolutionalMachine(visible, filters, [-3.0], 10)
    signals, kind = pr.draw(source, 4000, **QUIET), pr.learning.Convolutional(size=3)
    machine = pr.fit(500 + 20 * signals, 2, kind=kind, updates=1000, **QUIET).machine
    found = pr.log_prob(machine, 500 + 20 * signals).mean() + 10 * np.log(20)
    independent = -np.log(2 * np.pi * np.e * signals.var(0)).sum() / 2
    assert found - independent > 0.8 * (pr.log_prob(source, signals).mean() - independent)


def test_images_are_matched_by_the_names_of_their_dimensions():
    images = xr.DataArray(
        np.random.default_rng(0).random((40, 6, 6)) < 0.3, dims=("image", "y", "x")
    )
    machine = pr.fit(images, 2, kind="convolutional", updates=10, **QUIET).machine
    turned = images.transpose("x", "image", "y")
    xr.testing.assert_identical(machine.free_energy(turned), machine.free_energy(images))


def test_tables_that_would_give_a_meaningless_fit_are_refused():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])
    for other in (1.5, table["a"] + table["b"]):
        with pytest.raises(ValueError, match="follows from the others"):
            pr.fit(table.assign(c=other), kind="spike-slab", **QUIET)
    with pytest.raises(ValueError, match="'person' never returns"):
        pr.fit(table.assign(person=np.repeat(list("wxyz"), 10)), kind="temporal", **QUIET)


def test_a_temporal_machine_learns_sequences_of_differing_lengths(tmp_path):
    drawn = pr.draw(test_temporal.MACHINE, 3000, length=3, **QUIET)
    fit = pr.fit(
        [x[: 3 - k % 2] for k, x in enumerate(drawn)], 3, kind="temporal", updates=1000, **QUIET
    )
    fit.save(tmp_path / "fit.nc")
    loaded, probs = pr.load(tmp_path / "fit.nc"), test_temporal.PROBS
    assert (
        probs @ (np.log(probs) - pr.log_prob(loaded.machine, test_temporal.SEQUENCES).sum(1)) < 0.02
    )
    assert "7,500 in 3,000 sequences" in str(loaded)
    assert pr.diagnose(loaded, progressbar=False).checks.loc["unfinished", "verdict"] == "ok"


@pytest.mark.parametrize("visible", ["bernoulli", "gaussian"])
def test_back_propagation_through_time_matches_finite_differences(visible):
    rng = np.random.default_rng(0)
    frames = rng.normal(size=(3, 5, 2))
    frames = (
        frames > 0
        if visible == "bernoulli"
        else (frames - frames.mean((0, 1))) / frames.std((0, 1))
    )
    options = {"visible": visible, "valid": None, "n_hidden": 3, "batch_size": 15 * 400}
    objective = Temporal().task(np.tile(frames, (400, 1, 1)), options).objective(Plan(), 0, rng)
    objective.parameters += rng.normal(0, 0.5, len(objective.parameters))
    objective.restored()
    objective.prior, objective.centring.observe = (
        FLAT,
        lambda *_: None,
    )  # so that nothing is centred
    slopes = np.array([objective.gradient() for _ in range(12)])
    start, wanted = objective.parameters.copy(), []
    for step in 1e-2 * np.eye(len(start)):
        ends = []
        for sign in (1, -1):
            objective.parameters[:] = start + sign * step
            objective.restored()
            ends.append(pr.log_prob(objective.machine(), frames).mean())
        wanted.append((ends[0] - ends[1]) / 2e-2)
    assert (np.abs(slopes.mean(0) - wanted) < 5 * slopes.std(0) / np.sqrt(12) + 1e-3).all()


@pytest.fixture(scope="module")
def labelled():
    rows = pd.DataFrame(truth.states(6), columns=list("abcdef")).sample(
        600, replace=True, random_state=0
    )
    return rows.assign(parity=np.where(rows["a"] ^ rows["b"], "odd", "even"))


def test_a_fine_tuned_network_classifies_and_is_saved(labelled, tmp_path):
    data = labelled.assign(parity=labelled["parity"].where(np.arange(600) % 3 > 0))
    pr.fit(data, (12, 16), kind="dbn", target="parity", updates=1000, **QUIET).save(
        tmp_path / "fit.nc"
    )
    loaded = pr.load(tmp_path / "fit.nc")
    chances = pr.classify(loaded.machine, labelled.assign(f=np.nan)[::-1], random_seed=1)
    assert chances.idxmax(axis=1).tolist() == labelled["parity"][::-1].tolist()
    assert "errs on 0.00% (train)" in str(loaded)


def test_the_classifiers_gradient_matches_finite_differences():
    rows, rng = CASES["belief"].states, np.random.default_rng(0)
    sets, settings = (
        {"train": training_rows(rows, target=rows.sum(1) % 3)},
        Settings(0, start=CASES["belief"].machine),
    )
    objective = NetworkObjective(sets, settings, rng)
    objective.parameters += rng.normal(size=len(objective.parameters))
    objective._thinned = lambda values, share: values
    slope, step, ends = objective.gradient(), 0.01 * rng.normal(size=len(objective.parameters)), []
    for change in (step, -2 * step):
        objective.parameters += change
        ends.append(objective.scores(1)["train_label_log_likelihood"])
    assert slope @ step == pytest.approx((ends[0] - ends[1]) / 2, rel=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "dbn", "n_hidden": 4}, "two or more layers"),
        ({"kind": "dbm", "n_hidden": (2, 2), "visible": "gaussian"}, "takes bernoulli columns"),
        ({"kind": "boltzmann", "sparsity": 0.1}, "sparsity= cannot be used"),
        ({"kind": "boltzmann", "method": "fpcd"}, "for plain RBMs"),
        ({"kind": pr.learning.Boltzmann(np.eye(5, k=1))}, "must be symmetric"),
        ({"kind": pr.learning.Convolutional(shape=(2, 2))}, "not signals or images"),
        ({"kind": pr.learning.Convolutional(size=5)}, "do not fit"),
        ({"kind": "dbn", "n_hidden": (10**5, 10**5)}, "the limit is"),
    ],
)
def test_what_a_kind_cannot_do_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        pr.fit(CASES["ising"].states, **options, **QUIET)
