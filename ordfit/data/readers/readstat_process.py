"""The process that reads one SPSS, Stata or SAS file through pyreadstat. `statistical.read` starts it."""

import io
import math
import os
import resource
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import msgspec
import psutil
import pyreadstat

from ordfit.data.readers.options import STATISTICAL_FORMATS, FileFormat, check_unpacked_size, file_error
from ordfit.data.readers.statistical import REFUSED, Task, damaged
from ordfit.data.readers.statistical_columns import to_column
from ordfit.data.readers.statistical_framing import WatchedFile, check_framing, check_last_row
from ordfit.data.table import Table, check_shape
from ordfit.errors import InvalidInput
from ordfit.limits import MB, Limits

_READERS: dict[FileFormat, Callable[..., Any]] = {
    "sav": pyreadstat.read_sav,
    "zsav": pyreadstat.read_sav,
    "dta": pyreadstat.read_dta,
    "sas7bdat": pyreadstat.read_sas7bdat,
    "xpt": pyreadstat.read_xport,
}
_ICONV_NAMES = {"mac-roman": "macintosh"}
_OBJECT_BYTES = 64  # that Python adds to each entry that pyreadstat returns
_GROUP_BYTES = 512 * MB  # of the columns that are read in one pass over the file
_SPARE_BYTES = 128 * MB  # for the library's buffers
# The CPU time allowed for one pass, which is ten or more times what a sound file takes.
_LEAST_SECONDS = 3
_BYTES_PER_SECOND = 2 * MB  # of the file, and of its rows once unpacked
_MAX_COMPRESSION = 8 * 1032  # SPSS's byte codes, and then zlib at its best


@dataclass(frozen=True)
class _File:
    content: bytes
    task: Task
    limits: Limits

    def parse(
        self, unpacked: int = 0, source: io.BytesIO | None = None, **options: Any
    ) -> tuple[dict[str, list[Any]], Any]:
        """One pass, over rows of about this many bytes. Declared missing values come back as they are."""
        format, encoding = self.task.format, self.task.encoding
        if format != "xpt":
            options["user_missing"] = True
        if encoding is not None:
            options["encoding"] = _ICONV_NAMES.get(encoding, encoding)
        unpacked = min(unpacked, _MAX_COMPRESSION * len(self.content))  # a header may claim any size
        seconds = _LEAST_SECONDS + (len(self.content) + unpacked) / _BYTES_PER_SECOND
        # Without rows, a pass holds only names and labels, which are no larger than the file.
        objects = _GROUP_BYTES + self.limits.unpacked_bytes
        memory = _SPARE_BYTES + (objects if unpacked else min(objects, _OBJECT_BYTES * len(self.content)))
        try:
            with _at_most(seconds, memory):
                return _READERS[format](source or io.BytesIO(self.content), output_format="dict", **options)
        except Exception as error:  # what a damaged file makes the library raise is of any type
            if isinstance(error, OverflowError) and not options.get("disable_datetime_conversion"):
                raise _DateOutOfRange from None
            raise self._refusal(error) from None

    def _refusal(self, error: Exception) -> InvalidInput:
        if isinstance(error, UnicodeDecodeError) or "encoding" in str(error):
            stated = self.task.encoding or "the encoding that it declares, or else UTF-8"
            return file_error(
                f"The file's text is not valid in {stated}. Set `encoding` to the one that it was saved in, "
                "such as windows-1252. If that fails too, the file is damaged.",
                "encoding",
            )
        if isinstance(error, MemoryError):
            allowed = f"the limit `unpacked_bytes` of {self.limits.unpacked_bytes:,}"
            return file_error(f"The file is damaged, or unpacks to more than {allowed}.")
        return damaged(self.task.format)


class _DateOutOfRange(Exception):
    """Python's dates end with the year 9999."""


@contextmanager
def _at_most(seconds: float, memory: int) -> Iterator[None]:
    """Past this much more CPU time the kernel ends the process, and past this memory, allocations fail."""
    allowed = {
        resource.RLIMIT_CPU: math.ceil(time.process_time() + seconds),
        resource.RLIMIT_AS: psutil.Process().memory_info().vms + memory,
    }
    before = {kind: resource.getrlimit(kind) for kind in allowed}
    for kind, (soft, hard) in before.items():
        if soft == resource.RLIM_INFINITY or allowed[kind] < soft:
            resource.setrlimit(kind, (allowed[kind], hard))
    try:
        yield
    finally:
        for kind, limit in before.items():
            resource.setrlimit(kind, limit)


def _read(file: _File) -> Table:
    format, limits = file.task.format, file.limits
    check_framing(file.content, format)
    source = WatchedFile(file.content)
    _, header = file.parse(source=source, metadataonly=True, disable_datetime_conversion=True)
    widths: dict[str, int] = header.variable_storage_width
    if not widths or None in widths or min(widths.values()) < 0 or (format == "dta" and source.broke_off):
        raise damaged(format)
    check_shape(0, len(widths), "", limits)
    row_bytes = max(1, sum(widths.values()))
    rows, count = header.number_rows, "{}"
    if rows is None:
        rows, count = _count_rows(file, widths), "at least {}"
    limits.check("rows", rows, "", f"The file has {count} rows")
    check_shape(rows, len(widths), "", limits)
    check_unpacked_size(rows * row_bytes, limits)
    if not rows:
        raise file_error("The file has no rows.")
    check_last_row(file.content, format, row_bytes)

    notes = [f"Read as {STATISTICAL_FORMATS[format]} data (.{format})."]
    columns, text_bytes = {}, 0
    for names in _groups(widths, rows):
        try:
            entries, metadata = file.parse(rows * row_bytes, usecols=names, row_limit=rows)
        except _DateOutOfRange:
            options = {"usecols": names, "row_limit": rows, "disable_datetime_conversion": True}
            entries, metadata = file.parse(rows * row_bytes, **options)
            notes.append("A date lies outside the years 1 to 9999, so dates were left as the file's numbers.")
        for name in names:
            if len(entries.get(name, ())) != rows:
                raise damaged(format)
            column = columns[name] = to_column(name, entries.pop(name), metadata, format)
            # Stata's long strings lie outside the rows, and many columns may share one set of labels.
            text_bytes += sum(len(str(label)) for label in column.labels or ())
            text_bytes += sum(len(str(label)) for _, label in column.value_labels)
            check_unpacked_size(text_bytes, limits)
    return Table.of(columns, rows).with_notes(dict.fromkeys(notes))


def _count_rows(file: _File, widths: dict[str, int]) -> int:
    """For a file that does not say. Reads its narrowest column, and stops at the first row past a limit."""
    limits, row_bytes = file.limits, max(1, sum(widths.values()))
    most = 1 + min(limits.rows, limits.table_cells // len(widths), limits.unpacked_bytes // row_bytes)
    name = min(widths, key=widths.__getitem__)
    unpacked = most * row_bytes
    entries, _ = file.parse(unpacked, usecols=[name], row_limit=most, disable_datetime_conversion=True)
    return len(entries.get(name, ()))


def _groups(widths: dict[str, int], rows: int) -> Iterator[list[str]]:
    """The columns, in groups whose entries fit in memory as Python objects."""
    names: list[str] = []
    size = 0
    for name, width in widths.items():
        own = rows * (width + _OBJECT_BYTES)
        if names and size + own > _GROUP_BYTES:
            yield names
            names, size = [], 0
        names.append(name)
        size += own
    yield names


def _main(argument: str) -> int:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold the caller's data
    warnings.filterwarnings("error", "column .* is duplicated")  # which no sound file has
    task = msgspec.json.decode(argument, type=Task)
    file = _File(sys.stdin.buffer.read(), task, Limits.model_validate(task.limits))
    with os.fdopen(os.dup(1), "wb") as results:
        os.dup2(2, 1)  # what the library prints must not land in the results
        try:
            results.write(_read(file).to_bytes())
        except InvalidInput as error:
            results.write(msgspec.json.encode(error.faults))
            return REFUSED
    return 0


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1]))
