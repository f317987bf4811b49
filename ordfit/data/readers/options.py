"""The options for reading a file, and the errors that all readers share."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from ordfit.errors import Fault, InvalidInput
from ordfit.limits import Limits

FileFormat = Literal["csv", "xlsx", "parquet", "json", "sav", "zsav", "dta", "sas7bdat", "xpt"]
Separator = Literal["tab", "semicolon", "pipe", "comma", "space"]
Decimal = Literal["point", "comma"]
Encoding = Literal[
    "utf-8", "utf-16le", "utf-16be", "windows-1250", "windows-1251", "windows-1252", "windows-1253",
    "windows-1254", "windows-1255", "windows-1256", "windows-1257", "iso-8859-1", "iso-8859-2", "iso-8859-15",
    "mac-roman", "cp850", "cp932", "cp949", "gb18030", "big5",
]  # fmt: skip
RowNumber = Annotated[int, Field(ge=1, le=10**9)]

STATISTICAL_FORMATS: dict[FileFormat, str] = {
    "sav": "SPSS",
    "zsav": "SPSS",
    "dta": "Stata",
    "sas7bdat": "SAS",
    "xpt": "SAS",
}
READABLE = "CSV, TSV, xlsx, Parquet, JSON, or a data file of SPSS, Stata or SAS"


class ReadOptions(BaseModel):
    """For CSV and xlsx. Each is worked out from the file unless it is set. Rows count as in a spreadsheet."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    separator: Separator | None = Field(None, description="What stands between the fields of a text file.")
    decimal: Decimal | None = Field(None, description="The decimal mark; the other mark groups thousands.")
    encoding: Encoding | None = Field(
        None, description="Of text that is not Unicode or Windows-1252, or of an SPSS, Stata or SAS file."
    )
    missing: list[str] | None = Field(
        None, max_length=100, description="Each value that means missing, in place of the usual ones."
    )
    sheet: str | None = Field(None, description="The name of a workbook's sheet.")
    header_row: RowNumber | None = Field(None, description="The row of the column names.")
    first_row: RowNumber | None = Field(None, description="The first row of data.")
    last_row: RowNumber | None = Field(None, description="The last row of data.")

    @property
    def markers(self) -> list[str]:
        """Those of `missing` that are not blank."""
        return list(dict.fromkeys(filter(None, map(str.strip, self.missing or ()))))


def file_error(detail: str, option: str = "") -> InvalidInput:
    """A refusal of the file, or of one option."""
    return InvalidInput(Fault(f"/query/{option}" if option else "", detail))


def check_unpacked_size(size: int, limits: Limits) -> None:
    advice = "Leave out the columns that no model needs, and any stray value far from the table; or send CSV."
    limits.check("unpacked_bytes", size, "", "The file unpacks to at least {} bytes", advice)
