"""The stored form of a fit: named parts, each JSON or one of NumPy's own `.npy` and `.npz` files.

| Part | Holds |
|---|---|
| `layout` | `FitLayout`: the format's version, and how the draws are cut into blocks |
| `design`, `model`, `result` | the `Design` (stored with the request), its `Model` alone, the `Result` |
| `draws/<block>` | float64 (parameters, draws), in the order of `parameter_names` |
| `effects/<term>/<block>` | float32, or float64 far from the columns' origin (levels, coefficients, draws) |
| `effect_roots/<term>/<block>` | likewise (levels, coefficients, columns), for maximum likelihood |
| `loadings/<term>` | a root of one term's covariance, and its derivatives, for maximum likelihood |
| `groups/<term>` | the `Summaries` of one term's effects |
| `statistics` | the sampler's, each (chains, draws) |
| `covariance_root` | float64 (parameters, free parameters), for maximum likelihood |
| `continuum` | the `Continuum` of a continuous response |
| `limit` | the `Limit` of a fit under separation |
| `loo` | the `PointwiseLoo` |
| `cv` | each held-out row's fold and scores |
| `predictions` | the answer to `predict`, as it is served |

Every later release must open these. Add parts freely; a change to one needs a new `FORMAT`.
"""

from collections.abc import Mapping
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ordfit.results.schema import Record

FORMAT = 1

DRAWS_BLOCK_BYTES = 16 * 2**20
EFFECTS_BLOCK_BYTES = 2**19  # small, because predicting one row reads a whole block for each group term


class FitLayout(Record):
    format: int = FORMAT
    chains: int
    draws: int
    """In each chain. A point estimate is one chain of one draw."""
    parameters: int
    parameters_per_block: int
    levels_per_block: tuple[int, ...]
    """For each group term."""
    levels_per_root_block: tuple[int, ...] = ()
    """Likewise for `effect_roots`, which only maximum likelihood has."""
    optional: tuple[str, ...]
    """Which of the parts from `statistics` on the fit has."""


def pack(array: NDArray[Any]) -> bytes:
    file = BytesIO()
    np.save(file, np.ascontiguousarray(array), allow_pickle=False)
    return file.getvalue()


def unpack(data: bytes) -> NDArray[Any]:
    return frozen(np.load(BytesIO(data), allow_pickle=False))


def pack_named(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    file = BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


def unpack_named(data: bytes) -> dict[str, NDArray[Any]]:
    with np.load(BytesIO(data), allow_pickle=False) as arrays:
        return {name: frozen(array) for name, array in arrays.items()}


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """Stored arrays are shared between requests, so none may write to them."""
    array.flags.writeable = False
    return array
