"""A fit that is saved while it is learned, together with what it takes to go on."""

import hashlib
import json
import math
from collections.abc import Iterator
from dataclasses import is_dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from pymc_rbm.learning.result import Fit, load

_GROUP, _SIGNATURE = "resume", "signature"


class Checkpoint:
    """A file that belongs to one call: the same `options`, and data with the same `contents`."""

    def __init__(self, path: str | PathLike, options: dict[str, Any], contents: Iterator) -> None:
        self.path = Path(path).expanduser()
        if not self.path.parent.is_dir():
            raise FileNotFoundError(f"There is no folder {self.path.parent} for the checkpoint.")
        self.signature = {name: _described(x) for name, x in options.items()} | {
            "data": _digest(contents)
        }

    def read(self) -> Fit | dict[str, Any] | None:
        """Return the finished fit, the state to resume from, or None if there is no file."""
        if not self.path.exists():
            return None
        fit, advice = load(self.path), "Pass another checkpoint=, or delete that file."
        if _SIGNATURE not in fit.idata.attrs:
            raise ValueError(f"{self.path} is a saved fit, but no checkpoint. {advice}")
        saved = json.loads(fit.idata.attrs[_SIGNATURE])
        for name, value in self.signature.items():
            if saved.get(name) != value:
                other = "other data" if name == "data" else f"{name}={saved.get(name)}"
                raise ValueError(f"The checkpoint {self.path} was made with {other}. {advice}")
        return _unpacked(fit.idata[_GROUP]) if _GROUP in fit.idata.children else fit

    def write(self, fit: Fit, state: dict[str, Any] | None) -> None:
        """Save the fit so far, with the state of its learning unless that is over."""
        idata = fit.idata.copy()
        idata.attrs = idata.attrs | {_SIGNATURE: json.dumps(self.signature)}
        if state is not None:
            idata[_GROUP] = _packed(state)
        replace(fit, idata=idata).save(self.path)


def _described(option: Any) -> str:
    # A user's own part may keep settings that its repr leaves out.
    if not is_dataclass(option):
        return repr(option)
    return f"{type(option).__name__}({ {name: _briefly(x) for name, x in vars(option).items()} })"


def _briefly(value: Any) -> Any:
    if isinstance(value, Fit):
        return value.machine.fingerprint()
    return _digest(iter([np.asarray(value, float)])) if np.ndim(value) > 1 else value


def _digest(contents: Iterator) -> str:
    digest = hashlib.sha1(usedforsecurity=False)
    for item in contents:
        arrays = (item.data, item.indices, item.indptr) if sparse.issparse(item) else (item,)
        for x in arrays:
            digest.update(x.tobytes() if isinstance(x, np.ndarray) else repr(x).encode())
    return digest.hexdigest()


def _packed(state: dict[str, Any]) -> xr.Dataset:
    numbers = bytearray()

    def reference(value: Any) -> dict:
        if not isinstance(value, np.ndarray | np.generic):
            raise TypeError(f"A checkpoint holds arrays and numbers, not a {type(value).__name__}.")
        place = len(numbers)
        numbers.extend(value.tobytes())
        return {"array": [value.dtype.str, value.shape, place]}

    outline = json.dumps(state, default=reference).encode()
    parts = {"outline": outline, "numbers": bytes(numbers)}
    return xr.Dataset({k: (f"{k}_byte", np.frombuffer(x, np.uint8)) for k, x in parts.items()})


def _unpacked(group: Any) -> dict[str, Any]:
    def dereference(entry: dict) -> Any:
        if list(entry) != ["array"]:
            return entry
        dtype, shape, place = entry["array"]
        return np.frombuffer(numbers, dtype, math.prod(shape), place).reshape(shape).copy()[()]

    numbers = group["numbers"].to_numpy().tobytes()
    return json.loads(group["outline"].to_numpy().tobytes(), object_hook=dereference)
