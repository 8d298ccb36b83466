"""Smooth functions and random numbers, 64 at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.lanes import (
    below,
    maximum,
    square_root,
    to_floats,
    view_floats,
    view_words,
    where,
)
from pymc_rbm.kernels.units import exp_magnitude, inner, next_key, uniforms

_ROOT_HALF, _ONE = 0x3F3504F3, 0x3F800000  # as float32 bits


@inner
def repeated(value: float) -> Any:
    """Return a number in every lane."""
    return where(np.uint64(0), 0.0, value)


@inner
def logarithm(x: Any) -> Any:
    """Return the log of positive numbers, to about one part in a million."""
    words = view_words(x) + (_ONE - _ROOT_HALF)
    mantissa = view_floats((words & 0x7FFFFF) + _ROOT_HALF)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = ((square * (2 / 7) + 2 / 5) * square + 2 / 3) * square + 2.0
    return (to_floats(words >> 23) - 127.0) * np.log(2.0) + ratio * series


@inner
def sigmoid(field: Any) -> Any:
    """Return the chance that goes with some log-odds."""
    odds = exp_magnitude(field)
    return where(below(field, 0.0), 1.0, odds) / (odds + 1.0)


@inner
def softplus(field: Any) -> Any:
    """Return log(1 + exp(field))."""
    return maximum(field, 0.0) + logarithm(repeated(1.0) / exp_magnitude(field) + 1.0)


@inner
def draw_uniforms(streams: NDArray, chain: int) -> Any:
    """Draw from (0, 1]."""
    return uniforms(next_key(streams, chain))


@inner
def draw_logistics(streams: NDArray, chain: int) -> Any:
    """Draw thresholds that some log-odds exceed with just their chance."""
    key = next_key(streams, chain)
    tail = uniforms(key) * 0.5  # a random sign keeps both tails as fine as the smallest uniform
    size = logarithm((repeated(1.0) - tail) / tail)
    return where(next_key(streams, chain), size, size * -1.0)


@inner
def draw_normals(streams: NDArray, chain: int) -> Any:
    """Draw standard normals, by half of Box and Muller's circle."""
    radius = square_root(maximum(logarithm(draw_uniforms(streams, chain)) * -2.0, 0.0))
    angle = (draw_uniforms(streams, chain) - 0.5) * np.pi
    square = angle * angle
    series = (square * (-1 / 39916800) + 1 / 362880) * square - 1 / 5040
    return radius * angle * (((series * square + 1 / 120) * square - 1 / 6) * square + 1.0)
