"""Exact log Z and draws, by summing over the cheaper layer."""

from pymc_rbm.enumeration.exact import exact_draws, exact_log_z, is_enumerable

__all__ = ["exact_draws", "exact_log_z", "is_enumerable"]
