"""log Z, log-probabilities and expectations: exact where possible, and otherwise with errors."""

from pymc_rbm.likelihood.estimate import Estimate
from pymc_rbm.likelihood.expectation import Expectation, expect
from pymc_rbm.likelihood.partition import log_z
from pymc_rbm.likelihood.probability import log_prob

__all__ = ["Estimate", "Expectation", "expect", "log_prob", "log_z"]
