"""Boltzmann machines for PyMC."""

from pymc_rbm import layers, learning
from pymc_rbm.convergence import ConvergenceError
from pymc_rbm.distributions import RBM
from pymc_rbm.distributions.normaliser import IntractableError
from pymc_rbm.learning import Fit, fit, load
from pymc_rbm.likelihood import Estimate, expect, log_prob, log_z
from pymc_rbm.machines import Machine
from pymc_rbm.sampling import DrawReport, draw, gibbs
from pymc_rbm.steps import BlockGibbs

__all__ = [
    "RBM",
    "BlockGibbs",
    "ConvergenceError",
    "DrawReport",
    "Estimate",
    "Fit",
    "IntractableError",
    "Machine",
    "draw",
    "expect",
    "fit",
    "gibbs",
    "layers",
    "learning",
    "load",
    "log_prob",
    "log_z",
]
