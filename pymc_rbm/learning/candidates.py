"""Independent fits, of several sizes or from several starts, of which the best is kept."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from pymc_rbm.learning.conduct import Job
from pymc_rbm.learning.kinds import Kind
from pymc_rbm.learning.loop import deciding_score
from pymc_rbm.learning.result import Fit
from pymc_rbm.placement import has_executor, spread


def best_fit(kind: Kind, data: Any, options: dict, job: Job, sizes: list, restarts: int) -> Fit:
    """Choose a size by held-out rows, and then the best of its restarts."""
    if len(sizes) == restarts == 1:
        return kind.learn(data, options | {"n_hidden": sizes[0]}, job)
    tried: list[dict] = []

    def contest(sizes: list, starts: range, trial: bool) -> tuple[Any, Fit]:
        entries, best = [(size, start) for size in sizes for start in starts], None
        tasks = []
        for number, (size, start) in enumerate(entries, len(tried) + 1):
            own = replace(job.with_file(number), restart=start, trial=trial)
            own = replace(own, progressbar=job.progressbar and not has_executor())
            tasks.append((kind, data, options | {"n_hidden": size}, own))
        for (size, start), fit in zip(entries, spread(_learn, tasks), strict=True):
            part, score = _score(fit) if fit.finished else ("nothing", -np.inf)
            row = {"n_hidden": np.sum(size or 0), "restart": start, "score": score}
            tried.append(row | {"scored_on": part, "chooses": "size" if trial else "restart"})
            if best is None or score > best[0]:
                best = score, size, fit
        assert best is not None
        return best[1:]

    size, fit = contest(sizes, range(1), True) if len(sizes) > 1 else (sizes[0], None)
    # A trial that ended on all the rows needs no repeating.
    if fit is None or (fit.finished and (restarts > 1 or fit.idata.attrs.get("rows_left_out"))):
        fit = contest([size], range(restarts), False)[1]
    idata = fit.idata.copy()
    idata["candidates"] = xr.Dataset({k: ("candidate", [x[k] for x in tried]) for k in tried[0]})
    idata.attrs = idata.attrs | {"seconds": job.seconds}
    return replace(fit, idata=idata)


def _learn(kind: Kind, data: Any, options: dict, job: Job) -> Fit:
    return kind.learn(data, options, replace(job, began=time.perf_counter()))


def _score(fit: Fit) -> tuple[str, float]:
    curves = fit.idata["learning"].to_dataset().data_vars
    scores = {
        str(k): x.dropna("scored_update") for k, x in curves.items() if "likelihood" in str(k)
    }
    part = "valid" if any(name.startswith("valid") for name in scores) else "train"
    return part, deciding_score({name: float(x[-1]) for name, x in scores.items()})
