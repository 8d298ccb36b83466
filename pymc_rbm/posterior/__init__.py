"""The way back from a posterior to machines, and to scores for model comparison."""

from pymc_rbm.posterior.machine import posterior_machine
from pymc_rbm.posterior.scores import compute_log_likelihood

__all__ = ["compute_log_likelihood", "posterior_machine"]
