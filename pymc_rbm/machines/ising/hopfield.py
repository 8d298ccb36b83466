"""The Hopfield network."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.threads import single_threaded_blas
from pymc_rbm.limits import MAX_WEIGHTS, positive, refuse_past
from pymc_rbm.machines.ising.machine import IsingMachine
from pymc_rbm.machines.posterior import samplewise
from pymc_rbm.tables import Table, read_table
from pymc_rbm.tables.table import row_chunks


class Hopfield(IsingMachine):
    """An Ising machine that stores patterns by Hebb's rule (Hopfield, 1982).

    With units as spins s of -1 and +1, the energy is ``-s @ J @ s / 2``, where J sums the
    patterns' outer products, over the number of units, and has no diagonal. `recall` descends it.
    About 0.14 random patterns a unit can be recalled.

    Parameters
    ----------
    patterns : table
        Binary rows, in any coding. A gap adds nothing.
    temperature : float
        As a distribution, the network gives a state the mass ``exp(-energy / temperature)``.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> network = pr.Hopfield([[1, 1, 1, -1, -1, -1], [1, -1, 1, -1, 1, -1]])
    >>> network.recall([[1, 1, 1, -1, -1, 1]], random_seed=1)
    array([[ 1,  1,  1, -1, -1, -1]], dtype=int8)
    """

    options = ("temperature",)
    temperature: float

    def __init__(self, patterns: Any, temperature: float = 0.5) -> None:
        table = read_table(patterns, None, "bernoulli")
        vars(self).update(temperature=positive("temperature", temperature), columns=table.columns)
        W = 4 * hebbian(table, np.ones(len(table))) / temperature
        super().__init__(W, -W.sum(1) / 2)

    @classmethod
    def of(cls, machine: IsingMachine, temperature: float) -> "Hopfield":
        """Return a machine whose weights are Hebb's at some temperature, as a network."""
        options = (("temperature", temperature),)
        structure = replace(machine.structure, kind=cls.__name__, options=options)
        return structure.build(machine.parameters.values())

    @property
    def J(self) -> NDArray:
        """The couplings between spins."""
        return self.W * self.temperature / 4

    @samplewise
    def energy(self, v: Any) -> Any:
        """Return each row's energy, which `recall` never raises."""
        return self.free_energy(v) * self.temperature - self.J.sum() / 2


def hebbian(table: Table, weights: NDArray) -> NDArray:
    """Return J for the rows of a table, each counted by its weight."""
    n_units = len(table.columns)
    refuse_past(MAX_WEIGHTS, n_units**2, "weights", f"A network of {n_units} units")
    J = np.zeros((n_units, n_units))
    with single_threaded_blas():
        for rows in row_chunks(len(table), n_units):
            spins = np.nan_to_num(2.0 * table.take(rows) - 1).astype(float)
            J += (spins.T * weights[rows]) @ spins
    np.fill_diagonal(J, 0)
    return (J + J.T) / (2 * n_units)
