"""Learning a machine from a table."""

import time
from typing import Any

import numpy as np
import xarray as xr

from pymc_rbm.layers import Bernoulli
from pymc_rbm.learning.batches import Batches
from pymc_rbm.learning.loop import climb
from pymc_rbm.learning.methods import METHODS, Method
from pymc_rbm.learning.monitor import Monitor, snapshot
from pymc_rbm.learning.objective import TableObjective
from pymc_rbm.learning.optimizers import OPTIMIZERS, Optimizer
from pymc_rbm.learning.own_chains import trace_chains
from pymc_rbm.learning.result import Fit
from pymc_rbm.limits import MAX_WEIGHTS, MAX_WORK, refuse_past, whole_number
from pymc_rbm.machines import Hints, Machine
from pymc_rbm.sampling.gibbs import Seed
from pymc_rbm.tables import Table, read_table

_SAMPLE_CELLS = 2**23


def fit(
    data: Any = None,
    n_hidden: int | None = None,
    *,
    valid: Any = None,
    method: str | Method = "pcd",
    optimizer: str | Optimizer = "adam",
    updates: int | None = None,
    batch_size: int = 128,
    weight_decay: float | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Fit:
    """Learn."""
    rng, began = np.random.default_rng(random_seed), time.perf_counter()
    method, optimizer = _part("method", method, METHODS), _part("optimizer", optimizer, OPTIMIZERS)
    n_hidden = whole_number("n_hidden", n_hidden)
    table = read_table(data)
    width = len(table.columns)
    refuse_past(MAX_WEIGHTS, width * n_hidden, "weights", f"n_hidden={n_hidden}")
    tables = {"train": table}
    n_rows = int(np.count_nonzero(table.filled))
    decay = 1 / n_rows if weight_decay is None else weight_decay
    updates = 10000 if updates is None else whole_number("updates", updates)
    rows = np.flatnonzero(table.filled)
    sample = np.sort(rng.choice(rows, min(len(rows), max(_SAMPLE_CELLS // width, 256)), replace=False))
    visible = Bernoulli(np.zeros(width)).matching(table.take(sample))
    W = rng.normal(0, 0.01, (width, n_hidden))
    start = Machine(visible, Bernoulli(-np.einsum("v,vh->h", 1/(1+np.exp(-visible.bias)), W)), W)
    batches = Batches(table, batch_size, start, rng)
    monitor = Monitor(updates, tables)
    objective = TableObjective(start, batches, method.start(start, batches.next(start), rng), decay, monitor)
    done = climb(objective, optimizer, updates, progressbar)
    machine = snapshot(objective.model)
    base = machine.base(batches.complete(sample, machine), rng)
    return machine.annotated(hints=Hints(base, objective.states, tuple(monitor.checkpoints)))


def _part(argument: str, choice: Any, named: dict[str, Any]) -> Any:
    if isinstance(choice, str) and choice in named:
        return named[choice]()
    if not hasattr(choice, "start"):
        raise ValueError(f"{argument} must be one of {list(named)} or such an object, not {choice!r}.")
    return choice
