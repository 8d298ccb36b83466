import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import special

import pymc_rbm as pr
from tests import truth

QUIET = {"progressbar": False, "random_seed": 1}
W, B, C = truth.random_parameters(2, 3)
RNG = np.random.default_rng(1)
U, V, INITIAL = RNG.normal(0, 1.5, (3, 3)), RNG.normal(0, 1.5, (3, 2)), RNG.random(3)
MACHINE = pr.TemporalMachine(truth.machine(W, B, C), U, V, INITIAL)
SEQUENCES = truth.states(6).reshape(-1, 3, 2)


def frame_log_probs(sequence, U=U):
    memory, found = INITIAL, []
    for frame in sequence:
        found.append(truth.log_probs(W, B + memory @ V, C + memory @ U)[truth.number(frame)])
        memory = special.expit(C + memory @ U + frame @ W)
    return np.array(found)


PROBS = np.exp([frame_log_probs(sequence).sum() for sequence in SEQUENCES])


def test_probabilities_of_whole_sequences_add_up_to_one():
    found, report = pr.log_prob(MACHINE, SEQUENCES, return_report=True)
    np.testing.assert_allclose(np.exp(found.sum(1)), PROBS)
    assert (np.exp(found.sum(1)).sum(), report.kind) == (pytest.approx(1), "exact")


def test_every_form_of_sequences_gives_the_same():
    parts = [SEQUENCES[45], SEQUENCES[22, :1], SEQUENCES[7, :2]]
    wanted, frames = (
        np.concatenate([frame_log_probs(x) for x in parts]),
        list(map(pd.DataFrame, parts)),
    )
    long = pd.concat(frames, keys=["c", "a", "b"])
    for form in (
        parts,
        [x.tolist() for x in parts],
        frames,
        long,
        dict(zip("cab", parts, strict=True)),
    ):
        np.testing.assert_allclose(pr.log_prob(MACHINE, form), wanted)
    assert pr.log_prob(MACHINE, long).index.equals(long.index)
    np.testing.assert_allclose(pr.log_prob(MACHINE, parts[0]), wanted[:3])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([np.ones((2, 2)), np.ones((0, 2))], "sequence 1 has shape"),
        ([[[1, 1], [np.nan, np.nan]]], "whole frames"),
        (pd.DataFrame(np.ones((3, 2)), index=[0, 2, 1]), "does not increase"),
        (pd.DataFrame(np.ones((3, 2)), index=[[0, 1, 0], [0, 0, 1]]), "stand together"),
    ],
)
def test_ambiguous_sequences_are_refused(data, message):
    with pytest.raises(ValueError, match=message):
        pr.log_prob(MACHINE, data)


@pytest.mark.parametrize("method", ["exact", "gibbs"])
def test_draws(method):
    drawn = pr.draw(MACHINE, 4000, length=3, method=method, **QUIET)
    truth.assert_frequencies(truth.number(drawn.reshape(-1, 6)), PROBS)


def test_draws_and_the_next_frame_continue_a_sequence():
    past, probs = SEQUENCES[48, :1], PROBS[48:].reshape(4, 4) / PROBS[48:].sum()
    drawn = pr.draw(MACHINE, 4000, length=2, after=past, **QUIET)
    truth.assert_frequencies(truth.number(drawn.reshape(-1, 4)), probs)
    np.testing.assert_allclose(
        pr.moments(MACHINE.next_frame(past)).mean[0], probs.sum(1) @ truth.states(2)
    )


def test_annealing_gives_every_frame_its_log_z():
    rng = np.random.default_rng(0)
    machine = pr.TemporalMachine(
        truth.machine(*truth.random_parameters(12, 8)), rng.normal(size=(8, 8))
    )
    frames = rng.integers(2, size=(300, 12))
    found, report = pr.log_prob(machine, frames, method="annealing", return_report=True, **QUIET)
    errors = (found - pr.log_prob(machine, frames)) / report.log_z.error
    assert report.kind == "estimate"
    assert abs(errors.mean()) < 4 / np.sqrt(300)
    assert errors.std() == pytest.approx(1, abs=0.2)


@pytensor.config.change_flags(cxx="")
def test_the_distribution_has_the_logp_and_gradient_of_sequences_of_any_lengths():
    parts, step = [SEQUENCES[45], SEQUENCES[22, :2]], np.arange(9.0).reshape(3, 3) / 9
    with pm.Model() as model:
        machine = pr.TemporalMachine(MACHINE.frame, U + pm.Flat("t") * step, V, INITIAL)
        pr.TemporalRBM("v", machine, observed=parts)
    (t,), logp = model.value_vars, model.logp()
    value, slope = pytensor.function([t], [logp, pt.grad(logp, t)], "FAST_COMPILE")(0.0)
    wanted = [sum(frame_log_probs(x, U + t * step).sum() for x in parts) for t in (0, 1e-6, -1e-6)]
    assert (value, slope) == pytest.approx((wanted[0], (wanted[1] - wanted[2]) / 2e-6))


def test_the_distribution_draws_padded_sequences():
    drawn = pm.draw(pr.TemporalRBM.dist(MACHINE, [3, 1], size=(3000, 2)), random_seed=1)
    truth.assert_frequencies(truth.number(drawn[:, 0].reshape(-1, 6)), PROBS)
    assert drawn[:, 1, 0].any()
    assert not drawn[:, 1, 1:].any()
