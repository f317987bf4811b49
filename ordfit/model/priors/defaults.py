"""The priors that a request leaves unstated. docs/models.md gives the reasons, and how they were checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np

from ordfit.arrays import Floats
from ordfit.likelihood.values import Cells
from ordfit.model.free_columns import free_columns
from ordfit.model.parameters import (
    Parameter,
    Slope,
    SmoothSd,
    StepShare,
    VarianceComponent,
    model_parameters,
    variance_components,
)
from ordfit.model.priors.standardising import centring, partial_sds, robust_weights
from ordfit.model.spec import DesignColumn, Group, Model, Prior, SmoothCurve
from ordfit.model.terms.smooth import Smooth

# Each scale is on the link's, for one SD of the column.
_DEGREES_OF_FREEDOM = 3.0
_SLOPE_SCALE = 2.5
_SD_SCALE = 2.5
_DISC_SCALE = 0.5
_SPACING_SCALE = 5.0
_SINGLE_THRESHOLD_SCALE = 2.5
_UNIFORM_CORRELATION = Prior("lkj", (1.0,))
# Beside random effects the likelihood levels off as a level's d goes to 0 or to infinity, so these have light
# tails. Two items' discriminations may well differ fivefold.
_ITEM_DISC = Prior("normal", (0.0, 1.0))
_UNIFORM_SHARES = Prior("dirichlet", (1.0,))


@dataclass(frozen=True)
class DefaultPriors:
    column_sds: Mapping[tuple[str, int | None], Mapping[DesignColumn, float]]  # by class and group term
    threshold: Prior
    centred: tuple[bool, ...]  # for each group term, whether its priors are about its centred columns
    curve_sizes: Mapping[SmoothCurve, float]
    items: tuple[str, ...]  # `thresholds_by`, if the model has random effects too

    @classmethod
    def of(cls, model: Model, cells: Cells, stated: Mapping[str, Prior]) -> Self:
        """`stated` holds the caller's prior of each parameter that has one, by name."""
        sds = _slope_column_sds(*free_columns(model, cells))
        centred = []
        for term, (group, rows) in enumerate(zip(model.groups, cells.predictors.groups, strict=True)):
            weights = robust_weights(group.columns, [rows.z], cells.counts)
            matrix = centring(group, rows.z, weights)
            own = _centred_sds(group, rows.z @ matrix, weights)
            # Centring changes the correlations, and the SD of each column that another is centred on.
            changed = list(compress(group.columns, np.count_nonzero(matrix, axis=1) > 1))
            is_uncentred = not changed or any(
                p.term == term and p.name in stated and (len(p.columns) > 1 or p.columns[0] in changed)
                for p in variance_components(model)
            )
            if is_uncentred:  # the same effects, as large as they are at the columns' origin
                own = 1 / np.linalg.norm(matrix / own, axis=1)
            sds["sd", term] = dict(zip(group.columns, own.tolist(), strict=True))
            centred.append(not is_uncentred)

        location = float(cells.predictors.offset @ cells.counts / cells.counts.sum()) if model.center else 0.0
        if any(p.kind == "threshold" and p.name in stated for p in model_parameters(model)):
            threshold = Prior("student_t", (_DEGREES_OF_FREEDOM, location, _SINGLE_THRESHOLD_SCALE))
        else:
            threshold = Prior("spacing", (location, _SPACING_SCALE))
        items = (model.thresholds_by,) if model.thresholds_by is not None and model.groups else ()
        return cls(
            sds, threshold, tuple(centred), {one: _curve_size(model, one) for one in model.smooths}, items
        )

    def prior(self, parameter: Parameter) -> Prior:
        match parameter:
            case Slope(column=column) if parameter.kind == "b_disc" and column.variables == self.items:
                return _ITEM_DISC
            case Slope():
                sd = _or_least_in_term(parameter.column, self.column_sds[parameter.kind, None])
                scale = _DISC_SCALE if parameter.kind == "b_disc" else _SLOPE_SCALE
                return Prior("student_t", (_DEGREES_OF_FREEDOM, 0.0, scale / sd))
            case VarianceComponent(coefficients=(column,)):
                sd = self.column_sds["sd", parameter.term][column]
                if parameter.kind == "sd_disc":
                    return Prior("normal", (0.0, _DISC_SCALE / sd))
                return Prior("student_t", (_DEGREES_OF_FREEDOM, 0.0, _SD_SCALE / sd))
            case SmoothSd(curve=curve):
                scale = _SD_SCALE if curve.block.target == "location" else _DISC_SCALE
                return Prior("student_t", (_DEGREES_OF_FREEDOM, 0.0, scale / self.curve_sizes[curve]))
            case StepShare():
                return _UNIFORM_SHARES
            case VarianceComponent():
                return _UNIFORM_CORRELATION
        return self.threshold


def slope_weights(model: Model, cells: Cells) -> Floats:
    """The weights of the predictors' means, at which the `spacing` prior applies, and of their SDs."""
    return robust_weights([*model.b, *model.b_cs], [cells.predictors.x, cells.predictors.cs], cells.counts)


def _slope_column_sds(model: Model, cells: Cells) -> dict[tuple[str, int | None], dict[DesignColumn, float]]:
    predictors = cells.predictors
    location = partial_sds([predictors.x, predictors.cs], slope_weights(model, cells)).tolist()
    disc = partial_sds(
        [predictors.disc], robust_weights(model.b_disc, [predictors.disc], cells.counts)
    ).tolist()
    return {
        ("b", None): dict(zip(model.b, location[: len(model.b)], strict=True)),
        ("b_cs", None): dict(zip(model.b_cs, location[len(model.b) :], strict=True)),
        ("b_disc", None): dict(zip(model.b_disc, disc, strict=True)),
    }


def _curve_size(model: Model, curve: SmoothCurve) -> float:
    """Its columns are standardised, unless a number multiplies them. Then this is that number's size."""
    smooth = model.columns(curve.block)[curve.columns[0]].components[0]
    assert isinstance(smooth, Smooth)
    if not smooth.by or smooth.is_by_factor:
        return 1.0
    return float(np.linalg.norm([model.columns(curve.block)[j].sd for j in curve.columns])) or 1.0


def _centred_sds(group: Group, z: Floats, weights: Floats) -> Floats:
    """An intercept's is taken as 1."""
    deviations = z - weights @ z / weights.sum()
    values = np.sqrt(weights @ np.square(deviations) / max(weights.sum() - 1, 1))
    sds = {
        column: sd if column.sd else 0.0 for column, sd in zip(group.columns, values.tolist(), strict=True)
    }
    return np.array([_or_least_in_term(column, sds) for column in group.columns])


def _or_least_in_term(column: DesignColumn, sds: Mapping[DesignColumn, float]) -> float:
    """A level that no row shows has no SD, and takes the least in its term, which has the right units."""
    in_term = (sd for other, sd in sds.items() if other.term == column.term and sd)
    return sds.get(column) or min(in_term, default=1.0)
