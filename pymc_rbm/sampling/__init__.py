"""Gibbs sweeps, annealing, tempering, and draws that are checked for equilibrium."""

from pymc_rbm.sampling.equilibrium import draw
from pymc_rbm.sampling.sources import DrawReport
from pymc_rbm.sampling.sweeps import gibbs

__all__ = ["DrawReport", "draw", "gibbs"]
