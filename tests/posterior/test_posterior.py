import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy.special import expit, logsumexp

import pymc_rbm as pr
from tests import truth

W, b, c = truth.random_parameters(4, 2, scale=1.5)
V, RNG = truth.states(4), np.random.default_rng(0)
ROWS = pr.draw(truth.machine(W, b, c), 80, random_seed=1)
GAPPY = np.where(RNG.random(ROWS.shape) < 0.25, np.nan, ROWS)
GAPPY[0] = np.nan
COORDS = {"site": [f"s{k}" for k in range(80)], "species": list("abcd"), "hidden": range(2)}
QUIET = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 1, "cores": 1}
pytestmark = pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")


def scores(parameters, rows):
    return [logsumexp(truth.log_probs(*parameters)[truth.agrees_with(row, 4)]) for row in rows]


def prior_as_posterior(draws=3):
    return xr.DataTree.from_dict(
        {"posterior": pm.sample_prior_predictive(draws, random_seed=1).prior}
    )


def test_answers_for_a_new_site_come_with_chain_and_draw():
    with pm.Model(coords=COORDS) as model:
        x, slopes = (
            pm.Data("x", RNG.normal(size=80), dims="site"),
            pm.Normal("slopes", dims="species"),
        )
        weights = pm.HalfNormal("scale") * pm.Normal("z", dims=("species", "hidden"))
        pr.RBM("v", weights, x[:, None] * slopes, c, observed=ROWS, dims=("site", "species"))
        idata = prior_as_posterior()
        pm.set_data({"x": [0.5, -1.0]}, coords={"site": ["wet", "dry"]})
    machine = pr.posterior_machine(idata, "v", model=model)
    last = idata.posterior.isel(chain=0, draw=-1)
    parameters = last["scale"].item() * last["z"].values, -last["slopes"].values, c
    probs, where = truth.probs(*parameters), {"chain": 0, "draw": 2, "site": "dry"}
    found = pr.moments(machine, given={"b": 1}).mean
    assert found.dims == ("chain", "draw", "site", "species")
    assert found.sel(species="a", **where) == pytest.approx(
        probs @ V[:, :2].prod(1) / (probs @ V[:, 1])
    )
    assert pr.log_z(machine).value.sel(where) == pytest.approx(truth.log_z(*parameters))
    assert pr.log_prob(machine, GAPPY[1:3]).sel(where) == pytest.approx(
        scores(parameters, GAPPY[2:3])[0]
    )
    np.testing.assert_allclose(
        machine.hidden_mean(V[5]).sel(where), expit(V[5] @ parameters[0] + c)
    )
    truth.assert_frequencies(truth.number(pr.draw(machine, 3000, random_seed=1).sel(where)), probs)
    assert pr.impute(machine, GAPPY[:2]).dims == found.dims
    assert pr.draw_hidden(machine, GAPPY[:2], draws=5).dims == (
        "chain",
        "draw",
        "sample",
        "site",
        "hidden",
    )
    with pytest.raises(TypeError, match="model="):
        pr.posterior_machine(idata, "v")
    with pytest.raises(ValueError, match=r"no RBM named 'x'. It has \['v'\]"):
        pr.posterior_machine(idata, "x", model=model)


def scaled_model(rows, **options):
    with pm.Model(coords=COORDS) as model:
        pr.RBM(
            "v",
            pm.Normal("scale", 1, 0.5) * W,
            b,
            c,
            observed=rows,
            dims=("site", "species"),
            **options,
        )
    return model


@pytest.mark.parametrize("missing", ["impute", "marginalize"])
def test_gaps_give_the_exact_posterior_and_scores_of_observed_cells_only(missing):
    with scaled_model(GAPPY, missing=missing):
        idata = pm.sample(600, tune=300, chains=2, **QUIET)
        by_pymc = pm.compute_log_likelihood(idata, extend_inferencedata=False, progressbar=False)
        pr.compute_log_likelihood(idata, progressbar=False)
    assert ("nutpie" in idata.posterior.attrs["inference_library"]) == (missing == "marginalize")
    grid = np.linspace(0, 2, 41)
    log_posterior = [sum(scores((s * W, b, c), GAPPY)) - 2 * (s - 1) ** 2 for s in grid]
    scale = idata.posterior["scale"]
    assert abs(
        scale.mean() - np.exp(log_posterior - logsumexp(log_posterior)) @ grid
    ) < 4 * az.mcse(scale.values)
    expected = scores((scale[1, 7].item() * W, b, c), GAPPY)
    np.testing.assert_allclose(idata.log_likelihood["v"].sel(chain=1, draw=7), expected, atol=1e-9)
    np.testing.assert_allclose(next(iter(by_pymc.values()))[1, 7], expected, atol=1e-9)
    assert idata.log_likelihood["v"].dims == ("chain", "draw", "site")


def test_steps_do_not_pay_for_the_split_of_an_imputed_logp():
    model = scaled_model(GAPPY)
    graph = model.logp_dlogp_function(ravel_inputs=True)._pytensor_function.maker.fgraph
    assert "Imputed" not in str(graph.toposort())
    point = model.initial_point()
    whole = GAPPY.copy()
    whole[np.isnan(whole)] = point["v_unobserved"]
    terms = model.compile_logp([model["v_observed"], model["v_unobserved"]], sum=False)(point)
    np.testing.assert_allclose(terms[0] + terms[1], scores((W, b, c), whole))


def test_loo_prefers_the_machine_that_made_the_data():
    patterns = 5 * np.array([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]]).T
    rows, results = (
        pr.draw(truth.machine(patterns, np.full(6, -2.5), [-7.5] * 2), 200, random_seed=1),
        {},
    )
    for n_hidden in (1, 2):
        with pm.Model():
            weights, shift = (
                pm.Normal("W", 0, 3, shape=(6, n_hidden)),
                pm.Normal("c", shape=n_hidden),
            )
            pr.RBM(
                "v",
                weights,
                pm.Normal("b", shape=6) - weights.sum(1) / 2,
                shift - weights.sum(0) / 2,
                observed=rows,
            )
            results[n_hidden] = pr.compute_log_likelihood(
                pm.sample(300, tune=300, chains=1, **QUIET), progressbar=False
            )
    assert az.compare({str(k): idata for k, idata in results.items()}).index[0] == "2"


def test_an_intractable_machine_is_scored_by_the_explicit_call():
    (large, biases, hidden), _, parts = truth.large()
    rows = RNG.integers(2, size=(400, 48))
    with pm.Model():
        pr.RBM("v", pm.Normal("scale", 1, 0.1) * large, biases, hidden, observed=rows)
        idata = prior_as_posterior()
        with pytest.raises(pr.IntractableError, match=r"pr\.compute_log_likelihood"):
            pm.compute_log_likelihood(idata, progressbar=False)
        found = pr.compute_log_likelihood(idata, random_seed=1, progressbar=False).log_likelihood[
            "v"
        ]
    for draw, scale in enumerate(idata.posterior["scale"].values[0]):
        expected = sum(
            truth.log_probs(scale * part[0], *part[1:])[truth.number(rows[:, 4 * k : 4 * k + 4])]
            for k, part in enumerate(parts)
        )
        np.testing.assert_allclose(found[0, draw], expected, atol=4 * np.sqrt(3) / 400)


def test_rows_are_matched_by_label_and_results_draw_by_draw():
    frame = pd.DataFrame(ROWS, COORDS["site"], COORDS["species"])
    with pm.Model(coords=COORDS):
        pr.RBM(
            "v",
            W,
            pm.Normal("b", dims=("site", "species")),
            c,
            observed=frame,
            dims=("site", "species"),
        )
        machine = pr.posterior_machine(prior_as_posterior(), "v")
    expected = pr.log_prob(machine, frame)
    xr.testing.assert_equal(pr.log_prob(machine, frame.iloc[::-1, ::-1]), expected)
    xr.testing.assert_equal(pr.log_prob(machine, frame, log_z=pr.log_z(machine)), expected)
    drawn = pr.draw(machine, 2, random_seed=1)
    found = pr.log_prob(machine, drawn)
    assert found.dims == ("chain", "draw", "row", "site")
    own = truth.log_probs(W, machine.visible.bias[0, 2, 9], c)
    assert found[0, 2, 1, 9] == pytest.approx(own[truth.number(drawn[0, 2, 1, 9])])
    assert machine.visible_mean(machine.hidden_mean(frame)).dims == (
        "chain",
        "draw",
        "site",
        "species",
    )
    assert machine.energy(frame, pr.draw_hidden(machine, frame)).dims == expected.dims
