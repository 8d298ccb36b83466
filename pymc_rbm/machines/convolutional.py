"""The convolutional RBM."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import xarray as xr
from numpy.typing import NDArray

from pymc_rbm.kernels.patches import add_patches, cut_patches
from pymc_rbm.layers import Bernoulli, Gaussian, Layer
from pymc_rbm.layers.component import Array, as_parameter, known_shape
from pymc_rbm.layers.formulas import ON_ARRAYS, ON_GRAPHS, functions
from pymc_rbm.layers.pooled import Pooled
from pymc_rbm.limits import MAX_WEIGHTS, refuse_past, whole_number
from pymc_rbm.machines.energy import check_shapes
from pymc_rbm.machines.machine import Machine
from pymc_rbm.tables import Table
from pymc_rbm.tables.reading import as_container
from pymc_rbm.tables.table import row_chunks

_JOINT = " by "
_CACHE_SHARE = 16  # patches are cut in pieces that stay in cache


class ConvolutionalMachine(Machine):
    """An RBM whose filters slide over a signal or an image, with probabilistic max-pooling.

    This is the machine of Lee et al. (2009). Each filter has a hidden unit at every position where
    it fits whole, and in each pool of neighbouring positions at most one is on. Positions past the
    last whole pool are left out. States are flat rows, and data may also come in their own shape.

    Parameters
    ----------
    visible : layers.Bernoulli or layers.Gaussian
        A unit for each pixel and channel, in the order of ``image.ravel()``, channels last.
    filters : array or tensor
        Shaped ``(*size, channels, filters)``, with a size of one or two dimensions.
    bias : array or tensor
        One for each filter.
    shape : int or (int, int)
        Of a signal or an image, without its channels.
    pool : int
        The length of a pool, in each dimension. 1 means no pooling.

    Examples
    --------
    >>> import numpy as np, pymc_rbm as pr
    >>> edge = np.reshape([-8.0, 8.0], (2, 1, 1))
    >>> machine = pr.ConvolutionalMachine(pr.layers.Bernoulli(np.zeros(5)), edge, [-4.0], 5)
    >>> machine.pool_mean([[0, 0, 0, 1, 1]]).round(1)
    array([[[0.],
            [1.]]])
    """

    options = ("shape", "size", "pool")
    hidden: Pooled
    #: With the channels last.
    shape: tuple[int, ...]
    size: tuple[int, ...]
    pool: int

    def __init__(
        self, visible: Layer, filters: Array, bias: Array, shape: int | Sequence[int], pool: int = 2
    ) -> None:
        shape = tuple(whole_number("shape", n) for n in np.atleast_1d(shape).tolist())
        filters, bias = as_parameter("filters", filters, 1), as_parameter("bias", bias, 1)
        lengths: Any = known_shape(filters)
        if len(shape) not in (1, 2) or len(lengths) != len(shape) + 2 or None in lengths:
            raise ValueError(
                "filters must be shaped (length, channels, filters) for one dimension, or "
                f"(height, width, channels, filters) for two. The shapes are {lengths} and {shape}."
            )
        *size, n_channels, n_filters = lengths
        if known_shape(bias)[-1] not in (None, n_filters):
            raise ValueError(f"There are {n_filters} filters, but bias is {known_shape(bias)}.")
        pool = whole_number("pool", pool)
        vars(self).update(shape=(*shape, n_channels), size=tuple(size), pool=pool)
        if min(self.grid) < 1:
            raise ValueError(f"Filters of {self.size} and pools of {pool} do not fit in {shape}.")
        n_places = math.prod(self.grid) * pool ** len(shape)
        taps = n_places * (math.prod(lengths[:-1]) + n_filters)
        refuse_past(MAX_WEIGHTS, taps, "numbers a row", f"An image of {shape}")
        hidden = Pooled(bias[..., np.tile(np.arange(n_filters), n_places)], pool ** len(shape))
        super().__init__(visible, hidden, filters.reshape((math.prod(lengths[:-1]), n_filters)))

    def __repr__(self) -> str:
        filters = f"{self.n_filters} filters of {self.size}, pool={self.pool}"
        return f"{type(self).__name__}(visible={self.visible} as {self.shape}, {filters})"

    def check(self) -> None:
        if type(self.visible) not in (Bernoulli, Gaussian):
            raise TypeError("A convolutional machine's visible units are Bernoulli or Gaussian.")
        self.visible.check()
        taps = math.prod(self.size) * self.shape[-1]
        check_shapes(self, {"visible_bias": (math.prod(self.shape),), "W": (taps, self.n_filters)})

    @property
    def grid(self) -> tuple[int, ...]:
        """The number of pools along each dimension."""
        return _grid(self.shape, self.size, self.pool)

    @property
    def n_filters(self) -> int:
        """The number of filters."""
        return self.hidden.n_pools // math.prod(self.grid)

    @property
    def filters(self) -> Array:
        """The weights, as ``(*size, channels, filters)``."""
        return self.W.reshape((*tuple(self.W.shape)[:-2], *self.size, self.shape[-1], -1))

    def pool_mean(self, v: Any) -> Any:
        """Return each pool's chance of being on, as an array of ``(rows, *grid, filters)``."""
        means = np.asarray(self.hidden_mean(v))
        return self.hidden.by_pool(means).sum(-2).reshape(*means.shape[:-1], *self.grid, -1)

    def read(self, data: Any) -> Table:
        return super().read(
            data if isinstance(data, Table) else flattened(data, self.shape, self.labels.dim)
        )

    @property
    def _taps(self) -> NDArray:
        return _taps(self.shape, self.size, self.pool)

    def _is_plain(self, values: Array) -> bool:
        return functions(self, values) is ON_ARRAYS and self.W.ndim == 2

    def _patches(self, rows: NDArray) -> NDArray:
        patches = cut_patches(np.ascontiguousarray(rows, self.W.dtype), self._taps.ravel())
        return patches.reshape(-1, len(self.W))

    def _pieces(self, n_rows: int) -> Any:
        return row_chunks(n_rows, _CACHE_SHARE * self._taps.size)

    def up(self, statistic: Array) -> Array:
        if not self._is_plain(statistic):
            field = statistic[..., self._taps] @ self.W
            return field.reshape((*tuple(field.shape)[:-2], self.hidden.n_units))
        rows = statistic.reshape(-1, statistic.shape[-1])
        field = np.empty((len(rows), self.hidden.n_units), self.W.dtype)
        for part in self._pieces(len(rows)):
            np.matmul(
                self._patches(rows[part]), self.W, out=field[part].reshape(-1, self.n_filters)
            )
        return field.reshape(*statistic.shape[:-1], -1)

    def down(self, statistic: Array) -> Array:
        taps, n_pixels, batch = self._taps, math.prod(self.shape), tuple(statistic.shape)[:-1]
        if self._is_plain(statistic):
            rows = statistic.reshape(-1, statistic.shape[-1]).astype(self.W.dtype, copy=False)
            field = np.empty((len(rows), n_pixels), self.W.dtype)
            for part in self._pieces(len(rows)):
                patches = rows[part].reshape(-1, self.n_filters) @ self.W.T
                field[part] = add_patches(patches.reshape(-1, taps.size), taps.ravel(), n_pixels)
            return field.reshape(*batch, -1)
        patches = statistic.reshape((*batch, len(taps), self.n_filters)) @ self.W.mT
        xp, shape = functions(self, statistic), (*tuple(patches.shape)[:-2], n_pixels)
        if xp is ON_GRAPHS:
            return pt.zeros(shape)[..., taps.astype(int)].inc(patches)
        if xp is ON_ARRAYS:
            return add_patches(patches.reshape(-1, taps.size), taps.ravel(), n_pixels).reshape(
                shape
            )
        return xp.zeros(shape, patches.dtype).at[..., taps].add(patches)

    def pairs(self, visible: NDArray, hidden: NDArray) -> NDArray:
        if not self._is_plain(visible):
            return visible[:, self._taps].reshape(-1, len(self.W)).T @ hidden.reshape(
                -1, self.n_filters
            )
        return sum(  # type: ignore[return-value]
            self._patches(visible[part]).T @ hidden[part].reshape(-1, self.n_filters)
            for part in self._pieces(len(visible))
        )

    def weights_of(self, places: NDArray) -> NDArray:
        distinct, order = np.unique(places, return_inverse=True)
        return self.up(distinct[:, None] == np.arange(self.visible.n_units))[order]

    @property
    def weight_owners(self) -> NDArray:
        return self._taps[0]

    def features(self, means: NDArray) -> NDArray:
        return means.reshape(-1, self.n_filters)

    @property
    def sweep_cost(self) -> float:
        return 4.0 * len(self._taps) * (self._taps.shape[1] + 32) * (self.n_filters + 32)


def flattened(data: Any, shape: tuple[int, ...], dim: Any = None) -> Any:
    """Return signals or images of a shape, whose channels are last or left out, as flat rows.

    A DataArray's dimensions join into one, named after them. A known `dim` gives their order.
    """
    data, dims = as_container(data), str(dim).split(_JOINT)
    if isinstance(data, xr.DataArray) and len(dims) > 1 and set(dims) <= set(data.dims):
        data = data.transpose(..., *dims)
    for own in (shape, shape[:-1]) if shape[-1] == 1 else (shape,):
        if len(own) > 1 and data.shape[-len(own) :] == own and not isinstance(data, pd.DataFrame):
            if isinstance(data, xr.DataArray):
                joined = data.dims[-len(own) :]
                return data.stack({_JOINT.join(map(str, joined)): joined}, create_index=False)
            return data.reshape(*data.shape[: -len(own)], -1)
    if data.ndim > 2 and data.shape[-1] != math.prod(shape):
        raise ValueError(f"Rows must be flat or shaped {shape}, but the data are {data.shape}.")
    return data


def _grid(shape: tuple[int, ...], size: tuple[int, ...], pool: int) -> tuple[int, ...]:
    return tuple((n - k + 1) // pool for n, k in zip(shape, size, strict=False))


@cache
def _taps(shape: tuple[int, ...], size: tuple[int, ...], pool: int) -> NDArray:
    """Return the pixels under a filter, for each member of a pool and then each pool."""
    grid, pixels = _grid(shape, size, pool), np.arange(math.prod(shape)).reshape(shape)
    members = pixels[..., 0][tuple(slice(pool) for _ in grid)].ravel()
    pools = pixels[..., 0][tuple(slice(0, n * pool, pool) for n in grid)].ravel()
    within = pixels[tuple(map(slice, size))].ravel()
    return ((members[:, None] + pools).reshape(-1, 1) + within).astype(np.uint32)
