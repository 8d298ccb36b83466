"""The front door of learning."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pymc as pm

from pymc_rbm.learning.candidates import best_fit
from pymc_rbm.learning.conduct import Job
from pymc_rbm.learning.kinds import KINDS, Boltzmann, Kind
from pymc_rbm.learning.kinds.kind import refuse
from pymc_rbm.learning.methods import METHODS, Method
from pymc_rbm.learning.optimizers import OPTIMIZERS, Optimizer
from pymc_rbm.learning.result import Fit
from pymc_rbm.learning.tasks import ModelTask
from pymc_rbm.limits import positive, whole_number
from pymc_rbm.placement import placed
from pymc_rbm.sampling.sweeps import Seed


@placed
def fit(
    data: Any = None,
    n_hidden: int | Sequence[int] | None = None,
    *,
    valid: Any = None,
    visible: str | Mapping | None = None,
    hidden: str | None = None,
    covariates: Any = None,
    target: Any = None,
    training: str | None = None,
    weights: Any = None,
    kind: str | Kind = "rbm",
    method: str | Method = "auto",
    optimizer: str | Optimizer = "adam",
    updates: int | None = None,
    batch_size: int | None = None,
    weight_decay: float | None = None,
    sparsity: float | None = None,
    restarts: int = 1,
    max_seconds: float | None = None,
    checkpoint: str | PathLike | None = None,
    model: pm.Model | None = None,
    backend: str | None = None,
    executor: Executor | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
) -> Fit:
    """Learn a machine by stochastic maximum likelihood.

    Held-out rows choose what is left out: the number of hidden units, the prior, and when to stop.
    With no data, inside a PyMC model, it finds a local mode of that model's posterior instead.
    Ctrl-C ends the run early, and returns the fit so far.

    Parameters
    ----------
    data : table
        Rows are observations. Gaps are allowed, and measurements need no scaling.
    n_hidden : int or sequence of int, optional
        The number of hidden units, or several to choose from. For a deep kind, that of each layer.
    valid : table or tuple, optional
        Held-out rows, which are never learned from. Without them, some of `data` are set aside
        until the last round. If there are `covariates`, or labels in `target`, it is a tuple of
        the rows and those, in that order.
    visible : str or dict, optional
        The type of all columns, or of some by name: "bernoulli", "gaussian", "categorical" or
        "ordinal", or for the whole table "counts" of words. The others' types are inferred.
    hidden : {"bernoulli", "gaussian", "rectified"}, optional
        Binary by default.
    covariates : table, optional
        A row for each row, which shifts both layers' biases.
    target : column name or array, optional
        The column of class labels, or the labels themselves. Rows may lack theirs.
    training : {"hybrid", "discriminative", "generative"}, optional
        With a `target`, whether to fit p(label | row), the joint distribution, or by default both.
    weights : array, optional
        How many times each row counts.
    kind : str or learning.Kind
        "rbm", "collaborative" (ratings), "boltzmann", "hopfield", "dbn", "dbm", "spike-slab",
        "mean-covariance", "temporal" (sequences) or "convolutional" (signals and images).
    method : str or learning.Method
        What stands for the model in the gradient: "draws", "exact", "pt", "pcd", "fpcd", "cd",
        "acd" or "pop-cd", or in place of the likelihood "pseudolikelihood", "ratio-matching" or
        "score-matching". "auto" is "draws" where that is cheap, and otherwise "pt".
    optimizer : str or learning.Optimizer
        How a gradient becomes a step: "adam", "sgd", "adagrad", "tonga", "hessian-free",
        "natural-gradient", "fang", "ssd" or "sdcp".
    updates : int, optional
        Asks for a single run of this length on all the data, with a fixed prior.
    batch_size : int, optional
        Rows in each update: by default 128, and more in long rounds.
    weight_decay : float, optional
        The penalty on half the squared weights, for each row. It takes the place of the prior.
    sparsity : float, optional
        The mean activity towards which each hidden unit is pulled.
    restarts : int
        How many fits to make from different starts, of which the best is kept.
    max_seconds : float, optional
        A time budget, within which learning is brought to a proper end: each restart's and size's.
    checkpoint : str or path, optional
        A file that the fit so far is saved to every minute, and on Ctrl-C. If it exists, the same
        call goes on from it, to the result of an unbroken run.
    model : Model, optional
        For a mode, if not called inside the model's ``with`` block.
    backend : {"numba", "jax"}, optional
        With "jax", the work runs on JAX's default device, such as a GPU.
    executor : concurrent.futures.Executor, optional
        Workers to share `restarts` and listed sizes among. A seed gives the same fit without them.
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
    restarts = whole_number("restarts", restarts)
    family = _part("kind", kind, KINDS, Kind)
    optimizer = _part("optimizer", optimizer, OPTIMIZERS, Optimizer)
    budget = np.inf if max_seconds is None else positive("max_seconds", max_seconds)
    reading = {"valid": valid, "visible": visible, "covariates": covariates, "target": target}
    reading |= {"weights": weights}
    options: dict[str, Any] = {"n_hidden": n_hidden, "batch_size": batch_size, "training": training}
    options |= {"hidden": None if hidden == "bernoulli" else hidden}
    options |= {"weight_decay": weight_decay, "sparsity": sparsity}
    shared = {"method": _part("method", method, METHODS, Method)}
    shared |= {"updates": None if updates is None else whole_number("updates", updates)}
    job = Job(optimizer, int(rng.integers(2**63)), budget, began, progressbar)
    if data is None:
        others: dict = {"kind": None if kind == "rbm" else kind, "checkpoint": checkpoint}
        others |= {"restarts": None if restarts == 1 else restarts}
        return job.conduct(ModelTask(_checked_model(model, options | reading | others), **shared))
    if model is not None or isinstance(data, pm.Model):
        raise TypeError("Pass either data, or model= by keyword.")
    sizes: list = [n_hidden]
    if n_hidden is not None and not family.layered:
        listed = np.ravel(np.array(n_hidden, object)).tolist() or sizes
        least = 0 if isinstance(family, Boltzmann) else 1
        sizes = [whole_number("n_hidden", size, least) for size in listed]
    refuse(f'kind="{family.name}"', options | reading | shared, family.refused)
    seed = None if isinstance(random_seed, np.random.Generator) else random_seed
    signature = options | shared | {"hidden": hidden, "optimizer": optimizer}
    signature |= {"max_seconds": max_seconds, "random_seed": seed}
    signature |= {} if family.name in ("rbm", "collaborative") else {"kind": family}
    job = replace(job, checkpoint=checkpoint, signature=signature)
    return best_fit(family, data, options | reading | shared, job, sizes, restarts)


def _checked_model(model: pm.Model | None, table_options: dict[str, Any]) -> pm.Model:
    if (model := model or pm.Model.get_context(error_if_none=False)) is None:
        raise TypeError("Pass data, or call fit() inside a model's `with` block.")
    if given := [name for name, value in table_options.items() if value is not None]:
        raise ValueError(
            f"{given[0]}= is for learning from a table. A model brings its own data and priors."
        )
    return model


def _part(argument: str, choice: Any, named: Mapping[str, Any], kind: type) -> Any:
    if isinstance(choice, str) and choice in named:
        return named[choice]()
    if not isinstance(choice, kind):
        raise ValueError(
            f"{argument} must be one of {list(named)} or a pr.learning.{kind.__name__} object, "
            f"not {choice!r}."
        )
    return choice
