"""Learning as a series of runs, which can be broken off and taken up again."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from pymc_rbm.learning.loop import Run, deciding_score
from pymc_rbm.learning.monitor import RETURNED
from pymc_rbm.learning.objective import Objective
from pymc_rbm.learning.optimizers import Optimizer
from pymc_rbm.learning.priors import Prior
from pymc_rbm.learning.state import restore, state_of


class Plan(NamedTuple):
    """The settings of one round. Zero or None stands for the user's choice, or the default."""

    n_hidden: int = 0
    updates: int = 0
    batch_size: int = 0
    prior: Any = None
    pace: float = 1.0
    #: Whether rows are held out, if the user gave none.
    trial: bool = False
    #: Whether those rows are back, and scored only to show that nothing went wrong.
    returned: bool = False


@dataclass
class Round:
    """A finished run. Its `state` is dropped once no later round can need it."""

    number: int
    parent: int
    plan: Plan
    train: float
    score: float
    updates: int
    complete: bool
    seconds: float
    n_busy: int
    state: Any
    assessable: bool | None = None


class Stopped(Exception):
    """Ctrl-C was pressed."""


class Rounds:
    """Runs plans, each from a stream of its own.

    To resume, the same requests are made again. Finished rounds are then answered from the record,
    and the unfinished one goes on from its saved state.
    """

    def __init__(
        self, build: Callable[..., Objective], optimizer: Optimizer, seed: int, restart: int
    ) -> None:
        self.build, self.optimizer, self.seed, self.restart = build, optimizer, seed, restart
        self.finished: list[Round] = []
        self.best: Round | None = None
        self.asked, self.pending = 0, None
        #: Called between updates.
        self.pause: Callable[[], None] = lambda: None

    @property
    def seconds(self) -> float:
        """The time that the rounds so far have taken."""
        return sum(each.seconds for each in self.finished[: self.asked])

    def learn(self, plan: Plan, parent: Round | None = None, allowed: float = np.inf) -> Round:
        """Run a plan, from scratch or from where its parent ended."""
        number = self.asked
        if number == len(self.finished):
            for each in self.finished:
                if each is not parent and each is not self.best:
                    each.state = None
            self.finished.append(self._run(number, plan, parent, allowed))
        self.asked += 1
        return self.finished[number]

    def _objective(self, number: int, plan: Plan) -> Any:
        return self.build(plan, self.seed, np.random.default_rng([self.seed, number, self.restart]))

    def _run(self, number: int, plan: Plan, parent: Round | None, allowed: float) -> Round:
        began, objective = time.perf_counter(), self._objective(number, plan)
        if parent is not None:
            objective.follow(parent.state)
            objective.monitor.begin_round()
        self.plan = plan
        self.run = run = Run(
            objective,
            self.optimizer,
            plan.trial,
            plan.pace,
            allowed,
            bool(parent) or objective.warm,
        )
        if self.pending is not None:
            restore(run, self.pending)
            began, self.pending = began - run.seconds, None
        for _ in run.updates():
            self.pause()
        scores = objective.monitor.last_scores()
        return Round(
            number,
            -1 if parent is None else parent.number,
            plan,
            deciding_score(scores, ("train",)),
            deciding_score(scores, ("valid", RETURNED)),
            run.done,
            run.done == objective.updates,
            time.perf_counter() - began,
            objective.count_busy(),
            state_of(objective) if hasattr(objective, "kept") else None,
        )

    def _rebuilt(self, finished: Round) -> Objective:
        restore(objective := self._objective(finished.number, finished.plan), finished.state)
        return objective

    def can_assess(self, finished: Round) -> bool:
        """Tell whether a round's machine has a log Z that can be bracketed."""
        if finished.assessable is None:
            began = time.perf_counter()
            finished.assessable = self._rebuilt(finished).can_be_assessed()
            finished.seconds += time.perf_counter() - began
        return finished.assessable

    def outcome(self, disturb: bool) -> Objective:
        """Return the best round's objective or, before there is one, that of the run under way.

        Unless the caller may `disturb` the run, it is a copy.
        """
        best, run = self.best, self.run
        if disturb and (best is None or (best is self.finished[-1] and run.share == 1)):
            objective = run.objective
        elif best is None:
            restore(objective := self._objective(self.asked, self.plan), state_of(run.objective))
        else:
            objective = self._rebuilt(best)
        if best is None:
            objective.gradient()
            objective.monitor.mark(run.done, run.share)
            objective.record()
        return objective

    def state(self) -> dict[str, Any]:
        """Return all that `resume` needs."""
        finished = [state_of(vars(each)) for each in self.finished]
        return {"seed": self.seed, "finished": finished, "run": state_of(self.run)}

    def resume(self, state: dict[str, Any]) -> None:
        """Take up a state, before any round is asked for."""
        self.seed, self.pending = state["seed"], state["run"]
        for fields in state["finished"]:
            plan = Plan(*fields["plan"])
            plan = plan._replace(prior=plan.prior and Prior(*plan.prior))
            self.finished.append(Round(**fields | {"plan": plan}))

    def table(self) -> xr.Dataset:
        """Return each round's settings and scores."""
        lineage, number = [], -1 if self.best is None else self.best.number
        while number >= 0:
            lineage.append(number)
            number = self.finished[number].parent
        rows = [
            {
                "parent": each.parent,
                "n_hidden": each.plan.n_hidden,
                "prior": each.plan.prior.shape if each.plan.prior else "default",
                "strength": each.plan.prior.strength if each.plan.prior else np.nan,
                "pace": each.plan.pace,
                "batch_size": each.plan.batch_size,
                "updates": each.updates,
                "train_score": each.train,
                "valid_score": np.nan if each.plan.returned else each.score,
                "kept": each.number in lineage,
            }
            for each in self.finished
        ]
        columns = {name: ("round", [row[name] for row in rows]) for name in rows[0]}
        return xr.Dataset(columns, {"round": np.arange(len(rows))})


@contextmanager
def interruption() -> Iterator[list[int]]:
    """Note Ctrl-C in a list instead of raising it, so that it never lands within an update."""
    heard: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield heard
        return
    before = signal.signal(signal.SIGINT, lambda number, _: heard.append(number))
    try:
        yield heard
    finally:
        signal.signal(signal.SIGINT, before)
