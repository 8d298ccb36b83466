"""The RBM for models written with `pymc.dims`."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from pymc.dims.distributions.core import DimDistribution, VectorDimDistribution
from pytensor.xtensor import as_xtensor
from pytensor.xtensor.basic import XTensorFromTensor
from pytensor.xtensor.random.basic import as_xrv

from pymc_rbm.distributions import checks
from pymc_rbm.distributions.observed import (
    check_observed_variable,
)
from pymc_rbm.distributions.rbm import RBM as PlainRBM
from pymc_rbm.distributions.rbm import chosen_machine, variable_op
from pymc_rbm.layers import Bernoulli
from pymc_rbm.machines import Machine, Model
from pymc_rbm.machines.context import conditioned


class RBM(VectorDimDistribution):
    """`pymc_rbm.RBM` with named dimensions, which may stand in any order.

    Parameters
    ----------
    name : str
    W, b, c : xtensor_like
    machine : Machine, optional
        In place of `W`, `b` and `c`. It must have no batch.
    core_dims : (str, str)
        The names of the visible and the hidden dimension.
    **kwargs
        As for any distribution of `pymc.dims`. Observed data may have no gaps.

    Examples
    --------
    >>> import pymc as pm, pymc.dims as pmd, pymc_rbm.dims as prd
    >>> with pm.Model(coords={"site": range(5), "species": range(3), "hidden": range(2)}):
    ...     W = pmd.Normal("W", dims=("hidden", "species"))
    ...     b, c = pmd.Normal("b", dims=("site", "species")), pmd.Normal("c", dims="hidden")
    ...     prd.RBM("v", W, b, c, core_dims=("species", "hidden")).dims
    ('site', 'species')
    """

    def __new__(cls, name: str, *args: Any, observed: Any = None, **kwargs: Any) -> Any:
        """Add the variable to the model."""
        if observed is not None:
            observed = cls._as_xtensor(observed)
            wrapped = observed.owner is not None and isinstance(
                observed.owner.op, XTensorFromTensor
            )
            check_observed_variable(observed.owner.inputs[0] if wrapped else observed, None)
        return super().__new__(cls, name, *args, observed=observed, **kwargs)

    @classmethod
    def dist(
        cls,
        W: Any = None,
        b: Any = None,
        c: Any = None,
        *,
        machine: Model | None = None,
        core_dims: Sequence[str] = (),
        **kwargs: Any,
    ) -> Any:
        """Return the distribution as a variable that belongs to no model."""
        if isinstance(core_dims, str) or len(core_dims) != 2:
            raise ValueError("Pass core_dims=(visible dimension, hidden dimension).")
        cores = {"W": tuple(core_dims), "b": (core_dims[0],), "c": (core_dims[1],)}
        named = {
            name: cls._as_xtensor(x)
            for name, x in zip(cores, (W, b, c), strict=True)
            if x is not None
        }
        for name, x in named.items():
            if set(x.dims) & set(core_dims) != set(cores[name]):
                raise ValueError(
                    f"Of the core_dims, {name} must have {cores[name]}, but its dims are {x.dims}."
                )
        rows = tuple(
            dict.fromkeys(dim for x in named.values() for dim in x.dims if dim not in core_dims)
        )
        aligned = {
            name: x.expand_dims([dim for dim in rows if dim not in x.dims])
            .transpose(*rows, *cores[name])
            .values
            for name, x in named.items()
        }
        model, batch = checks.with_known_sizes(
            conditioned(
                chosen_machine(machine, PlainRBM.machine_of, **dict.fromkeys(cores) | aligned), None
            )
        )
        if (
            type(model) is not Machine
            or len(model.parameters) != len(cores)
            or not isinstance(model.visible, Bernoulli)
        ):
            raise TypeError(
                "With named dimensions, it must be a binary RBM. Use pr.RBM for others."
            )
        parameters = []
        for (name, core), x in zip(cores.items(), model.parameters.values(), strict=True):
            own = named[name].dims if name in named else core
            parameters.append(
                as_xtensor(x, (*rows, *core)).squeeze([dim for dim in rows if dim not in own])
            )
        op = as_xrv(variable_op(model, int(np.prod(batch))), [(0, 1), (0,), (1,)], (0,))
        maker = SimpleNamespace(xrv_op=op, _as_xtensor=cls._as_xtensor)
        return DimDistribution.dist.__func__(maker, parameters, core_dims=core_dims, **kwargs)
