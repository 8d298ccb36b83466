"""Ops that call back into Python from a numba graph."""

from collections.abc import Sequence
from typing import Any

import numba
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import (
    default_hash_key_from_props,
    get_numba_type,
    numba_njit,
    register_funcify_and_cache_key,
)


class PythonOp(Op):
    """An Op whose work is large enough that the call costs nothing, so PyTensor need not warn."""

    def compute(self, *inputs: Any) -> tuple:
        """Return the outputs' values."""
        raise NotImplementedError

    def perform(self, node: Apply, inputs: Sequence, outputs: list) -> None:
        for output, value in zip(outputs, self.compute(*inputs), strict=True):
            output[0] = value


@register_funcify_and_cache_key(PythonOp)
def _for_numba(op: PythonOp, node: Apply, **_: Any) -> tuple[Any, str | None]:
    types = [get_numba_type(output.type) for output in node.outputs]
    single = len(types) == 1
    returned = types[0] if single else numba.types.Tuple(types)

    def compute(inputs: tuple) -> Any:
        return op.compute(*inputs)[0] if single else op.compute(*inputs)

    @numba_njit
    def call(*inputs: Any) -> Any:
        with numba.objmode(result=returned):
            result = compute(inputs)
        return result

    # The cache on disk would get a copy of the Op, and hints are large and the user's own.
    return call, None if op.hints else default_hash_key_from_props(op, types=str(types))
