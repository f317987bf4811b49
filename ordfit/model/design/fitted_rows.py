"""The rows that count, read as the formulas take each column, and collapsed into cells."""

import hashlib
from dataclasses import dataclass

import msgspec
import numpy as np

from ordfit.arrays import Floats, Ints
from ordfit.data.column import Mask
from ordfit.data.labels import Label, Lookup, meaning
from ordfit.data.non_answers import check_answers
from ordfit.data.request_table import MIXED, UNDECLARED, RequestTable
from ordfit.data.scales import ask_for_order
from ordfit.errors import Fault, Faults, InvalidInput
from ordfit.likelihood.collapse import rank_rows, representatives, totals
from ordfit.limits import Limits
from ordfit.model.design.formulas import ModelFormulas
from ordfit.model.frame import ModelFrame, Variable, weighted_mean
from ordfit.model.request import ModelRequest
from ordfit.model.survey import Survey
from ordfit.wording import child, listing, quote

_SPELLINGS_PER_LEVEL = 10  # a generous margin, since 1, 1.0 and "1" merge
_IF_MISSING = "If it means that there is no answer, name it in `missing_values`."


@dataclass(frozen=True)
class FittedRows:
    """Whatever is learned from the data is learned from these cells, so the rows' order cannot matter."""

    frame: ModelFrame  # at each cell
    y: Ints  # (cells,)
    counts: Floats  # (cells,)
    categories: tuple[Label, ...]
    factors: frozenset[str]  # the variables that are categorical even where they are named alone
    kept: RequestTable
    cell_of_row: Ints
    dropped: int
    fingerprint: str
    count_columns: tuple[str, ...]  # those in cbind()


def read_rows(
    request: ModelRequest,
    formulas: ModelFormulas,
    data: RequestTable,
    limits: Limits,
    observed: bool,
    screen: bool,
    survey: Survey | None = None,
) -> FittedRows:
    response = formulas.response
    names, faults = [response, *formulas.predictors] if observed else formulas.predictors, Faults()
    keep, weights, dropped = _kept_rows(request, names, data, limits, faults, survey)
    if formulas.count_columns and observed:  # count the caller's rows, not the stacked ones
        lost = ~keep & (data.table[str(request.weights)].numbers() != 0)
        lost &= survey is None or survey.has_weight(data.table)
        dropped = int(lost.reshape(-1, len(formulas.count_columns)).any(axis=1).sum())
    kept = data if keep.all() else RequestTable(data.table.take(keep.nonzero()[0]), data.pointer)
    rows = len(kept.table)
    numbers: dict[str, Floats] = {}
    codes: dict[str, Ints] = {}
    levels: dict[str, tuple[Label, ...]] = {}
    factors: set[str] = set()
    as_levels = {name for name, takes in formulas.takes.items() if "levels" in takes}

    def screen_column(name: str) -> None:
        if screen and name in names:
            stated = request.levels.get(name), request.missing_values.get(name)
            ids = name in formulas.grouping and name not in formulas.takes
            check_answers(kept, name, weights, *stated, response=name == response, ids=ids)

    if dropped and request.missing == "refuse":
        # What is left says too little for the other checks, but non-answers are settled in the same breath.
        for name in names:
            with faults.gathering():
                screen_column(name)
        faults.stop()
    with faults.gathering():
        screen_column(response)
        y, categories = _response(request, response, kept, limits, observed)
    for name in formulas.predictors:
        with faults.gathering():
            screen_column(name)
            kept.check_usable(name)
            if name in formulas.takes:
                if _is_factor(request, formulas, name, kept):
                    factors.add(name)
                else:
                    numbers[name] = kept.numbers(name, f"The formula takes it as a number. {_IF_MISSING}")
            if name in factors or name in as_levels or name in formulas.grouping:
                codes[name], levels[name] = _levels(request, name, kept, limits, name in formulas.grouping)
    faults.stop()
    for name, labels in {response: categories, **levels}.items():
        longest = max((len(str(label)) for label in labels if not isinstance(label, float)), default=0)
        limits.check("label_length", longest, data.pointer, f"A label of {quote(name)} has {{}} characters")

    sets = [] if formulas.thresholds_by is None else [codes[formulas.thresholds_by]]
    cell, cells = rank_rows([*sets, y, *codes.values(), *numbers.values()], rows)
    first = representatives(cell, cells)
    if survey is not None:
        weights = weights * survey.relative_weights(kept.table, weights)
    counts = totals(cell, weights, cells)
    numbers = {name: x.take(first) for name, x in numbers.items()}
    for own in numbers.values():
        own += 0.0  # −0.0 becomes 0.0
    variables = {}
    for name in [*formulas.takes, *formulas.grouping]:
        if name in factors or name in as_levels:
            sizes = np.bincount(codes[name], minlength=len(levels[name]))
            empty = tuple(levels[name][code] for code in np.flatnonzero(sizes == 0))
            variables[name] = Variable(name, "category", levels[name], empty=empty)
        elif (x := numbers.get(name)) is None:
            variables[name] = Variable(name, "group", levels[name])
        else:
            summary = weighted_mean(x, counts), float(x.min()), float(x.max())
            variables[name] = Variable(name, "number", levels.get(name, ()), *summary)

    def refuse(name: str, marked: Mask, problem: str, advice: str) -> None:
        if marked.any():
            kept.refuse(name, marked[cell], problem, advice)

    frame = ModelFrame(cells, variables, refuse, numbers, {name: x[first] for name, x in codes.items()})
    cell_of_row = np.full(len(keep), -1)
    cell_of_row[keep] = cell
    fingerprint = _fingerprint(y, categories, weights)
    return FittedRows(
        frame,
        y[first],
        counts,
        categories,
        frozenset(factors),
        kept,
        cell_of_row,
        dropped,
        fingerprint,
        formulas.count_columns,
    )


def _kept_rows(
    request: ModelRequest,
    names: list[str],
    data: RequestTable,
    limits: Limits,
    faults: Faults,
    survey: Survey | None,
) -> tuple[Mask, Floats, int]:
    """Which rows count, their weights, and how many were dropped. A row of weight 0 is not even checked."""
    table = data.table
    weights = np.ones(len(table))
    if request.weights is not None:
        weights = read_counts(request.weights, data)
        limits.check("observations", int(np.nansum(weights)), "/weights", "The weights sum to {}")
        names = [*names, request.weights]
    counted = weights != 0
    if survey is not None:
        counted &= survey.has_weight(table)
    keep = counted.copy()
    for name in names:
        missing = table[name].missing() & counted
        keep &= ~missing
        if request.missing == "refuse":
            with faults.gathering():
                data.refuse(name, missing, "is missing", 'Fill them in, or set "missing": "drop".')
    if not keep.any():
        faults.stop()
        cause = "has a missing value" if counted.any() else "has weight 0"
        raise InvalidInput(Fault(data.pointer, f"No row is left: every row {cause}."))
    return keep, weights[keep], int(counted.sum() - keep.sum())


def read_counts(name: str, data: RequestTable, subject: str = "Weights are") -> Floats:
    """NaN where one is missing."""
    data.check_usable(name)
    counts = data.numbers(name, f"{subject} counts. {_IF_MISSING}")
    data.refuse(name, counts < 0, "is negative", f"{subject} counts: 0, 1, 2 and so on. {_IF_MISSING}")
    advice = (
        f"{subject} counts of identical observations, so they are whole numbers. "
        "Survey weights go in `survey.weights`."
    )
    data.refuse(name, counts % 1 > 0, "has a fraction", advice)
    return counts


def _response(
    request: ModelRequest, name: str, data: RequestTable, limits: Limits, observed: bool
) -> tuple[Ints, tuple[Label, ...]]:
    pointer = child("/levels", name)
    if observed:
        data.check_usable(name)
    if name in request.levels:
        categories = tuple(request.levels[name])
    elif not observed and not (name in data.table and data.table[name].ordered):
        raise InvalidInput(Fault(pointer, f"List the categories of the response {quote(name)} in `levels`."))
    else:
        data.check_unmixed(name, f"Correct that, or list the categories in order in `levels`. {_IF_MISSING}")
        column = data.table[name]
        categories = column.levels()
        if column.order_lost:
            detail = (
                f"The response {quote(name)} is an ordered categorical of the numbers "
                f"{listing(categories, most=30)}, whose order Parquet does not store. Give it, lowest first, "
                f'as "levels": {{{quote(name)}: […]}}.'
            )
            raise InvalidInput(Fault(pointer, detail))
        if column.type == "text" and not column.ordered and any(isinstance(c, str) for c in categories):
            raise InvalidInput(Fault(pointer, ask_for_order(name, categories)))
        pointer = data.pointer
    subject = f"The response {quote(name)} has {{}} categories"
    limits.check("continuous_values", len(categories), pointer, subject, "Merge or round its values.")
    if len(categories) < 2:
        found = f"only the category {quote(categories[0])}" if categories else "no categories"
        raise InvalidInput(Fault(pointer, f"The response {quote(name)} has {found}. It needs two or more."))
    if not observed:
        return np.zeros(len(data.table), np.int64), categories
    if name not in request.levels and data.table[name].labels is None:  # which may be a great many numbers
        return data.observed(name)
    return data.strict_codes(name, categories, Lookup(categories), UNDECLARED), categories


def _is_factor(request: ModelRequest, formulas: ModelFormulas, name: str, data: RequestTable) -> bool:
    if "numbers" in formulas.takes[name]:
        if name in request.levels:
            detail = f"`levels` makes {quote(name)} categorical, but the formula takes it as a number."
            raise InvalidInput(Fault(child("/levels", name), f"{detail} Leave out one or the other."))
        return False
    if name in request.levels or formulas.takes[name] == {"levels"}:
        return True
    data.check_unmixed(name, MIXED)
    return data.table[name].type != "number"


def _levels(
    request: ModelRequest, name: str, data: RequestTable, limits: Limits, grouping: bool
) -> tuple[Ints, tuple[Label, ...]]:
    if name not in request.levels:
        # Sorting a level for each row would take seconds.
        limit, spellings = "group_levels" if grouping else "design_columns", len(data.table[name].coded[1])
        if spellings > _SPELLINGS_PER_LEVEL * getattr(limits, limit):
            advice = "" if grouping else "A column with many levels suits a group term, (1 | g)."
            limits.check(
                limit, spellings, "/formula", f"Column {quote(name)} has {{}} distinct values", advice
            )
        return data.observed(name)
    levels = tuple(request.levels[name])
    return data.strict_codes(name, levels, Lookup(levels), UNDECLARED), levels


def _fingerprint(y: Ints, categories: tuple[Label, ...], weights: Floats) -> str:
    """Blind to the order of the categories, and to those that no row shows."""
    shown = np.flatnonzero(np.bincount(y))
    names = [repr(meaning(categories[k])) for k in shown.tolist()]
    order = sorted(range(len(names)), key=names.__getitem__)
    place = np.zeros(len(categories), "<u4")
    place[shown[order]] = np.arange(len(shown))
    digest = hashlib.sha256(msgspec.json.encode(sorted(names)))
    digest.update(place[y].data)
    digest.update(np.ascontiguousarray(weights, "<f8").data)
    return digest.hexdigest()
