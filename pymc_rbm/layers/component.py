"""What layers and energy models share: a hashable structure, kept apart from the arrays."""

import hashlib
import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph import Variable

type Array = Any  # a NumPy array or a PyTensor variable

KINDS: dict[str, type["Component"]] = {}


@dataclass(frozen=True)
class Structure:
    """Everything about a layer or a model but its arrays."""

    kind: str
    options: tuple[tuple[str, Hashable], ...] = ()
    parts: tuple[tuple[str, "Structure"], ...] = ()

    @property
    def core_ndims(self) -> dict[str, int]:
        """Each parameter's number of dimensions without a batch. A part's are named part_name."""
        return _core_ndims(self)

    def build(self, parameters: Iterable[Array]) -> Any:
        """Put parameters, in the order of `core_ndims`, into this structure without checks."""
        remaining, kind = iter(parameters), KINDS[self.kind]
        built = object.__new__(kind)
        vars(built).update(zip(kind.arrays, remaining, strict=False), structure=self)
        vars(built).update(self.options, **{n: part.build(remaining) for n, part in self.parts})
        return built


@cache
def _core_ndims(structure: Structure) -> dict[str, int]:
    ndims = dict(KINDS[structure.kind].arrays)
    for name, part in structure.parts:
        ndims |= {f"{name}_{inner}": ndim for inner, ndim in part.core_ndims.items()}
    return ndims


class Component:
    """An immutable value made of arrays, other components and hashable options.

    Subclasses name those attributes in `arrays` (with their core dimensions), `parts` and
    `options`. Any leading dimensions of the arrays are a batch, and broadcast together.
    """

    arrays: ClassVar[dict[str, int]] = {}
    parts: ClassVar[tuple[str, ...]] = ()
    options: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        KINDS[cls.__name__] = cls

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A {type(self).__name__} cannot be changed. Build a new one.")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @cached_property
    def structure(self) -> Structure:
        """Everything but the arrays."""
        return Structure(
            type(self).__name__,
            tuple((name, getattr(self, name)) for name in self.options),
            tuple((name, getattr(self, name).structure) for name in self.parts),
        )

    @property
    def parameters(self) -> dict[str, Array]:
        """The arrays by name, the parts' included."""
        found = {name: getattr(self, name) for name in self.arrays}
        for part in self.parts:
            found |= {f"{part}_{k}": v for k, v in getattr(self, part).parameters.items()}
        return found

    @cached_property
    def symbolic(self) -> bool:
        """Whether any parameter is a PyTensor variable."""
        return any(isinstance(value, Variable) for value in self.parameters.values())

    @cached_property
    def batch_shape(self) -> tuple[int, ...]:
        """The shape to which the parameters' leading dimensions broadcast."""
        ndims = self.structure.core_ndims
        shapes = [value.shape[: value.ndim - ndims[n]] for n, value in self.parameters.items()]
        return np.broadcast_shapes(*shapes) if any(shapes) else ()

    @property
    def n_members(self) -> int:
        """The size of the batch."""
        return math.prod(self.batch_shape)

    @property
    def batch_ndim(self) -> int:
        """The number of the batch's dimensions, also for tensors."""
        ndims = self.structure.core_ndims
        return max(value.ndim - ndims[name] for name, value in self.parameters.items())

    def fingerprint(self) -> str:
        """Return a digest of the structure and the parameters' present values."""
        digest = hashlib.sha1(repr(self.structure).encode(), usedforsecurity=False)
        for value in self.parameters.values():
            digest.update(repr(value.shape).encode())
            digest.update(np.ascontiguousarray(value, float).data)
        return digest.hexdigest()

    def with_parameters(self, **changes: Array) -> Self:
        """Return a copy with some parameters replaced, without checks."""
        return self._rebuilt((self.parameters | changes).values())

    def snapshot(self, dtype: Any = np.float64) -> Self:
        """Return a copy that owns read-only arrays."""
        copies = [np.array(value, dtype) for value in self.parameters.values()]
        for value in copies:
            value.flags.writeable = False
        return self._rebuilt(copies)

    def rows(self, index: Any, shape: tuple[int, ...] | None = None) -> Self:
        """Return members of the flattened batch, once broadcast to `shape`.

        A parameter that all members share stays single.
        """
        if not self.batch_shape:
            return self  # with whatever it has derived from its arrays
        shape = self.batch_shape if shape is None else shape
        ndims, taken = self.structure.core_ndims, []
        for name, value in self.parameters.items():
            core = value.shape[value.ndim - ndims[name] :]
            if value.size == math.prod(core):
                taken.append(value.reshape(core))
            elif len(shape) == 1:
                taken.append(value.reshape(-1, *core)[index])
            else:
                flat = np.arange(np.prod(shape))[index]
                taken.append(np.broadcast_to(value, shape + core)[np.unravel_index(flat, shape)])
        return self._rebuilt(taken)

    def _rebuilt(self, parameters: Iterable[Array]) -> Self:
        return self.structure.build(parameters)


def as_parameter(name: str, value: Any, core_ndim: int) -> Array:
    """Return a PyTensor variable as it is, and anything else as a checked, read-only copy."""
    if isinstance(value, list | tuple) and any(isinstance(item, Variable) for item in value):
        value = pt.stack(value)
    if not isinstance(value, Variable):
        value = np.array(value, float, order="C")
        value.flags.writeable = False
        check_finite({name: value})
    if value.ndim < core_ndim:
        kind = "a vector" if core_ndim == 1 else "a matrix"
        raise ValueError(f"{name} must be {kind} or a batch of them, but has ndim={value.ndim}.")
    return value


def check_finite(parameters: Mapping[str, NDArray]) -> None:
    """Refuse NaN, infinities and what would overflow the kernels' float32."""
    for name, value in parameters.items():
        if not (usable := np.abs(value) < 1e30).all():
            place = tuple(int(k) for k in np.argwhere(~usable)[0])
            raise ValueError(
                f"{name} must be finite and below 1e30, but is {value[place]} at {place}."
            )


def known_shape(value: Array) -> tuple[int | None, ...]:
    """Return a shape as far as it is known without evaluating anything."""
    return value.type.shape if isinstance(value, Variable) else value.shape
