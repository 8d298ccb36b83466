"""Time pymc_rbm beside its peers: python -m tests.benchmarks DATA_FOLDER [NAME ...]."""

import argparse
import logging
from importlib import import_module
from pathlib import Path

from tests.benchmarks.bench import Bench

NAMES = [
    "sweep",
    "sampler",
    "learning",
    "twenty",
    "comparison",
    "race",
    "enumeration",
    "annealing",
    "estimators",
    "particles",
    "calibration",
    "imputation",
    "large_posterior",
    "diagnosis",
    "mixed_table",
    "proteins",
    "topics",
    "classification",
    "conditional",
    "ratings",
    "deep",
    "chorales",
    "patches",
    "ising",
    "family",
    "audit",
    "scale",
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets: see docs/performance.md")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)}; by default all")
    parser.add_argument("--rbms-python", default=".venv-rbms/bin/python", type=Path)
    parser.add_argument(
        "--cache", default=".benchmark_cache", type=Path, help="for learned machines"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"there is no benchmark named {', '.join(unknown)}")
    logging.getLogger("pymc").setLevel(logging.ERROR)
    for name in arguments.names or NAMES:
        print(f"\n# {name}")
        import_module(f"tests.benchmarks.{name}").run(
            Bench(arguments.data, arguments.cache, arguments.rbms_python)
        )
