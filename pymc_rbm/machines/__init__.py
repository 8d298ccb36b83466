"""Energies built from layers, each behind the `EnergyModel` interface."""

from pymc_rbm.machines.machine import Machine
from pymc_rbm.machines.model import Chains, EnergyModel, Enumerator, Hints, Scored

__all__ = ["Chains", "EnergyModel", "Enumerator", "Hints", "Machine", "Scored"]
