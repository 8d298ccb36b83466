import matplotlib
import numpy as np
import pytest
from hypothesis import settings
from sklearn.datasets import load_digits

import pymc_rbm as pr

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def digits():
    rows = (load_digits().data > 7).astype(np.int8)
    rows = np.random.default_rng(0).permutation(rows)
    return rows[:1300], rows[1300:]


@pytest.fixture(scope="session")
def digits_fit(digits):
    return pr.fit(digits[0], 12, valid=digits[1], updates=3000, random_seed=1, progressbar=False)
