"""The checked options of a fit to a table."""

from dataclasses import dataclass
from typing import Any

from pymc_rbm.learning.parameters import HIDDEN
from pymc_rbm.learning.priors import Prior
from pymc_rbm.limits import MAX_UNITS, MAX_WEIGHTS, one_of, positive, refuse_past, whole_number
from pymc_rbm.tables import Columns

BATCH_SIZE = 128
_COLUMNS_PER_LABEL = 8


@dataclass
class Settings:
    """What `fit` was told, or a search has chosen. None stands for a default, or for "auto"."""

    n_hidden: Any = None
    method: Any = None
    updates: int | None = None
    batch_size: Any = None
    weight_decay: Any = None
    hidden: Any = None
    sparsity: Any = None
    training: Any = None
    prior: Prior | None = None
    kind: Any = None
    #: A machine to begin from.
    start: Any = None

    def __post_init__(self) -> None:
        for name, least in {"n_hidden": 0, "batch_size": 1, "updates": 1}.items():
            if getattr(self, name) is not None:
                setattr(self, name, whole_number(name, getattr(self, name), least))
        refuse_past(MAX_UNITS, self.n_hidden or 1, "hidden units", f"n_hidden={self.n_hidden}")
        self.weight_decay = self.weight_decay and positive("weight_decay", self.weight_decay)
        self.hidden = self.hidden or "bernoulli"
        one_of("hidden", self.hidden, list(HIDDEN))
        if self.sparsity is not None and (
            positive("sparsity", self.sparsity) >= 1 or self.hidden == "gaussian"
        ):
            raise ValueError(
                "sparsity is a mean activity between 0 and 1, for binary or rectified hidden units."
            )
        if self.training is not None:
            one_of("training", self.training, ("hybrid", "discriminative", "generative"))

    @property
    def rows_per_batch(self) -> int:
        """The batch size, with its default filled in."""
        return self.batch_size or BATCH_SIZE

    def check_size(self, columns: Columns) -> None:
        """Refuse a machine with too many weights."""
        width = sum(columns.widths)
        refuse_past(
            MAX_WEIGHTS, width * (self.n_hidden or 1), "weights", f"n_hidden={self.n_hidden}"
        )

    def decay(self, n_rows: float, precision: float = 1.0) -> float:
        """Return the weight decay: by default, a normal prior of the given precision."""
        return float(precision / n_rows if self.weight_decay is None else self.weight_decay)

    def generative_share(self, columns: Columns) -> float:
        """Return the weight of whole rows' log-likelihood, beside that of their labels."""
        hybrid = min(1.0, _COLUMNS_PER_LABEL / len(columns))
        return {"hybrid": hybrid, "discriminative": 0.0}.get(self.training, 1.0)
