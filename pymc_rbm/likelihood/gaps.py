"""Incomplete rows, as batches of smaller machines over the cells that are missing."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.machines import Model
from pymc_rbm.tables.table import row_chunks


def conditionals(
    model: Model, states: NDArray
) -> Iterator[tuple[NDArray, NDArray, Model, NDArray]]:
    """Yield (rows, their gaps, the batch of models over the gaps, what the rest adds to log Z).

    The model has one row of parameters for each state, or one for all. Rows with equally many gaps
    of each form come together, so the cost does not grow with the number of patterns.
    """
    missing = np.isnan(states)
    counts, forms = missing.sum(1), model.visible.forms
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        if count == states.shape[1]:  # nothing is given, so the model keeps its weights and hints
            yield (
                alike,
                np.broadcast_to(np.arange(count), (len(alike), count)),
                model.rows(alike),
                np.zeros(len(alike)),
            )
            continue
        for part in row_chunks(len(alike), int(model.sweep_cost * count / states.shape[1])):
            rows = alike[part]
            gaps = np.nonzero(missing[rows])[1].reshape(len(rows), count)
            gaps = np.take_along_axis(gaps, np.argsort(forms[gaps], kind="stable"), 1)
            groups = (
                np.unique(forms[gaps], axis=0, return_inverse=True)[1]
                if np.ptp(forms)
                else 0 * rows
            )
            for group in range(groups.max() + 1):
                own, own_gaps = rows[groups == group], gaps[groups == group]
                yield own, own_gaps, *model.rows(own).given(states[own], own_gaps)
