"""The front door of learning."""

import time
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy.special import expit

from pymc_rbm.layers import Bernoulli
from pymc_rbm.learning.batches import Batches
from pymc_rbm.learning.loop import climb
from pymc_rbm.learning.methods import METHODS, Method
from pymc_rbm.learning.monitor import Monitor
from pymc_rbm.learning.objective import TableObjective
from pymc_rbm.learning.optimizers import OPTIMIZERS, Optimizer
from pymc_rbm.learning.own_chains import trace_chains
from pymc_rbm.learning.result import Fit
from pymc_rbm.limits import MAX_UNITS, MAX_WEIGHTS, MAX_WORK, positive, refuse_past, whole_number
from pymc_rbm.machines import EnergyModel, Hints, Machine
from pymc_rbm.sampling.sweeps import Seed
from pymc_rbm.tables import Table, read_table

_SAMPLE_CELLS = 2**23
_STARTS = 64


def fit(
    data: Any = None,
    n_hidden: int | None = None,
    *,
    valid: Any = None,
    method: str | Method = "pt",
    optimizer: str | Optimizer = "adam",
    updates: int | None = None,
    batch_size: int = 128,
    weight_decay: float | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Fit:
    """Learn a machine by stochastic maximum likelihood.

    Ctrl-C ends the run early, and returns the fit so far.

    Parameters
    ----------
    data : table
        Rows are observations, and columns have two values each. Gaps are allowed.
    n_hidden : int
        The number of hidden units.
    valid : table, optional
        Held-out rows, whose likelihood is traced in ``fit.idata.learning``.
    method : {"pt", "pcd", "cd"} or object
        What stands for the model in the gradient: persistent chains with tempering
        (`learning.Tempering`) or without (`learning.PCD`), or restarted ones (`learning.CD`).
    optimizer : {"adam"} or object
        How a gradient becomes an update: `learning.Adam`.
    updates : int, optional
        By default from 3,000 to 20,000, growing with the number of rows.
    batch_size : int
        Rows in each update.
    weight_decay : float, optional
        The penalty on half the squared weights, for each row. The default, one over the number of
        rows, is a standard normal prior.
    random_seed : int or Generator, optional
    progressbar : bool

    Returns
    -------
    Fit

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> rows = [[0, 0, 1, 1], [1, 1, 0, 0]] * 50
    >>> fit = pr.fit(rows, n_hidden=1, random_seed=1, progressbar=False)
    >>> bool(pr.log_prob(fit.machine, rows).mean() > -1.5)  # independent units: -2.8
    True
    """
    rng, began = np.random.default_rng(random_seed), time.perf_counter()
    method, optimizer = _part("method", method, METHODS), _part("optimizer", optimizer, OPTIMIZERS)
    n_hidden, batch_size = (
        whole_number("n_hidden", n_hidden),
        whole_number("batch_size", batch_size),
    )
    tables = _read(data, valid, n_hidden)
    table, rows = tables["train"], np.flatnonzero(tables["train"].filled)
    updates = _default_updates(len(rows)) if updates is None else whole_number("updates", updates)
    decay = (
        1 / len(rows)
        if weight_decay is None
        else weight_decay and positive("weight_decay", weight_decay)
    )
    count = min(len(rows), max(_SAMPLE_CELLS // (len(table.columns) + n_hidden), 256))
    sample = np.sort(rng.choice(rows, count, replace=False))
    start = _first_machine(table.take(sample), n_hidden, rng)
    refuse_past(
        MAX_WORK, updates * 1000 * int(start.sweep_cost), "operations", f"updates={updates}"
    )

    batches, monitor = Batches(table, batch_size, start, rng), Monitor(updates, tables)
    objective = TableObjective(
        start, batches, method.start(start, batches.next(start), rng), decay, monitor
    )
    done = climb(objective, optimizer, updates, progressbar)

    machine = objective.model.snapshot()
    hints = _hints(machine, batches.complete(sample, machine), objective.states, monitor, rng)
    machine = machine.annotated(columns=table.columns, hints=hints)
    groups = {
        "posterior": trace_chains(machine, 40 * done * machine.sweep_cost, rng),
        "learning": monitor.dataset(),
    }
    run = {
        "method": repr(method),
        "optimizer": repr(optimizer),
        "updates": done,
        "planned_updates": updates,
        "weight_decay": float(decay),
        "rows": len(rows),
        "empty_rows": len(table) - len(rows),
        "gaps": len(rows) * len(table.columns) - int(table.filled.sum()),
        "seconds": time.perf_counter() - began,
    }
    return Fit(machine, xr.DataTree.from_dict({"/": xr.Dataset(attrs=run), **groups}))


def _part(argument: str, choice: Any, named: dict[str, Any]) -> Any:
    if isinstance(choice, str) and choice in named:
        return named[choice]()
    if isinstance(choice, type) or not hasattr(choice, "start"):
        raise ValueError(
            f"{argument} must be one of {list(named)} or an object like them, not {choice!r}."
        )
    return choice


def _read(data: Any, valid: Any, n_hidden: int) -> dict[str, Table]:
    tables = {"train": read_table(data)}
    if len(tables["train"].shape) != 1:
        raise ValueError(
            f"data must be a table of rows and columns, but its shape is {np.shape(data)}. Flatten "
            "each observation into one row, as by data.reshape(len(data), -1)."
        )
    refuse_past(
        MAX_WEIGHTS, len(tables["train"].columns) * n_hidden, "weights", f"n_hidden={n_hidden}"
    )
    refuse_past(MAX_UNITS, n_hidden, "hidden units", f"n_hidden={n_hidden}")
    if valid is not None:
        tables["valid"] = read_table(valid, tables["train"].columns)
    for name, table in tables.items():
        if not table.filled.any():
            raise ValueError(f"Every cell of {'data' if name == 'train' else name} is missing.")
    return tables


def _default_updates(n_rows: int) -> int:
    return int(np.clip(round(200 * n_rows**0.5, -3), 3000, 20_000))


def _first_machine(states: NDArray, n_hidden: int, rng: np.random.Generator) -> Machine:
    visible = Bernoulli(np.zeros(states.shape[1])).matching(states)
    W = rng.normal(0, 0.01, (visible.width, n_hidden))
    # The hidden units start half on, whichever value of a column is called 1.
    return Machine(visible, Bernoulli(-np.einsum("v,vh->h", expit(visible.bias), W)), W)


def _hints(
    machine: EnergyModel, data: NDArray, states: NDArray, monitor: Monitor, rng: np.random.Generator
) -> Hints:
    # Chains from the data show where its modes are. The rows themselves are not kept.
    from_data = machine.chains(data[rng.choice(len(data), _STARTS)], rng)
    from_data.sweep(50)
    starts = np.concatenate([from_data.visible, states[:_STARTS]])
    return Hints(machine.base(data, rng), starts, tuple(monitor.checkpoints))
