"""PyMC step methods, which `pm.sample` assigns by itself."""

from pymc.step_methods import STEP_METHODS

from pymc_rbm.steps.block_gibbs import BlockGibbs

STEP_METHODS.append(BlockGibbs)

__all__ = ["BlockGibbs"]
