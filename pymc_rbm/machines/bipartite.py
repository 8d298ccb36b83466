"""The formulas of two coupled layers, for graphs and arrays alike."""

from typing import Any

import numpy as np
import pytensor.tensor as pt

from pymc_rbm.layers import Layer
from pymc_rbm.layers.component import Array
from pymc_rbm.layers.formulas import ON_GRAPHS, functions


def times(rows: Array, matrix: Array) -> Array:
    """Multiply each row by its matrix, in one product if they share it."""
    if functions(rows, matrix) is not ON_GRAPHS:
        if matrix.ndim == rows.ndim == 3:  # many states under each of many matrices
            return (rows.swapaxes(0, 1) @ matrix).swapaxes(0, 1)
        if matrix.ndim > 2:
            return (rows[..., None, :] @ matrix)[..., 0, :]
        return (rows.reshape(-1, rows.shape[-1]) @ matrix).reshape(*rows.shape[:-1], -1)
    matrix = pt.as_tensor(matrix)
    padding = matrix.ndim - 2
    if all(matrix.broadcastable[:padding]) and rows.ndim > padding:
        return pt.dot(rows, matrix.squeeze(tuple(range(padding))))  # one product for all rows
    return pt.vecmat(rows, matrix)


def hidden_field(machine: Any, v: Array) -> Array:
    """Return the field that visible states put on the hidden layer."""
    return machine.up(machine.visible.statistic(v))


def visible_field(machine: Any, h: Array) -> Array:
    """Return the field that hidden states put on the visible layer."""
    return machine.down(machine.hidden.statistic(h))


def known_terms(machine: Any, v: Array, known: Array) -> tuple[Array, Array]:
    """Return the log base of the visible units marked as known, and their field."""
    layer, seen = machine.visible, functions(v, known).where(known, v, 0)
    field = machine.up(layer.statistic(seen) * known[..., layer.owners])
    return (layer.unit_log_base(seen) * known).sum(-1), field


def absorbed(layer: Layer, field: Array) -> Array:
    """Return the constant that a layer's log-density loses when it takes a field into its bias."""
    if not layer.is_continuous:
        return 0.0
    return layer.log_normaliser(field) - layer.shifted(field).log_normaliser(0 * field)


def energy(machine: Any, v: Array, h: Array) -> Array:
    """Return E(v, h)."""
    coupling = (hidden_field(machine, v) * machine.hidden.statistic(h)).sum(-1)
    return -machine.visible.log_base(v) - machine.hidden.log_base(h) - coupling


def free_energy(machine: Any, v: Array) -> Array:
    """Return F(v), with the hidden layer summed out."""
    return -machine.visible.log_base(v) - machine.hidden.log_normaliser(hidden_field(machine, v))


def hidden_free_energy(machine: Any, h: Array) -> Array:
    """Return F(h), with the visible layer summed out."""
    return -machine.hidden.log_base(h) - machine.visible.log_normaliser(visible_field(machine, h))


def hidden_mean(machine: Any, v: Array) -> Array:
    """Return the hidden units' means given v."""
    return machine.hidden.moments(hidden_field(machine, v))[0]


def visible_moments(machine: Any, h: Array) -> tuple[Array, Array]:
    """Return each visible unit's, or level's, mean and variance given h."""
    return machine.visible.moments(visible_field(machine, h))


def log_conditionals(machine: Any, v: Array, h: Array) -> Array:
    """Return log p(v | h) for each visible state and each hidden one."""
    field, layer = visible_field(machine, h), machine.visible
    return layer.statistic(v) @ field.T + layer.log_base(v)[:, None] - layer.log_normaliser(field)


def independent_log_z(machine: Any) -> Array:
    """Return log Z at W = 0."""
    layers = machine.visible, machine.hidden
    return sum(layer.log_normaliser(np.zeros(layer.width)) for layer in layers)


def continuous_couplings(machine: Any) -> Array:
    """Return the weights between continuous units, in their own scales.

    With such units in both layers, Z is finite if the largest singular value is below one.
    """
    left, right = (
        (x > 0) / (x + (x <= 0)) for x in (machine.visible.spreads, machine.hidden.spreads)
    )
    return left[..., :, None] * machine.W * right[..., None, :]
