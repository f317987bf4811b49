"""The options that the commands for fitting share, and the parsing of their values."""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from ordfit.cli.errors import CommandError
from ordfit.client import options as types
from ordfit.client.file_formats import REPORT_SUFFIXES, TABLE_FORMATS

PANEL, QUESTIONS = "Fitting models", "Asking a fit"
OUTPUT, PREDICTION, FILE, SERVICE = "Output", "What to predict", "Reading the file", "Service"
_INTEGER = re.compile("0|-?[1-9][0-9]{0,17}")  # without leading zeros, and within 64 bits


def option(help: str, panel: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **settings)


Url = Annotated[
    str | None,
    option(
        "The service. Else ORDFIT_URL, your running `ordfit serve`, or one started for this call.", SERVICE
    ),
]
DataDir = Annotated[Path | None, option("The data directory of your own service.", SERVICE, metavar="DIR")]
AsJson = Annotated[bool, option("Print the service's JSON, and nothing else.", OUTPUT, "--json")]
Report = Annotated[Path | None, option("Write the report, one page, as .html.", OUTPUT, metavar="FILE")]
Output = Annotated[
    Path | None, option("Write the table as .csv or .parquet.", OUTPUT, "--output", "-o", metavar="FILE")
]
Name = Annotated[str | None, option("A name for the job, which other commands take for its id.", OUTPUT)]
Tags = Annotated[list[str] | None, option("A tag for the job. Repeat for more.", OUTPUT)]
NoWait = Annotated[bool, option("Print the id, and leave the job to run.", OUTPUT, "--no-wait")]
FitId = Annotated[str, typer.Argument(metavar="JOB", help="The id or the name of a fit that has succeeded.")]

Scale = Annotated[
    types.Scale | None,
    option(
        "probability, cumulative, exceedance, conditional, mean, quantile or latent.",
        PREDICTION,
        metavar="NAME",
        show_default="probability",
    ),
]
Probs = Annotated[
    list[float] | None, option("With --scale quantile, such as 0.9. Repeat for more.", PREDICTION)
]
Cuts = Annotated[
    list[float] | None,
    option("With --scale exceedance, a value of the response. Repeat for more.", PREDICTION),
]
Groups = Annotated[
    types.Groups | None,
    option("Use a row's own group, a group of no effect, or the average over all groups.", PREDICTION),
]

Sheet = Annotated[str | None, option("The name of a workbook's sheet.", FILE)]
Separator = Annotated[types.Separator | None, option("What stands between fields.", FILE)]
Decimal = Annotated[types.Decimal | None, option("The decimal mark.", FILE)]
Encoding = Annotated[str | None, option("Such as windows-1250. Unicode and Windows-1252 need none.", FILE)]
Markers = Annotated[
    list[str] | None,
    option("A value that means missing in any column, in place of NA and the like. Repeat for more.", FILE),
]
HeaderRow = Annotated[int | None, option("The row of the column names, as a spreadsheet counts.", FILE)]
FirstRow = Annotated[int | None, option("The first row of data.", FILE)]
LastRow = Annotated[int | None, option("The last row of data.", FILE)]


def given(context: typer.Context, *names: str) -> dict[str, Any]:
    """The named options that the user set. The service chooses the defaults of the others."""
    found = ((name, context.params.get(name)) for name in names)
    return {name: value for name, value in found if value not in (None, ()) and value is not False}


def file_options(context: typer.Context) -> dict[str, Any]:
    """The options for reading a file, under the names that an upload takes."""
    found = given(
        context, "sheet", "separator", "decimal", "encoding", "na", "header_row", "first_row", "last_row"
    )
    return {"missing" if name == "na" else name: value for name, value in found.items()}


def parse_levels(texts: Sequence[str], response: str) -> dict[str, list[Any]]:
    """`column=a,b,c` or `column=["a","b"]`. Without a column, the response's."""
    pairs = [
        (response, text) if text.startswith(("[", '"', "<", ">")) or "=" not in text else text.split("=", 1)
        for text in texts
    ]
    return _without_repeats("--levels", [(name, parse_labels(values)) for name, values in pairs])


def parse_lists(option: str, texts: Sequence[str], example: str) -> dict[str, list[Any]]:
    """`name=a,b`, `name=["a","b"]`, or `name=` for none."""
    for text in texts:
        if "=" not in text:
            raise CommandError(f"Write {option} as in {example!r}, not {text!r}.")
    return parse_named(option, texts)


def parse_named(option: str, texts: Sequence[str]) -> dict[str, list[Any]]:
    """As `parse_lists`, where a name may also stand alone."""
    pairs = (text.partition("=") for text in texts)
    return _without_repeats(option, [(name, parse_labels(values)) for name, _, values in pairs])


def parse_labels(text: str) -> list[Any]:
    with suppress(ValueError):  # a label such as [masked] is not JSON
        if text.startswith("["):
            return json.loads(text)
    fields = next(csv.reader([text.replace("\n", " ")], skipinitialspace=True), [])
    return [int(label) if _INTEGER.fullmatch(label) else label for label in map(str.strip, fields)]


def parse_pairs(option: str, texts: Sequence[str], example: str, last: bool = False) -> dict[str, str]:
    """`name=value`. Set `last` to split at the last equals sign, where a name may itself hold one."""
    pairs = [text.rpartition("=") if last else text.partition("=") for text in texts]
    for text, (name, sign, value) in zip(texts, pairs, strict=True):
        if not (name.strip() and sign and value.strip()):
            raise CommandError(f"Write {option} as in {example!r}, not {text!r}.")
    return _without_repeats(option, [(name, value.strip()) for name, _, value in pairs])


def _without_repeats(option: str, pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in pairs:
        if name.strip() in values:
            raise CommandError(f"{option} is given twice for {name.strip()!r}.")
        values[name.strip()] = value
    return values


def check_paths(source: Path | None, report: Path | None, output: Path | None) -> None:
    """Called before any work starts, so that a typing mistake costs no time and overwrites no data."""
    if source is not None and (not source.exists() or source.is_dir()):
        raise CommandError(f"There is no file {source}.")
    if output is not None and output.suffix.lower() not in TABLE_FORMATS:
        raise CommandError(f"The name of --output ends in {' or '.join(TABLE_FORMATS)}.")
    if report is not None and report.suffix.lower() not in ("", *REPORT_SUFFIXES):
        formats = " or ".join(REPORT_SUFFIXES)
        raise CommandError(f"The report is HTML, so the name of --report ends in {formats}.")
    for file in filter(None, (report, output)):
        _check_directory(file)
        if source and file.exists() and file.samefile(source):
            raise CommandError(f"{file} is the data. Name another file to write.")


def check_writable(file: Path, formats: Mapping[str, str], option: str) -> None:
    if file.suffix.lower() not in formats:
        raise CommandError(f"The name of {option} ends in one of {', '.join(formats)}.")
    _check_directory(file)


def check_waiting(no_wait: bool, *files: Path | None) -> None:
    if no_wait and any(files):
        raise CommandError("With --no-wait there is nothing to write yet. Use `ordfit show` later.")


def _check_directory(file: Path) -> None:
    if file.is_dir() or not file.parent.is_dir():
        raise CommandError(f"Cannot write {file}: it is a directory, or its directory is not there.")
