"""Learning a convolutional machine."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from pymc_rbm.layers.mixed import blank_layer
from pymc_rbm.learning.kinds.kind import Kind
from pymc_rbm.learning.methods import PCD, Method
from pymc_rbm.learning.parameters import Vector
from pymc_rbm.learning.row_objective import RowObjective
from pymc_rbm.learning.rows import Rows
from pymc_rbm.learning.standard import Standard
from pymc_rbm.learning.tasks import TableTask
from pymc_rbm.limits import whole_number
from pymc_rbm.machines import ConvolutionalMachine
from pymc_rbm.machines.convolutional import flattened
from pymc_rbm.tables.reading import as_container

_FILTERS, _LONGEST_FILTER, _MOST_CHANNELS = 16, 7, 4
_POSITIONS_PER_BATCH, _FEWEST_ROWS, _MOST_UPDATES = 4096, 4, 6000
_MEAN_DAMPING = 0.8
_FIRST_ACTIVITY, _SPARSITY_COST = 0.02, 3.0


@dataclass(frozen=True)
class Convolutional(Kind):
    """``kind="convolutional"``: a `ConvolutionalMachine` with `n_hidden` filters, by default 16.

    Parameters
    ----------
    size : int or (int, int), optional
        Of a filter: by default 7, or a third of a smaller image.
    pool : int
        The length of a pool, in each dimension.
    shape : int or (int, int), optional
        Of a signal or an image, without channels. By default it is that of the data's rows, which
        may be ``(length,)``, ``(height, width)`` or ``(height, width, channels)``.

    Examples
    --------
    >>> import numpy as np, pymc_rbm as pr
    >>> signals = np.random.default_rng(1).normal(size=(50, 20, 3))
    >>> kind = pr.learning.Convolutional(size=5, shape=20)
    >>> pr.fit(signals, 4, kind=kind, updates=10, progressbar=False).machine.filters.shape
    (5, 3, 4)
    """

    size: Any = None
    pool: int = 2
    shape: Any = None
    name, units = "convolutional", ("bernoulli", "gaussian")
    refused = ("hidden", "covariates", "target", "training")

    def task(self, data: Any, options: dict[str, Any]) -> TableTask:
        data = as_container(data)
        own = self._resolved(data.shape[1:])
        rows, valid = flattened(data, own.shape), options["valid"]
        if valid is not None:
            valid = flattened(valid, own.shape, getattr(rows, "dims", [None])[-1])
        visible = options["visible"] or _one_type(rows)
        sets = self.read(rows, options | {"valid": valid, "visible": visible})
        if len(set(sets["train"].table.columns.kinds)) > 1:
            raise ValueError("All pixels must have one type. Pass it as visible=.")
        positions = math.prod(n - k + 1 for n, k in zip(own.shape, own.size, strict=False))
        batch = int(np.clip(_POSITIONS_PER_BATCH // max(positions, 1), _FEWEST_ROWS, 128))
        defaults = {"n_hidden": _FILTERS, "batch_size": batch, "updates": _MOST_UPDATES}
        settings = own.settings(
            options, **{k: x for k, x in defaults.items() if options[k] is None}
        )
        return TableTask(sets, settings, ConvolutionalObjective, steers=False)

    def _resolved(self, row: tuple[int, ...]) -> "Convolutional":
        """Return these settings with a size in each dimension, and channels in the shape."""
        shape = row[:2] if self.shape is None else tuple(np.atleast_1d(self.shape).tolist())
        channels, rest = divmod(math.prod(row), math.prod(whole_number("shape", n) for n in shape))
        if len(shape) not in (1, 2) or rest or (len(row) > 1 and row[: len(shape)] != shape):
            raise ValueError(f"Rows shaped {row} are not signals or images of the shape {shape}.")
        if self.shape is None and len(row) > 1 and (min(shape) <= _MOST_CHANNELS or len(row) > 3):
            raise ValueError(
                f"Rows shaped {row} may have channels. Put those last, and pass the rest as "
                "kind=pr.learning.Convolutional(shape=...)."
            )
        size = (
            [min(_LONGEST_FILTER, max(n // 3, 2)) for n in shape]
            if self.size is None
            else self.size
        )
        size = np.atleast_1d(size).tolist()
        size = tuple(whole_number("size", k) for k in size * (len(shape) if len(size) == 1 else 1))
        return replace(self, shape=(*shape, channels), size=size)


def _one_type(rows: Any) -> str | None:
    # Pixels are judged together: by itself, one that is seldom lit looks like a few codes.
    values = np.asarray(rows[:1000] if rows.ndim == 2 and not hasattr(rows, "tocoo") else [0])
    many = values.dtype.kind in "iuf" and len(np.unique(values[values == values])) > 2
    return "gaussian" if many else None


class _ByChannel(Standard):
    """Standard units that all pixels of a channel share, so that filters stay tied."""

    def share(self, n_channels: int) -> None:
        centres, units = self.centres.reshape(-1, n_channels), self.units.reshape(-1, n_channels)
        units = np.where(self.constant.reshape(units.shape), 0, units)
        spreads = np.sqrt(np.square(units).mean(0) + centres.var(0))
        self.centres = np.tile(centres.mean(0), len(centres))
        self.units = np.tile(np.where(spreads > 0, spreads, 1), len(centres))


class ConvolutionalObjective(RowObjective):
    """Each pixel has its own bias. Hidden biases go by filter, and scales by channel."""

    kept = (*RowObjective.kept, "activity")

    def standard_kind(self, rows: Rows, sample: NDArray) -> Standard:  # type: ignore[override]
        standard = _ByChannel(rows, sample)
        if standard.real.any():
            standard.share(self.settings.kind.shape[-1])
        return standard

    def begin(self, states: NDArray) -> Vector:
        kind, n_filters, columns = self.settings.kind, self.settings.n_hidden, self.columns
        (*shape, n_channels), levels = kind.shape, [len(x) for x in columns.levels]
        visible = blank_layer(columns.kinds, levels).matching(states)
        self.activity = np.full(n_filters, self.settings.sparsity or _FIRST_ACTIVITY, np.float32)
        # Filters would otherwise form anywhere in their window, and be cut off at its edge.
        windows = reduce(np.multiply.outer, (np.hanning(k + 2)[1:-1] for k in kind.size))
        self.window = np.repeat(windows.ravel(), n_channels)[:, None].astype(np.float32) ** 0.75
        filters = self.rng.normal(0, 0.05, (len(self.window), n_filters)) * self.window
        filters = filters.reshape(*kind.size, n_channels, n_filters)
        start = ConvolutionalMachine(visible, filters, logit(self.activity), shape, kind.pool)
        start = start.snapshot(np.float32)
        self.means = np.resize(np.nanmean(states.reshape(-1, n_channels), 0), len(start.W))
        self.pull = np.nan_to_num(visible.pseudo_count() - visible.mean(0.0))
        floors = np.median(self.standard.floors.reshape(-1, n_channels), 0)
        shapes = {"W": start.W, "visible_bias": visible.bias, "bias": logit(self.activity)}
        shapes |= {"log_scale": np.zeros(n_channels)} if visible.is_continuous else {}

        def build(views: dict[str, NDArray]) -> ConvolutionalMachine:
            own = {"W": views["W"], "visible_bias": views["visible_bias"]}
            own["hidden_bias"] = np.tile(views["bias"], start.hidden.n_units // n_filters)
            if (logs := views.get("log_scale")) is not None:
                np.clip(logs, np.log(floors), 1, out=logs)
                own["visible_scale"] = np.tile(np.exp(logs), math.prod(shape))
            return start.with_parameters(**own)

        return Vector(shapes, build)

    def first_rate(self) -> float:
        return min(0.05, 0.4 / len(self.own.model.W))

    def default_method(self) -> Method:
        return PCD(sweeps=2, chains=self.settings.rows_per_batch)

    def gradient(self) -> NDArray:
        scored, signed, _ = self.contrast(self.shuffler.next())
        found, model = self.less_exact_part(scored.gradient(signed)), self.own.model
        found["bias"] = (by_place := model.features(found["hidden_bias"])).sum(0)
        means = scored.statistics()["hidden"][: len(self.batch)]
        self.activity += 0.1 * (model.features(means.sum(0)).mean(0) / len(means) - self.activity)
        by_channel = found["visible_bias"].reshape(-1, model.shape[-1]).sum(0)
        found["W"] = found["W"] - np.outer(self.means, found["bias"]) - self.decay * model.W
        found["W"] -= np.outer(np.resize(by_channel, len(model.W)), self.activity)
        if self.settings.sparsity:
            found["bias"] += (
                _SPARSITY_COST * len(by_place) * (self.settings.sparsity - self.activity)
            )
        found["visible_bias"] = found["visible_bias"] + self.pull / (self.n_rows + 1)
        if model.visible.is_continuous:
            by_pixel = found["visible_scale"] * model.visible.scale
            found["log_scale"] = by_pixel.reshape(-1, model.shape[-1]).sum(0)
        return self.flattened(found)

    def move(self, step: NDArray, pace: float) -> None:
        steps, visible = self.split(step), self.own.model.visible
        # Filters overlap, so a step in their mean adds up over all the units that a pixel meets.
        by_channel = steps["W"].reshape(-1, self.own.model.shape[-1], len(self.activity))
        window = self.window.reshape(len(by_channel), -1, 1)
        by_channel -= _MEAN_DAMPING * np.average(by_channel, 0, window[:, 0, 0])
        by_channel *= window
        if visible.is_continuous:
            steps["W"] *= visible.scale[self.own.model.weight_owners, None]
            steps["visible_bias"] *= visible.scale
        steps["bias"] -= self.means @ steps["W"]
        moved = self.own.model.with_parameters(W=steps["W"])
        steps["visible_bias"] -= moved.down(np.resize(self.activity, moved.hidden.n_units))
        super().move(step, pace)
