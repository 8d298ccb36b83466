"""The operations of a machine with two binary layers, on the numba kernels."""
