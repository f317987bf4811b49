"""A job's `stack`: a questionnaire's item columns, read as one response with a row for each answer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ordfit.arrays import Ints
from ordfit.data.column import Column
from ordfit.data.labels import Label, as_number
from ordfit.data.markers import blank, count_matches, unmarked
from ordfit.data.non_answers import check_answers
from ordfit.data.pooling import pool
from ordfit.data.ranks import in_rank_order
from ordfit.data.request_table import RequestTable
from ordfit.data.table import Table
from ordfit.errors import Fault, Faults, InvalidInput
from ordfit.limits import Limits
from ordfit.model.design.preparation import in_order, marker_notes, prepare
from ordfit.model.design.stacked_scales import put_in_order
from ordfit.model.formula.expansion import Formula, parse_formula, parse_response
from ordfit.model.request import JobRequest, StackRequest
from ordfit.wording import child, counted, joined, listing, quote

AnyJob = TypeVar("AnyJob", bound=JobRequest)

_MAX_ITEM_NOTES = 10  # on how single items were read
_MAX_TITLES = 50  # in a note


def stack_items(request: AnyJob, table: Table, limits: Limits) -> tuple[AnyJob, Table]:
    """The same job on long data, with no `stack`. What it says of single items has been applied."""
    stack = request.stack
    if stack is None:
        return request, table
    data = RequestTable(table, "/data" if request.dataset is None else "/dataset")
    response, thresholds_by = _left_side(request, limits)
    formula = parse_formula(request.formula, (stack.item,), limits)
    _check_names(stack, response, formula, data)
    subject, advice = "With a row for each item, there are {} rows", "Stack fewer items or fewer rows."
    limits.check("rows", len(table) * len(stack.columns), "/stack/columns", subject, advice)

    items, notes = _read_items(request, stack, response, data)
    markers = request.missing_values.get(response)
    levels = unmarked(request.levels[response], markers or ()) if response in request.levels else None
    if levels is not None and _share_only_codes(items, levels):
        items = {name: column.as_codes() for name, column in items.items()}
    row, item = np.divmod(np.arange(len(table) * len(items)), len(items))
    others = table.without(items).replace(_respondents(stack, table))
    new = {response: pool(list(items.values())), stack.item: _item_column(stack, item, table)}
    long = RequestTable(others.take(row).replace(new), data.pointer)
    _check_answers(request, response, levels, long, replace(data, table=table.replace(items)), stack.columns)

    def without_items(field: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in field.items() if name not in items}

    update: dict[str, Any] = {
        "stack": None,
        "levels": without_items(request.levels) | ({} if levels is None else {response: levels}),
        "data_levels": without_items(request.data_levels),
        # The response's markers have been applied and counted. An empty list still vouches for its values.
        "missing_values": {
            name: own
            for name, own in without_items(request.missing_values).items()
            if name != response or not own
        },
    }
    if request.survey is not None and request.survey.cluster is None:  # people were sampled, not answers
        update["survey"] = request.survey.model_copy(update={"cluster": stack.respondent})
    request = request.model_copy(update=update)
    request, column = put_in_order(request, long, response, items, stack.item, thresholds_by, limits)
    notes.insert(0, _stack_note(stack, response, table))
    if not formula.groups and request.survey is None:
        notes.append(
            "The model takes one person's answers as independent, which makes most intervals too narrow. To "
            f"allow for them, add a group term for {quote(stack.respondent)}, or name it in `survey.cluster`."
        )
    return request, long.table.replace({response: column}).with_notes(notes)


def _left_side(request: JobRequest, limits: Limits) -> tuple[str, str | None]:
    """The names of the response, and of the column whose levels have their own thresholds."""
    left = parse_response(request.formula, limits)
    if len(left.columns) > 1:
        raise InvalidInput(Fault("/stack", "`stack` and cbind() each make the response. Use one of them."))
    return left.columns[0].name, left.thresholds_by.name if left.thresholds_by else request.thresholds_by


def _check_names(stack: StackRequest, response: str, formula: Formula, data: RequestTable) -> None:
    faults, items = Faults(), set[str]()
    for index, name in enumerate(stack.columns):
        if name not in data.table:
            faults.add(child("/stack/columns", index), f"For `stack`, {data.absence(name)}")
        elif name in items:
            faults.add(child("/stack/columns", index), f"{quote(name)} is listed twice. List it once.")
        items.add(name)
    if response in data.table:
        detail = (
            f"With `stack`, the formula names a new response, but the data has a column {quote(response)}."
        )
        faults.add("/formula", f"{detail} Give it another name, as in answer ~ {stack.item}.")
    if stack.item in data.table or stack.item == response:
        detail = f"There is already a column {quote(stack.item)}. Name the items' column in `stack.item`."
        faults.add("/stack/item", detail)
    if stack.respondent in (response, stack.item, *items):
        detail = f"{quote(stack.respondent)} has another use. Give `stack.respondent` a name of its own."
        faults.add("/stack/respondent", detail)
    faults.stop()
    for mention in (each for each in formula.mentions if each.variable in items):
        raise mention.position.refusal(
            f"{quote(mention.variable)} is stacked into the response, so it cannot be a predictor too."
        )


def _read_items(
    request: JobRequest, stack: StackRequest, response: str, data: RequestTable
) -> tuple[dict[str, Column], list[str]]:
    """Each item under its own `levels` and `missing_values` and under the response's markers; and notes."""
    own, prepared = prepare(request, data, stack.columns)
    markers = request.missing_values.get(response) or []
    faults, items, counts = Faults(), {}, np.zeros(len(markers), np.int64)
    for name in stack.columns:
        with faults.gathering():
            prepared.check_usable(name)
            column = prepared.table[name]
            if column.doubt is not None and not markers and name not in own.levels:
                raise InvalidInput(Fault(data.pointer, column.doubt.detail))
            counts += np.array(count_matches(column, markers), np.int64)
            column = in_rank_order(blank(column, markers))
            if name in own.levels:
                blanked = replace(prepared, table=prepared.table.replace({name: column}))
                spelt = [*markers, *map(column.own_spelling, markers)]
                column = in_order(blanked, name, unmarked(own.levels[name], spelt))
            items[name] = column
    faults.stop()
    of_items = [column.note for column in items.values() if column.note]
    if len(of_items) > _MAX_ITEM_NOTES:
        of_items[_MAX_ITEM_NOTES:] = [
            f"{counted(len(of_items) - _MAX_ITEM_NOTES, 'more item')} had notes too."
        ]
    matched = prepared.table.notes[len(data.table.notes) :]
    return items, [*of_items, *matched, *marker_notes(response, markers, counts.tolist())]


def _share_only_codes(items: Mapping[str, Column], levels: Sequence[Label]) -> bool:
    """Whether `levels` lists codes that the items label in different words."""
    by_code = all(as_number(level) is not None for level in levels)
    return by_code and not pool([column.take(slice(0)) for column in items.values()]).value_labels


def _respondents(stack: StackRequest, table: Table) -> dict[str, Column]:
    """A column that numbers the rows, unless the data has its own."""
    name = stack.respondent
    if name not in table:
        return {name: Column(np.arange(len(table)), tuple(range(1, len(table) + 1)), categorical=True)}
    if "respondent" not in stack.model_fields_set and len(table[name].levels()) < len(table):
        raise InvalidInput(
            Fault(
                "/stack/respondent",
                f"The data has a column {quote(name)}, which does not tell every row apart. If it holds the "
                f"respondents' ids, set `stack.respondent` to {quote(name)}; if not, to a new name.",
            )
        )
    return {}


def _item_column(stack: StackRequest, item: Ints, table: Table) -> Column:
    """Its levels are the items' names, in the order in which they were listed."""
    column = Column(item, tuple(stack.columns), ordered=True)
    titles = [f"{quote(name)} is {quote(title)}" for name in stack.columns if (title := table[name].title)]
    if not 0 < len(titles) <= _MAX_TITLES:
        return column
    return column.with_note(f"In column {quote(stack.item)}, {joined(titles)}.")


def _check_answers(
    request: JobRequest,
    response: str,
    levels: Sequence[Label] | None,
    long: RequestTable,
    wide: RequestTable,
    names: Sequence[str],
) -> None:
    """All items together, so that one answer settles them; then each, as a longer scale hides codes."""
    markers = request.missing_values.get(response)
    if not any(name in request.levels or name in request.missing_values for name in names):
        check_answers(long, response, np.ones(len(long.table)), levels, markers, response=True)
    faults = Faults()
    for name in names if markers != [] else ():
        with faults.gathering():
            stated = request.levels.get(name, levels)
            listed = stated and list(map(wide.table[name].own_spelling, stated))
            own = request.missing_values.get(name)
            check_answers(wide, name, np.ones(len(wide.table)), listed, own, response=True)
    faults.stop()


def _stack_note(stack: StackRequest, response: str, table: Table) -> str:
    respondents = "is" if stack.respondent in table else "is the row's number,"
    return (
        f"Each row was read as {len(stack.columns):,} rows, one for each of {listing(stack.columns)}. The "
        f"answer is in {quote(response)}, the item in {quote(stack.item)}, and the respondent {respondents} "
        f"in {quote(stack.respondent)}."
    )
