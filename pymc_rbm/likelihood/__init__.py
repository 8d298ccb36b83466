"""log Z, log-probabilities, moments and imputations: exact where possible, or with errors."""

from pymc_rbm.likelihood.estimate import Estimate
from pymc_rbm.likelihood.expectation import Expectation, expect
from pymc_rbm.likelihood.imputation import draw_hidden, impute
from pymc_rbm.likelihood.moments import Moments, moments
from pymc_rbm.likelihood.partition import log_z
from pymc_rbm.likelihood.predictions import classify, perplexity, predict_ratings
from pymc_rbm.likelihood.probability import LikelihoodReport, log_prob

__all__ = [
    "Estimate",
    "Expectation",
    "LikelihoodReport",
    "Moments",
    "classify",
    "draw_hidden",
    "expect",
    "impute",
    "log_prob",
    "log_z",
    "moments",
    "perplexity",
    "predict_ratings",
]
