"""Draws as the netCDF file that ArviZ opens.

There is a variable for each class of parameter, with the rest of each name as its coordinate. ArviZ then
labels a parameter exactly as ordfit does, and no caller's text becomes an HDF5 path.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from io import BytesIO
from typing import Any

import h5netcdf  # type: ignore[import-untyped]
import h5py  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import NDArray

from ordfit.arrays import Floats
from ordfit.results.export.observations import Observations

_RESPONSE = "y"
_STATISTIC_TYPES = {"diverging": np.int8, "tree_depth": np.int64, "n_steps": np.int64}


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

    file = BytesIO()
    with h5netcdf.File(file, "w") as root:
        posterior = _group(root, "posterior", chains, draws)
        for kind, members in classes.items():
            labels, rows = zip(*members, strict=True)
            _coordinate(posterior, f"{kind}_name", np.array(labels, h5py.string_dtype()))
            values = np.stack(rows, axis=-1).reshape(chains, draws, -1)
            posterior.create_variable(kind, ("chain", "draw", f"{kind}_name"), data=values)

        sample_stats = _group(root, "sample_stats", chains, draws)
        for name, values in statistics.items():
            typed = values.astype(_STATISTIC_TYPES.get(name, np.float64))
            sample_stats.create_variable(name, ("chain", "draw"), data=typed)
        sample_stats["diverging"].attrs["dtype"] = "bool"  # netCDF has no such type; xarray reads this mark
        if observations is not None:
            _write_observations(root, observations, chains, draws)
    return file.getvalue()


def _write_observations(root: Any, observations: Observations, chains: int, draws: int) -> None:
    numbers = np.arange(len(observations.row_numbers))
    for name, values in observations.groups.items():
        sampled = (chains, draws) if values.ndim > 1 else ()
        group = _group(root, name, *sampled)
        _coordinate(group, "observation", numbers)
        dimensions = ("chain", "draw", "observation") if sampled else ("observation",)
        group.create_variable(_RESPONSE, dimensions, data=values.reshape(*sampled, -1))
    constants = _group(root, "constant_data")
    _coordinate(constants, "observation", numbers)
    constants.create_variable("row_number", ("observation",), data=observations.row_numbers)
    _coordinate(constants, "category", np.arange(1, len(observations.categories) + 1))
    constants.create_variable(
        "label", ("category",), data=np.array(observations.categories, h5py.string_dtype())
    )


def _group(root: Any, name: str, *sampled: int) -> Any:
    """`sampled` holds the numbers of chains and of draws, if the group has them."""
    group = root.create_group(name)
    group.attrs["inference_library"] = "ordfit"
    for dimension, size in zip(("chain", "draw"), sampled, strict=False):
        _coordinate(group, dimension, np.arange(size))
    return group


def _coordinate(group: Any, name: str, values: NDArray[Any]) -> None:
    group.dimensions[name] = len(values)
    group.create_variable(name, (name,), data=values)
