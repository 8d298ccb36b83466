"""What a kind of machine tells `fit`: how to read its data, and what to climb."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

from pymc_rbm.learning.conduct import Job
from pymc_rbm.learning.from_table import TableObjective
from pymc_rbm.learning.result import Fit
from pymc_rbm.learning.rows import held_out_rows, training_rows
from pymc_rbm.learning.settings import Settings
from pymc_rbm.learning.tasks import RatingTask, TableTask
from pymc_rbm.learning.topics import TopicObjective
from pymc_rbm.tables import Columns


@dataclass(frozen=True)
class Kind:
    """The base of the objects that `fit` takes as `kind=`, and itself the plain RBM.

    Examples
    --------
    >>> import pymc_rbm as pr
    >>> isinstance(pr.learning.Boltzmann(), pr.learning.Kind)
    True
    """

    name: ClassVar[str] = "rbm"
    #: The options of `fit` that mean nothing for this kind.
    refused: ClassVar[tuple[str, ...]] = ()
    #: The types of column that it takes, if not all.
    units: ClassVar[tuple[str, ...]] = ()
    #: Whether `n_hidden` lists layers. Otherwise a list holds sizes to choose from.
    layered: ClassVar[bool] = False

    def learn(self, data: Any, options: dict[str, Any], job: Job) -> Fit:
        """Learn, given those options of `fit` that say what is learned."""
        return job.conduct(self.task(data, options))

    def task(self, data: Any, options: dict[str, Any]) -> Any:
        """Read the data."""
        if options["target"] is None and options["training"]:
            raise ValueError("training= is for classifiers: pass target= too.")
        sets, settings = self.read(data, options), self.settings(options)
        if options["visible"] == "counts":
            refuse('visible="counts"', options, ("method", "hidden", "covariates", "target"))
            return TableTask(sets, settings, TopicObjective, steers=False)
        if options["target"] is not None:
            settings = replace(settings, training=settings.training or "hybrid")
        return TableTask(sets, settings, TableObjective, steers=options["target"] is None)

    def settings(self, options: dict[str, Any], **changes: Any) -> Settings:
        """Return the checked settings among the options."""
        own = {name: x for name, x in options.items() if name in Settings.__dataclass_fields__}
        return Settings(**own | changes, kind=self)

    def read(self, data: Any, options: dict[str, Any]) -> dict[str, Any]:
        """Return the training rows, and any held-out ones."""
        names = ("visible", "covariates", "target", "weights")
        sets = {"train": (rows := training_rows(data, *(options[name] for name in names)))}
        self.check_units(rows.table.columns)
        if options["valid"] is not None:
            sets["valid"] = held_out_rows(options["valid"], rows, options["target"])
        return sets

    def check_units(self, columns: Columns) -> None:
        """Raise if a column has a type that this kind lacks."""
        for place, kind in enumerate(columns.kinds):
            if self.units and kind not in self.units:
                raise ValueError(
                    f'kind="{self.name}" takes {" or ".join(self.units)} columns, but '
                    f"{columns.describe(place)} is {kind}."
                )


#: What only the plain RBM takes.
RBM_ONLY = ("hidden", "covariates", "target", "training", "sparsity")


@dataclass(frozen=True)
class Collaborative(Kind):
    """Ratings, with a machine for each user."""

    name = "collaborative"
    refused = ("method", "hidden", "training", "covariates", "target", "weights")

    def task(self, data: Any, options: dict[str, Any]) -> RatingTask:
        return RatingTask(data, self.settings(options), options["valid"], options["visible"])


def refuse(case: str, options: dict[str, Any], names: tuple[str, ...]) -> None:
    """Raise if any of the named options was given."""
    for name in names:
        if options[name] is not None:
            raise ValueError(f"{name}= cannot be used with {case}.")
