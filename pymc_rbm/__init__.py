"""Boltzmann machines for PyMC."""

import lazy_loader

# The names stand in __init__.pyi. Each loads on first use, and with it numba and SciPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
