"""What a result says of the categories that no row shows."""

from collections.abc import Iterator

import numpy as np

from ordfit.likelihood.threshold_sets import counts_by_set, declared_sets
from ordfit.model.design.design import Design
from ordfit.model.empty_categories import unfitted_parameters
from ordfit.model.methods import METHODS
from ordfit.model.spec import Model
from ordfit.results.schema import FitWarning, ParameterSummary
from ordfit.wording import counted, listing, quote

_MOST_LEVELS = 3  # that the warning names
_UNFITTED = "This has no estimate, because it borders on a category that no observation is in."


def without_unfitted(model: Model, summaries: list[ParameterSummary]) -> list[ParameterSummary]:
    """With nulls for the parameters that an empty category leaves infinite or free."""
    limits = unfitted_parameters(model)
    nulls = dict.fromkeys(("estimate", "se", "lower", "upper", "p_value", "odds_ratio", "odds_ratio_step"))
    signs = {np.inf: "+", -np.inf: "-"}
    return [
        one.model_copy(update={**nulls, "infinite": signs.get(limits[one.name]), "meaning": _UNFITTED})
        if one.name in limits
        else one
        for one in summaries
    ]


def empty_category_warnings(design: Design) -> Iterator[FitWarning]:
    model, structure = design.model, design.model.structure
    pairs = zip(declared_sets(structure), counts_by_set(structure, design.cells), strict=True)
    by_set = {
        number: empty
        for number, (one, counts) in enumerate(pairs)
        if counts.any() and (empty := [model.categories[k] for k in one.categories if not counts[k]])
    }
    if not by_set or model.prior_only:
        return
    named = [
        f"{'category' if len(empty) == 1 else 'categories'} {listing(empty)}" for empty in by_set.values()
    ]
    where, field = named[0], "levels"
    if (by := model.thresholds_by) is not None:
        levels = [quote(model.variable(by).levels[number]) for number in by_set]
        places = [f"{own} where {quote(by)} is {level}" for own, level in zip(named, levels, strict=True)]
        where, field = ", or in ".join(places[:_MOST_LEVELS]), "levels_by"
        if len(places) > _MOST_LEVELS:
            where += f", and likewise at {counted(len(places) - _MOST_LEVELS, 'other level')}"
    if METHODS[model.method].has_priors:
        effect = "the thresholds there rest on the prior and on the form of the model"
    elif any(one.empty for one in structure.sets):
        effect = "the probability there is 0, and the other categories are fitted as neighbours"
    else:
        effect = f"the probability there rests on the thresholds being {structure.thresholds}"
    advice = f"Keep a category that could have occurred; otherwise leave it out of `{field}`."
    yield FitWarning(code="empty_category", message=f"No observation is in {where}, so {effect}. {advice}")
