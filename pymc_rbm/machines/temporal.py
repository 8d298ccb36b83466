"""The recurrent temporal RBM."""

from typing import Any, ClassVar

import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable

from pymc_rbm.kernels.recurrence import remember
from pymc_rbm.layers import Bernoulli, Counts, Layer
from pymc_rbm.layers.component import Array, as_parameter
from pymc_rbm.layers.formulas import evaluate
from pymc_rbm.machines import bipartite
from pymc_rbm.machines.energy import check_shapes
from pymc_rbm.machines.machine import Machine
from pymc_rbm.machines.model import Model, concrete
from pymc_rbm.machines.posterior import samplewise
from pymc_rbm.tables import Table
from pymc_rbm.tables.sequences import read_sequences


class TemporalMachine(Model):
    """The recurrent temporal RBM (Sutskever, Hinton and Taylor, 2009), for sequences of frames.

    Each frame follows an RBM whose biases depend on a memory r: the hidden units' means at the
    frame before. It adds the field ``r @ U`` to the hidden layer, and ``r @ V`` to the visible one.

    Functions that take data take sequences: a list of tables, an array of
    ``(sequences, frames, units)``, or a DataFrame indexed by sequence and time. They give a result
    for each frame, given the frames before it.

    Parameters
    ----------
    frame : Machine
        With binary hidden units.
    U : array or tensor
        Shaped ``(hidden, hidden)``.
    V : array or tensor, optional
        Shaped ``(hidden, visible)``, and by default zero.
    initial : array or tensor, optional
        The memory before the first frame, by default zero.

    Examples
    --------
    >>> import numpy as np, pymc_rbm as pr
    >>> frame = pr.Machine(pr.layers.Bernoulli([0.0]), pr.layers.Bernoulli([-9.0]), [[18.0]])
    >>> machine = pr.TemporalMachine(frame, U=[[0.0]], V=[[-18.0]])
    >>> pr.draw(machine, 1, length=6, random_seed=1).ravel()
    array([1, 0, 1, 0, 1, 0], dtype=int8)
    """

    arrays: ClassVar = {"U": 2, "V": 2, "initial": 1}
    parts = ("frame",)
    frame: Machine
    U: Array
    V: Array
    initial: Array

    def __init__(self, frame: Machine, U: Array, V: Array = None, initial: Array = None) -> None:
        if type(frame) is not Machine or frame.effects:
            raise TypeError("frame must be a pr.Machine that has no covariates.")
        if None in (sizes := (frame.hidden.n_units, frame.visible.width)):
            raise ValueError("The layers' sizes must be known. Give their biases a shape or dims.")
        vars(self).update(
            frame=frame,
            columns=frame.columns,
            U=as_parameter("U", U, 2),
            V=as_parameter("V", np.zeros(sizes) if V is None else V, 2),
            initial=as_parameter("initial", np.zeros(sizes[0]) if initial is None else initial, 1),
        )
        self.check()

    def __repr__(self) -> str:
        return f"{type(self).__name__}(visible={self.visible}, hidden={self.frame.hidden})"

    def check(self) -> None:
        self.frame.check()
        if type(self.frame.hidden) is not Bernoulli or isinstance(self.visible, Counts):
            raise ValueError("A temporal machine has binary hidden units, and no word counts.")
        size = self.frame.hidden.n_units
        wanted = {"U": (size, size), "V": (size, self.visible.width), "initial": (size,)}
        check_shapes(self, wanted)

    def conditions(self) -> list[Array]:
        return self.frame.conditions()

    @property
    def visible(self) -> Layer:  # type: ignore[override]
        return self.frame.visible

    @property
    def core(self) -> Any:
        raise TypeError(
            "A temporal machine has a distribution for each frame, given those before it. Pass "
            "sequences to pr.log_prob, length= to pr.draw, or use machine.next_frame(sequences)."
        )

    @property
    def first_weights(self) -> NDArray:
        return self.frame.W

    @property
    def sweep_cost(self) -> float:
        return self.frame.sweep_cost

    def typical(self) -> Machine:
        return self.rows(0).at(self.rows(0).initial)

    def at(self, memories: Array) -> Machine:
        """Return the machines of the frames that follow some memories."""
        fields = {"visible": self.V, "hidden": self.U}
        frame = self.frame.shifted(**{k: bipartite.times(memories, x) for k, x in fields.items()})
        return frame.annotated(columns=self.columns, hints=None)

    def memories(self, frames: Table) -> tuple[NDArray, NDArray]:
        """Return the memory before each frame, and after it."""
        if concrete(self).batch_shape:
            raise ValueError("A temporal machine's parameters must be the same for all sequences.")
        drives = frames.map_rows(lambda x, _: evaluate(bipartite.hidden_field, self.frame, x))
        before, U = (
            np.tile(np.array(self.initial, float), (len(drives), 1)),
            np.array(self.U, float),
        )
        return before, remember(drives + self.frame.hidden.bias, U, frames.firsts, before)

    def read(self, data: Any) -> Table:
        return read_sequences(data, self.labels)

    def for_data(self, data: Any) -> tuple[Machine, Table]:
        memories = self.memories(frames := self.read(data))[0]
        return evaluate(TemporalMachine.at, self, memories.reshape(*frames.shape, -1)), frames

    def next_frame(self, sequences: Any) -> Machine:
        """Return the machine of the frame that follows each sequence, with a row for each."""
        return evaluate(TemporalMachine.at, self, self.memory_after(sequences))

    def memory_after(self, sequences: Any) -> NDArray:
        """Return the memory at the end of each sequence."""
        return self.memories(frames := self.read(sequences))[1][frames.lengths.cumsum() - 1]

    @samplewise
    def hidden_mean(self, v: Any) -> Any:
        """Return the memory after each frame."""
        frames, table = self.for_data(v)
        return frames.hidden_mean(table)

    def memory_graph(self, v: TensorVariable) -> TensorVariable:
        """Return the memory before each frame of ``(..., frames, units)``, as an expression."""
        drives = pt.moveaxis(bipartite.hidden_field(self.frame, v) + self.frame.hidden.bias, -2, 0)
        first = pt.zeros_like(drives[0]) + self.initial
        after = pytensor.scan(
            lambda drive, memory, U: pt.sigmoid(drive + memory @ U),
            [drives],
            [first],
            [pt.as_tensor(self.U)],
            return_updates=False,
        )
        return pt.moveaxis(pt.concatenate([first[None], after[:-1]]), 0, -2)
