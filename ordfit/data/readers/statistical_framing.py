"""The checks that ReadStat leaves out, without which a file would silently lose or gain rows or labels."""

import io
import re

from ordfit.data.readers.options import FileFormat, file_error
from ordfit.data.readers.statistical import damaged

# A transport file is a series of 80-byte records, padded with spaces (SAS technical paper TS-140).
_RECORD_BYTES = 80
_MEMBER = re.compile(rb"HEADER RECORD\*{7}MEMB(?:ER|V8) +HEADER RECORD!{7}")
_ROWS = re.compile(rb"HEADER RECORD\*{7}OBS(?:V8)? +HEADER RECORD!{7}")


class WatchedFile(io.BytesIO):
    """Notes a read that breaks off. In Stata's labels, ReadStat takes it for their end."""

    broke_off = False

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        self.broke_off |= 0 < len(data) < (size or 0)
        return data


def check_framing(content: bytes, format: FileFormat) -> None:
    # Stata's value labels come last.
    if format == "dta" and content.startswith(b"<stata_dta>") and b"</stata_dta>" not in content[-100:]:
        raise damaged(format)
    if format == "xpt" and len(content) % _RECORD_BYTES:
        raise damaged(format)
    if format == "xpt" and (members := sum(1 for _ in _MEMBER.finditer(content))) > 1:
        raise file_error(f"The transport file holds {members:,} data sets. Export only the one to be fitted.")


def check_last_row(content: bytes, format: FileFormat, row_bytes: int) -> None:
    """A transport file does not count its rows, so only a row that breaks off shows that it was cut short."""
    if format == "xpt" and (header := _ROWS.search(content)):
        spare = (len(content) - header.start() - _RECORD_BYTES) % row_bytes
        if content[len(content) - spare :].strip(b" \0"):
            raise damaged(format)
