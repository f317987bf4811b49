"""A fit's draws as files."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import ceil
from typing import Any, Literal

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from ordfit.errors import Fault, InvalidInput
from ordfit.limits import Limits
from ordfit.results.export import tabular
from ordfit.results.export.observations import PARTS, Part, observations_of, values_in
from ordfit.results.export.selection import Selection, select, selected_draws
from ordfit.results.fit import StoredFit
from ordfit.results.schema import Record

DrawsFormat = Literal["json", "csv", "parquet", "netcdf"]

MEDIA_TYPES = {"json": "application/json", **tabular.MEDIA_TYPES, "netcdf": "application/x-netcdf"}


class DrawsOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: DrawsFormat = "json"
    parameters: list[str] = Field(
        [],
        description="Names, classes (`b`, `r`) or one grouping's effects (`r[judge]`), repeated or with "
        "commas between them. All unless set.",
    )
    offset: int = Field(0, ge=0, description="Skip this many of the selected parameters.")
    limit: int | None = Field(None, ge=1, description="Take at most this many of them.")
    thin: int = Field(1, ge=1, le=1_000_000, description="Take one draw in this many.")
    include: list[Part | Literal["none"]] = Field(
        [],
        description="What `netcdf` holds for each observation; repeat it for more. Unless set, a file of "
        "all the parameters has each in turn that the limit leaves room for.",
    )


@dataclass(frozen=True)
class Download:
    selection: Selection
    parts: list[Part]
    values: int  # that the file will hold


class Draws(Record):
    chains: int
    draws: int
    """In each chain."""
    parameters: dict[str, list[float]]
    """Each parameter's values, chain after chain."""


def _parts_to_include(
    fit: StoredFit, wanted: Sequence[Part | Literal["none"]], draws: int, room: int
) -> list[Part]:
    """Those that are `wanted`, or else as many of them all as there is `room` for, in values."""
    if "log_likelihood" in wanted and fit.model.prior_only:
        raise InvalidInput(
            Fault("/query/include", "This job samples only the prior, so it has no likelihood.")
        )
    if wanted:
        return [part for part in PARTS if part in wanted]
    parts = [part for part in PARTS if part != "log_likelihood" or not fit.model.prior_only]
    totals = accumulate(values_in(part, fit.result.model.observations, draws) for part in parts)
    return [part for part, total in zip(parts, totals, strict=True) if total <= room]


def plan_download(fit: StoredFit, options: DrawsOptions, limits: Limits) -> Download:
    selected = select(fit.model, options.parameters, "/query/parameters")
    if not (selection := selected[options.offset :][: options.limit]):
        detail = f"`offset` skips all of the {len(selected):,} selected parameters."
        raise InvalidInput(Fault("/query/offset", detail))
    draws = fit.layout.chains * len(range(0, fit.layout.draws, options.thin))
    values, most = len(selection) * draws, limits.export_values
    advice = f"Select fewer, or take {most // draws:,} at a time with `limit` and `offset`."
    limits.check("export_values", values, "/query/parameters", "These parameters hold {} values", advice)
    if options.include and options.format != "netcdf":
        raise InvalidInput(
            Fault("/query/include", "Only the format `netcdf` has room for what `include` adds.")
        )
    is_whole_file = options.format == "netcdf" and len(selection) == len(selected)
    parts = _parts_to_include(fit, options.include, draws, most - values if is_whole_file else 0)
    values += sum(values_in(part, fit.result.model.observations, draws) for part in parts)
    each_chain = most // ceil(values / draws) // fit.layout.chains
    advice = (
        f"Include less, or set `thin` to {ceil(fit.layout.draws / each_chain)}."
        if each_chain
        else "Include less."
    )
    limits.check("export_values", values, "/query/include", "This file would hold {} values", advice)
    return Download(selection, parts, values)


def write_draws(
    fit: StoredFit, selection: Selection, format: DrawsFormat, thin: int = 1, parts: Sequence[Part] = ()
) -> bytes:
    """A table has a row for each draw, in which `chain` and `draw` count from 1."""
    chosen = np.arange(fit.layout.chains * fit.layout.draws).reshape(fit.layout.chains, -1)[:, ::thin]
    (chains, draws), chosen = chosen.shape, chosen.ravel()
    pairs = zip(selection.names, selected_draws(fit, selection), strict=True)
    columns = [(name, values if thin == 1 else values[chosen]) for name, values in pairs]
    if format == "json":
        parameters = {name: _json_array(values) for name, values in columns}
        return msgspec.json.encode({"chains": chains, "draws": draws, "parameters": parameters})
    if format == "netcdf":
        from ordfit.results.export.netcdf import write_netcdf  # loading HDF5 would slow every start

        statistics = {name: values[:, ::thin] for name, values in fit.statistics.items()}
        observations = observations_of(fit, parts, chosen) if parts else None
        return write_netcdf(columns, statistics, chains, draws, observations)
    chain, draw = np.add(np.divmod(chosen, fit.layout.draws), 1)
    return tabular.write_table(pl.DataFrame({"chain": chain, "draw": draw, **dict(columns)}), format)


def _json_array(values: NDArray[Any]) -> msgspec.Raw:
    """Polars spells a float32 with the digits that it has, where Python would pad it to a double's."""
    return msgspec.Raw(f"[{pl.Series(values).cast(pl.String).str.join(',').item()}]".encode())
