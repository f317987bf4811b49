"""A plot, which the service draws in each format as it is asked for."""

import base64
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import msgspec

from ordfit.client.file_formats import PLOT_FORMATS, format_of
from ordfit.client.options import Data
from ordfit.client.transport import Json, Transport, encode
from ordfit.client.uploads import request_builder


@dataclass(frozen=True)
class Plot:
    kind: str
    svg: str = field(repr=False)
    _download: Callable[[str], bytes] = field(repr=False)

    @classmethod
    def fetch(
        cls,
        transport: Transport,
        job_path: str,
        kind: str,
        options: Mapping[str, Any],
        data: Data = None,
        scoring: Mapping[str, Any] | None = None,
    ) -> Self:
        """`data` holds the rows of a calibration plot, and `scoring` says how they are predicted."""
        if options.get("format", "svg") not in PLOT_FORMATS.values():
            raise ValueError(f"A plot's formats are {', '.join(PLOT_FORMATS.values())}. `save` writes any.")
        path = f"{job_path}/plots/{quote(kind, safe='')}"
        query = {
            name: encode(one).decode() if isinstance(one, Mapping) else one for name, one in options.items()
        }

        def download(format: str) -> bytes:
            if data is None:
                return transport.send("GET", path, query=query | {"format": format})
            with request_builder(transport) as builder:
                body = encode({**(scoring or {}), **builder.data(data)})
                return transport.send("POST", path, body, query | {"format": format})

        return cls(kind, download("svg").decode(), download)

    @cached_property
    def png(self) -> bytes:
        return self._download("png")

    @cached_property
    def spec(self) -> Json:
        """The Vega-Lite specification, with its data."""
        return msgspec.json.decode(self._download("json"))

    def save(self, file: str | os.PathLike[str]) -> None:
        """As .svg, .png, .pdf or .json, by the name's ending."""
        format = format_of(file, PLOT_FORMATS, "A plot's")
        Path(file).write_bytes(self.svg.encode() if format == "svg" else self._download(format))

    def _repr_html_(self) -> str:
        # As an image, so that the ids inside two plots on one page cannot clash.
        encoded = base64.b64encode(self.svg.encode()).decode()
        return f'<img alt="A plot" src="data:image/svg+xml;base64,{encoded}">'
