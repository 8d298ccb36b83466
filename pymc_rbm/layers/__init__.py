"""Unit types, each behind the `Layer` interface."""

from pymc_rbm.layers.bernoulli import Bernoulli
from pymc_rbm.layers.layer import Layer

__all__ = ["Bernoulli", "Layer"]
