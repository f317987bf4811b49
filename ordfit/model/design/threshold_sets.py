"""The threshold sets that `thresholds_by` and `levels_by` ask for."""

from collections.abc import Sequence

import numpy as np

from ordfit.data.labels import Label, Lookup
from ordfit.errors import Faults
from ordfit.families.structure import ThresholdSet
from ordfit.limits import Limits
from ordfit.model.design.fitted_rows import FittedRows
from ordfit.model.design.formulas import ModelFormulas
from ordfit.model.request import ModelRequest
from ordfit.wording import child, listing, quote


def read_threshold_sets(
    request: ModelRequest, formulas: ModelFormulas, fitted: FittedRows, limits: Limits, observed: bool
) -> tuple[ThresholdSet, ...]:
    """One for each level of the column, or none without one."""
    if (name := formulas.thresholds_by) is None:
        return ()
    variable, faults = fitted.frame.variables[name], Faults()
    listed: dict[int, ThresholdSet] = {}
    for key, labels in request.levels_by.items():
        pointer, level = child("/levels_by", key), variable.lookup.find(key)
        if level < 0:
            detail = (
                f"Column {quote(name)} has no level {quote(key)}. Its levels are {listing(variable.levels)}."
            )
            faults.add(pointer, detail)
        elif level in listed:
            faults.add(pointer, f"{quote(key)} is a level of {quote(name)} that is listed already.")
        elif categories := _categories(labels, formulas.response, fitted, pointer, faults):
            listed[level] = ThresholdSet(categories)
    faults.stop()
    whole = ThresholdSet(tuple(range(len(fitted.categories))))
    sets = tuple(listed.get(level, whole) for level in range(len(variable.levels)))
    subject = f"The {len(sets):,} levels of {quote(name)} have {{}} thresholds"
    advice = "Merge levels or categories, or let a group term, (1 | g), shift shared thresholds."
    limits.check(
        "thresholds", sum(len(one.categories) - 1 for one in sets), "/thresholds_by", subject, advice
    )
    if observed:
        _check_responses(sets, formulas, fitted)
    if all(len(one.categories) == 1 for one in sets):
        faults.add("/levels_by", "Every level has only one category, so there is nothing to fit.")
    faults.stop()
    return sets


def _categories(
    labels: Sequence[Label], response: str, fitted: FittedRows, pointer: str, faults: Faults
) -> tuple[int, ...]:
    """Their places among the response's categories; none if they are at fault."""
    places = [*map(Lookup(fitted.categories).find, labels)]
    scale = f"the categories of {quote(response)}, which are {listing(fitted.categories, most=30)}"
    if not places:
        faults.add(pointer, "List at least one category, or leave this level out to give it all of them.")
    elif min(places) < 0:
        unknown = quote(labels[places.index(min(places))])
        faults.add(pointer, f"{unknown} is not among {scale}. List every level's categories in `levels` too.")
    elif places != sorted(set(places)):
        faults.add(pointer, f"List each category once, and in the order of {scale}.")
    else:
        return tuple(places)
    return ()


def _check_responses(sets: Sequence[ThresholdSet], formulas: ModelFormulas, fitted: FittedRows) -> None:
    name = str(formulas.thresholds_by)
    allowed, level = np.zeros((len(sets), len(fitted.categories)), bool), fitted.frame.codes[name]
    for own, one in zip(allowed, sets, strict=True):
        own[list(one.categories)] = True
    if (stray := ~allowed[level, fitted.y]).any():
        first = stray.argmax()
        category = fitted.categories[fitted.y[first]]
        label = fitted.frame.variables[name].levels[level[first]]
        problem = f"has {quote(category)}, which `levels_by` does not list for {quote(name)} {quote(label)},"
        marked = (level == level[first]) & (fitted.y == fitted.y[first])
        fitted.frame.refuse(formulas.response, marked, problem, "Correct it, or add it to that list.")
