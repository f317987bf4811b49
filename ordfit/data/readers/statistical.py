"""SPSS, Stata and SAS files.

ReadStat is a C library, which a damaged file can crash, hang or lead to allocate without bound. So each file
is read by a process of its own, `readstat_process`, whose death is just that file's refusal.
"""

import signal
import subprocess
import sys

import msgspec

from ordfit.data.readers.options import STATISTICAL_FORMATS, Encoding, FileFormat, ReadOptions, file_error
from ordfit.data.table import Table
from ordfit.errors import Fault, InvalidInput
from ordfit.limits import Limits

REFUSED = 3  # the process's exit status when it writes faults in place of a table
_MAX_SECONDS = 600  # the process limits its own CPU time, so this ends only one that waits forever
_FATAL = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGFPE", "SIGILL", "SIGXCPU")  # which a file's content can cause


class Task(msgspec.Struct, frozen=True):
    """The process's argument. The file is its standard input."""

    format: FileFormat
    encoding: Encoding | None
    limits: dict[str, int | float]


def read(content: bytes, format: FileFormat, options: ReadOptions, limits: Limits) -> Table:
    task = msgspec.json.encode(Task(format, options.encoding, limits.model_dump()))
    command = [sys.executable, "-P", "-m", f"{__package__}.readstat_process", task.decode()]
    try:
        process = subprocess.run(command, input=content, capture_output=True, timeout=_MAX_SECONDS)
    except subprocess.TimeoutExpired:
        raise damaged(format) from None
    if process.returncode == REFUSED:
        raise InvalidInput(*msgspec.json.decode(process.stdout, type=list[Fault]))
    if -process.returncode in (getattr(signal, name) for name in _FATAL):
        raise damaged(format)
    if process.returncode:  # a fault of the service, and not of the file
        output = process.stderr.decode(errors="replace")
        raise RuntimeError(f"The reader of {format} files exited with {process.returncode}: {output}")
    return Table.from_bytes(process.stdout)


def damaged(format: FileFormat) -> InvalidInput:
    program = STATISTICAL_FORMATS[format]
    detail = f"The file begins as a .{format} file does, but it is cut short or damaged."
    return file_error(f"{detail} Save it again from {program}, or send it as CSV.")
