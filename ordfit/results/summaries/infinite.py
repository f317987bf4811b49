"""What a result says under separation, of the parameters that have no finite estimate."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ordfit.arrays import Floats
from ordfit.inference.ml.limit import Limit, Recession
from ordfit.inference.ml.margins import fates
from ordfit.inference.ml.maximum import Maximum
from ordfit.inference.ml.profiles import one_sided_ends
from ordfit.model.design.design import Design
from ordfit.model.empty_categories import unfitted_parameters
from ordfit.model.parameters import flatten, model_parameters, parameter_names, unflatten
from ordfit.model.spec import Model
from ordfit.results.schema import FitWarning, ParameterSummary
from ordfit.results.summaries.overview import parameter_summaries
from ordfit.wording import counted, listing

_MOST_NAMES = 5
_INFINITIES = {np.inf: "+", -np.inf: "-"}
_FREE = (
    "The data leave this free: it bears only on responses that separation already predicts perfectly, or "
    "it is a difference of infinite effects."
)


def limit_of(model: Model, recession: Recession | None) -> Limit | None:
    """Only thresholds and slopes move."""
    if recession is None:
        return None
    count, own = len(recession.directions), recession.directions
    zeros = unflatten(model, np.zeros((count, len(model_parameters(model)))))
    directions = flatten(model, replace(zeros, thresholds=own.thresholds, b=own.b, b_cs=own.b_cs)).T
    return Limit(directions, recession.faces, recession.reach * recession.inside)


def profile_bounds(model: Model, limiting: Maximum, limit: Limit, z: float) -> Floats:
    """(parameters,): the finite end of the interval of each that is infinite, and otherwise NaN."""
    objective, limits = limiting.objective, limit.limits(limit.directions)
    rows = flatten(model, objective.scaling.undo(objective.scaled(np.eye(objective.layout.size)))).T
    bounds, infinite = np.full(len(limits), np.nan), np.isinf(limits)
    inwards = -np.sign(limits[infinite])
    bounds[infinite] = inwards * one_sided_ends(limiting, inwards[:, None] * rows[infinite], z)
    return bounds


def limiting_summaries(
    design: Design, fields: Mapping[str, Floats], limit: Limit, bounds: Floats | None = None
) -> list[ParameterSummary]:
    """As `parameter_summaries`. `fields` are read only for the finite parameters."""
    limits = limit.limits(limit.directions)
    finite = {name: np.where(limits == 0, values, np.nan) for name, values in fields.items()}
    if bounds is not None:
        finite["lower"][limits > 0], finite["upper"][limits < 0] = bounds[limits > 0], bounds[limits < 0]
    summaries = parameter_summaries(design, finite)
    for place in _lost(design.model, limit):
        summary, sign = summaries[place], _INFINITIES.get(limits[place])
        meaning = _FREE if sign is None else _meaning(summary, sign)
        summaries[place] = summary.model_copy(update={"infinite": sign, "meaning": meaning})
    return summaries


def _lost(model: Model, limit: Limit) -> list[int]:
    """The places of those that have no estimate because of separation, and not of an empty category."""
    names, unfitted = parameter_names(model), unfitted_parameters(model)
    return [place for place in np.flatnonzero(~limit.is_finite).tolist() if names[place] not in unfitted]


def _meaning(summary: ParameterSummary, sign: str) -> str:
    way, side, bound = ("rises", "above", summary.lower) if sign == "+" else ("falls", "below", summary.upper)
    known = "" if bound is None else f" They show only that it is {side} {bound:.3g}."
    return f"This has no finite estimate: the data fit ever better as it {way}.{known}"


def limit_warning(design: Design, summaries: list[ParameterSummary], limit: Limit) -> FitWarning:
    model, names = design.model, [summary.name for summary in summaries]
    parameters = model_parameters(model)
    lost = [parameters[place] for place in _lost(model, limit)]
    lost.sort(key=lambda parameter: not parameter.columns)  # the slopes first
    terms = list(dict.fromkeys(column.term for parameter in lost for column in parameter.columns))
    direction = unflatten(model, (limit.directions @ limit.far)[None])
    certain = fates(model.structure, direction, design.cells)[1]
    perfect = int(design.row_observations[certain[design.cell_of_kept]].sum())
    how = f"predicts {counted(perfect, 'observation')} perfectly" if perfect else "rules out some categories"
    named = listing([one.name for one in lost], _MOST_NAMES, among=names)
    message = (
        f"Separation by {listing(terms) or 'the thresholds'}: the best fit {how}, so {named} "
        f"{'has' if len(lost) == 1 else 'have'} no finite estimate. The other estimates are those of that "
        "limit, and hold as usual. For finite values throughout, merge sparse levels or categories, or use "
        '`method: "nuts"`.'
    )
    if all(
        not finite for p, finite in zip(parameters, limit.is_finite, strict=True) if p.kind == "threshold"
    ):
        message += " If the separated level is the reference, put another first in `levels`."
    return FitWarning(code="separation", message=message)
