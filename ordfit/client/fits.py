"""A finished fit, and the questions that it answers."""

import io
import os
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, Unpack

import msgspec

from ordfit.client import summaries
from ordfit.client.answers import Hypotheses, Printed, Scores
from ordfit.client.errors import InvalidRequest
from ordfit.client.file_formats import PAPER_FORMATS, REPORT_SUFFIXES, format_of
from ordfit.client.input_tables import InputTable
from ordfit.client.lazy_polars import pl
from ordfit.client.options import Data, EffectsOptions, FilePart, Groups, PaperFormat, PredictionOptions
from ordfit.client.plots import Plot
from ordfit.client.records import Label, Parameter, Result
from ordfit.client.result_frames import (
    check_frame,
    covariance_frame,
    effects_frame,
    from_rows,
    prediction_frame,
)
from ordfit.client.text_tables import Block
from ordfit.client.transport import Json, Resource, Transport
from ordfit.client.uploads import is_file_or_dataset, request_builder

ROWS_PER_REQUEST = 10_000  # the service's default limit on one prediction call

Along = str | Iterable[str] | Mapping[str, Iterable[Label] | None]


class Fit(Printed, Resource):
    """`result` holds all that the service reports, typed; `fit["b[x]"]` is one parameter."""

    def __init__(self, transport: Transport, document: Json) -> None:
        super().__init__(transport, document)
        self.result = result = msgspec.convert(document["result"], Result)
        self.model, self.diagnostics, self.warnings = result.model, result.diagnostics, result.warnings
        self.converged, self.loo, self.aic = result.diagnostics.converged, result.loo, result.aic
        self.notes = result.model.notes
        self.parameters = {parameter.name: parameter for parameter in result.parameters}

    def __getitem__(self, name: str) -> Parameter:
        if name not in self.parameters:
            raise KeyError(f"There is no parameter {name!r}. There are {list(self.parameters)[:50]}.")
        return self.parameters[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.parameters)

    def summary(self) -> "pl.DataFrame":
        """A row for each parameter. The random effects are in `groups`."""
        return from_rows(summaries.parameter_rows(self.result))

    def groups(self, group: str | None = None) -> "pl.DataFrame":
        """Each level's random effects, for every grouping factor or for one."""
        return from_rows(self._transport.pages(f"{self._path}/groups", {"group": group, "limit": 10_000}))

    def pointwise_loo(self) -> "pl.DataFrame":
        """The elpd and Pareto k of each input row."""
        return from_rows(self._transport.get(f"{self._path}/loo")["items"])

    def thresholds(self) -> "pl.DataFrame":
        """Every threshold of a continuous response, of which `summary` has only a few."""
        return from_rows(self._transport.pages(f"{self._path}/thresholds", {"limit": 10_000}))

    def term_tests(self) -> "pl.DataFrame":
        """The Type II test of each term, and of the nonlinear part of each curve."""
        return from_rows(summaries.term_test_rows(self.result))

    def intraclass_correlations(self) -> "pl.DataFrame":
        """Each grouping's share of the latent variance."""
        return from_rows(map(msgspec.structs.asdict, self.result.intraclass_correlations))

    def hypotheses(self, *hypotheses: str | Iterable[str], joint: bool = False) -> Hypotheses:
        """Such as "b[a] = b[b]" or "exp(b[arm=new]) > 1.2". `joint` also tests them all at once."""
        texts = [text for some in hypotheses for text in _texts(some)]
        return Hypotheses(
            self._transport.post(f"{self._path}/hypotheses", {"hypotheses": texts, "joint": joint})
        )

    def covariance(self, *parameters: str) -> "pl.DataFrame":
        """A row and a column for each parameter: all of them, or names or classes (`b`)."""
        return covariance_frame(self.covariance_document(*parameters))

    def covariance_document(self, *parameters: str) -> Json:
        """`covariance` as the service's JSON."""
        return self._transport.get(f"{self._path}/covariance", {"parameters": list(parameters)})

    def draws(
        self, *parameters: str, offset: int = 0, limit: int | None = None, thin: int | None = None
    ) -> "pl.DataFrame":
        """A column for each parameter: all of them, or names, classes (`b`) or a grouping (`r[judge]`)."""
        return pl.read_parquet(
            io.BytesIO(self._draws("parquet", parameters, offset=offset, limit=limit, thin=thin))
        )

    def to_arviz(
        self, *parameters: str, include: Iterable[FilePart] | None = None, thin: int | None = None
    ) -> Any:
        """The draws and the sampler's statistics, as ArviZ holds them. Needs `pip install arviz`.

        With all the parameters come the observed data, their log-likelihood and replicates, as far as the
        service's limit allows. `include` chooses among those, and `thin` takes one draw in so many.
        """
        arviz = import_module("arviz")
        parts = None if include is None else _texts(include) or ["none"]
        with tempfile.TemporaryDirectory() as directory:
            file = Path(directory, "draws.nc")
            file.write_bytes(self._draws("netcdf", parameters, include=parts, thin=thin))
            data = arviz.from_netcdf(str(file)).load()
        has_replicates = "posterior_predictive" in data or "prior_predictive" in data
        if include is None and not parameters and not has_replicates:
            lacking = "replicates" if "log_likelihood" in data else "replicates or the log-likelihood"
            message = f"The service's limit left no room for {lacking}. Take fewer draws, as with thin=4."
            warnings.warn(message, stacklevel=2)
        return data

    def predict(self, data: Data = None, **options: Unpack[PredictionOptions]) -> "pl.DataFrame":
        """A row for each row of `data` and category. Without `data`, for the job's own `predict` rows."""
        return prediction_frame(self.predictions(data, **options))

    def predictions(self, data: Data = None, **options: Unpack[PredictionOptions]) -> Json:
        """`predict` as the service's JSON, with an item for each row."""
        path = f"{self._path}/predictions"
        if data is None:
            return self._transport.get(path, options)
        if is_file_or_dataset(data):
            with request_builder(self._transport) as builder:
                return self._transport.post(path, {**options, **builder.data(data)})
        table, items = InputTable.of(data), []
        for start in range(0, table.rows or 1, ROWS_PER_REQUEST):
            try:
                rows = table.json(slice(start, start + ROWS_PER_REQUEST))
                answer = self._transport.post(path, {**options, "data": rows})
            except InvalidRequest as error:
                if start:
                    error.add_note(f"Add {start:,} to these row numbers: the data is sent in parts.")
                raise
            items += answer["items"]
        return answer | {"items": items}

    def effects(self, along: Along = (), **options: Unpack[EffectsOptions]) -> "pl.DataFrame":
        """Predictions along one or two predictors, or contrasts between a predictor's values."""
        return effects_frame(self.effects_document(along, **options))

    def effects_document(self, along: Along = (), **options: Unpack[EffectsOptions]) -> Json:
        """`effects` as the service's JSON."""
        if not isinstance(along, Mapping):
            along = dict.fromkeys(_texts(along))
        body = {name: value for name, value in options.items() if value is not None}
        return self._transport.post(f"{self._path}/effects", body | {"along": along})

    def check(
        self, by: str | None = None, *, bins: int | None = None, draws: int | None = None, seed: int = 0
    ) -> "pl.DataFrame":
        """Observed category shares against replicated ones: overall, or for each value of a column."""
        return check_frame(self.check_document(by, bins=bins, draws=draws, seed=seed))

    def check_document(
        self, by: str | None = None, *, bins: int | None = None, draws: int | None = None, seed: int = 0
    ) -> Json:
        """`check` as the service's JSON."""
        return self._transport.get(
            f"{self._path}/check", {"by": by, "bins": bins, "draws": draws, "seed": seed}
        )

    def scores(self, data: Data, *, groups: Groups | None = None, draws: int | None = None) -> Scores:
        """How well it predicts new rows, whose responses are known."""
        asked = {name: value for name, value in (("groups", groups), ("draws", draws)) if value is not None}
        with request_builder(self._transport) as builder:
            answer = self._transport.post(f"{self._path}/scores", asked | builder.data(data))
        return Scores(
            answer,
            lambda **options: Plot.fetch(self._transport, self._path, "calibration", options, data, asked),
        )

    @property
    def cv(self) -> Scores | None:
        """The scores of the job's `cross_validation`."""
        return None if self.result.cv is None else Scores(self.result.cv, partial(self.plot, "calibration"))

    def plot(self, kind: str = "intervals", **options: Any) -> Plot:
        """Such as `plot("effects", along="gpa", at={"pared": "grad"})`. It shows itself in a notebook."""
        return Plot.fetch(self._transport, self._path, kind, options)

    def table(
        self,
        file: str | os.PathLike[str] | None = None,
        *,
        format: PaperFormat | None = None,
        parameters: Iterable[str] = (),
        digits: int | None = None,
        title: str | None = None,
    ) -> str:
        """The estimates for a paper: in Markdown, unless `format` or the ending of `file` says otherwise."""
        chosen = format or (None if file is None else format_of(file, PAPER_FORMATS, "A table's"))
        query = {"format": chosen, "parameters": _texts(parameters), "digits": digits, "title": title}
        content = self._transport.send("GET", f"{self._path}/table", query=query)
        if file is not None:
            Path(file).write_bytes(content)
        return content.decode()

    def report(self, file: str | os.PathLike[str] | None = None) -> str:
        """One self-contained HTML page, which is also written to `file`."""
        if file is not None and Path(file).suffix.lower() not in ("", *REPORT_SUFFIXES):
            raise ValueError(f"The report is HTML, so its file name ends in {' or '.join(REPORT_SUFFIXES)}.")
        page = self._transport.send("GET", f"{self._path}/report")
        if file is not None:
            Path(file).write_bytes(page)
        return page.decode()

    def _draws(self, format: str, parameters: Iterable[str], **options: object) -> bytes:
        query = {"format": format, "parameters": list(parameters), **options}
        return self._transport.send("GET", f"{self._path}/draws", query=query)

    def _blocks(self) -> list[Block]:
        return summaries.fit_summary(self.id, self.result)


def _texts(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)
