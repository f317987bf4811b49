"""The answers to questions that are more than one table. Each prints itself, also in a notebook."""

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from ordfit.client import answer_summaries
from ordfit.client.file_formats import TABLE_FORMATS, format_of
from ordfit.client.lazy_polars import pl
from ordfit.client.plots import Plot
from ordfit.client.records import JointTest, Notice, RequiredSize
from ordfit.client.result_frames import from_rows, without_empty_columns
from ordfit.client.text_tables import Block, as_html, as_text
from ordfit.client.transport import Json, Resource, Transport


class Printed(ABC):
    @abstractmethod
    def _blocks(self) -> list[Block]: ...

    def __repr__(self) -> str:
        return as_text(self._blocks())

    def _repr_html_(self) -> str:
        return as_html(self._blocks())


class Comparison(Printed):
    """Fits ranked best first. `summary` says in a sentence whether the best is ahead by enough."""

    def __init__(self, document: Json) -> None:
        self.document = document
        self.summary: str = document["summary"]
        self.warnings = msgspec.convert(document["warnings"], list[Notice])

    def table(self) -> "pl.DataFrame":
        """A row for each fit: elpd and stacking weights under NUTS, AIC and Akaike weights under ML."""
        items = self.document["items"]
        return without_empty_columns(from_rows(items).drop("likelihood_ratio"))

    def tests(self) -> "pl.DataFrame":
        """Under ML, a likelihood-ratio test for each nested pair."""
        titles = answer_summaries.model_titles(self.document["items"])
        return from_rows(
            {"smaller_model": titles[test["smaller"]], "larger_model": titles[test["larger"]], **test}
            for test in self.document["tests"]
        )

    def _blocks(self) -> list[Block]:
        return answer_summaries.comparison_summary(self.document)


class Hypotheses(Printed):
    """The evidence on each hypothesis. `joint` is the test of them all, if it was asked for."""

    def __init__(self, document: Json) -> None:
        self.document = document
        self.joint = msgspec.convert(document["joint"], JointTest | None)

    def table(self) -> "pl.DataFrame":
        """The left side minus the right, with `p_value` under ML and `probability` under NUTS."""
        unused = "probability" if self.document["draws"] is None else "p_value"
        return from_rows(self.document["items"]).drop(unused)

    def _blocks(self) -> list[Block]:
        return answer_summaries.hypotheses_summary(self.document)


@dataclass(frozen=True, repr=False)
class Scores(Printed):
    """How well a fit predicts rows that it has not seen: held out, or by cross-validation."""

    document: Json
    _plot: Callable[..., Plot]

    def table(self) -> "pl.DataFrame":
        """A row for each score: the model's, and the `baseline` of the category shares alone."""
        figures, baseline = self.document, self.document["baseline"]
        return from_rows(
            {"score": name, "model": figures[name], "baseline": baseline[name]} for name in baseline
        )

    def calibration(self) -> "pl.DataFrame":
        """A row for each threshold. Ideally `intercept` is 0 and `slope` 1."""
        return from_rows(
            {k: v for k, v in one.items() if k != "bins"} for one in self.document["calibration"]
        )

    def plot(self, **options: Any) -> Plot:
        """The calibration plot."""
        return self._plot(**options)

    def _blocks(self) -> list[Block]:
        return answer_summaries.scores_summary(self.document)


class Scoring(Printed, Resource):
    """A table that a fit has scored, with a row for each of its rows. `result` counts them."""

    def __init__(self, transport: Transport, document: Json) -> None:
        super().__init__(transport, document)
        self.result: Json = document["result"]
        self.warnings = msgspec.convert(self.result["warnings"], list[Notice])

    def table(self) -> "pl.DataFrame":
        """A row that could not be scored has its reason in `error`."""
        content = self._transport.send("GET", f"{self._path}/rows", query={"format": "parquet"})
        return pl.read_parquet(io.BytesIO(content))

    def save(self, file: str | os.PathLike[str]) -> None:
        """As .csv or .parquet, by the name's ending, without holding the table in memory."""
        query = {"format": format_of(file, TABLE_FORMATS, "A table's")}
        with Path(file).open("wb") as opened:
            self._transport.send("GET", f"{self._path}/rows", query=query, into=opened)

    def _blocks(self) -> list[Block]:
        return answer_summaries.scoring_summary(self.document)


class Power(Printed, Resource):
    """The power at each size that was tried. `required_size` is where it reaches the target."""

    def __init__(self, transport: Transport, document: Json) -> None:
        super().__init__(transport, document)
        self.result: Json = document["result"]
        self.summary: str = self.result["summary"]
        self.required_size = msgspec.convert(self.result["required_size"], RequiredSize)
        self.warnings = msgspec.convert(self.result["warnings"], list[Notice])

    def table(self) -> "pl.DataFrame":
        """A row for each size: the power with its Monte Carlo error, bias, coverage and failed fits."""
        return from_rows({k: v for k, v in item.items() if k != "failures"} for item in self.result["items"])

    def plot(self, **options: Any) -> Plot:
        """The power curve."""
        return Plot.fetch(self._transport, self._path, "power", options)

    def _blocks(self) -> list[Block]:
        return answer_summaries.power_summary(self.document)


@dataclass(frozen=True)
class Simulation:
    data: "pl.DataFrame"
    parameters: dict[str, float]  # the values used, with the random effects that were drawn
    seed: int
    notes: list[str]
