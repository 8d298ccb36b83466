"""Tests of whether chains have mixed, on quantities that the symmetries leave unchanged."""


class ConvergenceError(RuntimeError):
    """A budget ran out before a result had passed its checks.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> issubclass(pr.ConvergenceError, RuntimeError)
    True
    """
