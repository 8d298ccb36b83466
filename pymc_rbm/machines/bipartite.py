"""The formulas of two coupled layers, in PyTensor. `machine` has `visible`, `hidden` and `W`."""

from typing import Any

import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_rbm.layers import Layer


def _times(rows: TensorVariable, matrix: Any) -> TensorVariable:
    matrix = pt.as_tensor(matrix)
    padding = matrix.ndim - 2
    if all(matrix.broadcastable[:padding]) and rows.ndim > padding:
        return pt.dot(rows, matrix.squeeze(tuple(range(padding))))  # one product for all rows
    return pt.vecmat(rows, matrix)


def hidden_field(machine: Any, v: TensorVariable) -> TensorVariable:
    """Return the field that visible states put on the hidden layer."""
    return _times(machine.visible.statistic(v), machine.W)


def visible_field(machine: Any, h: TensorVariable) -> TensorVariable:
    """Return the field that hidden states put on the visible layer."""
    return _times(machine.hidden.statistic(h), machine.W.mT)


def known_field(machine: Any, v: TensorVariable, known: TensorVariable) -> TensorVariable:
    """Return the field of the visible units marked as known."""
    return _times(machine.visible.statistic(v) * known, machine.W)


def absorbed(layer: Layer, field: TensorVariable) -> TensorVariable:
    """Return the constant that a layer's log-density loses when it takes a field into its bias."""
    return layer.log_normaliser(field) - layer.shifted(field).log_normaliser(pt.zeros_like(field))


def log_base(layer: Layer, x: TensorVariable) -> TensorVariable:
    """Return a layer's own part of the log-density."""
    return layer.log_base(x)


def energy(machine: Any, v: TensorVariable, h: TensorVariable) -> TensorVariable:
    """Return E(v, h)."""
    coupling = (hidden_field(machine, v) * machine.hidden.statistic(h)).sum(-1)
    return -machine.visible.log_base(v) - machine.hidden.log_base(h) - coupling


def free_energy(machine: Any, v: TensorVariable) -> TensorVariable:
    """Return F(v), with the hidden layer summed out."""
    return -machine.visible.log_base(v) - machine.hidden.log_normaliser(hidden_field(machine, v))


def hidden_free_energy(machine: Any, h: TensorVariable) -> TensorVariable:
    """Return F(h), with the visible layer summed out."""
    return -machine.hidden.log_base(h) - machine.visible.log_normaliser(visible_field(machine, h))


def hidden_mean(machine: Any, v: TensorVariable) -> TensorVariable:
    """Return the mean of the hidden statistic given v."""
    return machine.hidden.mean(hidden_field(machine, v))


def visible_mean(machine: Any, h: TensorVariable) -> TensorVariable:
    """Return the mean of the visible statistic given h."""
    return machine.visible.mean(visible_field(machine, h))


def visible_moments(machine: Any, h: TensorVariable) -> list[TensorVariable]:
    """Return each visible unit's mean and variance given h."""
    field = visible_field(machine, h) + pt.zeros_like(machine.visible.bias)
    mean = machine.visible.mean(field)
    return [mean, pt.grad(mean.sum(), field)]


def log_conditionals(machine: Any, v: TensorVariable, h: TensorVariable) -> TensorVariable:
    """Return log p(v | h) for each of a column of hidden states and each visible state."""
    field, layer = visible_field(machine, h[:, 0]), machine.visible
    return field @ layer.statistic(v).T + layer.log_base(v) - layer.log_normaliser(field)[:, None]


def independent_log_z(machine: Any) -> TensorVariable:
    """Return log Z at W = 0."""
    zeros = pt.zeros_like(machine.W)
    visible, hidden = zeros[..., :, 0], zeros[..., 0, :]
    return machine.visible.log_normaliser(visible) + machine.hidden.log_normaliser(hidden)
