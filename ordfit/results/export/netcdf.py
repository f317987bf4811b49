"""Draws as the netCDF file that ArviZ opens.

There is a variable for each class of parameter, with the rest of each name as its coordinate. ArviZ then
labels a parameter exactly as ordfit does, and no caller's text becomes an HDF5 path.
"""

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import netCDF4
import numpy as np
from numpy.typing import NDArray

from ordfit.arrays import Floats
from ordfit.results.export.observations import Observations

_RESPONSE = "y"
_STATISTIC_TYPES = {"diverging": np.int8, "tree_depth": np.int64, "n_steps": np.int64}
_LIBRARY_LOCK = threading.Lock()  # the netCDF library is not thread-safe


def write_netcdf(
    columns: Iterable[tuple[str, NDArray[Any]]],
    statistics: Mapping[str, Floats],
    chains: int,
    draws: int,
    observations: Observations | None,
) -> bytes:
    classes = defaultdict(list)
    for name, values in columns:
        kind, _, label = name.removesuffix("]").partition("[")
        classes[kind].append((label, values))

    with _LIBRARY_LOCK:
        root = netCDF4.Dataset("draws", "w", memory=0)
        try:
            posterior = _group(root, "posterior", chains, draws)
            for kind, members in classes.items():
                labels, rows = zip(*members, strict=True)
                _coordinate(posterior, f"{kind}_name", np.array(labels, object))
                values = np.stack(rows, axis=-1).reshape(chains, draws, -1)
                _variable(posterior, kind, ("chain", "draw", f"{kind}_name"), values)

            sample_stats = _group(root, "sample_stats", chains, draws)
            for name, values in statistics.items():
                typed = values.astype(_STATISTIC_TYPES.get(name, np.float64))
                _variable(sample_stats, name, ("chain", "draw"), typed)
            sample_stats["diverging"].setncattr("dtype", "bool")  # xarray's mark for a type that netCDF lacks
            if observations is not None:
                _write_observations(root, observations, chains, draws)
        finally:
            file = root.close()
    return bytes(file)


def _write_observations(root: Any, observations: Observations, chains: int, draws: int) -> None:
    numbers = np.arange(len(observations.row_numbers))
    for name, values in observations.groups.items():
        sampled = (chains, draws) if values.ndim > 1 else ()
        group = _group(root, name, *sampled)
        _coordinate(group, "observation", numbers)
        dimensions = ("chain", "draw", "observation") if sampled else ("observation",)
        _variable(group, _RESPONSE, dimensions, values.reshape(*sampled, -1))
    constants = _group(root, "constant_data")
    _coordinate(constants, "observation", numbers)
    _variable(constants, "row_number", ("observation",), observations.row_numbers)
    _coordinate(constants, "category", np.arange(1, len(observations.categories) + 1))
    _variable(constants, "label", ("category",), np.array(observations.categories, object))


def _group(root: Any, name: str, *sampled: int) -> Any:
    """`sampled` holds the numbers of chains and of draws, if the group has them."""
    group = root.createGroup(name)
    group.setncattr("inference_library", "ordfit")
    for dimension, size in zip(("chain", "draw"), sampled, strict=False):
        _coordinate(group, dimension, np.arange(size))
    return group


def _coordinate(group: Any, name: str, values: NDArray[Any]) -> None:
    group.createDimension(name, len(values))
    _variable(group, name, (name,), values)


def _variable(group: Any, name: str, dimensions: tuple[str, ...], values: NDArray[Any]) -> None:
    """An array of objects holds text."""
    group.createVariable(name, str if values.dtype == object else values.dtype, dimensions)[:] = values
