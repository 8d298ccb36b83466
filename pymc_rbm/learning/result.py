"""What learning returns."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import xarray as xr
from numpy.typing import NDArray

from pymc_rbm import storage
from pymc_rbm.machines import Model
from pymc_rbm.tables.columns import some

_MOST_LINES = 20
_ENDINGS = {
    "held-out": "until held-out rows gained no more",
    "effort": "the most by default; max_seconds= allows more",
    "time": "as max_seconds allowed",
}


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """A learned machine, and the record of its learning. Print it for a summary.

    Attributes
    ----------
    machine : Machine
    idata : DataTree
        `posterior` holds Gibbs chains of the fitted machine, so that ArviZ can judge its mixing.
        It is no posterior over weights. `learning` holds the curves by update, and `search` the
        rounds that held-out rows chose from.
    point : dict
        For a fit inside a model, the value of each free variable. It serves as `initvals`.

    Examples
    --------
    >>> import arviz as az, pymc_rbm as pr
    >>> fit = pr.fit([[0, 1], [1, 0]], n_hidden=1, random_seed=1, progressbar=False)
    >>> list(az.summary(fit.idata).index)
    ['free_energy', 'visible_activity', 'hidden_activity']
    """

    machine: Any
    idata: xr.DataTree
    point: dict[str, NDArray] = field(default_factory=dict)

    @property
    def finished(self) -> bool:
        """Whether learning ran to its end, and was not interrupted."""
        return bool(self.idata.attrs["updates"] == self.idata.attrs["planned_updates"])

    def save(self, path: str | PathLike) -> None:
        """Write the fit as netCDF. An older file is replaced only once the new one is whole."""
        storage.write(path, self.machine, self.idata, self.point)

    def __repr__(self) -> str:
        run = self.idata.attrs
        ending = (
            _ENDINGS.get(run.get("ended_by", ""), "finished") if self.finished else "UNFINISHED"
        )
        sequences = (
            f" in {run['sequences']:,} sequence{'' if run['sequences'] == 1 else 's'}"
            if "sequences" in run
            else ""
        )
        lines = [
            f"Fit of {self.machine}",
            f"  Rows: {run['rows']:,}{sequences}, with {run['gaps']:,} missing cells; "
            f"{run['empty_rows']:,} empty rows ignored",
            *_column_lines(self.machine),
            f"  Run: {run['updates']:,} updates in {run['seconds']:.1f} s ({ending})",
            f"  Method: {_set_fields(run['method'])}, {_set_fields(run['optimizer'])}",
        ]
        if "search" in self.idata.children:
            prior = f"; the prior is {run['prior']}" if "prior" in run else ""
            rounds = self.idata["search"].sizes["round"]
            lines.append(f"  Search: {rounds} rounds, listed in idata.search{prior}")
        if "candidates" in self.idata.children:
            count = self.idata["candidates"].sizes["candidate"]
            lines.append(f"  Best of {count} fits, listed in idata.candidates")
        if "fine_tuning" in self.idata.children:
            tuning: dict = dict(self.idata["fine_tuning"].data_vars)
            rates = (
                f"{float(x[-1]):.2%} ({k[:5]})" for k, x in tuning.items() if "error_rate" in k
            )
            lines.append(f"  Fine-tuned: errs on {', '.join(rates)}")
        if self.point:
            lines.append(f"  Mode found for: {some(list(self.point))}")
        curves = self.idata["learning"].to_dataset()
        rough = "score_error" in curves and bool(curves["score_error"][-1] > 0)
        for name, curve in curves.data_vars.items():
            if str(name).endswith("likelihood"):
                part, measure = str(name).split("_", 1)
                last = f"{'roughly ' * rough}{float(curve.dropna('scored_update')[-1]):.2f}"
                part += ", before the last round" * bool(curve[-1].isnull())
                measure = measure.replace("_", "-").replace("variational-", "bound on the ")
                lines.append(f"  Last {measure} ({part}): {last}")
        return "\n".join(lines)


def _set_fields(part: str) -> str:
    return re.sub(r"\w+=None(, )?", "", part).replace(", )", ")")


def _column_lines(machine: Model) -> list[str]:
    columns, groups = machine.labels, defaultdict(list)
    for name, kind, levels in zip(columns.index, columns.kinds, columns.levels, strict=True):
        if kind == "bernoulli":
            groups[
                f"off={levels[0]!r}, on={levels[1]!r}" + " (or chances)" * columns.fractions
            ].append(name)
        else:
            groups[f"{kind} ({some(levels)})" if levels else kind].append(name)
    lines = [f"  Columns read as {how}: {some(names)}" for how, names in groups.items()]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"  ... and {len(lines) - _MOST_LINES} more: see machine.columns"]
    if columns.target is not None:
        lines.append(f"  Target: {columns.describe(columns.target)}")
    if machine.effects is not None:
        lines.append(f"  Covariates: {some(list(machine.effects.design.index))}")
    return lines


def load(path: str | PathLike) -> Fit:
    """Read a fit that `Fit.save` wrote.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    Fit

    Examples
    --------
    >>> import tempfile, pymc_rbm as pr
    >>> fit = pr.fit([[0, 1], [1, 0]], n_hidden=1, updates=10, progressbar=False)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(f"{folder}/fit.nc")
    ...     pr.load(f"{folder}/fit.nc").machine
    Machine(visible=Bernoulli(2 units), hidden=Bernoulli(1 unit))
    """
    return Fit(*storage.read(path))
