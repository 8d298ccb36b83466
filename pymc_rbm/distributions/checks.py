"""What PyMC leaves unchecked when a variable is made: its parameters and shapes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.pytensorf import constant_fold
from pytensor.compile import Mode, SharedVariable
from pytensor.graph import Constant, Variable

from pymc_rbm.distributions.normaliser import free_roots
from pymc_rbm.layers.component import check_finite
from pymc_rbm.machines import Model


def present_values(variables: Sequence[Variable]) -> list[NDArray]:
    """Evaluate small expressions of constants and data, without compiling."""
    return pytensor.function([], list(variables), Mode("py", None))() if variables else []


def present_shape(value: Any) -> tuple[int | None, ...]:
    """Return a variable's shape under the present data, with None where it has an open input."""
    if None not in value.type.shape:
        return value.type.shape
    return present_lengths(tuple(value.shape))


def present_lengths(lengths: Sequence) -> tuple[int | None, ...]:
    """Evaluate lengths, with None for those that depend on an open input."""
    folded = [
        pt.as_tensor(n)
        for n in constant_fold([pt.as_tensor(n) for n in lengths], raise_not_constant=False)
    ]
    return tuple(None if free_roots([n]) else int(present_values([n])[0]) for n in folded)


def with_known_sizes[M: Model](model: M) -> tuple[M, tuple[int, ...]]:
    """Check a model's parameters. Return it as tensors of known core shape, and its batch shape."""
    tensors, stand_ins, batches = [], [], []
    for (name, value), ndim in zip(
        model.parameters.items(), model.structure.core_ndims.values(), strict=True
    ):
        value = pt.as_tensor(value)
        if isinstance(value, Constant | SharedVariable):
            check_finite({name: value.data if isinstance(value, Constant) else value.get_value()})
        shape = present_shape(value)
        batches.append([n or 1 for n in shape[:-ndim]])
        stand_ins.append(pt.tensor(shape=shape))
        core = (*[None] * (value.ndim - ndim), *shape[-ndim:])  # rows may change with the data
        tensors.append(
            pt.specify_shape(value, core) if value.type.shape[-ndim:] != shape[-ndim:] else value
        )
    model.structure.build(stand_ins).check()
    return model.with_parameters(
        **dict(zip(model.parameters, tensors, strict=True))
    ), np.broadcast_shapes(*batches)


def check_shape(model: Model, batch: tuple[int, ...], shape: Any, size: Any) -> None:
    """Raise unless the shape has the model's units last, and rows that suit its batch."""
    given = shape if size is None else size
    if given is None:
        return
    lengths = present_lengths(
        [given] if getattr(given, "ndim", not isinstance(given, int)) == 0 else list(given)
    )
    rows, width = (
        (lengths, None) if size is not None else (lengths[:-1], lengths[-1:] and lengths[-1])
    )
    if None not in (width, model.visible.n_units) and width != model.visible.n_units:
        raise ValueError(
            f"The variable's shape is {lengths}, by its shape, dims or observed data, but the last "
            f"axis must hold the machine's {model.visible.n_units} visible units."
        )
    if len(batch) > len(rows) or any(
        n != 1 and m not in (None, n) for n, m in zip(batch[::-1], rows[::-1], strict=False)
    ):
        raise ValueError(
            f"The parameters are for rows shaped {batch}, but the variable's are shaped {rows}."
        )
