"""Learning deep machines: a layer at a time and, for the undirected one, then all together."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.layers import Bernoulli
from pymc_rbm.learning.conduct import Job
from pymc_rbm.learning.fine_tuning import fine_tuned, without_labels
from pymc_rbm.learning.from_table import TableObjective
from pymc_rbm.learning.kinds.joint import JointObjective, joined
from pymc_rbm.learning.kinds.kind import RBM_ONLY, Kind
from pymc_rbm.learning.priors import Prior
from pymc_rbm.learning.result import Fit
from pymc_rbm.learning.rounds import Plan
from pymc_rbm.learning.rows import Rows
from pymc_rbm.learning.scores import evenly_spaced
from pymc_rbm.learning.settings import Settings
from pymc_rbm.learning.tasks import TableTask
from pymc_rbm.limits import MAX_WEIGHTS, refuse_past, whole_number
from pymc_rbm.machines import BeliefNetwork, Machine, bipartite
from pymc_rbm.sampling.sweeps import with_gaps_filled
from pymc_rbm.tables import Columns, Table

_PRETRAINING_UPDATES = 3000
_SPARE_LOG_ODDS = -3.0
_TOP_LENGTH, _JOINT_PACE = 1 / 3, 0.6  # beside the first layer's


@dataclass(frozen=True, eq=False)
class _Deep(Kind):
    first: Fit | None = None
    layered = True

    def sizes(self, n_hidden: Any, columns: Columns) -> tuple[int, ...]:
        """Return the checked sizes of the hidden layers."""
        if np.ndim(n_hidden) != 1 or len(n_hidden) < 2:
            raise ValueError(
                f'kind="{self.name}" needs the sizes of two or more layers, such as '
                f"n_hidden=(500, 1000), not {n_hidden!r}."
            )
        sizes = tuple(whole_number("n_hidden", size) for size in n_hidden)
        most = max(map(math.prod, pairwise((sum(columns.widths), *sizes))))
        refuse_past(MAX_WEIGHTS, most, "weights", f"n_hidden={sizes}")
        return sizes

    def first_layer(self, sets: dict[str, Rows], options: dict, size: int, job: Job) -> Fit:
        """Learn the lowest machine, or check the one that was given."""
        if self.first is None:
            settings = self.settings(options, n_hidden=size)
            return job.conduct(TableTask(sets, settings, TableObjective, steers=True))
        machine, columns = getattr(self.first, "machine", None), sets["train"].table.columns
        if type(machine) is not Machine or machine.effects or machine.hidden.n_units != size:
            raise ValueError(
                f"first must be what pr.fit returned for an RBM of {size} hidden "
                "units, and not its machine."
            )
        if (machine.labels.names, machine.labels.levels) != (columns.names, columns.levels):
            raise ValueError("first was learned from other columns than these data have.")
        return self.first


@dataclass(frozen=True, eq=False)
class DeepBelief(_Deep):
    """``kind="dbn"``: a `BeliefNetwork`, whose layers `n_hidden` lists from the bottom up.

    With `target`, `fit` ends by calling `fine_tune`.

    Parameters
    ----------
    first : Fit, optional
        An RBM of the same data, to take as the lowest one.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> rows, quick = [[0, 0, 1], [1, 1, 0]] * 9, {"updates": 10, "progressbar": False}
    >>> kind = pr.learning.DeepBelief(first=pr.fit(rows, 2, **quick))
    >>> pr.fit(rows, (2, 4), kind=kind, **quick).machine
    BeliefNetwork(visible=Bernoulli(3 units), hidden=(2, 4))
    """

    name, refused = "dbn", ("hidden", "covariates", "training", "sparsity")
    units = ("bernoulli", "gaussian", "categorical", "ordinal")

    def learn(self, data: Any, options: dict[str, Any], job: Job) -> Fit:
        sets = self.read(data, options)
        labelled, tuning = sets, options["target"] is not None
        sets = {part: without_labels(rows) for part, rows in sets.items()} if tuning else sets
        sizes = self.sizes(options["n_hidden"], sets["train"].table.columns)
        stages = job.stages(len(sizes) + tuning)
        fits, lifted = [self.first_layer(sets, options, sizes[0], next(stages))], sets
        for size in sizes[1:]:
            below = fits[-1].machine
            lifted = {part: _activities(below, rows) for part, rows in lifted.items()}
            settings = self.settings(options, n_hidden=size, start=_mirrored(below, size, job.seed))
            task = TableTask(
                lifted,
                settings,
                TableObjective,
                False,
                _plan_after(fits[0], settings, _TOP_LENGTH, 1.0),
            )
            fits.append(next(stages).conduct(task))
        machine = BeliefNetwork(fits)
        fit = _stacked(machine, fits, job)
        _add_lower_layers(fit.idata["learning"], machine, sets)
        return (
            fine_tuned(fit, labelled, self.settings(options, n_hidden=0), next(stages))
            if tuning
            else fit
        )


@dataclass(frozen=True, eq=False)
class DeepBoltzmann(_Deep):
    """``kind="dbm"``: a `DeepMachine`, whose layers `n_hidden` lists from the bottom up.

    Parameters
    ----------
    first : Fit, optional
        An RBM of the same data, from which to begin the lowest layer.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> rows, quick = [[0, 0, 1], [1, 1, 0]] * 9, {"updates": 10, "progressbar": False}
    >>> kind = pr.learning.DeepBoltzmann(first=pr.fit(rows, 2, **quick))
    >>> pr.fit(rows, (2, 4), kind=kind, **quick).machine
    DeepMachine(visible=Bernoulli(3 units), hidden=(2, 4))
    """

    name, refused, units = "dbm", RBM_ONLY, ("bernoulli",)

    def learn(self, data: Any, options: dict[str, Any], job: Job) -> Fit:
        lifted = sets = self.read(data, options)
        sizes = self.sizes(options["n_hidden"], sets["train"].table.columns)
        if options["method"] and not options["method"].likelihood:
            raise ValueError("With several hidden layers, the method must climb the likelihood.")
        stages = job.stages(len(sizes) + 1)
        fits, means = [self.first_layer(sets, options, sizes[0], next(stages))], []
        for size in sizes[1:]:
            lifted = {"train": _activities(fits[-1].machine, lifted["train"])}
            updates = min(options["updates"] or _PRETRAINING_UPDATES, _PRETRAINING_UPDATES)
            settings = self.settings(options, n_hidden=size, updates=updates)
            fits.append(next(stages).conduct(TableTask(lifted, settings, TableObjective, False)))
            means.append(lifted["train"].table.values.mean(0))
        start = joined([fit.machine for fit in fits], means)
        settings = self.settings(options, n_hidden=start.joint.hidden.n_units, start=start)
        fits.append(
            next(stages).conduct(
                TableTask(
                    sets,
                    settings,
                    JointObjective,
                    False,
                    _plan_after(fits[0], settings, 1.0, _JOINT_PACE),
                )
            )
        )
        return _stacked(fits[-1].machine, fits, job)


def _activities(machine: Machine, rows: Rows) -> Rows:
    """Return the hidden units' chances as rows, from which each visit draws."""
    rng, quick = np.random.default_rng(0), machine.for_draws()

    def chances(states: NDArray, _: slice) -> NDArray:
        whole = with_gaps_filled(machine, states, 8, rng).astype(quick.W.dtype)
        return bipartite.hidden_mean(quick, whole).astype(np.float32)

    values, size = rows.table.map_rows(chances), machine.hidden.n_units
    columns = replace(Columns.coded(["bernoulli"] * size, [2] * size), fractions=True)
    filled = np.where(rows.table.filled, size, 0)
    return replace(rows, table=Table(values, columns, (len(values),), filled, soft=True))


def _mirrored(below: Machine, size: int, seed: int) -> Machine | None:
    """Return the machine upside down, with spare units. A stack with it is as good as `below`."""
    if type(below.visible) is not Bernoulli or (spare := size - below.visible.n_units) < 0:
        return None
    W = np.hstack([below.W.T, np.random.default_rng(seed).normal(0, 0.01, (len(below.W.T), spare))])
    bias = np.concatenate([below.visible.bias, np.full(spare, _SPARE_LOG_ODDS)])
    return Machine(below.hidden, Bernoulli(bias), W)


def _plan_after(first: Fit, settings: Settings, length: float, pace: float) -> Plan:
    """Return the first layer's longest round, scaled, in all that the user left open."""
    run = first.idata.attrs
    plan = Plan(prior=Prior(run["prior"], run["weight_decay"] * run["rows"]), pace=pace)
    if "search" not in first.idata.children:
        return plan
    rounds = first.idata["search"].to_dataset().to_dataframe()
    longest = rounds[rounds["kept"]].sort_values("updates", kind="stable").iloc[-1]
    return plan._replace(
        updates=settings.updates or max(int(length * longest["updates"]), _PRETRAINING_UPDATES),
        batch_size=settings.batch_size or int(longest["batch_size"]),
        pace=pace * float(longest["pace"]),
    )


def _stacked(machine: Any, fits: list[Fit], job: Job) -> Fit:
    """Return the last stage's record, with the data of the first and the curves of all."""
    idata = fits[-1].idata.copy()
    facts = {name: fits[0].idata.attrs[name] for name in ("rows", "gaps", "empty_rows")}
    idata.attrs = idata.attrs | facts | {"seconds": job.seconds}
    idata["learning"] = idata["learning"].to_dataset()
    for number, fit in enumerate(fits[:-1], 1):
        idata[f"layer_{number}"] = fit.idata["learning"].to_dataset()
    return Fit(machine, idata)


def _add_lower_layers(curves: Any, machine: BeliefNetwork, sets: dict[str, Rows]) -> None:
    """Turn the top machine's scores into bounds for the data, which differ by a constant."""
    rng, flat = np.random.default_rng(0), machine.machines[-1]
    flat = flat.with_parameters(**{name: 0 * x for name, x in flat.parameters.items()})
    lower = BeliefNetwork([*machine.machines[:-1], flat])
    for part in ("train", "valid"):
        if (name := f"{part}_log_likelihood") in curves:
            rows = sets.get(part, sets["train"])
            states = rows.table.drawn(evenly_spaced(rows, 5000), rng)
            states = with_gaps_filled(machine.below, states, 8, rng)
            rest = lower.log_weights(states, rng, 1).mean() - flat.hidden.log_normaliser(0.0)
            curves[f"{part}_variational_log_likelihood"] = curves[name] + rest
            del curves[name]
