"""Choosing a machine's size, its prior and the length of learning, by held-out rows.

Each round goes on from the best so far, and changes one thing. Short rounds find the size and the
prior. Then rounds grow longer for as long as that pays.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pymc_rbm.learning.optimizers import Adam
from pymc_rbm.learning.priors import Prior
from pymc_rbm.learning.rounds import Plan, Round, Rounds
from pymc_rbm.learning.settings import BATCH_SIZE

_FIRST_SIZE, _SMALLEST = 8, 2
_FIRST_STRENGTH, _WEAKEST = 3.0, 0.99
_OTHER_SHAPE = {"sparse": ("student", 3.0), "student": ("sparse", 1 / 3)}  # about as strong
_SHORT, _LONGER, _RETRIES = 1500, 3, 3
_LARGEST_BATCH, _BATCHES_PER_PASS = 512, 8
_FEWEST_PASSES, _MOST_PASSES, _MOST_EFFORT = 30, 1200, 250.0
_EFFORT_PER_UNIT = 5.0
_MOST_IDLE, _GROWTH, _ROOM, _ROWS_PER_UNIT = 0.08, 1.5, 1.25, 6
_THRIFT = 5  # few held-out rows give a noisy score
_PRECISION = 0.001  # the share of a score that is worth having
_TRIAL_SHARE, _LAST_SHARE, _SECONDS_TO_ASSESS = 1 / 25, 0.5, 10.0


@dataclass
class Search:
    """The state of a search. A setting of None is to be chosen.

    `effort` roughly gives a plan's seconds, from sizes alone, so that no clock sways the result.
    """

    rounds: Rounds
    n_rows: int
    n_hidden: int | None
    batch_size: int | None
    tunes_prior: bool
    #: Whether the held-out rows were taken from the training rows, and so should go back.
    borrowed: bool
    effort: Callable[[Plan], float]
    most_hidden: int
    budget: float

    @property
    def best(self) -> Round:
        """The round to go on from."""
        assert self.rounds.best is not None
        return self.rounds.best

    @property
    def tolerance(self) -> float:
        """The least gain that counts."""
        return max(_PRECISION * abs(self.best.score), 0.002)

    @property
    def time_left(self) -> float:
        """The seconds that the budget still has."""
        return max(self.budget - self.rounds.seconds, 1e-3)

    @property
    def most_effort(self) -> float:
        """The most for one round. A time budget takes its place."""
        return _MOST_EFFORT if self.budget == np.inf else np.inf

    def _try(self, plan: Plan, parent: Round | None, margin: float = 0.0) -> bool:
        found = self.rounds.learn(plan, parent, self.budget * _TRIAL_SHARE)
        if better := self.rounds.best is None or found.score > self.best.score + margin:
            self.rounds.best = found
        return better

    def _for_one_round(self) -> float:
        return self.time_left / (1 + _LAST_SHARE * self.borrowed)

    def _in_a_hurry(self) -> bool:
        return self.time_left < self.budget / 2

    def choose_size(self, most_updates: int | None) -> int:
        """Return the number of hidden units past which short runs from scratch gain nothing."""
        updates = min(most_updates or _SHORT, _SHORT)
        self._try(Plan(_SMALLEST, updates, self.batch_size or BATCH_SIZE, trial=True), None)
        self._grow(warm=False)
        size, self.rounds.best = self.best.plan.n_hidden, None
        return size

    def run(self) -> str:
        """Search, and return what ended it."""
        # Without Adam's noise, small weights never leave the sparse prior's corner.
        shape = "sparse" if isinstance(self.rounds.optimizer, Adam) else "student"
        prior = Prior(shape, _FIRST_STRENGTH) if self.tunes_prior else None
        size = min(_FIRST_SIZE, self.most_hidden) if self.n_hidden is None else self.n_hidden
        self._try(Plan(size, _SHORT, self.batch_size or BATCH_SIZE, prior, trial=True), None)
        if self.n_hidden is None:
            self._grow(warm=True)
        if self.tunes_prior:
            self._tune_prior()
            if self.n_hidden is None and self.best.plan.prior != prior and self._is_full():
                self._grow(warm=True)
        ending = self._lengthen()
        self._conclude()
        return ending

    def _conclude(self) -> None:
        parent, rounds = self.best, self.rounds
        plan = parent.plan._replace(
            n_hidden=max(parent.n_busy, 1) if self.n_hidden is None else self.n_hidden
        )
        if self.borrowed:  # the second half of the best round again, with all rows
            updates = math.ceil(parent.updates * _LAST_SHARE)
            again = plan._replace(updates=updates, pace=plan.pace / 4, returned=True)
            last = rounds.learn(again, parent, self.time_left)
            if last.score > parent.score - self.tolerance and self._is_sound(last, parent):
                rounds.best = last
                return
        if plan.n_hidden < parent.plan.n_hidden:  # only the chains move
            rounds.best = rounds.learn(plan._replace(updates=_SHORT // 10, pace=0.0), parent)

    def _grow(self, warm: bool) -> None:
        while 2 * self.best.plan.n_hidden <= self.most_hidden and not self._in_a_hurry():
            margin = self.tolerance * (1 if warm else _THRIFT)
            larger = self.best.plan._replace(n_hidden=2 * self.best.plan.n_hidden)
            if not self._try(larger, self.best if warm else None, margin):
                return
            if warm and not self._is_full():
                return

    def _tune_prior(self) -> None:
        # All trials start from one parent, so that none wins merely by having learned for longer.
        parent = self.best
        self.rounds.best = self.rounds.learn(parent.plan, parent, self.budget * _TRIAL_SHARE)
        self._tune_strength(parent)
        shape, strength = self.best.plan.prior
        if self._try_prior(Prior(*_OTHER_SHAPE[shape]).times(strength), parent):
            self._tune_strength(parent)

    def _tune_strength(self, parent: Round) -> None:
        for factor in (2.0, 1 / 3):
            moves = 0
            while moves < 4 and self._try_prior(self.best.plan.prior.times(factor), parent):
                moves += 1
            if moves:
                return

    def _try_prior(self, prior: Prior, parent: Round) -> bool:
        plan = parent.plan._replace(prior=prior)
        # Short rounds cannot overfit yet, so they would ask for ever weaker priors.
        allowed = prior.strength >= _WEAKEST and not self._in_a_hurry()
        return allowed and self._try(plan, parent, self.tolerance / 2)

    def _lengthen(self) -> str:
        plan: Any = self.best.plan
        while (plan := self._longer(plan)) is not None:
            parent, margin = self.best, self.tolerance
            tried, sound = self._try_longer(plan, parent)
            if not tried.complete:
                return "time"
            for _ in range(_RETRIES if self.effort(plan) < self.most_effort / 3 else 0):
                other = self._remedy(tried.plan, parent, tried, sound)
                if other is None or self.time_left < 4 * tried.seconds:
                    break
                tried, sound = self._try_longer(other, parent)
                if sound and (self.best is not parent or other.pace < plan.pace):
                    break
            thorough = plan.updates * plan.batch_size >= _FEWEST_PASSES * self.n_rows
            if thorough and self.best.score < parent.score + 2 * margin:
                return "held-out"
        return "effort" if self.budget == np.inf else "time"

    def _remedy(self, plan: Plan, parent: Round, tried: Round, sound: bool) -> Plan | None:
        worse = tried.score < parent.score - self.tolerance
        # The training rows tell overfitting from noise.
        if plan.prior is not None and (not sound or (worse and tried.train > parent.train)):
            return plan._replace(prior=plan.prior.times(2))
        # Too high a rate does its harm slowly, and shows first in units that fall idle.
        first, wasting = plan.updates == _LONGER * _SHORT, tried.n_busy < 0.9 * parent.n_busy
        return plan._replace(pace=plan.pace / 3) if worse or first or wasting or not sound else None

    def _try_longer(self, plan: Plan, parent: Round) -> tuple[Round, bool]:
        tried = self.rounds.learn(plan, parent, self._for_one_round())
        if not tried.score > self.best.score:
            return tried, True
        if sound := self._is_sound(tried, parent):
            self.rounds.best = tried
        return tried, sound

    def _is_sound(self, tried: Round, parent: Round) -> bool:
        # Sharp weights can make a machine so rugged that no sampler can vouch for its score.
        return (
            self.time_left < _SECONDS_TO_ASSESS
            or self.rounds.can_assess(tried)
            or not self.rounds.can_assess(parent)
        )

    def _is_full(self) -> bool:
        return self.best.n_busy > (1 - _MOST_IDLE) * self.best.plan.n_hidden

    def _longer(self, last: Plan) -> Plan | None:
        best = self.best
        plan = best.plan._replace(updates=_LONGER * last.updates, batch_size=last.batch_size)
        if self.n_hidden is None:  # leave room for more features, but carry few idle units
            most = min(self.most_hidden, max(self.n_rows // _ROWS_PER_UNIT, plan.n_hidden))
            size = math.ceil(best.n_busy * (_GROWTH if self._is_full() else _ROOM)) + 1
            plan = plan._replace(n_hidden=min(size, most))
        # Once updates are many, noise is what holds learning back, and larger batches cost less.
        if (
            self.batch_size is None
            and last.updates >= _LONGER**2 * _SHORT
            and 2 * plan.batch_size <= min(_LARGEST_BATCH, self.n_rows / _BATCHES_PER_PASS)
        ):
            plan = plan._replace(updates=2 * last.updates, batch_size=2 * plan.batch_size)
        if self.budget < np.inf:
            return plan if self._for_one_round() > best.seconds else None
        passes = plan.updates * plan.batch_size / self.n_rows
        modest = passes <= _MOST_PASSES or last.updates == _SHORT
        # Whoever asks for a small machine expects it soon.
        effort = min(_MOST_EFFORT, _EFFORT_PER_UNIT * (self.n_hidden or np.inf))
        return plan if modest and self.effort(plan) <= effort else None
