"""Data sets: upload, read, list and delete."""

from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Query, Response
from pydantic import Field, TypeAdapter

from ordfit.data.ranks import in_rank_order
from ordfit.data.readers.formats import format_of, read_file
from ordfit.data.readers.options import ReadOptions, file_error
from ordfit.data.table import Table
from ordfit.limits import Limits
from ordfit.model.request import Data, Tag
from ordfit.service.dependencies import Context, IdempotencyKey, Upload
from ordfit.service.http.json_parsing import parse_json
from ordfit.service.http.openapi import FILE_SCHEMA
from ordfit.service.http.queries import PageQuery
from ordfit.service.http.responses import json_response
from ordfit.service.intake.data_loader import MAX_NAME_LENGTH, DataLoader
from ordfit.service.views.datasets import Dataset, DatasetPage, dataset_json, describe
from ordfit.store import datasets, records
from ordfit.store.postgres.idempotency import Idempotency

router = APIRouter(prefix="/v1/datasets", tags=["data sets"])

_FORM = {"type": "object", "properties": {"file": FILE_SCHEMA}, "required": ["file"]}
_EXAMPLE = "relief,treatment\nnone,placebo\nsome,placebo\nsome,drug\nfull,drug\n"
_BODIES: dict[str, Any] = {
    "application/octet-stream": {"schema": FILE_SCHEMA},
    "text/csv": {"schema": {"type": "string"}, "example": _EXAMPLE},
    "application/json": {"schema": TypeAdapter(Data).json_schema()},
    "multipart/form-data": {"schema": _FORM},
}


class UploadOptions(ReadOptions):
    name: Tag | None = Field(None, description="The data set's name; by default that of the form's file.")


@router.post(
    "",
    status_code=201,
    response_model=Dataset,
    openapi_extra={"requestBody": {"required": True, "content": _BODIES}},
)
async def create_dataset(
    context: Context, body: Upload, options: Annotated[UploadOptions, Query()], key: IdempotencyKey = None
) -> Response:
    """Store a CSV, TSV, xlsx, Parquet, JSON, SPSS, Stata or SAS file, sent as the body or in a form."""
    # Always in a helper: however small, a file may unpack to much, or crash its reader.
    dataset = await context.in_helper(_store, options, context.loader(body, key))
    return json_response(dataset_json(dataset), 201, {"Location": f"{router.prefix}/{dataset.id}"})


@router.get("", response_model=DatasetPage)
async def list_datasets(context: Context, query: Annotated[PageQuery, Query()]) -> Response:
    """The caller's data sets, newest first."""
    page = await context.page(datasets.page, query)
    items = [msgspec.Raw(dataset_json(dataset)) for dataset in page.items]
    return json_response(msgspec.json.encode({"items": items, "next": page.next}))


@router.get("/{dataset_id}", response_model=Dataset)
async def read_dataset(dataset_id: str, context: Context) -> Response:
    """Each column's type, levels and count of missing values."""
    return json_response(dataset_json(await context.read(datasets.get, dataset_id, "data set")))


@router.delete("/{dataset_id}", status_code=204)
async def delete_dataset(dataset_id: str, context: Context) -> None:
    """Remove the data set. The jobs that used it keep their results."""
    await context.write(datasets.delete, dataset_id, "data set")


def _store(options: UploadOptions, loader: DataLoader) -> records.DatasetRow:
    content, limits = loader.body.read(), loader.limits
    format = format_of(content, options, loader.body.media_type)
    table = _read_json(content, limits) if format == "json" else read_file(content, options, limits)
    if not len(table) or not table.names:
        raise file_error("The file has no rows, or no columns.")
    longest = max(map(len, table.names))
    limits.check("label_length", longest, "", "A column's name has {} characters", "Shorten it.")
    table = table.replace({name: in_rank_order(table[name]) for name in table.names})
    idempotency = (
        Idempotency.of(loader.key, options.model_dump_json().encode() + content) if loader.key else None
    )
    name = options.name or (loader.body.filename or "").replace("\0", "")[:MAX_NAME_LENGTH] or None
    stored = table.to_bytes(), describe(table, format)
    return loader.database.write(datasets.create, loader.owner, *stored, idempotency, name=name)


def _read_json(content: bytes, limits: Limits) -> Table:
    """Also reads `{"data": …}`, as a simulation returns, unless that is one column which is called data."""
    document = parse_json(content, limits)
    match document:
        case {"data": dict() | [dict(), *_] as inner, **others}:
            notes = ["Read the JSON's field `data`, and no other."] if others else []
            return Table.from_json(inner, "", limits).with_notes(notes)
    return Table.from_json(document, "", limits)
