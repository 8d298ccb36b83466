"""Checks on a fit."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from pymc_rbm.convergence import ConvergenceError
from pymc_rbm.convergence.summary import summarise
from pymc_rbm.diagnostics.hidden_units import unit_checks, unit_faults
from pymc_rbm.diagnostics.report import Check, Report, at_most, note
from pymc_rbm.learning import Fit
from pymc_rbm.learning.ending import summaries
from pymc_rbm.machines import EnergyModel
from pymc_rbm.sampling.equilibrium import draw_states
from pymc_rbm.sampling.survey import default_sweeps, observe
from pymc_rbm.sampling.sweeps import dispersed_starts

_DRAWS, _FEWEST_DRAWS = 1000, 200
_PERSISTENT = ("Tempering(", "PCD(", "FastPCD(")
_DRAW_WORK = 1e8  # multiply-adds in one sweep of all the draws
_SHARE_OF_BUDGET, _FEWEST_UPDATES = 0.25, 50


def diagnose_fit(fit: Fit, rng: np.random.Generator, progressbar: bool) -> Report:
    """Judge the run, its chains and the machine's hidden units."""
    idata, machine = fit.idata, fit.machine.typical()
    curves = _last_round(idata["learning"].to_dataset())
    ending = idata["ending"].to_dataset() if "ending" in idata.children else xr.Dataset()
    table = summarise({str(name): x for name, x in idata["posterior"].data_vars.items()})
    # Held-out rows chose the prior and the end, so a fall in either score was weighed already.
    steered = idata.attrs.get("ended_by") in ("held-out", "effort")
    unwatched = "weight_decay" in idata.attrs and "search" not in idata.children and fit.finished
    checks = [] if steered else list(_score_checks(curves, unwatched))
    overfitted = any(c.check == "overfitting" and c.verdict == "problem" for c in checks)
    if not overfitted:  # or more updates would be the wrong advice
        checks += _progress_checks(fit, curves, ending)
    states = None
    # A classifier's or a recommender's own draws were never the aim.
    if idata.attrs.get("training", "generative") == "generative":
        try:
            budget = _SHARE_OF_BUDGET * default_sweeps(machine)
            count = int(np.clip(_DRAW_WORK / machine.sweep_cost, _FEWEST_DRAWS, _DRAWS))
            states = draw_states(machine, (count,), rng, "auto", budget, progressbar)[0]
        except ConvergenceError:
            message = (
                "No sampler reached the machine's equilibrium, so nothing confirms that its chains "
                "did: learn a smoother one, with more weight_decay or fewer hidden units."
            )
            checks.append(Check("equilibrium", np.nan, np.nan, "problem", message))
    if states is None:
        looks = observe(machine, dispersed_starts(machine, _DRAWS // 8, rng), 4, rng)
        states = looks.reshape(-1, looks.shape[-1])
    elif "chain_free_energy" in ending:
        checks.append(_agreement(fit, ending, states))
    if "chain_free_energy" in ending and idata.attrs["method"].startswith(_PERSISTENT):
        checks.append(_mixing(idata["learning"].to_dataset()))
    if not fit.machine.labels.unrated:
        whole = "chain_free_energy" in ending  # or these states are not those that the units serve
        checks += unit_checks(
            unit_faults(machine, _with_starts(machine, states)),
            "problem" if whole or not ending else "note",
        )
    worst = table["r_hat"].max()
    message = (
        f"Plain Gibbs chains of this machine mix slowly (R-hat {worst:.3g}), so a model that uses "
        'it as a prior may need block_gibbs={"tempering": True}.'
    )
    if not fit.machine.labels.unrated:
        checks.append(at_most("gibbs_mixing", worst, 1.05, message, "note"))
    if not ending:
        checks.append(note("old_fit", "This fit has no record of its last gradient and chains."))
    return Report(f"Fit of {fit.machine}", checks, table)


def _with_starts(machine: EnergyModel, states: NDArray) -> NDArray:
    # A unit may serve a mode of the data to which a faulty machine gives no weight.
    return states if machine.hints is None else np.concatenate([states, machine.hints.starts])


def _last_round(curves: xr.Dataset) -> xr.Dataset:
    # Updates count from the round's start, since each round has its own schedule.
    start = curves.attrs.get("last_round_from", 0)
    own = curves.sel({dim: slice(start + 1, None) for dim in curves.coords})
    return own.assign_coords({dim: own[dim] - start for dim in own.coords})


def _is_cd(fit: Fit) -> bool:
    return fit.idata.attrs["method"].startswith(("CD(", "AverageCD(", "PopulationCD("))


def _fall(curves: xr.Dataset, part: str) -> tuple[float, float, str] | None:
    for name, curve in curves.data_vars.items():
        if str(name).startswith(part) and str(name).endswith("likelihood") and curve.count():
            curve = curve.dropna("scored_update")
            best, measure = float(curve.max()), str(name).split("_", 1)[1].replace("_", "-")
            fall, peak = best - float(curve[-1]), int(curve.idxmax("scored_update"))
            told = f"{measure} fell by {fall:.2f} after update {peak:,}"
            return fall, 0.05 + 0.015 * abs(best), told
    return None


def _score_checks(curves: xr.Dataset, unwatched: bool) -> Iterator[Check]:
    train, valid = _fall(curves, "train"), _fall(curves, "valid")
    if train:
        remedy = 'learning went astray; use method="pt", and a lower rate or more sweeps'
        yield at_most("divergence", *train[:2], f"The training {train[2]}: {remedy}.")
    if train and valid and train[0] <= train[1]:
        remedy = "the machine overfits; raise weight_decay, or use fewer hidden units"
        yield at_most("overfitting", *valid[:2], f"The held-out {valid[2]}: {remedy}.")
    if unwatched and not valid:
        yield note("overfitting", "No rows were held out, so overfitting cannot show: pass valid=.")


def _progress_checks(fit: Fit, curves: xr.Dataset, ending: xr.Dataset) -> Iterator[Check]:
    done, planned = (fit.idata.attrs[name] for name in ("updates", "planned_updates"))
    message = (
        "Learning was interrupted: run it to its end. With checkpoint=, the same call resumes."
    )
    yield at_most("unfinished", planned - done, 0, message)
    cause = fit.idata.attrs.get("ended_by")
    if cause == "effort":
        yield note("effort", "Held-out rows still gained in the longest round: see max_seconds=.")
    if not ending or cause in ("held-out", "effort", "interrupt"):
        return
    longer = "more max_seconds" if cause == "time" else f"more than updates={planned}"
    more = f"learning stopped too early; pass {longer}, or raise a lowered rate"
    # So soon the weights are still near zero, where the gradient vanishes too.
    yield at_most("brevity", _FEWEST_UPDATES - done, 0, f"There were only {done} updates: {more}.")
    ratio = float(ending["gradient_norm"] / ending["gradient_error"])
    yield at_most("gradient", ratio, 2.5, f"The gradient is {ratio:.1f} times its error: {more}.")
    # In flat directions a gradient within its error still adds up. Steps at an optimum cancel.
    early = curves.sel(update=float(curves["update"][-1]) / 4, method="nearest")
    growth, path = (float(curves[name][-1] - early[name]) for name in ("weight_rms", "path_length"))
    share = growth / (path + float(early["weight_rms"]))
    message = f"The weights were still growing steadily at the end: {more}."
    yield at_most("growth", share if ratio > 1 / 3 else 0, 0.04, message)


def _mixing(curves: xr.Dataset) -> Check:
    memory = curves["chain_memory"]
    kept = float(memory[-max(len(memory) // 2, 1) :].mean())
    message = (
        f"The persistent chains do not mix (they keep {kept:.0%} of their differences from one "
        "record to the next), so the weights of the machine's modes are left to chance: use "
        'method="pt", with more rungs or sweeps.'
    )
    return at_most("chain_mixing", kept, 0.5, message)


def _agreement(fit: Fit, ending: xr.Dataset, states: NDArray) -> Check:
    gaps = []
    for name, values in summaries(fit.machine.typical(), states).items():
        own = ending[f"chain_{name}"]
        own = own.mean() if name == "free_energy" else own
        shift = np.square(own.to_numpy() - values.mean(0)).mean()
        gaps.append(np.sqrt(shift / (values.var(0).mean() + 0.01)))
    remedy = (
        'contrastive divergence is biased here; use method="pt"'
        if _is_cd(fit)
        else 'the gradient was biased; use method="pt", with more chains, rungs or sweeps'
    )
    message = f"Learning's chains lie {max(gaps):.2f} sd from the machine's own draws: {remedy}."
    return at_most("equilibrium", max(gaps), 0.3, message)
