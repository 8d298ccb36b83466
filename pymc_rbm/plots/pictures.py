"""Weights, rows and hidden activity, as heat maps or as images."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from pymc_rbm.diagnostics import Alignment, align
from pymc_rbm.diagnostics.matching import unitless
from pymc_rbm.likelihood import draw_hidden
from pymc_rbm.limits import whole_number
from pymc_rbm.machines import ConvolutionalMachine, IsingMachine, TemporalMachine
from pymc_rbm.machines.context import conditioned, paired
from pymc_rbm.machines.model import concrete
from pymc_rbm.plots.panels import panels
from pymc_rbm.sampling.equilibrium import draw_sequences, draw_states
from pymc_rbm.sampling.sweeps import Seed
from pymc_rbm.tables import Table, read_table

_MOST_ROWS = 400


def single_machine(machine: Any) -> Any:
    """Return a fit's machine, or the machine itself, unless it is a batch."""
    machine = concrete(getattr(machine, "machine", machine))
    if machine.batch_shape:
        raise ValueError(f"This plot takes one machine, not a batch shaped {machine.batch_shape}.")
    return machine


def _mosaic(rows: NDArray, shape: Any, border: float = np.nan) -> NDArray:
    if np.shape(shape) != (2,) or np.prod(shape) != rows.shape[1]:
        raise ValueError(
            f"shape={shape} must be a height and width of {rows.shape[1]} units in all."
        )
    across = min(int(np.ceil(np.sqrt(1.6 * len(rows) * shape[0] / shape[1]))), len(rows))
    down = -(-len(rows) // across)
    tiles = np.full((down * across, shape[0] + 1, shape[1] + 1), border)
    tiles[: len(rows), :-1, :-1] = rows.reshape(-1, *shape)
    joined = tiles.reshape(down, across, *tiles.shape[1:]).swapaxes(1, 2)
    return joined.reshape(down * (shape[0] + 1), -1)[:-1, :-1]


def _size(matrix: NDArray, picture: bool) -> tuple[float, float]:
    if picture:
        return 7, float(np.clip(6 * matrix.shape[0] / matrix.shape[1], 1, 8)) + 0.5
    width, height = np.clip(0.2 * np.array(matrix.shape[::-1]) + [2.5, 1.2], 3, [7, 7.5])
    return width, height


def plot_weights(
    machine: Any,
    *,
    shape: tuple[int, int] | None = None,
    units: Any = 100,
    model: Any = None,
    backend: str | None = None,
    **pc_kwargs: Any,
) -> Any:
    """Plot each hidden unit's weights, as a labelled heat map or as an image.

    A posterior is aligned first. It gets a second panel for the standard deviation and, in a heat
    map, a dot on each weight whose credible interval leaves out zero. A measurement's weights are
    shown over its scale, and a level's less the mean of its column's.

    Parameters
    ----------
    machine : Fit, Machine, posterior machine, Alignment or the result of `pm.sample`
    shape : (int, int), optional
        The height and width of a row, if rows are images.
    units : int or list of int
        Which hidden units to show, or at most how many: those with the largest weights.
    model : Model, optional
        For the result of `pm.sample`, outside the model's ``with`` block.
    backend : {"matplotlib", "plotly", "bokeh"}, optional
    **pc_kwargs
        Passed to `arviz.PlotCollection.wrap`, such as `figure_kwargs` and `col_wrap`.

    Returns
    -------
    PlotCollection

    Examples
    --------
    >>> import numpy as np, pymc_rbm as pr
    >>> units = pr.layers.Bernoulli(np.zeros(4))
    >>> plot = pr.plot_weights(pr.Machine(units, units, np.eye(4)), shape=(2, 2))
    """
    identified = isinstance(machine, IsingMachine) and machine.coords is not None
    if not identified and getattr(machine, "coords", None) is not None:
        machine = align(machine, model=model)
    if identified:
        W = machine.W.reshape(-1, *machine.W.shape[-2:])
    elif isinstance(machine, Alignment):
        W = machine.idata["posterior"]["W"].to_numpy()
        W, machine = W.reshape(-1, *W.shape[2:]), machine.machine
    else:
        machine = single_machine(machine)
        W = machine.first_weights[None]
    if isinstance(machine, ConvolutionalMachine):  # each channel is a row of a filter's picture
        W = np.moveaxis(machine.filters, -2, 0).reshape(W.shape)
        shape = (W.shape[1] // machine.size[-1], machine.size[-1])
    elif machine.visible.kernel != "binary":
        W = unitless(machine, W)
    if np.ndim(units) == 0:
        largest = np.argsort(-np.square(W.mean(0)).sum(0), kind="stable")
        units = np.sort(largest[: whole_number("units", units)])
    W = W[..., units]
    shown = {"weight": W[0]} if len(W) == 1 else {"mean": W.mean(0), "sd": W.std(0)}
    top = np.quantile(np.abs(W.mean(0)), 0.995) or 1.0
    if shape is not None:
        shown = {name: _mosaic(values.T, shape) for name, values in shown.items()}
    size = _size(next(iter(shown.values())), shape is not None)
    collection, plots = panels(list(shown), size, backend, pc_kwargs)
    for name, values in shown.items():
        colours, limits = (
            ("Purples", (0, np.nanmax(values) or 1)) if name == "sd" else ("RdBu_r", (-top, top))
        )
        plots[name].heat_map(values, colours, limits, picture=shape is not None)
        plots[name].name("Weights" if name == "weight" else f"Weights: {name}")
        if shape is None:
            plots[name].ticks(
                "x", machine.labels.index[units] if isinstance(machine, IsingMachine) else units
            )
            plots[name].ticks("y", machine.labels.by_level().index)
            plots[name].name(
                x="hidden unit" if len(machine.layers) > 1 else "unit", y=machine.labels.dim
            )
    if shape is None and len(W) >= 20:
        low, high = np.quantile(W, interval_ends(), axis=0)
        rows, columns = np.nonzero(low * high > 0)
        plots["mean"].draw("scatter", columns, len(low) - 1 - rows, color="black", size=9)
    return collection


def interval_ends() -> list[float]:
    """Return the quantiles of ArviZ's default credible interval."""
    from arviz_base import rcParams  # slow to import

    return [(1 + sign * rcParams["stats.ci_prob"]) / 2 for sign in (-1, 1)]


def plot_samples(
    source: Any,
    n: int = 40,
    *,
    shape: tuple[int, int] | None = None,
    covariates: Any = None,
    random_seed: Seed = None,
    backend: str | None = None,
    **pc_kwargs: Any,
) -> Any:
    """Plot draws from a machine, or rows of a table, as a heat map or as images.

    Parameters
    ----------
    source : Fit, Machine or table
        A table may hold gaps, which are blue, or probabilities such as a posterior mean.
    n : int
        How many rows to draw, or at most to show.
    shape, backend, **pc_kwargs
        As in `plot_weights`.
    covariates : table, optional
        For a conditional machine: one row, or several to take in turn.
    random_seed : int or Generator, optional

    Returns
    -------
    PlotCollection

    Examples
    --------
    >>> import numpy as np, pymc_rbm as pr
    >>> plot = pr.plot_samples(np.eye(9), shape=(3, 3))
    """
    n = whole_number("n", n)
    if hasattr(source, "machine") or hasattr(source, "visible_field"):
        machine, title = conditioned(single_machine(source), covariates), "Draws"
        machine = machine.rows(np.arange(n) % machine.n_members)
        rng = np.random.default_rng(random_seed)
        if isinstance(machine, TemporalMachine):  # the frames of one sequence
            rows = draw_sequences(machine, machine.initial[None], n, rng)[0][0]
        else:
            rows = draw_states(machine, (n,), rng)[0]
        labels = machine.labels.index
    else:
        (rows, labels), title = _numbers(source, n), "Rows"
    limits = min(np.nanmin(rows), 0), max(np.nanmax(rows), 1)
    if shape is None and limits != (0, 1):  # columns may have any units
        rows = rows - np.nanmin(rows, 0)
        rows, limits = rows / np.maximum(np.nanmax(rows, 0), 1e-300), (0, 1)
    shown = rows if shape is None else _mosaic(rows, shape, limits[0] + np.ptp(limits) / 5)
    collection, plots = panels([title], _size(shown, shape is not None), backend, pc_kwargs)
    plots[title].heat_map(shown, "Greys", limits, picture=shape is not None)
    plots[title].name(title)
    if shape is None:
        plots[title].ticks("x", labels)
        plots[title].ticks("y", range(len(rows)))
        plots[title].name(x=labels.name, y="row")
    return collection


def _numbers(table: Any, n: int) -> tuple[NDArray, pd.Index]:
    if isinstance(table, np.ndarray | pd.DataFrame | xr.DataArray) and table.ndim == 2:
        frame = pd.DataFrame(table.to_pandas() if isinstance(table, xr.DataArray) else table)
        if all(kind.kind in "fiub" for kind in frame.dtypes):
            return frame[:n].to_numpy(float, na_value=np.nan), frame.columns
    read = read_table(table)
    return read.take(slice(n)), read.columns.index


def plot_hidden(
    machine: Any, data: Any, *, covariates: Any = None, backend: str | None = None, **pc_kwargs: Any
) -> Any:
    """Plot the hidden units' activity: row by row, and on average.

    A dead or saturated unit shows as a plain stripe, and duplicates as equal ones.

    Parameters
    ----------
    machine : Fit or Machine
    data : table
        Up to 400 evenly spaced rows are shown, in their own order. Gaps are summed out.
    covariates : table, optional
    backend, **pc_kwargs
        As in `plot_weights`.

    Returns
    -------
    PlotCollection

    Examples
    --------
    >>> import numpy as np, pymc_rbm as pr
    >>> units = pr.layers.Bernoulli(np.zeros(4))
    >>> plot = pr.plot_hidden(pr.Machine(units, units, np.eye(4)), np.eye(4))
    """
    machine, table = paired(single_machine(machine), data, covariates, soft=True)
    if not hasattr(machine, "hidden_mean"):
        raise machine.lacks("show hidden units: it has none")
    rows = np.arange(0, len(table), -(-len(table) // _MOST_ROWS))
    machine, states = machine.rows(rows), Table.of_states(table.take(rows), table.columns)
    if states.n_gaps:
        means = draw_hidden(machine, states, 200, random_seed=0).mean(0)
    else:
        means = machine.hidden_mean(states)
    collection, plots = panels(["by row", "by unit"], (5, 4), backend, pc_kwargs)
    plots["by row"].heat_map(means, "Greys", (min(means.min(), 0), max(means.max(), 1)))
    plots["by row"].ticks("x", range(means.shape[1]))
    plots["by row"].ticks("y", data.index[rows] if isinstance(data, pd.DataFrame) else rows)
    plots["by row"].name("Hidden activity", "hidden unit", "row")
    units, (low, high) = np.arange(means.shape[1]), np.quantile(means, interval_ends(), axis=0)
    plots["by unit"].draw("ciliney", units, low, high, color="C0", alpha=0.4)
    plots["by unit"].draw("scatter", units, means.mean(0), color="C0", size=14)
    plots["by unit"].ticks("x", units)
    plots["by unit"].name("Mean, and spread over rows", "hidden unit", "activity")
    return collection
