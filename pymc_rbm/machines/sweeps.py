"""One Gibbs sweep of any two layers, straight from their formulas."""

from typing import Any, NamedTuple

from pymc_rbm.layers.component import Array
from pymc_rbm.layers.formulas import functions
from pymc_rbm.machines import bipartite


def sweep(machine: Any, visible: Array, clamped: Any, rng: Any) -> tuple[Array, Array]:
    """Return the next visible states, and the hidden ones that they were drawn from."""
    hidden = machine.hidden.draw(bipartite.hidden_field(machine, visible), rng)
    drawn = machine.visible.draw(bipartite.visible_field(machine, hidden), rng)
    return _unless(clamped, visible, drawn), hidden


def _unless(clamped: Any, kept: Array, drawn: Array) -> Array:
    return drawn if clamped is None else functions().where(clamped, kept, drawn)


class Position(NamedTuple):
    """Chains' states, with the field from the visible ones and those's own gain."""

    visible: Array
    hidden: Array
    field: Array
    gain: Array


class Path(NamedTuple):
    """The way from a base to a machine."""

    machine: Any
    base: Any

    def start(self, visible: Array, hidden: Array) -> Position:
        """Return the position of some states."""
        field = bipartite.hidden_field(self.machine, visible)
        return Position(visible, hidden, field, self._own_gain("visible", visible))

    def sweep(self, old: Position, betas: Array, clamped: Any, rng: Any) -> tuple[Position, list]:
        """Redraw each layer at its own column of `betas`, and return the gain after each."""
        hidden = self._draw("hidden", old.field, betas[:, :1], rng)
        statistic, own = self.machine.hidden.statistic(hidden), self._own_gain("hidden", hidden)
        drawn = self._draw("visible", self.machine.down(statistic), betas[:, 1:], rng)
        new = self.start(_unless(clamped, old.visible, drawn), hidden)
        return new, [own + x.gain + functions().vecdot(x.field, statistic) for x in (old, new)]

    def _draw(self, part: str, field: Array, beta: Array, rng: Any) -> Array:
        own, base = (getattr(model, part) for model in self)
        return own.shifted(field).tempered(base, beta).draw(functions().zeros_like(field), rng)

    def _own_gain(self, part: str, states: Array) -> Array:
        own, base = (getattr(model, part).log_base(states) for model in self)
        return own - base
