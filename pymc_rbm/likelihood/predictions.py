"""Answers that suit one kind of data: class labels, ratings and documents."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pymc_rbm.layers.counts import log_orderings
from pymc_rbm.layers.formulas import ON_ARRAYS
from pymc_rbm.likelihood.moments import DRAWS, conditional_moments
from pymc_rbm.likelihood.probability import log_prob
from pymc_rbm.limits import MAX_CELLS, refuse_past
from pymc_rbm.machines import Model
from pymc_rbm.machines.context import paired
from pymc_rbm.machines.model import concrete
from pymc_rbm.machines.ratings import Raters
from pymc_rbm.machines.rowwise import for_rows
from pymc_rbm.sampling.sweeps import Seed, with_gaps_filled
from pymc_rbm.tables import Table
from pymc_rbm.tables.ratings import read_ratings
from pymc_rbm.tables.table import row_chunks

_FILLINGS = 16


def classify(machine: Model, data: Any, *, covariates: Any = None, random_seed: Seed = None) -> Any:
    """Return each class's probability given the rest of the row.

    Parameters
    ----------
    machine : Machine
        Learned with `target=`, or a belief network from `fine_tune`.
    data : table
        With or without the column of labels, which is not looked at. Gaps are summed out.
    covariates : table, optional
    random_seed : int or Generator, optional
        For rows whose gaps are too many to enumerate.

    Returns
    -------
    array, DataFrame or DataArray
        A column for each class, in the order of ``machine.columns.levels[machine.columns.target]``.

    Examples
    --------
    >>> import pandas as pd, pymc_rbm as pr
    >>> pets = pd.DataFrame({"barks": [1, 0] * 50, "pet": ["dog", "cat"] * 50})
    >>> fit = pr.fit(pets, 2, target="pet", updates=300, random_seed=1, progressbar=False)
    >>> pr.classify(fit.machine, pets[["barks"]][:2]).idxmax(axis=1).tolist()
    ['dog', 'cat']
    """
    if getattr(concrete(machine), "network", None) is not None:
        return _by_network(machine, data, np.random.default_rng(random_seed))
    if (target := machine.labels.target) is None:
        raise ValueError(
            "This machine has no class labels: learn it with target=, or use pr.moments."
        )
    columns, rng = machine.labels, np.random.default_rng(random_seed)
    if isinstance(data, pd.DataFrame) and columns.names:
        data = data.drop(columns=[columns.names[target]], errors="ignore")
    machine, table = paired(machine, data, covariates, soft=True)
    places = np.flatnonzero(machine.visible.owners == target)

    def chances(model: Model, states: Any) -> Any:
        states[:, target] = np.nan
        rows = Table.of_states(states, columns)
        means = conditional_moments(model, rows, False, DRAWS, rng, False)[0][:, places]
        return means if len(places) > 1 else np.concatenate([1 - means, means], 1)

    classes = pd.Index(columns.levels[target], name=str(columns.index[target]))
    return table.label_rows(for_rows(chances, machine, table), "probability", classes)


def _by_network(machine: Any, data: Any, rng: np.random.Generator) -> Any:
    target, first = machine.network.target, machine.below
    if isinstance(data, pd.DataFrame) and target.names:
        data = data.drop(columns=list(target.names), errors="ignore")
    table = machine.read(data)

    def chances(states: Any, _: slice) -> Any:
        # Gaps are averaged over short chains of the lowest machine.
        count = _FILLINGS if (gaps := np.isnan(states)).any() else 1
        rows = (
            np.where(gaps, with_gaps_filled(first, states, _FILLINGS, rng), states)
            for _ in range(count)
        )
        return (
            sum(np.exp(machine.network.log_chances(first.visible.statistic(x))) for x in rows)
            / count
        )

    classes = pd.Index(target.levels[0], name=str(target.index[0]) if target.names else "label")
    return table.label_rows(
        table.map_rows(chances).reshape(*table.shape, -1), "probability", classes
    )


def predict_ratings(machine: Model, ratings: Any, at: Any = None) -> Any:
    """Return the rating that each user is expected to give an item, given their other ratings.

    It is exact. A rating that the user has already given is left out of its own prediction.

    Parameters
    ----------
    machine : Machine
        Learned with ``kind="collaborative"``.
    ratings : sparse matrix or table with gaps
        A row for each user, who may be new.
    at : sparse matrix, optional
        Of the same shape. Only the cells that it stores are predicted, as a sparse array.

    Returns
    -------
    array, DataFrame or sparse array

    Examples
    --------
    >>> import numpy as np, pymc_rbm as pr
    >>> ratings = [[5, 5, np.nan], [np.nan, 5, 1], [1, 1, 5], [1, np.nan, 5]] * 200
    >>> fit = pr.fit(ratings, 2, kind="collaborative", random_seed=1, progressbar=False)
    >>> fan, critic = pr.predict_ratings(fit.machine, [[5, 5, np.nan], [1, 1, np.nan]])[:, 2]
    >>> bool(fan < 3 < critic)
    True
    """
    if not (columns := concrete(machine).labels).unrated:
        raise ValueError('This machine was not learned with kind="collaborative". Use pr.impute.')
    codes = read_ratings(ratings, columns)[0]
    if at is not None and (not sparse.issparse(at) or at.shape != codes.shape):
        raise ValueError(f"at must be a sparse matrix of the ratings' shape, {codes.shape}.")
    wanted = None if at is None else sparse.coo_array(at)
    count = codes.shape[0] * codes.shape[1] if wanted is None else wanted.nnz
    refuse_past(MAX_CELLS / 8, count, "cells", "Without at=, this")
    raters, means, levels = (
        Raters.under(machine, codes),
        np.empty(count),
        np.array(columns.levels[0]),
    )
    for part in row_chunks(count, len(levels) * raters.fields.shape[1]):
        cells = np.arange(part.start, part.stop)
        users, items = (
            divmod(cells, codes.shape[1])
            if wanted is None
            else (wanted.row[part], wanted.col[part])
        )
        means[part] = (ON_ARRAYS.softmax(raters.logits(users, items)[0], 1) * levels).sum(1)
    if wanted is not None:
        return sparse.csr_array((means, wanted.coords), codes.shape)
    means = means.reshape(codes.shape)
    return columns.like(ratings, means)


def perplexity(machine: Model, documents: Any, **options: Any) -> float:
    """Return a topic machine's perplexity by the word, as for LDA: lower is better.

    It is exp of minus the log-probability of the documents as sequences of words, given their
    lengths, over the number of words.

    Parameters
    ----------
    machine : Machine
        Of word counts.
    documents : table of counts
    **options
        Passed to `log_prob`.

    Returns
    -------
    float

    Examples
    --------
    >>> import numpy as np, pymc_rbm as pr
    >>> words, topic = pr.layers.Counts(np.zeros(3), size=1), pr.layers.Bernoulli([0.0])
    >>> round(pr.perplexity(pr.Machine(words, topic, np.zeros((3, 1))), [[4, 0, 2]]), 6)
    3.0
    """
    if concrete(machine).visible.kernel != "counts" or machine.coords is not None:
        raise ValueError('Perplexity is for one machine of word counts, as from visible="counts".')
    table = machine.read(documents)
    if not (n_words := table.row_sums().sum()):
        raise ValueError("The documents have no words.")
    orderings = table.map_rows(lambda counts, _: log_orderings(counts.astype(float))).sum()
    return float(np.exp((orderings - np.sum(log_prob(machine, table, **options))) / n_words))
