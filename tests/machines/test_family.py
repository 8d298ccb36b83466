"""Every kind of machine through every algorithm, against enumeration or quadrature."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile import Mode

import pymc_rbm as pr
from tests import truth
from tests.machines.family import CASES

QUIET = {"progressbar": False, "random_seed": 1}
UNCOMPILED = Mode("py", "fast_compile")
LATENT, GATED = ("general", "deep", "belief"), ("spike-slab", "mean-covariance")


def over(names=tuple(CASES), but=()):
    names = [name for name in names if name not in but]
    return pytest.mark.parametrize("case", [CASES[name] for name in names], ids=names)


@over()
def test_probabilities_are_exact_and_add_up_to_one(case):
    found, report = pr.log_prob(case.machine, case.states, return_report=True)
    np.testing.assert_allclose(np.exp(found) * case.volume, case.probs, atol=1e-8)
    assert (np.exp(found).sum() * case.volume, report.kind) == (pytest.approx(1), "exact")


@over()
def test_sweeps_are_stationary_and_reach_equilibrium(case):
    start = case.draws(8000)
    case.assert_drawn(moved := pr.gibbs(case.machine, start, 2, **QUIET))
    assert np.mean((moved != start).any(1)) > 0.3
    case.assert_drawn(pr.gibbs(case.machine, np.tile(start[0], (4000, 1)), 60, **QUIET))


@over()
@pytest.mark.parametrize("method", ["exact", "gibbs", "tempering", "annealing"])
def test_draws(case, method):
    case.assert_drawn(pr.draw(case.machine, 3000, method=method, **QUIET))


@over()
@pytest.mark.parametrize("options", [{"method": "annealing"}, {"method": "ais", "steps": 30}])
def test_annealing_matches_the_exact_value(case, options):
    estimate = pr.log_z(case.machine, **options, **QUIET)
    assert abs(float(estimate) - case.log_z) < 4 * estimate.error + 1e-4


@over()
def test_moments(case):
    found, mean = pr.moments(case.machine, **QUIET), case.probs @ case.states
    assert (np.abs(found.mean - mean) < 4 * found.error + 1e-6).all()
    covariance = np.cov(case.states.T, aweights=case.probs, ddof=0)
    np.testing.assert_allclose(found.covariance, covariance, atol=0.12 * covariance.max())


@over(but=(*GATED, "belief"))
def test_gaps_are_summed_out_and_imputed(case):
    rows = case.states[case.some].astype(float)
    rows[np.random.default_rng(0).random(rows.shape) < 0.4] = np.nan
    shares = np.array([case.probs * truth.agrees_with(row, len(row)) for row in rows])
    np.testing.assert_allclose(pr.log_prob(case.machine, rows), np.log(shares.sum(1)), atol=1e-8)
    means = shares @ case.states / shares.sum(1, keepdims=True)
    np.testing.assert_allclose(pr.impute(case.machine, rows, probabilities=True), means, atol=1e-8)


@over((*GATED, "belief"))
def test_gaps_that_cannot_be_summed_out_are_refused(case):
    with pytest.raises(TypeError, match="cannot sum out gaps"):
        pr.log_prob(case.machine, [[np.nan, *case.states[0, 1:]]])


@over(but=LATENT)
def test_learnings_gradients_match_finite_differences(case):
    machine, states, weights = case.machine, case.states[case.some], np.linspace(-1, 2, 12)
    scored, rng = machine.scored(states), np.random.default_rng(0)
    np.testing.assert_allclose(scored.aim(machine), -machine.free_energy(states), atol=1e-4)
    slopes = scored.gradient(weights)
    assert set(slopes) == set(machine.parameters)
    for name, value in machine.parameters.items():
        step = 1e-6 * rng.normal(size=value.shape)
        if isinstance(machine, pr.IsingMachine) and name == "W":
            step = np.triu(step, 1) + np.triu(step, 1).T
        ends = [
            machine.with_parameters(**{name: value + x}).row_free_energy(states)
            for x in (step, -step)
        ]
        assert (slopes[name] * step).sum() == pytest.approx(
            weights @ (ends[1] - ends[0]) / 2, rel=1e-3
        )


@over()
@pytensor.config.change_flags(cxx="")
def test_logp_and_its_gradient_in_a_graph(case):
    machine, rows, rng = case.machine, case.states[case.some], np.random.default_rng(0)
    steps = {name: rng.normal(size=x.shape) for name, x in machine.parameters.items()}
    for name in {"W", "joint_W"} & set(steps) if isinstance(machine.core, pr.IsingMachine) else ():
        steps[name] = np.triu(steps[name], 1) + np.triu(steps[name], 1).T

    def moved(t):
        return machine.with_parameters(
            **{k: x + t * steps[k] for k, x in machine.parameters.items()}
        )

    t = pt.dscalar()
    logp = pm.logp(pr.RBM.dist(machine=moved(t)), rows)
    value, slope = pytensor.function([t], [logp, pt.grad(logp.sum(), t)], UNCOMPILED)(0.0)
    np.testing.assert_allclose(value, case.log_probs[case.some], atol=1e-7)
    ends = [pr.log_prob(moved(t), rows).sum() for t in (1e-5, -1e-5)]
    assert slope == pytest.approx((ends[0] - ends[1]) / 2e-5, rel=1e-5)


@over(LATENT)
def test_bounds_lie_below_the_exact_value(case):
    rows = np.repeat(case.states, 200, 0)
    bounds, report = pr.log_prob(case.machine, rows, method="bound", return_report=True, **QUIET)
    bounds = bounds.reshape(len(case.states), -1)
    shortfall = case.log_probs - bounds.mean(1)
    assert (shortfall > -4 * bounds.std(1) / np.sqrt(200)).all()
    assert 1e-4 < case.probs @ shortfall < 1
    assert report.kind == ("estimated bound" if bounds.std(1).max() > 1e-6 else "bound")


@over(("ising", "general", "deep", "belief", "signal"))
@pytest.mark.parametrize("coupled", [False, True])
def test_block_gibbs_finds_the_posterior(case, coupled):
    def log_likelihood(v):
        return (
            -((v.sum(-1) - 1.0) ** 2) / 2 if coupled else (v * np.linspace(-1, 1.5, width)).sum(-1)
        )

    width = case.states.shape[1]
    with pm.Model():
        pm.Potential("y", log_likelihood(pr.RBM("v", machine=case.machine, shape=(400, width))))
        step = pr.BlockGibbs(sweeps=12, rng=1, compile_kwargs={"mode": UNCOMPILED})
        assert step.route == ("columns" if coupled else "blocks")
        point, drawn = pm.modelcontext(None).initial_point(), []
    for _ in range(9):
        drawn.append((point := step.step(point)[0])["v"])
    case.assert_drawn(np.concatenate(drawn[1:]), case.probs * np.exp(log_likelihood(case.states)))


@over(("deep", "spike-slab"))
def test_predictive_draws(case):
    case.assert_drawn(pm.draw(pr.RBM.dist(machine=case.machine, size=3000), random_seed=1))
