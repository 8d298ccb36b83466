"""Hidden units that do no work of their own."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.diagnostics.report import Check, Verdict, at_most
from pymc_rbm.machines import EnergyModel
from pymc_rbm.tables.columns import some

_STILL = 0.01  # the sd of a unit's mean over rows
_RARE = 0.002
_ALIKE = 0.99


def unit_faults(machine: EnergyModel, states: NDArray) -> dict[str, NDArray]:
    """Mark the hidden units that are dead, saturated, idle or duplicates, over some states."""
    scored = machine.scored(states)
    scored.aim(machine, with_masses=False)
    means = machine.features(scored.statistics()["hidden"]).astype(float)
    level, spread = means.mean(0), means.std(0)
    still, binary = spread < _STILL, not machine.layers[-1].is_continuous
    dead, saturated = still & (np.abs(level) < _RARE), still & binary & (level > 1 - _RARE)
    standard = (means - level) / np.where(still, np.inf, spread)
    alike = np.triu(np.abs(standard.T @ standard / len(means)) > _ALIKE, 1)
    return {
        "dead": dead,
        "saturated": saturated,
        "idle": still & ~dead & ~saturated,
        "duplicate": alike.any(0),
    }


def unit_checks(faults: dict[str, NDArray], harm: Verdict) -> Iterator[Check]:
    """Report those units. Idle ones and duplicates are merely spare."""
    lost = "they add nothing; if the learning rate was raised, lower it, or else use fewer"
    spare = "fewer would do as well, and another seed may put them to use"
    for name, state, advice in [
        ("dead", "are dead (never on)", lost),
        ("saturated", "are saturated (always on)", lost),
        ("idle", "hardly depend on the visible ones", spare),
        ("duplicate", "duplicate others", spare),
    ]:
        units = np.flatnonzero(faults[name]).tolist()
        message = f"Some hidden units ({some(units)}) {state}: {advice}."
        yield at_most(f"{name}_units", len(units), 0, message, harm if advice is lost else "note")
