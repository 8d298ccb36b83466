"""The PyMC random variables, and log Z inside their graphs."""

from pymc_rbm.distributions import settling
from pymc_rbm.distributions.families import (
    BoltzmannMachine,
    CategoricalRBM,
    GaussianRBM,
    ReplicatedSoftmax,
)
from pymc_rbm.distributions.rbm import RBM
from pymc_rbm.distributions.temporal import TemporalRBM

__all__ = [
    "RBM",
    "BoltzmannMachine",
    "CategoricalRBM",
    "GaussianRBM",
    "ReplicatedSoftmax",
    "TemporalRBM",
]
