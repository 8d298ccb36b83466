"""The file format of a fit: netCDF, with JSON for structure and labels, and never pickle."""

import datetime
import json
import os
import shutil
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from pymc_rbm.layers.component import KINDS, Structure, check_finite
from pymc_rbm.machines import Hints, Model
from pymc_rbm.machines.context import Effects
from pymc_rbm.machines.deep.network import Network
from pymc_rbm.tables import Columns
from pymc_rbm.tables.covariates import Design

FORMAT_VERSION = 3
_VERSION_KEY = "pymc_rbm_format"
_OWN = "pymc_rbm"


def write(
    path: str | os.PathLike, machine: Model, idata: xr.DataTree, point: dict[str, NDArray]
) -> None:
    """Write to a neighbouring file, and then move that into place."""
    models = {"machine": machine}
    arrays: dict[str, dict] = {"point": dict(enumerate(point.values()))}
    if machine.hints is not None:
        models |= {"base": machine.hints.base} | {
            f"checkpoint_{k}": m for k, m in enumerate(machine.hints.checkpoints)
        }
        arrays["hints"] = {"starts": machine.hints.starts}
    arrays |= {name: model.parameters for name, model in models.items()}
    if (effects := machine.effects) is not None:
        arrays["effects"] = {
            "centres": effects.design.centres,
            "scales": effects.design.scales,
            **effects.slopes,
        }
    if (network := getattr(machine, "network", None)) is not None:
        layers = network.centres, network.units, *network.weights, *network.biases
        arrays["network"] = dict(enumerate(layers))
    described = {
        "target": network and asdict(network.target),
        "covariates": effects and asdict(effects.design.columns),
        "structure": asdict(machine.structure),
        "columns": machine.columns and asdict(machine.columns),
        "point": list(point),
    }
    tree = idata.copy().assign(
        {_OWN: xr.DataTree.from_dict({name: _dataset(group) for name, group in arrays.items()})}
    )
    tree.attrs = {**idata.attrs, _VERSION_KEY: FORMAT_VERSION}
    tree[_OWN].attrs = {
        name: json.dumps(value, default=_encode_label) for name, value in described.items()
    }
    # Checksums turn a damaged array into an error.
    packing = {"zlib": True, "complevel": 1, "fletcher32": True}
    encoding = {
        node.path: {name: packing for name, x in node.data_vars.items() if _is_numeric(x)}
        for node in tree.subtree
    }
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: there is no folder {target.parent}.")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".saving-") as folder:
        draft = Path(folder, "fit.nc")
        with draft.open("wb") as file:
            file.write(tree.to_netcdf(engine="h5netcdf", encoding=encoding))
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)


def read(path: str | os.PathLike) -> tuple[Model, xr.DataTree, dict[str, NDArray]]:
    """Return the machine, the traces and the point of a saved fit."""
    with Path(path).expanduser().open("rb") as file:
        try:
            with xr.open_datatree(file, engine="h5netcdf") as opened:
                tree = opened.load().copy()
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise ValueError(
                f"{path} is not a saved fit: it is truncated, damaged or not netCDF."
            ) from error
    version = tree.attrs.pop(_VERSION_KEY, None)
    if version is None:
        raise ValueError(f"{path} is netCDF, but not a fit saved by pymc_rbm.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {version}, newer than this pymc_rbm's. Upgrade pymc_rbm."
        )
    try:
        own = tree[_OWN]
        point = {
            name: own["point"][str(k)].to_numpy()
            for k, name in enumerate(json.loads(own.attrs["point"]))
        }
        return _machine(own), tree.drop_nodes(_OWN), point
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is a damaged fit: {error!r}.") from error


def _is_numeric(array: xr.DataArray) -> bool:
    return bool(array.ndim and array.size and array.dtype.kind in "biuf")


def _dataset(arrays: dict) -> xr.Dataset:
    return xr.Dataset(
        {str(k): ([f"{k}_{axis}" for axis in range(np.ndim(x))], x) for k, x in arrays.items()}
    )


def _machine(own: Any) -> Model:
    structure = _structure(json.loads(own.attrs["structure"]))

    def model(group: str, structure: Structure) -> Any:
        built = structure.build(own[group][name].to_numpy() for name in structure.core_ndims)
        check_finite(built.parameters)
        built.check()
        return built.snapshot(own[group][next(iter(structure.core_ndims))].dtype)

    def columns(name: str) -> Any:
        found = json.loads(own.attrs[name], object_hook=_decode_label)
        return found and Columns(**{field: _tuples(value) for field, value in found.items()})

    machine, hints, effects = model("machine", structure), None, None
    if "network" in own:
        centres, units, *layers = (
            own["network"][str(k)].to_numpy() for k in range(len(own["network"].data_vars))
        )
        weights, biases = tuple(layers[: len(layers) // 2]), tuple(layers[len(layers) // 2 :])
        machine = machine.annotated(
            network=Network(weights, biases, centres, units, columns("target"))
        )
    if "effects" in own:
        arrays = {name: x.to_numpy() for name, x in own["effects"].data_vars.items()}
        effects = Effects(
            Design(columns("covariates"), arrays.pop("centres"), arrays.pop("scales")), arrays
        )
    if "hints" in own:
        count = sum(name.startswith("checkpoint_") for name in own.children)
        core = machine.core.structure
        checkpoints = tuple(model(f"checkpoint_{k}", core) for k in range(count))
        hints = Hints(model("base", core), own["hints"]["starts"].to_numpy(), checkpoints)
    return machine.annotated(columns=columns("columns"), hints=hints, effects=effects)


def _structure(described: dict) -> Structure:
    if described["kind"] not in KINDS:
        raise ValueError(f"{described['kind']!r} is no known kind of layer or machine")
    parts = tuple((name, _structure(part)) for name, part in described["parts"])
    return Structure(described["kind"], _tuples(described["options"]), parts)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _encode_label(label: Any) -> Any:
    if isinstance(label, np.generic):
        return label.item()
    if isinstance(label, pd.Interval):
        return {"interval": [label.left, label.right, label.closed]}
    if isinstance(label, pd.Period):
        return {"period": [str(label), label.freqstr]}
    if isinstance(label, datetime.datetime):
        return {"timestamp": [label.isoformat()]}
    if isinstance(label, datetime.date):
        return {"date": [label.year, label.month, label.day]}
    raise TypeError(
        f"The label {label!r} cannot be saved. Use text or numbers as names and levels."
    )


def _decode_label(entry: dict) -> Any:
    kinds = {
        "interval": pd.Interval,
        "period": pd.Period,
        "timestamp": pd.Timestamp,
        "date": datetime.date,
    }
    kind = next(iter(entry), None)
    return kinds[kind](*entry[kind]) if kind in kinds else entry
