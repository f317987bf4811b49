"""A checked model with its observations: what a job stores, and all that a worker needs."""

from dataclasses import dataclass
from typing import Literal, Self

import msgspec
import numpy as np

from ordfit.model.limits import Limits
from ordfit.model.packing import Packed
from ordfit.model.request import ModelRequest
from ordfit.model.spec import Model
from ordfit.model.table import Table
from ordfit.stats.arrays import Cells, Floats, Ints


class _Stored(msgspec.Struct, frozen=True):
    """The matrices are left out: a dummy column takes far more room than the labels that it encodes."""

    version: Literal[1]
    model: bytes
    y: Packed
    counts: Packed
    cell_of_row: Packed
    table: memoryview
    dropped: int
    predict: bytes | None
    fingerprint: str


@dataclass(frozen=True, eq=False)
class Design:
    model: Model
    cells: Cells
    cell_of_row: Ints  # (input rows,); −1 for a row that was dropped or has weight 0
    table: Table  # at the kept rows: the columns that the model uses, and others with few levels
    dropped: int  # rows with a missing value
    predict: Table | None
    fingerprint: str  # of the kept rows' responses and weights, in order

    @property
    def observations(self) -> int:
        return int(self.cells.counts.sum())

    @property
    def cell_of_kept(self) -> Ints:
        """The cell of each row of `table`."""
        return self.cell_of_row[self.cell_of_row >= 0]

    @property
    def row_counts(self) -> Floats:
        """The weight of each row of `table`."""
        weights = self.model.weights
        return np.ones(len(self.table)) if weights is None else self.table[weights].numbers()

    def to_bytes(self) -> bytes:
        stored = _Stored(
            version=1,
            model=self.model.to_json(),
            y=Packed.of(self.cells.y),
            counts=Packed.of(self.cells.counts.astype(np.int64)),
            cell_of_row=Packed.of(self.cell_of_row),
            table=memoryview(self.table.to_bytes()),
            dropped=self.dropped,
            predict=None if self.predict is None else self.predict.to_bytes(),
            fingerprint=self.fingerprint,
        )
        return msgspec.msgpack.encode(stored)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        stored = msgspec.msgpack.decode(data, type=_Stored)
        model, table = Model.from_json(stored.model), Table.from_bytes(stored.table)
        y, cell_of_row = stored.y.array(), stored.cell_of_row.array()
        row_of_cell = np.empty(len(y), np.int64)
        row_of_cell[cell_of_row[cell_of_row >= 0]] = np.arange(len(table))
        predictors = model.encode(table.take(row_of_cell), "")
        cells = Cells(predictors, y, stored.counts.array().astype(np.float64))
        predict = None if stored.predict is None else Table.from_bytes(stored.predict)
        return cls(model, cells, cell_of_row, table, stored.dropped, predict, stored.fingerprint)


def build_design(request: ModelRequest, table: Table, limits: Limits) -> Design:
    """Check a request, with its `predict` rows, against its data. Pointers are relative to the request."""
    raise NotImplementedError


def build_model(request: ModelRequest, table: Table, limits: Limits) -> Model:
    """A model to simulate from: the table needs no response, and the model need not be identified."""
    raise NotImplementedError
