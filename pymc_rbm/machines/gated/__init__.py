"""Machines for measurements, whose hidden units change the covariance as well as the mean."""
