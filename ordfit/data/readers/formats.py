"""Detects a file's format from its content, and calls that format's reader."""

import re

from ordfit.data.readers.options import READABLE, STATISTICAL_FORMATS, FileFormat, ReadOptions, file_error
from ordfit.data.table import Table
from ordfit.limits import Limits

_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*[{\[\]]|\{\s*["}])')
_OPTIONS: dict[FileFormat, set[str]] = {
    "csv": set(ReadOptions.model_fields) - {"sheet"},
    "xlsx": set(ReadOptions.model_fields) - {"separator", "encoding"},
    "parquet": set(),
    "json": set(),
    **{format: {"encoding"} for format in STATISTICAL_FORMATS},
}
_SAS = bytes(12) + b"\xc2\xea\x81"
_SIGNATURES: dict[FileFormat, re.Pattern[bytes]] = {
    "xlsx": re.compile(rb"PK\x03\x04"),
    "sav": re.compile(rb"\$FL2"),
    "zsav": re.compile(rb"\$FL3"),
    # Before Stata 13, a file began with its release, its byte order and a 1.
    "dta": re.compile(rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01"),
    "sas7bdat": re.compile(_SAS + b"\x60"),
    "xpt": re.compile(rb"HEADER RECORD\*{7}LIB"),
}
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password",
    _SAS + b"\x63": "a SAS catalog, which holds formats and no data",
    b"**COMPRESSED**": "from SAS's PROC CPORT, which only SAS can read",
    b"\x1c" + bytes(7) + b"ENCRYPTEDSAV": "an SPSS file with a password",
    b"\x1f\x8b": "compressed",
    b"%PDF": "a PDF",
}


def format_of(content: bytes, options: ReadOptions, media_type: str = "") -> FileFormat:
    """Only JSON's media type is trusted, since curl labels every raw body as a form."""
    for signature, what in _OTHER_FORMATS.items():
        if content.startswith(signature):
            raise file_error(f"The file is {what}. Save it as {READABLE}.")
    found: FileFormat = "csv"
    if signed := [format for format, signature in _SIGNATURES.items() if signature.match(content)]:
        found = signed[0]
    elif content.startswith(b"PAR1\x15") or (content.startswith(b"PAR1") and content.endswith(b"PAR1")):
        found = "parquet"
    elif media_type == "application/json" or _JSON.match(content):
        found = "json"
    for option in ReadOptions.model_fields:
        if getattr(options, option) is not None and option not in _OPTIONS[found]:
            advice = "Give the job `missing_values` instead." if option == "missing" else "Leave it out."
            raise file_error(f"The file is {found}, to which `{option}` does not apply. {advice}", option)
    return found


def read_file(content: bytes, options: ReadOptions, limits: Limits) -> Table:
    """Any format but JSON, which `Table.from_json` reads."""
    # Arrow and calamine are large, and only a process that reads a file should load them.
    from ordfit.data.readers import delimited, parquet, statistical, workbook

    found = format_of(content, options)
    if found in STATISTICAL_FORMATS:
        return statistical.read(content, found, options, limits)
    if found == "parquet":
        return parquet.read(content, limits)
    return (workbook if found == "xlsx" else delimited).read(content, options, limits)
