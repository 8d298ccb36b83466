"""Numba inner loops: arrays in, arrays out."""
