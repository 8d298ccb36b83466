"""From images to the patches that filters see, and back. `taps` gives each place's pixel."""

import numpy as np
from numpy.typing import NDArray

from pymc_rbm.kernels.units import kernel


@kernel
def cut_patches(images: NDArray, taps: NDArray) -> NDArray:
    """Return each image's values at the taps."""
    patches = np.empty((len(images), len(taps)), images.dtype)
    for row in range(len(images)):
        image, out = images[row], patches[row]
        for place in range(len(taps)):
            out[place] = image[taps[place]]
    return patches


@kernel
def add_patches(patches: NDArray, taps: NDArray, n_pixels: int) -> NDArray:
    """Return, for each pixel, the sum over the places that tap it."""
    images = np.zeros((len(patches), n_pixels), patches.dtype)
    for row in range(len(patches)):
        image, values = images[row], patches[row]
        for place in range(len(taps)):
            image[taps[place]] += values[place]
    return images
