"""Refusing the models that have no posterior mode worth the name."""

import numpy as np
import pymc as pm
from pymc.distributions.distribution import support_point
from pytensor.graph import Variable, ancestors

from pymc_rbm.posterior.machine import rbm_variables
from pymc_rbm.steps.graph import Point, PointFunction, is_rbm, without_names


def is_gap(variable: Variable, model: pm.Model) -> bool:
    """Tell whether a free variable holds the missing cells of an observed RBM."""
    return is_rbm(variable) and variable.name not in rbm_variables(model)


def check_mode_exists(model: pm.Model, point: Point) -> None:
    """Raise for a discrete latent variable, or a free scale over another free variable."""
    for variable in model.free_RVs:
        if not variable.dtype.startswith("float") and not is_gap(variable, model):
            raise ValueError(
                f"{variable.name!r} is discrete, so there is no mode to climb to. Use pm.sample()."
            )
    for child in model.free_RVs:
        parents = [x for x in ancestors(child.owner.inputs, model.free_RVs) if x in model.free_RVs]
        if is_gap(child, model) or not parents:
            continue
        # A scale shows by the child's density at its own centre, which grows without end.
        peak = model.replace_rvs_by_values(
            [pm.logp(child, support_point(child), warn_rvs=False).sum()]
        )
        height = PointFunction(without_names(peak, model.value_vars)[0], {"mode": "FAST_COMPILE"})
        for parent in parents:
            name = model.rvs_to_values[parent].name
            moved = [point | {name: np.asarray(point[name] + shift)} for shift in (-16, -8, 8, 16)]
            with np.errstate(all="ignore"):
                rises = np.diff([float(height(each)[0]) for each in moved])
            if rises[0] < -2 or rises[2] > 2:
                raise ValueError(
                    f"{parent.name!r} is a free scale over {child.name!r}: the density grows as "
                    "both shrink to zero, so a mode says nothing. Fix it, or use pm.sample()."
                )
