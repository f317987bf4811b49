"""A model fitted again to other observations, as for a fold or a replicate.

The encoding stays as it was learned, so that every parameter keeps its meaning. It was learned from the
predictors alone, and so carries nothing of any response into the refit.
"""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ordfit.arrays import Floats
from ordfit.data.column import Column, Mask
from ordfit.data.table import Table
from ordfit.errors import FitError
from ordfit.inference.run import Run
from ordfit.likelihood.collinearity import Columns
from ordfit.likelihood.threshold_sets import fitted_cuts
from ordfit.likelihood.values import Cells, Predictors
from ordfit.model.design.design import Design
from ordfit.model.drop_columns import drop_columns
from ordfit.model.empty_categories import with_empty_categories
from ordfit.model.methods import METHODS
from ordfit.model.parameters import Threshold, VarianceComponent, model_parameters
from ordfit.model.spec import DesignColumn, Model
from ordfit.results.fit import Fit, StoredFit

Fitter = Callable[[Design, Run], Fit]
"""`fitting.refit`, which lies in a layer above this one."""

_Place = tuple[str, str, int | None]  # a column's name, its class of parameter, and its group term
_SET = "threshold"  # the class of a column that marks one threshold set, whose number is its name
_ROUNDING = 1e-6  # of a column's range: a row that is this near a dependency obeys it


@dataclass(frozen=True)
class _Dependency:
    """Columns of which the last is, at every observation, a constant plus a weighted sum of the others."""

    places: tuple[_Place, ...]
    means: Floats
    weights: Floats  # the last is −1

    def is_broken(self, model: Model, rows: Predictors) -> Mask:
        matrix = _matrix(model, rows, self.places)
        scale = np.ptp(np.vstack([matrix, self.means]), axis=0) @ np.abs(self.weights)
        return np.abs((matrix - self.means) @ self.weights) > _ROUNDING * scale


@dataclass(frozen=True)
class Subsample:
    """Some observations of a model. Without priors, it loses the columns that they cannot tell apart."""

    whole: Model
    design: Design
    _dependencies: tuple[_Dependency, ...]

    @classmethod
    def of(cls, model: Model, cells: Cells, table: Table) -> "Subsample":
        """`table` has a row for each cell."""
        dependencies = () if METHODS[model.method].has_priors else tuple(_dependencies(model, cells))
        own, predictors = _without(dependencies, model, cells.predictors)
        cells = replace(cells, predictors=predictors)
        counts = model.weights or free_name(table, "count")
        own = replace(
            with_empty_categories(own, cells), weights=counts, test_parallel=False, test_terms="wald"
        )
        table = table.replace({counts: Column(cells.counts)})
        design = Design(own, cells, np.arange(len(cells)), table, 0, None, "")
        # For a survey, the likelihood's counts are the observations times their weights.
        return cls(model, replace(design, cells=replace(cells, counts=design.row_counts)), dependencies)

    def fitted(self, fitter: Fitter, run: Run) -> StoredFit:
        """Raises FitError. Threads may share `run`."""
        if not len(fitted_cuts(self.design.model.structure)):
            raise FitError(
                "one_category", "All the responses are in one category, so there is nothing to fit."
            )
        scratch = Path(tempfile.mkdtemp(dir=run.scratch))
        try:
            fit = fitter(self.design, replace(run, scratch=scratch))
        except np.linalg.LinAlgError as error:  # among thousands of tiny samples, one may be degenerate
            raise FitError(
                "no_convergence", "These observations leave the fit numerically singular."
            ) from error
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        return StoredFit.of(fit, self.design)

    def encoded(self, rows: Predictors) -> Predictors:
        """Rows of the whole model, as the refit takes them."""
        return _without(self._dependencies, self.whole, rows)[1]

    def determines(self, rows: Predictors) -> Mask:
        """Whether it can predict each of these rows of the whole model."""
        determined = np.ones(len(rows), bool)
        for dependency in self._dependencies:
            determined &= ~dependency.is_broken(self.whole, rows)
        return determined

    def unidentified(self) -> set[str]:
        """The whole model's parameters that the refit lacks, or in which it takes up their effect."""
        places = {place for dependency in self._dependencies for place in dependency.places}
        if not places:
            return set()
        has_constant = any(abs(one.means @ one.weights) > _ROUNDING for one in self._dependencies)
        moves_thresholds = has_constant or any(kind == _SET for _, kind, _ in places)
        names = set()
        for parameter in model_parameters(self.whole):
            term = parameter.term if isinstance(parameter, VarianceComponent) else None
            kind = parameter.kind if term is None else "sd"
            is_affected = any((column.name, kind, term) in places for column in parameter.columns)
            if is_affected or (moves_thresholds and isinstance(parameter, Threshold)):
                names.add(parameter.name)
        return names


def free_name(table: Table, name: str) -> str:
    """For a new column."""
    while name in table:
        name += "_"
    return name


def _dependencies(model: Model, cells: Cells) -> Iterator[_Dependency]:
    rows = cells.predictors
    sets: list[_Place] = [(str(number), _SET, None) for number in range(1, len(model.structure.sets))]
    location = [*sets, *_places(model.b, "b"), *_places(model.b_cs, "b_cs")]
    searches = [(location, True), (_places(model.b_disc, "b_disc"), True)]
    searches += [(_places(group.columns, "sd", term), False) for term, group in enumerate(model.groups)]
    for places, has_constant in searches:
        if not places:
            continue
        matrix = _matrix(model, rows, places)
        for found in Columns(matrix, center=has_constant).dependencies():
            means = matrix[:, found].mean(axis=0) if has_constant else np.zeros(len(found))
            centred = matrix[:, found] - means
            shares = np.linalg.lstsq(centred[:, :-1], centred[:, -1])[0]
            yield _Dependency(tuple(places[j] for j in found), means, np.append(shares, -1.0))


def _places(columns: Sequence[DesignColumn], kind: str, term: int | None = None) -> list[_Place]:
    """The penalty of an s() determines its columns, whatever the rows."""
    return [(column.name, kind, term) for column in columns if not column.is_penalised]


def _matrix(model: Model, rows: Predictors, places: Sequence[_Place]) -> Floats:
    wanted = set(places)
    _, kept = drop_columns(model, rows, lambda column, kind, term: (column.name, kind, term) not in wanted)
    sets = np.array([int(name) for name, kind, _ in places if kind == _SET], np.int64)
    return np.hstack([rows.set_of_row[:, None] == sets, *kept.matrices])


def _without(dependencies: Sequence[_Dependency], model: Model, rows: Predictors) -> tuple[Model, Predictors]:
    if not dependencies:
        return model, rows
    redundant = {dependency.places[-1] for dependency in dependencies}
    return drop_columns(model, rows, lambda column, kind, term: (column.name, kind, term) in redundant)
