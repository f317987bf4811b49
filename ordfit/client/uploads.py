"""Builds a request's body. Small data goes inside it, and other data is uploaded as a temporary data set."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import UUID

import msgspec

from ordfit.client.data_levels import data_levels
from ordfit.client.errors import InvalidRequest
from ordfit.client.input_tables import InputTable, cell
from ordfit.client.options import Data
from ordfit.client.records import Dataset, Fault
from ordfit.client.text_tables import printable
from ordfit.client.transport import INTERRUPTS, Json, Transport, encode

MAX_INLINE_CELLS = 50_000  # larger data is quicker to send and to read as Parquet
MAX_NAME_LENGTH = 200  # the service's limit
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def is_file_or_dataset(data: Data) -> bool:
    return isinstance(data, Dataset | UUID | str | os.PathLike)


def upload(transport: Transport, source: Path | bytes, options: Mapping[str, Any]) -> Dataset:
    if isinstance(source, bytes):
        content = source
    else:
        content = source.expanduser().read_bytes()
        options = {"name": source.name.encode(errors="replace").decode()[:MAX_NAME_LENGTH], **options}
    if options.get("missing") is not None:
        options = {**options, "missing": _markers(options["missing"])}
    created = transport.create("/v1/datasets", content, options, "application/octet-stream")
    return msgspec.convert(created, Dataset)


def _markers(given: Any) -> list[str]:
    """The markers as text for the query string, where a dict would become one marker that matches nothing."""
    markers = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    cells = [cell(marker) for marker in markers]
    if isinstance(given, Mapping) or any(isinstance(one, list) for one in cells):
        raise _invalid(
            "/query/missing",
            "An upload's `missing` is a list of markers for every column, such as [-99]. For single columns, "
            'give the fit missing_values={"age": [-99]}.',
        )
    return ["" if one is None else str(one) for one in cells] or [""]  # an empty list would not be sent


def _key(level: Any) -> str:
    """JSON's keys are text, which the service reads by its meaning."""
    return str(cell(level))


def _invalid(pointer: str, detail: str) -> InvalidRequest:
    return InvalidRequest(detail, 422, "invalid_input", [Fault(pointer, detail)])


class RequestBuilder:
    """Builds the bodies of one request. Data that several of its jobs share is uploaded once."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._tables: dict[int, InputTable] = {}
        self.uploaded: dict[object, Dataset] = {}
        self.created_path: str | None = None

    def create(self, collection: str, body: Json, path: str | None = None) -> Json:
        """`path` takes the request, if the collection itself does not."""
        document = self._transport.create(path or collection, encode(body), collection=collection)
        self.created_path = f"{collection}/{document['id']}"
        return document

    def job(self, formula: str, data: Data, options: Mapping[str, Any], uses: int = 1) -> Json:
        """`uses` is the number of jobs in the request that have this data."""
        body: Json = {name: value for name, value in options.items() if value is not None and name != "data"}
        body["formula"] = formula
        if "seed" in body:
            if body.get("sampler", {}).get("seed") not in (None, body["seed"]):
                raise _invalid("/sampler/seed", "`seed` and the sampler's `seed` differ. Give only one.")
            body["sampler"] = {**body.get("sampler", {}), "seed": body.pop("seed")}
        if "stack" in body and not isinstance(body["stack"], Mapping):
            body["stack"] = {"columns": body["stack"]}
        if "levels_by" in body:
            body["levels_by"] = {_key(level): own for level, own in body["levels_by"].items()}
        if "predict" in body:
            body["predict"] = InputTable.of(body["predict"]).json()
        if not is_file_or_dataset(data) and (declared := data_levels(self._table(data), formula, body)):
            body["data_levels"] = declared
        return body | self.data(data, uses)

    def data(self, data: Data, uses: int = 1) -> Json:
        """The `data` or the `dataset` field."""
        if isinstance(data, Dataset):
            return {"dataset": data.id}
        if isinstance(data, UUID) or (isinstance(data, str) and _UUID.fullmatch(data)):
            return {"dataset": str(data)}
        source = Path(data) if is_file_or_dataset(data) else self._table(data)
        if isinstance(source, InputTable) and source.size * uses <= MAX_INLINE_CELLS:
            return {"data": source.json()}
        key = source if isinstance(source, Path) else id(data)
        if key not in self.uploaded:
            file = source if isinstance(source, Path) else source.parquet()
            self.uploaded[key] = upload(self._transport, file, {})
        return {"dataset": self.uploaded[key].id}

    def _table(self, data: Data) -> InputTable:
        if id(data) not in self._tables:
            self._tables[id(data)] = InputTable.of(data)
        return self._tables[id(data)]


@contextmanager
def request_builder(transport: Transport) -> Iterator[RequestBuilder]:
    """Deletes the temporary data sets afterwards, since an accepted job holds its own copy of the data."""
    builder = RequestBuilder(transport)
    try:
        yield builder
    except InvalidRequest as error:  # the cause may be how a file was read, such as its sheet
        for key, dataset in builder.uploaded.items():
            for note in dataset.notes if isinstance(key, Path) else ():
                error.add_note(printable(note))
        raise
    finally:
        try:
            for dataset in builder.uploaded.values():
                transport.clean_up("DELETE", f"/v1/datasets/{dataset.id}")
        except INTERRUPTS:
            if builder.created_path:  # the caller will never learn its id
                transport.clean_up("DELETE", builder.created_path)
            raise
