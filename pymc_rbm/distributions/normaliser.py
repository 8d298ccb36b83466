"""log Z inside a graph: exact with its gradient, remembered, or refused."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.gradient import disconnected_type, grad_undefined
from pytensor.graph import Apply, Constant, Variable, ancestors
from pytensor.graph.replace import _vectorize_node
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.type import RandomType

from pymc_rbm.convergence import ConvergenceError
from pymc_rbm.distributions.python_op import PythonOp
from pymc_rbm.enumeration.exact import CHEAP
from pymc_rbm.layers.component import Structure, check_finite
from pymc_rbm.likelihood.partition import TOLERANCE, log_z
from pymc_rbm.machines import EnergyModel, Hints

type Plan = Literal["enumerate", "remember", "refuse"]

#: The cost of an exact log Z that a gradient sampler can pay at every step: 100 x 17.
PER_STEP = 2.0**24.5
_WORTH_REMEMBERING = 2.0**20

REMEDY = (
    "The RBM's parameters are free, and its log Z is too costly to enumerate. Only pr.ParticleHMC "
    "and pr.fit() can move them. Call plain pm.sample() inside the model's `with` block, pass "
    "step=pr.ParticleHMC([...]) with every continuous variable that the parameters depend on, or "
    "use fewer hidden units. For pointwise log-likelihoods, call pr.compute_log_likelihood."
)


class IntractableError(RuntimeError):
    """Something asked for a log Z that can be neither enumerated nor estimated once and for all.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> issubclass(pr.IntractableError, RuntimeError)
    True
    """


def free_roots(variables: Sequence[Variable]) -> list[Variable]:
    """Return the inputs and random streams on which the variables depend."""
    roots = (x for x in ancestors(variables) if x.owner is None and not isinstance(x, Constant))
    return [x for x in roots if not isinstance(x, SharedVariable) or isinstance(x.type, RandomType)]


def root_names(variables: Sequence[Variable]) -> tuple[str, ...]:
    """Return the names of the value variables on which the variables depend."""
    return tuple(sorted(root.name for root in free_roots(variables) if root.name))


def is_known(model: EnergyModel) -> bool:
    """Tell whether the sizes of the layers are known before the graph runs."""
    return all(layer.n_units is not None for layer in model.layers)


def is_tractable(model: EnergyModel, n_rows: float, sampled: bool) -> bool:
    """Tell whether log Z can be enumerated whenever the parameters change."""
    if not is_known(model):
        return True
    # With a bias for each row, particles would cost as much as a few hundred states do.
    return model.n_enumerated <= 256 or model.enumeration_cost * n_rows <= (
        PER_STEP if sampled else CHEAP
    )


class LogZ(PythonOp):
    """log Z of a batch of parameters, which follow the number of rows that multiply its error.

    With `plan` "enumerate" it is exact, and `settling` puts the differentiable sum in its place.
    With "remember" the parameters are fixed, and it is computed or estimated once. With "refuse"
    they are free, and it raises. `held` names the value variables that its term depends on.
    """

    __props__ = ("structure", "hints", "plan", "held")

    def __init__(
        self, structure: Structure, hints: Hints | None, plan: Plan, held: tuple[str, ...]
    ) -> None:
        self.structure, self.hints, self.plan, self.held = structure, hints, plan, held

    def __str__(self) -> str:
        return f"LogZ{{{self.plan}}}"

    def is_exact(self, parameters: Sequence[TensorVariable]) -> bool:
        """Tell whether the value is a sum over all states."""
        cheap = (
            self.plan == "remember" and self.structure.build(parameters).enumeration_cost <= CHEAP
        )
        return cheap or self.plan == "enumerate"

    def batch(self, parameters: Sequence[TensorVariable]) -> TensorVariable:
        """Return zeros in the shape of the result."""
        ndims = self.structure.core_ndims.values()
        return sum(
            pt.zeros_like(x[(..., *[0] * n)]) for x, n in zip(parameters, ndims, strict=True)
        )

    def make_node(self, n_rows: Any, *parameters: Any) -> Apply:
        inputs = [pt.as_tensor(value) for value in (n_rows, *parameters)]
        return Apply(
            self, inputs, [pt.tensor(dtype="float64", shape=self.batch(inputs[1:]).type.shape)]
        )

    def infer_shape(self, node: Apply, shapes: Sequence) -> list[tuple]:
        ndims = self.structure.core_ndims.values()
        batches = [shape[: len(shape) - n] for shape, n in zip(shapes[1:], ndims, strict=True)]
        return [pt.broadcast_shape(*batches, arrays_are_shapes=True)]

    def do_constant_folding(self, fgraph: Any, node: Apply) -> bool:
        return False  # `settling` first finds out whether the value is needed

    def compute(self, *inputs: Any) -> tuple:
        if self.plan == "refuse":
            raise IntractableError(REMEDY)
        n_rows, model = (
            max(int(np.max(inputs[0])), 1),
            self.structure.build(map(np.array, inputs[1:])),
        )
        check_finite(model.parameters)
        # An error in log Z shifts a mixture's log-odds, which n rows fix to about 2 / sqrt(n).
        tol = min(TOLERANCE, 0.5 / np.sqrt(n_rows))
        estimate = log_z(model.annotated(hints=self.hints), tol=tol, progressbar=False)
        if not estimate.converged:
            raise ConvergenceError(
                f"This model needs log Z to within {tol:.2g} nat, but annealing only put it "
                f"between {np.round(estimate.lower, 2)} and {np.round(estimate.upper, 2)}. Use "
                "fewer hidden units, or get a value from pr.log_z(machine, max_sweeps=...) and put "
                "-machine.free_energy(v) - value in a pm.Potential."
            )
        return (np.array(estimate.value, float),)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False]] + [[True]] * (len(node.inputs) - 1)

    def pullback(self, inputs: Sequence, outputs: Sequence, cotangents: Sequence) -> list:
        if not self.is_exact(inputs[1:]):
            gradients = [grad_undefined(self, k, inputs[k], REMEDY) for k in range(1, len(inputs))]
        else:
            parameters = [value.copy() for value in inputs[1:]]
            exact = self.structure.build(parameters).log_z_graph()
            gradients = pt.grad(
                None, parameters, known_grads={exact: cotangents[0]}, disconnected_inputs="ignore"
            )
        return [disconnected_type(), *gradients]


def log_z_expression(model: EnergyModel, tractable: bool, value: TensorVariable) -> TensorVariable:
    """Return log Z of a symbolic model, as it should stand in the log-probability of `value`."""
    parameters = list(model.parameters.values())
    plan: Plan = "refuse" if free_roots(parameters) else "remember"
    if not is_known(model) or (
        tractable and (plan == "refuse" or model.enumeration_cost <= _WORTH_REMEMBERING)
    ):
        plan = "enumerate"
    held = root_names([value, *parameters])
    return LogZ(model.structure, model.hints, plan, held)(pt.prod(value.shape[:-1]), *parameters)


@_vectorize_node.register(LogZ)
def _vectorize(op: LogZ, node: Apply, n_rows: TensorVariable, *parameters: TensorVariable) -> Apply:
    return op.make_node(pt.max(n_rows), *parameters)
