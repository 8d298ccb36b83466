"""Finding an RBM in a model, and compiling expressions of a model's variables."""

import zlib
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.distributions.distribution import PartialObservedRV
from pytensor.compile import SharedVariable
from pytensor.graph import Variable, ancestors, clone_replace, graph_replace, rewrite_graph
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import SpecifyShape
from pytensor.xtensor.basic import xtensor_from_tensor
from pytensor.xtensor.shape import Transpose
from pytensor.xtensor.type import XTensorType
from pytensor.xtensor.vectorization import XRV

from pymc_rbm.distributions.checks import present_values
from pymc_rbm.distributions.normaliser import free_roots
from pymc_rbm.distributions.variable import BoltzmannRV
from pymc_rbm.machines.deep.latent import FEW_STATES

type Point = dict[str, NDArray]


class Found(NamedTuple):
    """The plain RBM variable behind a model's variable.

    With scattered gaps, `mask` marks them. `axes` takes the plain variable's axes to the model's.
    """

    plain: Variable
    mask: Variable | None = None
    axes: tuple[int, ...] | None = None

    @property
    def parameters(self) -> list[Variable]:
        """The machine's parameters, in terms of the model's random variables."""
        return list(self.plain.owner.op.dist_params(self.plain.owner))


def is_rbm(variable: Variable) -> bool:
    """Tell whether a model's variable is an RBM, or the missing or observed cells of one."""
    while isinstance(op := variable.owner and variable.owner.op, PartialObservedRV | Transpose):
        variable = variable.owner.inputs[0]
    return isinstance(op.core_op if isinstance(op, XRV) else op, BoltzmannRV)


def is_smooth_parent(variable: Variable, model: pm.Model | None) -> bool:
    """Tell whether an RBM variable has only Gaussian units, and other terms may depend on it."""
    op = variable.owner.op
    if not isinstance(op, BoltzmannRV):
        return False
    machine = op.model(op.dist_params(variable.owner))
    if machine.visible.structure.kind != "Gaussian" or machine.n_summed > FEW_STATES:
        return False
    if model is None or variable not in model.free_RVs:
        return True
    others = [x for x in (*model.basic_RVs, *model.potentials) if x is not variable]
    return variable in ancestors(others)


def find_rbm(variable: Variable) -> Found:
    """Unwrap a variable for which `is_rbm` holds."""
    if isinstance(variable.owner.op, PartialObservedRV):
        return Found(*variable.owner.inputs)
    if not isinstance(variable.type, XTensorType):
        return Found(variable)
    inner = variable.owner.inputs[0] if isinstance(variable.owner.op, Transpose) else variable
    inputs = [x.type() for x in inner.owner.inputs]
    lowered = rewrite_graph(
        inner.owner.op.make_node(*inputs).outputs[1].values, include=("lower_xtensor",)
    )
    plain = graph_replace(lowered, dict(zip(inputs, inner.owner.inputs, strict=True)), strict=False)
    return Found(plain, None, tuple(inner.type.dims.index(dim) for dim in variable.type.dims))


def machine_parents(model: pm.Model, intractable: bool = False) -> list[Variable]:
    """Return the continuous free variables that feed any RBM, or any intractable one."""
    found = set()
    for x in ancestors([*model.basic_RVs, *model.potentials]):
        op = x.owner and getattr(x.owner.op, "core_op", x.owner.op)
        if isinstance(op, BoltzmannRV) and not (intractable and op.tractable):
            found.update(
                ancestors(x.owner.inputs[-len(op.structure.core_ndims) :], model.basic_RVs)
            )
    return [x for x in model.free_RVs if x in found and x.dtype.startswith("float")]


def without_names(
    expressions: Sequence[Variable], inputs: Sequence[Variable]
) -> tuple[list[Variable], dict[str, Variable]]:
    """Rewrite expressions without the named dimensions of `pymc.dims`. Return the inputs too."""
    tensors, named = {x.name: x for x in inputs}, {}
    for x in inputs:
        if isinstance(x.type, XTensorType):
            tensors[x.name] = pt.tensor(x.name, dtype=x.dtype, shape=x.type.shape)
            named[x] = xtensor_from_tensor(tensors[x.name], x.type.dims)
    plain = [x.values if isinstance(x.type, XTensorType) else x for x in expressions]
    if any(isinstance(x.type, XTensorType) for x in ancestors(plain)):
        plain = graph_replace(plain, named, strict=False)
        plain = rewrite_graph(clone_replace(plain), include=("lower_xtensor",))
    return list(plain), tensors


class PointFunction:
    """Expressions of value variables, as a function of a point. `fixed` ones need none of it."""

    def __init__(self, outputs: Sequence[Variable], compile_kwargs: dict[str, Any] | None) -> None:
        inputs = free_roots(outputs)
        self.names, self.fixed = [x.name for x in inputs], not inputs
        if all(unwrapped(x).owner is None for x in outputs) and self.fixed:
            # Fixed weights are the usual case, and need no compiler.
            self.function: Any = partial(present_values, outputs)
        else:
            self.function = pm.compile(inputs, list(outputs), **(compile_kwargs or {}))
            self.function.trust_input = True

    def __call__(self, point: Point) -> list[NDArray]:
        return self.function(*[point[name] for name in self.names])


def unwrapped(x: Variable) -> Variable:
    """Return what lies behind any padding with axes, and any promise about the shape."""
    while x.owner and (isinstance(x.owner.op, SpecifyShape) or _only_pads(x.owner.op)):
        x = x.owner.inputs[0]
    return x


def _only_pads(op: Any) -> bool:
    return isinstance(op, DimShuffle) and list(op.shuffle) == list(range(op.input_ndim))


def data_digest(model: pm.Model) -> list[tuple]:
    """Summarise the model's data, to notice when a step is used again after `pm.set_data`."""
    roots = ancestors([*model.basic_RVs, *model.potentials, *model.rvs_to_values.values()])
    shared = [
        x for x in roots if isinstance(x, SharedVariable) and not isinstance(x.type, RandomType)
    ]
    values = [x.get_value(borrow=True) for x in shared]
    return [(x.shape, zlib.crc32(x.tobytes())) for x in values if isinstance(x, np.ndarray)]
