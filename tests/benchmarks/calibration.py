"""Simulation-based calibration of the exact posterior, on quantities that ignore relabelling."""

import numpy as np
import nutpie
import pymc as pm
from scipy import stats

import pymc_rbm as pr
from tests import truth

REPLICATES, N_ROWS, SHAPE = 400, 40, (5, 2)


def quantities(W, b, c, rows):
    probs, v = truth.probs(W, b, c), truth.states(len(b))
    return (
        probs @ v[:, 0],
        probs @ (v[:, 0] * v[:, 1]),
        (W**2).sum(),
        np.log(probs)[truth.number(rows)].sum(),
    )


def run(bench):
    with pm.Model() as model:
        parameters = [
            pm.Normal(name, shape=shape) for name, shape in zip("Wbc", (SHAPE, *SHAPE), strict=True)
        ]
        v = pr.RBM(
            "v", *parameters, observed=pm.Data("rows", np.zeros((N_ROWS, SHAPE[0]), np.int32))
        )
    compiled, ranks = nutpie.compile_pymc_model(model), []
    for seed, (*true, rows) in enumerate(
        zip(*pm.draw([*parameters, v], REPLICATES, random_seed=1), strict=True)
    ):
        posterior = nutpie.sample(
            compiled.with_data(rows=rows), draws=495, chains=1, seed=seed, progress_bar=False
        ).posterior
        draws = zip(*(posterior[name].values[0, ::5] for name in "Wbc"), strict=True)
        ranks.append(
            (np.array([quantities(*draw, rows) for draw in draws]) < quantities(*true, rows)).sum(0)
        )
    names = ["a unit's mean", "a pair's mean", "the squared weights", "the log-likelihood"]
    for name, rank in zip(names, np.transpose(ranks), strict=True):
        counts = np.bincount(rank // 10, minlength=10)
        print(
            f"{name}: ranks by tenth {counts}, chi-square p = {stats.chisquare(counts).pvalue:.2f}"
        )
