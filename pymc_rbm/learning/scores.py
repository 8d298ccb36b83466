"""Scores of a machine that are cheap enough to trace while it is learned."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.enumeration import exact_log_z
from pymc_rbm.enumeration.exact import log_sum
from pymc_rbm.layers.formulas import ON_ARRAYS
from pymc_rbm.learning.rows import Rows
from pymc_rbm.likelihood.masses import ROUGHLY_EXACT, log_mass, rough_log_mass
from pymc_rbm.machines import bipartite
from pymc_rbm.sampling.annealing import Schedule, anneal, log_mean
from pymc_rbm.sampling.sweeps import swept, with_gaps_filled
from pymc_rbm.tables.table import row_chunks

_WORK, _EXACT_WORK_PER_UPDATE = 2.0**28, 1.5e6
_MOST_UNITS, _MOST_SLOW_ROWS, _MOST_ROWS = 16, 256, 5000
_SWEEPS_PER_EFFORT, _CHAINS_PER_STEP, _CHAINS, _STEPS = 32, 0.2, (32, 96), (32, 4000)
_SUSPECTS, _WILDEST = 3, 20
_GAP_SWEEPS, _MOST_EXACT_GAPS = 8, 6


def evenly_spaced(rows: Rows, count: float) -> NDArray:
    """Return up to `count` of the rows, each as often as its weight asks."""
    handy = rows.handy
    if rows.weights is None:
        return handy[np.unique(np.linspace(0, len(handy) - 1, int(count)).astype(int))]
    edges = rows.weights[handy].cumsum()
    return handy[np.searchsorted(edges, (np.arange(int(count)) + 0.5) / int(count) * edges[-1])]


def label_log_probs(model: Any, states: NDArray, target: int) -> NDArray:
    """Return log p(class | the rest of the row), by row and class."""
    alone = model.given(states, np.full((len(states), 1), target))[0]
    codes = np.tile(np.arange(alone.visible.n_states), len(states))[:, None]
    masses = alone.scored(codes).aim(alone).reshape(len(states), -1)
    return masses - ON_ARRAYS.logsumexp(masses, 1)[:, None]


def table_scores(
    model: Any, slopes: dict[str, NDArray], sets: dict[str, Rows], effort: float
) -> dict[str, float]:
    """Return each set's mean log-likelihood, or that of its labels.

    Every call uses the same rows and random numbers, so that two machines compare closely.
    """
    rng, train, scores = np.random.default_rng(0), sets["train"], {}
    target, normaliser = train.table.columns.target, None
    for part, rows in sets.items():
        count = min(_MOST_ROWS, max(2**21 // max(len(rows.table.columns), model.width // 4), 1))
        count = count if target is None and not slopes else min(count, 1000)
        chosen = evenly_spaced(rows, count)
        states, own = rows.table.drawn(chosen, rng), model
        if slopes:
            assert rows.covariates is not None
            own = model.shifted(**{k: rows.covariates[chosen] @ x for k, x in slopes.items()})
        if target is not None:
            if len(whole := np.flatnonzero(~np.isnan(states).any(1))):
                found = label_log_probs(own.rows(whole), states[whole], target)
                labels = states[whole, target].astype(int)
                scores[f"{part}_label_log_likelihood"] = found[np.arange(len(whole)), labels].mean()
        elif slopes:  # each row has a log Z of its own, which only a small machine can afford
            scores[f"{part}_pseudo_log_likelihood"] = _pseudo(own, states, rng)
            if model.enumeration_cost * count <= 8 * _WORK:
                masses = log_mass(own, states, progressbar=False)
                scores[f"{part}_log_likelihood"] = np.mean(masses - exact_log_z(own))
        else:
            if normaliser is None:
                normaliser, scores["score_error"] = _log_z(model.core, states, effort, rng)
            masses = _log_masses(model, states, rng)
            if model.visible.is_continuous:  # or one wild measurement would decide everything
                low, middle = np.quantile(masses, [0.1, 0.5])
                masses = np.maximum(masses, middle - _WILDEST * (middle - low + 1))
            bounded = model.n_summed * model.width > ROUGHLY_EXACT
            scores[f"{part}{'_variational' * bounded}_log_likelihood"] = masses.mean() - normaliser
    return scores


def _log_z(
    model: Any, data: NDArray, effort: float, rng: np.random.Generator
) -> tuple[float, float]:
    sweeps = _SWEEPS_PER_EFFORT * effort
    count = int(np.clip(np.sqrt(sweeps * _CHAINS_PER_STEP), *_CHAINS))
    steps = int(np.clip(sweeps / count, *_STEPS))
    if model.enumeration_cost <= np.clip(_EXACT_WORK_PER_UPDATE * effort, _WORK, 32 * _WORK):
        return float(exact_log_z(model)), 0.0
    base = model.base(with_gaps_filled(model, data[:: -(-len(data) // 1000)], 2, rng), rng)
    rng, brief = np.random.default_rng(0), Schedule(steps // 4)
    found = [log_mean(anneal(model, base, Schedule(steps), count, rng).log_weights)]
    # A missed mode would flatter the worst machines. Those that claim the most mass get a run of
    # their own. Every run bounds log Z from below, so the highest is the best.
    probes = swept(model, model.extreme_states(count, rng), 32, rng)
    for probe in probes[
        np.argsort(anneal(model, base, brief, probes, rng).log_weights)[-_SUSPECTS:]
    ]:
        near = model.base(swept(model, np.tile(probe, (64, 1)), 4, rng), rng)
        value, error = log_mean(anneal(model, near, brief, count // 4, rng).log_weights)
        found += [(value, error)] if value > found[0][0] + 2 * error else []
    return max(found)


def _log_masses(model: Any, states: NDArray, rng: np.random.Generator) -> NDArray:
    if not (counts := np.isnan(states).sum(1)).any() and model.n_summed == 1:
        return model.scored(states).aim(model)
    if not model.reconstructs:
        return rough_log_mass(model, states, rng)
    masses = np.empty(len(states))
    # The same rows are summed exactly for machines of all sizes, so that they compare.
    exact = counts <= (_MOST_EXACT_GAPS if model.visible.kernel == "binary" else 0)
    masses[exact] = log_mass(model, states[exact], progressbar=False)
    rest = np.flatnonzero(~exact)
    for part in row_chunks(len(rest), model.width * _GAP_SWEEPS):
        masses[rest[part]] = _sampled_log_masses(model, states[rest[part]], rng)
    return masses


def _sampled_log_masses(model: Any, states: NDArray, rng: np.random.Generator) -> NDArray:
    # Importance sampling over the hidden layer, under its mean field, with the gaps summed out.
    known, hidden, guess = ~np.isnan(states), model.hidden, 0.0
    chains = model.chains(with_gaps_filled(model, states, _GAP_SWEEPS, rng), rng, clamped=known)
    for _ in range(_GAP_SWEEPS):
        chains.sweep(1)
        guess += bipartite.hidden_field(model, chains.visible.astype(float)) / _GAP_SWEEPS
    own, field = bipartite.known_terms(model, states, known)
    h = hidden.draw(np.broadcast_to(guess, (2 * _GAP_SWEEPS, *field.shape)), rng)
    gaps = (model.visible.unit_log_normaliser(bipartite.visible_field(model, h)) * ~known).sum(-1)
    log_weights = gaps + (hidden.statistic(h) * (field - guess)).sum(-1)
    return own + hidden.log_normaliser(guess) + log_sum(log_weights, 0) - np.log(len(h))


def _pseudo(model: Any, states: NDArray, rng: np.random.Generator) -> float:
    if model.sweep_factor > 1:  # no kernel scores these
        kept = np.arange(0, len(states), -(-len(states) // _MOST_SLOW_ROWS))
        model, states = model.rows(kept), states[kept]
    return model.pseudo_log_prob(with_gaps_filled(model, states, 20, rng), _MOST_UNITS).mean()
