"""Distributions built from layers, each behind the `Model` interface."""

from pymc_rbm.machines.convolutional import ConvolutionalMachine
from pymc_rbm.machines.deep.belief import BeliefNetwork
from pymc_rbm.machines.deep.boltzmann import DeepMachine, GeneralMachine
from pymc_rbm.machines.energy import EnergyModel
from pymc_rbm.machines.gated.machines import MeanCovarianceMachine, SpikeSlabMachine
from pymc_rbm.machines.ising.hopfield import Hopfield
from pymc_rbm.machines.ising.machine import IsingMachine
from pymc_rbm.machines.machine import Machine
from pymc_rbm.machines.model import Hints, Model
from pymc_rbm.machines.protocols import Chains, Enumerator, Scored
from pymc_rbm.machines.temporal import TemporalMachine
