"""A test of whether chains still remember where they were."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from pymc_rbm.kernels.threads import single_threaded_blas

_POOLED_LIMIT = 3.5  # standard deviations


def remembers(before: NDArray, after: NDArray) -> NDArray:
    """Tell whether chains resemble their own earlier states more than each other's.

    Both arrays are ``(groups, chains, units)``, and each group gets a verdict. Chains that began
    far apart and have forgotten their past all follow one distribution. Unlike R-hat this needs
    only two looks at each chain, and it notices a single chain that is stuck by itself.
    """
    before, after = (x - x.mean(1, keepdims=True, dtype=np.float32) for x in (before, after))
    return _overlap_is_high(before, after) | _some_unit_persists(before > 0, after > 0)


def _overlap_is_high(before: NDArray, after: NDArray) -> NDArray:
    # The mean and spread are those of the trace when the chains are paired at random.
    with single_threaded_blas():
        overlaps = before @ after.mT
    spread = np.sqrt(np.square(overlaps).sum((1, 2)) / (before.shape[1] - 1))
    return np.trace(overlaps, axis1=1, axis2=2) > _POOLED_LIMIT * spread


def _some_unit_persists(before: NDArray, after: NDArray) -> NDArray:
    # The likelihood-ratio test of each unit's 2 x 2 table, which stays fair to rare units.
    n_chains, n_units = before.shape[1:]
    first, second, both = (x.sum(1) for x in (before, after, before & after))
    cells = (both, first - both, second - both, n_chains - first - second + both, n_chains)
    margins = (first, n_chains - first, second, n_chains - second)
    evidence = sum(xlogy(n, n) for n in cells) - sum(xlogy(n, n) for n in margins)
    return ((evidence > np.log(300 * n_units)) & (both * n_chains > first * second)).any(1)
