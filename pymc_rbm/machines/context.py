"""What a row brings to its machine: covariates, or a document's length."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph import Variable

from pymc_rbm.machines.rowwise import broadcast_table
from pymc_rbm.tables import Table
from pymc_rbm.tables.columns import some
from pymc_rbm.tables.covariates import Design, in_row_order


@dataclass(frozen=True, eq=False)
class Effects:
    """The field that each standardised covariate puts on each layer."""

    design: Design
    slopes: dict[str, NDArray]

    def fields(self, covariates: Any) -> dict[str, Any]:
        """Return each layer's field for rows of covariates, which may be a PyTensor variable."""
        design = self.design
        if not isinstance(covariates, Variable):
            rows = design.matrix(covariates)
            return {part: np.einsum("...p,pu->...u", rows, x) for part, x in self.slopes.items()}
        if set(design.columns.kinds) != {"gaussian"}:
            raise ValueError("Covariates with levels must be passed as a table, not as a variable.")
        rows = covariates[:, None] if covariates.ndim == len(design.columns) == 1 else covariates
        rows = pt.specify_shape(rows, (*[None] * (rows.ndim - 1), len(design.columns)))
        return {
            part: (rows - design.centres) / design.scales @ x for part, x in self.slopes.items()
        }

    def table(self, part: str, labels: pd.Index) -> pd.DataFrame:
        """Return a layer's field for one unit of each covariate, as it was measured."""
        return pd.DataFrame(
            self.slopes[part] / self.design.scales[:, None], self.design.index, labels
        )


def conditioned(machine: Any, covariates: Any) -> Any:
    """Return the plain machine of some rows of covariates, or itself if it takes none."""
    if machine.columns is not None and machine.columns.unrated:
        raise TypeError(
            "In collaborative filtering each user has a machine of their own. Use "
            "pr.predict_ratings, or machine.for_items(...) for the machine of some items."
        )
    if machine.effects is None:
        if covariates is not None:
            raise ValueError("This machine was not learned with covariates.")
        return machine
    if covariates is None:
        names = list(machine.effects.design.columns.index)
        raise TypeError(
            f"This machine is conditional: pass covariates=, with the columns {some(names)}."
        )
    return machine.annotated(effects=None).shifted(**machine.effects.fields(covariates))


def paired(
    machine: Any, data: Any, covariates: Any = None, soft: bool = False
) -> tuple[Any, Table]:
    """Read data, and return the machine of its rows with it. `soft` allows probabilities."""
    machine = conditioned(machine, in_row_order(covariates, data))
    machine, table = machine.for_data(data)
    if table.soft and not soft:
        raise ValueError(
            "This needs states, but binary columns hold probabilities. Round or draw from them."
        )
    if machine.visible.kernel == "counts":
        machine = machine.sized(table.row_sums())
    return machine, table if machine.symbolic else broadcast_table(machine, table)
