"""The PyMC random variables, and log Z inside their graphs."""

from importlib import import_module

from pymc_rbm.distributions import settling
from pymc_rbm.distributions.families import (
    BoltzmannMachine,
    CategoricalRBM,
    GaussianRBM,
    ReplicatedSoftmax,
)
from pymc_rbm.distributions.rbm import RBM
from pymc_rbm.distributions.temporal import TemporalRBM

# However an RBM variable came about, unpickling included, pm.sample must know its step methods.
import_module("pymc_rbm.steps")

__all__ = [
    "RBM",
    "BoltzmannMachine",
    "CategoricalRBM",
    "GaussianRBM",
    "ReplicatedSoftmax",
    "TemporalRBM",
]
