"""A value of log Z, with what is known of its error."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from pymc_rbm.convergence import ConvergenceError


@dataclass(frozen=True)
class Estimate:
    """The result of `log_z`. ``float()`` gives the value, and raises if it has not converged.

    Attributes
    ----------
    value : float
        The best guess, in nats. For a batch of machines this and the next three are arrays.
    lower, upper : float
        A bracket of about 99%. A method that bounds one side only leaves the other infinite.
    error : float
        The Monte Carlo standard error.
    method : str
        "exact", "annealing" or the method that was asked for.
    converged : bool
        Whether the error is within the tolerance, and the method's checks passed.
    runs : Dataset or None
        Each chain's own estimate, by direction and path.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> unit = pr.layers.Bernoulli([0.0])
    >>> round(float(pr.log_z(pr.Machine(unit, unit, [[0.0]]))), 4)
    1.3863
    """

    value: Any
    lower: Any
    upper: Any
    error: Any
    method: str
    converged: bool
    runs: xr.Dataset | None = field(default=None, repr=False, compare=False)

    @property
    def kind(self) -> str:
        """Whether the value is "exact" or an "estimate"."""
        return "exact" if self.method == "exact" else "estimate"

    def __float__(self) -> float:
        if np.size(self.value) > 1:
            raise TypeError("This estimate is for a batch of machines. Use its .value.")
        return float(np.asarray(self.trusted()).item())

    def trusted(self) -> Any:
        """Return the value, or the batch of values, and raise if it has not converged."""
        if not self.converged:
            more = "max_sweeps=" if self.method == "annealing" else "chains= and steps="
            raise ConvergenceError(
                f"The {self.method!r} estimate of log Z has not converged: it lies between "
                f"{np.round(self.lower, 2)} and {np.round(self.upper, 2)}. Call pr.log_z with "
                f"larger {more}, or a wider tol=. pr.log_prob takes the result, or either end of "
                "the bracket, as log_z=."
            )
        return self.value
