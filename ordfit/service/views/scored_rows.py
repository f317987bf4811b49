"""A scoring job's stored blocks as one file, which is written as it is sent."""

from collections.abc import Iterable, Iterator
from io import BytesIO

import polars as pl
import pyarrow.parquet as pq

from ordfit.results.export.tabular import TableFormat, write_table


def as_file(blocks: Iterable[bytes], format: TableFormat) -> Iterator[bytes]:
    """Each block is Parquet, and all have the same columns. Only one is held at a time."""
    return _as_csv(blocks) if format == "csv" else _as_parquet(blocks)


def _as_csv(blocks: Iterable[bytes]) -> Iterator[bytes]:
    for number, block in enumerate(blocks):
        yield write_table(pl.read_parquet(block), "csv", header=number == 0)


def _as_parquet(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """A row group for each block. The writer counts its own offsets, so its buffer can be emptied."""
    buffer, writer = BytesIO(), None
    for block in blocks:
        rows = pq.read_table(BytesIO(block))
        # Figures seldom repeat, so a dictionary of them is slower to write, and larger.
        writer = writer or pq.ParquetWriter(buffer, rows.schema, compression="zstd", use_dictionary=False)
        writer.write_table(rows)
        yield _emptied(buffer)
    if writer is not None:
        writer.close()
    yield _emptied(buffer)


def _emptied(buffer: BytesIO) -> bytes:
    content = buffer.getvalue()
    buffer.seek(0)
    buffer.truncate()
    return content
