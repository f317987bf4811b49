"""The stored form of a `Design`, as MessagePack."""

from typing import Literal

import msgspec
import numpy as np

from ordfit.data.packing import Packed
from ordfit.data.table import StoredTable, Table
from ordfit.likelihood.collapse import representatives
from ordfit.likelihood.values import Cells
from ordfit.model.design.continuous import response_of
from ordfit.model.design.design import Design
from ordfit.model.design.encoding import encode
from ordfit.model.design.folds import FoldPlan
from ordfit.results.storage.model_format import decode_model, encode_model


class _Stored(msgspec.Struct, frozen=True):
    """The matrices are left out: a dummy column takes far more room than the labels that it encodes."""

    version: Literal[1, 2]
    model: bytes
    y: Packed
    counts: Packed
    cell_of_row: Packed
    table: StoredTable | memoryview  # version 1 has its bytes, which take one more copy to write
    dropped: int
    predict: bytes | None
    fingerprint: str
    sampling_weights: bool = False
    cross_validation: FoldPlan | None = None


def encode_design(design: Design) -> bytes:
    stored = _Stored(
        version=2,
        model=encode_model(design.model),
        y=Packed.of(design.cells.y),
        counts=Packed.of(design.cells.counts.astype(np.float64 if design.model.survey else np.int64)),
        cell_of_row=Packed.of(design.cell_of_row),
        table=design.table.to_stored(),
        dropped=design.dropped,
        predict=None if design.predict is None else design.predict.to_bytes(),
        fingerprint=design.fingerprint,
        sampling_weights=design.sampling_weights,
        cross_validation=design.cross_validation,
    )
    return msgspec.msgpack.encode(stored)


def decode_design(data: bytes) -> Design:
    stored = msgspec.msgpack.decode(data, type=_Stored)
    model, rows = decode_model(stored.model), stored.table
    table = Table.from_stored(rows) if isinstance(rows, StoredTable) else Table.from_bytes(rows)
    y, cell_of_row = stored.y.array(), stored.cell_of_row.array()
    row_of_cell = representatives(cell_of_row[cell_of_row >= 0], len(y))
    predictors = encode(model, table.take(row_of_cell), "")
    counts = stored.counts.array().astype(np.float64)
    cells = Cells(predictors, y, counts, response_of(model, table, cell_of_row))
    predict = None if stored.predict is None else Table.from_bytes(stored.predict)
    return Design(
        model,
        cells,
        cell_of_row,
        table,
        stored.dropped,
        predict,
        stored.fingerprint,
        stored.sampling_weights,
        stored.cross_validation,
    )
