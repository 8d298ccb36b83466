"""Seeing a fit through: its search, its time budget, Ctrl-C and its checkpoints."""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import xarray as xr

from pymc_rbm.kernels.threads import single_threaded_blas, thread_pool
from pymc_rbm.learning.checkpoints import Checkpoint
from pymc_rbm.learning.ending import final_look
from pymc_rbm.learning.optimizers import Optimizer
from pymc_rbm.learning.own_chains import trace_chains
from pymc_rbm.learning.result import Fit
from pymc_rbm.learning.rounds import Plan, Rounds, Stopped, interruption
from pymc_rbm.learning.search import Search
from pymc_rbm.progress import progress_bar

_SECONDS_PER_CHECKPOINT = 60.0
_ROWS_TO_CHOOSE = 20
_LEARNING_SHARE = 0.9  # of a time budget


@dataclass(frozen=True)
class Job:
    """The options of `fit` that say how it runs. A checkpoint is for one `signature` of options."""

    optimizer: Optimizer
    seed: int
    budget: float
    began: float
    progressbar: bool
    checkpoint: Any = None
    signature: dict[str, Any] = field(default_factory=dict)
    #: Restarts differ in their random streams, and hold out the same rows. A `trial` always does.
    restart: int = 0
    trial: bool = False
    #: Holds an entry once Ctrl-C has ended a stage, so that the later ones end at once.
    stopped: list[bool] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        """The time since the call."""
        return time.perf_counter() - self.began

    def conduct(self, task: Any) -> Fit:
        """Learn."""
        wanted = self.checkpoint is not None and not self.stopped
        file = Checkpoint(self.checkpoint, self.signature, task.contents()) if wanted else None
        conductor = Conductor(task, self)
        fit = conductor.run(file, self.progressbar, bool(self.stopped))
        self.stopped.extend([True] * (not fit.finished))
        return fit

    def with_file(self, number: int) -> "Job":
        """Return the job of a part of this one, which has a checkpoint of its own."""
        return replace(
            self, checkpoint=self.checkpoint and f"{os.fspath(self.checkpoint)}.{number}"
        )

    def stages(self, count: int) -> Iterator["Job"]:
        """Yield jobs that share the time that is left."""
        for stage in range(count):
            budget = max(self.budget - self.seconds, 1e-3) / (count - stage)
            began = time.perf_counter()
            yield replace(self.with_file(stage + 1), budget=budget, began=began)


class Conductor:
    """Runs the rounds of one fit."""

    def __init__(self, task: Any, job: Job) -> None:
        self.task, self.began, self.trial = task, job.began, job.trial
        self.budget = _LEARNING_SHARE * job.budget
        self.rounds = Rounds(task.objective, job.optimizer, job.seed, job.restart)

    def run(self, checkpoint: Checkpoint | None, progressbar: bool, stopped: bool) -> Fit:
        """Learn, from the checkpoint if there is one, and return the fit."""
        if isinstance(saved := checkpoint and checkpoint.read(), Fit):
            return saved
        if saved:
            self.rounds.resume(saved)
            self.began -= saved["seconds"]
        self.due = time.perf_counter() + _SECONDS_PER_CHECKPOINT
        with thread_pool(), single_threaded_blas():
            try:
                with (
                    interruption() as heard,
                    progress_bar("Learning", 1, progressbar, False) as bar,
                ):
                    self.rounds.pause = partial(
                        self._pause, [1] if stopped else heard, checkpoint, bar
                    )
                    ending = self._learn()
            except Stopped:
                return self._save(checkpoint) if checkpoint else self._fit("interrupt", True)
            fit = self._fit(ending, True)
        if checkpoint:
            checkpoint.write(fit, None)
        return fit

    def _pause(self, heard: list, checkpoint: Checkpoint | None, bar: Callable) -> None:
        rounds = self.rounds
        if heard:
            raise Stopped
        if rounds.run.done % 8 == 0:
            stage = f": round {rounds.asked}, {rounds.plan.n_hidden} hidden units"
            bar(rounds.run.share, "Learning" + stage * bool(rounds.plan.n_hidden))
        if checkpoint and time.perf_counter() >= self.due:
            began = time.perf_counter()
            self._save(checkpoint)
            self.due = (now := time.perf_counter()) + max(
                _SECONDS_PER_CHECKPOINT, 10 * (now - began)
            )

    def _save(self, checkpoint: Checkpoint) -> Fit:
        state = self.rounds.state() | {"seconds": time.perf_counter() - self.began}
        checkpoint.write(fit := self._fit("interrupt", False), state)
        return fit

    def _learn(self) -> str:
        task, rounds, plan = self.task, self.rounds, Plan()
        if (settings := task.settings) is not None:
            search, plan = self._search(), task.plan
            if task.steerable and settings.updates is None:
                return search.run()
            if settings.n_hidden is None:
                enough = task.n_rows >= _ROWS_TO_CHOOSE
                plan = Plan(search.choose_size(settings.updates) if enough else 2)
        plan = plan._replace(trial=self.trial)
        rounds.best = rounds.learn(plan, None, max(self.budget - rounds.seconds, 1e-3))
        return "updates" if rounds.best.complete else "time"

    def _search(self) -> Search:
        task, settings = self.task, self.task.settings
        return Search(
            self.rounds,
            task.n_rows,
            settings.n_hidden,
            settings.batch_size,
            settings.weight_decay is None,
            task.borrowed,
            task.effort,
            task.most_hidden,
            self.budget,
        )

    def _fit(self, ending: str, disturb: bool) -> Fit:
        rounds = self.rounds
        objective = rounds.outcome(disturb)
        done = objective.monitor.update
        machine, point, facts = objective.finish()
        groups = {
            "posterior": trace_chains(machine.typical(), done, objective.rng),
            "learning": objective.monitor.dataset(),
            "ending": final_look(objective, facts["rows"]),
        }
        if len(rounds.finished) > 1:
            groups["search"] = rounds.table()
        to_come = rounds.run.objective.updates - rounds.run.done if ending == "interrupt" else 0
        run = {"optimizer": repr(rounds.optimizer), "updates": done, "ended_by": ending}
        run |= facts | {"planned_updates": done + to_come}
        if self.trial and self.task.borrowed and "search" not in groups:
            run |= {"rows_left_out": 1}
        run |= {"seconds": time.perf_counter() - self.began}
        return Fit(machine, xr.DataTree.from_dict({"/": xr.Dataset(attrs=run), **groups}), point)
