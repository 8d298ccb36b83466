"""Persistent chains that get as much help as they need to mix."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.learning.methods.method import (
    Memory,
    Method,
    Weighted,
    equally_weighted,
    overlap,
)
from pymc_rbm.learning.methods.persistent import first_states
from pymc_rbm.limits import whole_number
from pymc_rbm.machines import EnergyModel
from pymc_rbm.sampling.jumps import jump
from pymc_rbm.sampling.sweeps import swept
from pymc_rbm.sampling.tempering import Ladders, Temperatures, respaced

_UPDATES_PER_LOOK, _ROUNDS_PER_SPACING = 8, 32
_USEFUL_SWAP_RATE, _USEFUL_JUMP_RATE = 0.12, 0.03
_MOST_SOURCES, _WATCHED, _LADDERS = 128, 128, 32
_SCOUTS, _SCOUT_SWEEPS, _UPDATES_PER_SCOUTING = 32, 24, 16
# Shares of the chains' differences that last from one look to the next.
_FAST, _SLOW, _STUCK = 0.1, 0.2, 0.4
_FEWEST_SWEEPS, _MOST_SWEEPS, _SWEEP_WORK = 3, 32, 1.2e6


@dataclass(frozen=True)
class Tempering(Method):
    """Persistent chains that take turns on adaptive ladders (Desjardins et al., 2010).

    The ladders carry chains between modes, and find modes that no data lie in. They are respaced
    as learning goes on, mostly rest while plain sweeps mix well, and retire if their rungs come to
    lie too far apart to swap. Chains are also offered Metropolis jumps to the modes of the data,
    for as long as any are taken, and scouts from far-apart states look for narrow modes.

    Parameters
    ----------
    sweeps : int, optional
        By default from 3 to 32: more while the chains mix slowly, and sweeps are cheap.
    chains : int, optional
        As in `PCD`.
    rungs : int
        The temperatures in each ladder.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> method = pr.learning.Tempering(rungs=16)
    >>> fit = pr.fit([[0, 1], [1, 0]], 1, method=method, updates=10, progressbar=False)
    """

    sweeps: int | None = None
    chains: int | None = None
    rungs: int = 10
    persistent = conditional = True

    def __post_init__(self) -> None:
        whole_number("rungs", self.rungs, 2)
        for name in ("sweeps", "chains"):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name))

    def start(self, model: EnergyModel, data: NDArray, rng: np.random.Generator) -> Memory:
        states = first_states(model, data, self.chains)
        each = len(states) // model.n_members
        turns = math.gcd(each, 2 ** max(int(np.log2(len(states) / _LADDERS)), 2))
        return {
            "states": states,
            "seen": states[:_WATCHED].copy(),
            "update": 0,
            "sweeps": self.sweeps or _FEWEST_SWEEPS,
            "lag": _SLOW,
            "jump_rate": float(len(states) > 1 and model.reconstructs and not model.batch_shape),
            "base": _biases(model.base(data, rng)),
            "positions": np.linspace(0, 1, self.rungs),
            "replicas": np.repeat(states[::turns, None], self.rungs, 1),
            "swaps": np.zeros(self.rungs - 1),
            "rounds": 0,
        }

    def advance(
        self, memory: Memory, model: Any, batch: NDArray, rng: np.random.Generator
    ) -> Weighted:
        update = memory["update"] = memory["update"] + 1
        states = memory["states"].copy()
        rest = 1 if memory["lag"] > _STUCK else 4 if memory["lag"] > _FAST else 16
        if memory["replicas"] is not None and update % rest == 0:
            self._temper(memory, model, states, batch, rng)
        if memory["jump_rate"] > _USEFUL_JUMP_RATE and update % max(rest, 2) == 0:
            taken = jump(model, states[rng.integers(2) :: 2], batch[:_MOST_SOURCES], rng)
            memory["jump_rate"] += 0.03 * (taken - memory["jump_rate"])
        if update % max(_UPDATES_PER_SCOUTING, 4 * rest) == 0 and not model.batch_shape:
            _scout(model, states, batch[:_MOST_SOURCES], rng)
        memory["states"] = swept(model, states, memory["sweeps"], rng)
        if update % _UPDATES_PER_LOOK == 0:
            self._pace(memory, model)
        return equally_weighted(memory["states"])

    def _temper(
        self, memory: Memory, model: Any, states: NDArray, batch: NDArray, rng: np.random.Generator
    ) -> None:
        replicas, turns = memory["replicas"], len(states) // len(memory["replicas"])
        turn = slice(memory["rounds"] % turns, None, turns)
        replicas[:, -1] = states[turn]
        path = Temperatures(model, model.with_parameters(**memory["base"]))
        ladders = Ladders(path, memory["positions"], replicas, rng)
        states[turn] = ladders.advance(2)
        memory["replicas"] = ladders.states()
        memory["swaps"] += ladders.swap_rates / _ROUNDS_PER_SPACING
        memory["rounds"] += 1
        if memory["rounds"] % _ROUNDS_PER_SPACING == 0:
            memory["base"] = _biases(model.base(batch, rng))
            memory["positions"], nearest = respaced(
                memory["positions"], memory["swaps"], self.rungs
            )
            useful = memory["swaps"].mean() > _USEFUL_SWAP_RATE
            memory["replicas"] = memory["replicas"].take(nearest, 1) if useful else None
            memory["swaps"][:] = 0

    def _pace(self, memory: Memory, model: Any) -> None:
        layer = model.rows(0).visible
        before, memory["seen"] = memory["seen"], memory["states"][:_WATCHED].copy()
        lag = overlap(layer.comparable(before), layer.comparable(memory["seen"]))
        memory["lag"] += 0.3 * (lag - memory["lag"])
        if self.sweeps is None:
            most = most_sweeps(model.sweep_cost * model.sweep_factor)
            change = (memory["lag"] > _SLOW) - (memory["lag"] < _FAST)
            memory["sweeps"] = min(max(memory["sweeps"] + change, _FEWEST_SWEEPS), most)


def most_sweeps(sweep_cost: float) -> int:
    """Return how many sweeps an update can afford."""
    return int(np.clip(_SWEEP_WORK / sweep_cost, _FEWEST_SWEEPS + 1, _MOST_SWEEPS))


def _scout(model: EnergyModel, states: NDArray, data: NDArray, rng: np.random.Generator) -> None:
    # A narrow mode far from the data can appear at no warmer temperature, and grow unchecked. A
    # state that is much likelier than every chain and row gives it away, and a chain moves there.
    scouts = swept(model, model.extreme_states(_SCOUTS, rng), _SCOUT_SWEEPS, rng)
    masses = model.scored(np.concatenate([scouts, states, data])).aim(model)
    found = np.flatnonzero(masses[:_SCOUTS] > masses[_SCOUTS:].max() + 1)[: len(states) // 32]
    states[rng.choice(len(states), len(found), replace=False)] = scouts[found]


def _biases(base: EnergyModel) -> dict[str, NDArray]:
    return {name: x for name, x in base.parameters.items() if name not in base.couplings}
