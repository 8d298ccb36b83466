"""Each estimator's mean test log-likelihood less the exact one, on machines from real data."""

import numpy as np

import pymc_rbm as pr

MACHINES = [("digits", 20), ("nltcs", 20), ("adult", 23), ("mushrooms", 23), ("mnist", 20)]


def run(bench):
    methods = ["annealing", "ais", "reverse-ais", "is", "raise", "csl", "pseudo"]
    print("| Machine | exact |", " | ".join(methods), "|")
    for name, n_hidden in MACHINES:
        machine, rows = bench.machine(name, n_hidden), bench.split(name)[1][:100]
        exact, cells = pr.log_prob(machine, rows).mean(), []
        for method in methods:
            options = {"method": method, "random_seed": 0, "progressbar": False}
            if method in methods[:4]:
                estimate = pr.log_z(machine, **options)
                found, mark = (
                    pr.log_prob(machine, rows, log_z=estimate.value),
                    "" if estimate.converged else " *",
                )
            else:
                found, mark = pr.log_prob(machine, rows, **options), ""
            cells.append(f"{np.mean(found) - exact:+.2f}{mark}")
        print(f"| {name}, {n_hidden} | {exact:.2f} |", " | ".join(cells), "|", flush=True)
    print("* not converged")
