"""Predictions for every row of a table, a block of rows at a time. A bad row gets its reason."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import count, product
from math import isfinite
from typing import Annotated

import numpy as np
import polars as pl
from pydantic import Field

from ordfit.analysis.predictions.answers import NO_CATEGORY, Answers
from ordfit.analysis.predictions.new_rows import PredictionOptions, RowPredictor, Scaled
from ordfit.analysis.scoring.row_errors import row_errors
from ordfit.arrays import Ints, Map, chunks
from ordfit.data.column import Column
from ordfit.data.labels import EXACT
from ordfit.data.request_table import RequestTable
from ordfit.data.table import Table
from ordfit.errors import Faults, InvalidInput
from ordfit.limits import Limits
from ordfit.model.request import DataRequest, Tag
from ordfit.results.export.tabular import label_series
from ordfit.results.fit import StoredFit
from ordfit.results.schema import FitWarning
from ordfit.results.scoring import ScoringResult, UnscoredRows
from ordfit.wording import child, counted, quote

PHASE = "scoring"
MOST_ID_COLUMNS = 100
_BLOCK_ROWS = 10_000
_BLOCK_VALUES = 400_000  # figures
_MOST_REASONS = 10
_MOST_COUNTED = 100  # distinct errors in a block, since each may quote its own value
_ROW_NUMBER = "row_number"
_LAST_COLUMNS = ("most_likely", "extrapolated", "note", "error")


class ScoringOptions(PredictionOptions):
    id_columns: Annotated[list[str], Field(max_length=MOST_ID_COLUMNS)] = Field(
        default_factory=list, description="Columns to copy into the answer."
    )
    intervals: bool = Field(True, description="Give each estimate's `se`, `lower` and `upper` too.")


class ScoringRequest(DataRequest, ScoringOptions):
    """The rows to score, which need no response: either `data` or `dataset`."""

    name: Tag | None = Field(None, description="The caller's name for the job.")
    tags: list[Tag] = Field(default_factory=list, max_length=50, description="Lists filter on these.")


def columns_to_score(
    fit: StoredFit, table: Table, options: ScoringOptions, pointer: str, limits: Limits
) -> Table:
    """The model's columns and the ids. Refuses what is wrong with the whole table, and no single row."""
    model, data, faults = fit.model, RequestTable(table, pointer), Faults()
    taken = {_ROW_NUMBER, *_figure_columns(RowPredictor(fit, options).heading(), options), *_LAST_COLUMNS}
    for index, name in enumerate(options.id_columns):
        if name not in table:
            faults.add(child("/id_columns", index), f"For `id_columns`, {data.absence(name)}")
        elif name in taken:
            detail = f"The answer has a column {quote(name)} already. List it once, or rename it in the data."
            faults.add(child("/id_columns", index), detail)
        taken.add(name)
    if not len(table):
        faults.add(pointer, "The data has no rows.")
    with faults.reporting():
        row_errors(model, table.take(np.arange(min(len(table), 1))), pointer)
    advice = 'Score fewer rows at a time, set `intervals` to false, or ask for "scale": "mean".'
    fewer = "Set `intervals` to false, give `cuts`, or ask for another `scale`."
    limits.check("table_columns", len(taken), "/scale", "The answer would have {} columns", fewer)
    limits.check("scored_values", len(table) * len(taken), pointer, "The answer would hold {} values", advice)
    used = [variable.name for variable in model.variables if variable.name in table]
    return table.select(dict.fromkeys([*used, *options.id_columns]))


def figure_count(fit: StoredFit, options: ScoringOptions) -> int:
    """In each row of the answer."""
    return len(_figure_columns(RowPredictor(fit, options).heading(), options))


def _figure_columns(heading: Scaled, options: ScoringOptions) -> list[str]:
    endings = ("", " se", " lower", " upper") if options.intervals else ("",)
    return [label + ending for label, ending in product(heading.labels, endings)]


@dataclass(frozen=True)
class _Tally:
    """Of one block."""

    unscored: int
    errors: Counter[str]  # the commonest
    first_rows: dict[str, int]  # of each error, from 1
    extrapolated: int


class TableScorer:
    def __init__(self, fit: StoredFit, table: Table, options: ScoringOptions) -> None:
        self._fit, self._table, self._options = fit, table, options
        self._predictor = RowPredictor(fit, options)
        self._heading = self._predictor.heading()
        self._figures = _figure_columns(self._heading, options)
        self._ids = [_series(name, table[name]) for name in options.id_columns]
        self._categories = label_series("most_likely", fit.model.categories)
        width = 4 * len(self._heading.labels)
        self.blocks = list(chunks(len(table), width, min(_BLOCK_VALUES, _BLOCK_ROWS * width)))

    def run(
        self,
        job: str,
        write: Callable[[int, pl.DataFrame], None],
        progress: Callable[[float], None],
        parallel_map: Map,
    ) -> ScoringResult:
        """`write` gets each block's number and its rows, in any order and from any thread."""
        finished = count(1)

        def score(block: int) -> _Tally:
            frame = self._frame(self.blocks[block], parallel_map)
            write(block, frame)
            progress(next(finished) / len(self.blocks))
            bad = frame.drop_nulls("error").group_by("error").agg(pl.len(), pl.col(_ROW_NUMBER).min())
            common = bad.sort("len", _ROW_NUMBER, descending=[True, False]).head(_MOST_COUNTED).rows()
            errors = Counter({error: rows for error, rows, _ in common})
            first_rows = {error: first for error, _, first in common}
            return _Tally(frame["error"].count(), errors, first_rows, int(frame["extrapolated"].sum()))

        return self._result(job, list(parallel_map(score, range(len(self.blocks)))))

    def _frame(self, block: slice, parallel_map: Map) -> pl.DataFrame:
        rows = np.arange(block.start, block.stop)
        table = self._table.take(rows)
        errors = row_errors(self._fit.model, table, "")
        good = np.setdiff1d(np.arange(len(rows)), list(errors))
        figures = np.full((len(rows), len(self._figures)), np.nan)
        likeliest, extrapolated = np.full(len(rows), NO_CATEGORY), np.zeros(len(rows), bool)
        notes, kept = np.full(len(rows), "", object), slice(None if self._options.intervals else 1)
        for some, answers in self._answers(table, good, errors, parallel_map):
            figures[some] = answers.figures[:, kept].transpose(0, 2, 1).reshape(len(some), -1)
            likeliest[some], extrapolated[some] = answers.likeliest, answers.extrapolated
            notes[some] = answers.notes
        for row in good[likeliest[good] == NO_CATEGORY].tolist():  # the data cannot determine it
            errors[row], notes[row] = notes[row], ""
        is_unscored = pl.Series(likeliest == NO_CATEGORY)
        return pl.DataFrame(
            [
                pl.Series(_ROW_NUMBER, rows + 1),
                *(ids[block] for ids in self._ids),
                *(
                    pl.Series(name, own, nan_to_null=True)
                    for name, own in zip(self._figures, figures.T, strict=True)
                ),
                self._categories.gather(pl.Series(likeliest).set(is_unscored, None)),
                pl.Series("extrapolated", extrapolated).set(is_unscored, None),
                pl.Series("note", notes.tolist(), pl.String).replace("", None),
                pl.Series("error", [*map(errors.get, range(len(rows)))], pl.String),
            ]
        )

    def _answers(
        self, table: Table, rows: Ints, errors: dict[int, str], parallel_map: Map
    ) -> Iterator[tuple[Ints, Answers]]:
        """What only a prediction shows, such as an overflow, is found by halving, and added to `errors`."""
        if not len(rows):
            return
        try:
            yield rows, self._predictor.answers(table.take(rows), parallel_map=parallel_map)
        except InvalidInput as error:
            if len(rows) == 1:
                errors[int(rows[0])] = str(error)
                return
            for half in np.array_split(rows, 2):
                yield from self._answers(table, half, errors, parallel_map)

    def _result(self, job: str, tallies: Sequence[_Tally]) -> ScoringResult:
        errors = sum((tally.errors for tally in tallies), Counter[str]())
        first_rows = {error: row for tally in reversed(tallies) for error, row in tally.first_rows.items()}
        rows, unscored = len(self._table), sum(tally.unscored for tally in tallies)
        reasons = [
            UnscoredRows(error=error, rows=amount, first_row_number=first_rows[error])
            for error, amount in errors.most_common(_MOST_REASONS)
        ]
        extrapolated = sum(tally.extrapolated for tally in tallies)
        return ScoringResult(
            fit=job,
            rows=rows,
            scored=rows - unscored,
            unscored=unscored,
            extrapolated=extrapolated,
            reasons=reasons,
            blocks=len(self.blocks),
            columns=[_ROW_NUMBER, *self._options.id_columns, *self._figures, *_LAST_COLUMNS],
            **self._heading.model_dump(include={"scale", "labels", "groups", "interval", "draws"}),
            warnings=list(_warnings(unscored, reasons, extrapolated)),
        )


def _warnings(unscored: int, reasons: Sequence[UnscoredRows], extrapolated: int) -> Iterator[FitWarning]:
    if unscored:
        example = f"In row {reasons[0].first_row_number}: {reasons[0].error}"
        message = (
            f"{counted(unscored, 'row')} could not be scored, and the column `error` says why. {example}"
        )
        yield FitWarning(code="unscored_rows", message=message)
    if extrapolated:
        message = (
            f"The fitted data does not reach the values in {counted(extrapolated, 'row')}. The column "
            "`extrapolated` marks them, and `note` names the value. Look for slips and missing-value codes."
        )
        yield FitWarning(code="extrapolation", message=message)


def _series(name: str, column: Column) -> pl.Series:
    """With one type for all the blocks. Whole numbers are written as such, and 1.10 keeps its zero."""
    if column.labels is not None:
        places = pl.Series(column.values)
        return label_series(name, column.labels).gather(places.set(places < 0, None))
    if column.written_places:
        decimals = np.broadcast_to(np.frombuffer(column.written_places, np.uint8), len(column)).tolist()
        return pl.Series(name, [*map(_written, column.values.tolist(), decimals)], pl.String)
    numbers = pl.Series(name, np.where(np.isfinite(column.values), column.values, np.nan), nan_to_null=True)
    is_whole = ((numbers == numbers.round()) & (numbers.abs() <= EXACT)).all()
    return numbers.cast(pl.Int64) if is_whole else numbers


def _written(value: float, decimals: int) -> str | None:
    """With these decimal places, unless they would change it, as they may if it had an exponent."""
    if not isfinite(value):
        return None
    text = f"{Decimal(repr(value)):.{decimals}f}"  # the float itself has further, binary digits
    return text if float(text) == value else repr(value)
