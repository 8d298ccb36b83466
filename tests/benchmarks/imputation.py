"""Brier scores for a tenth of the cells, hidden by masks whose seeds were fixed in advance."""

import warnings

import numpy as np
import pandas as pd
from sklearn.impute import IterativeImputer

import pymc_rbm as pr
from tests.benchmarks.bench import report

N_HIDDEN = 16


def tables(bench):
    votes = pd.read_csv(bench.data / "house_votes_84.csv", na_values="?").iloc[:, 1:]
    answers = pd.read_csv(bench.data / "bfi.csv").iloc[:, 1:26]
    return {
        "house_votes_84": votes.eq("y").where(votes.notna()).to_numpy(float),
        "bfi, cut at 4": answers.ge(4).where(answers.notna()).to_numpy(float),
    }


def run(bench, seeds=range(5)):
    for name, rows in tables(bench).items():
        scores = []
        for seed in seeds:
            hidden = (np.random.default_rng(seed).random(rows.shape) < 0.1) & ~np.isnan(rows)
            gappy = np.where(hidden, np.nan, rows)
            machine = pr.fit(gappy, N_HIDDEN, random_seed=seed, progressbar=False).machine
            with warnings.catch_warnings(action="ignore"):
                theirs = IterativeImputer(random_state=seed).fit_transform(gappy).clip(0, 1)
            ours = pr.impute(machine, gappy, probabilities=True, progressbar=False)
            scores.append([np.mean((filled - rows)[hidden] ** 2) for filled in (ours, theirs)])
        ours, theirs = np.mean(scores, 0)
        report(name, "Brier", ours, {"IterativeImputer": theirs})
