"""PyMC step methods, which `pm.sample` assigns by itself."""

from pymc.step_methods import STEP_METHODS

from pymc_rbm.steps.block_gibbs import BlockGibbs
from pymc_rbm.steps.particle_hmc import ParticleHMC

STEP_METHODS.extend([BlockGibbs, ParticleHMC])

__all__ = ["BlockGibbs", "ParticleHMC"]
