"""The categories of a stacked response, and which of them each item has."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from ordfit.data.column import Column
from ordfit.data.labels import Label, Lookup, meaning
from ordfit.data.pooling import AnswerScale, declared_scale, merge_scales, order_of_codes
from ordfit.data.request_table import RequestTable
from ordfit.data.scales import ask_for_order, suggest_order
from ordfit.errors import Fault, InvalidInput
from ordfit.limits import Limits
from ordfit.model.design.preparation import in_order
from ordfit.model.request import JobRequest
from ordfit.wording import child, listing, quote

AnyJob = TypeVar("AnyJob", bound=JobRequest)


def put_in_order(
    request: AnyJob,
    long: RequestTable,
    response: str,
    items: Mapping[str, Column],
    item: str,
    thresholds_by: str | None,
    limits: Limits,
) -> tuple[AnyJob, Column]:
    """The response in order, and the request with `levels_by` for items whose scales differ."""
    column, by_item = long.table[response], thresholds_by == item
    stated = {
        name: list(map(items[name].own_spelling, scale)) if name in items else scale
        for name, scale in (request.levels_by if by_item else {}).items()
    }
    declared = {name: scale for name, own in items.items() if (scale := declared_scale(own)) is not None}
    declared |= {name: scale for name, scale in stated.items() if name in items}
    if response in request.levels:  # the caller's own order, in which the items need not agree
        categories = list(map(column.own_spelling, request.levels[response]))
        scales = declared
    elif column.labels is None and not declared:
        return request, _with_ranges_note(column, items)
    else:
        others = {name: own for name, own in items.items() if name not in declared and own.type != "empty"}
        _check_ordered(others, column, response, item)
        scales = {name: declared.get(name) or items[name].levels() for name in (*declared, *others)}
        longest = max(map(len, scales.values()), default=0)
        limits.check("categories", longest, "/stack/columns", "An item has {} categories")
        categories, unique = _merged(scales, order_of_codes(others.values()), response)
        if unique and all(len(scale) == len(categories) for scale in declared.values()):
            scales = {}
        elif not by_item:
            raise _different_scales(scales, response, item)
        ordered = in_order(long, response, categories)
        column = replace(ordered, value_labels=() if column.labels is None else column.value_labels)
    if not by_item:
        return request, column
    lookup = Lookup(categories)
    answered = {name: scale for name, scale in scales.items() if not items[name].missing().all()}
    places = {name: sorted({*map(lookup.find, scale)} - {-1}) for name, scale in answered.items()}
    found = {
        name: [categories[k] for k in own] for name, own in places.items() if 0 < len(own) < len(categories)
    }
    return request.model_copy(update={"levels_by": found | stated}), column


def _with_ranges_note(column: Column, items: Mapping[str, Column]) -> Column:
    """Plain numbers do not say whether a short range is a short scale."""
    example: dict[tuple[Label, Label], str] = {}
    for name, own in items.items():
        if levels := own.levels():
            example.setdefault((levels[0], levels[-1]), name)
    if len(example) < 2:
        return column
    narrowest, *_, widest = sorted(example, key=lambda ends: float(ends[1]) - float(ends[0]))
    one, other = (f"{quote(example[ends])} from {ends[0]} to {ends[1]}" for ends in (narrowest, widest))
    return column.with_note(
        f"The items were taken to share one scale, though their answers run in {one}, and in {other}. If the "
        "scales differ, give each item its own `levels`, and the items their own thresholds."
    )


def _check_ordered(items: Mapping[str, Column], pooled: Column, response: str, item: str) -> None:
    """Refuse items of text in no known order, with that of standard scales if they have them."""
    texts = {
        name: own.levels() for name, own in items.items() if own.type in ("text", "mixed") and not own.ordered
    }
    texts |= {name: own.levels() for name, own in items.items() if own.order_lost}
    if not texts:
        return
    orders = {name: suggest_order(labels) for name, labels in texts.items()}
    if suggest_order(pooled.levels()):
        detail = ask_for_order(response, pooled.levels())
    elif all(orders.values()):
        detail = (
            "The items are text, and look like different standard scales. If these are their orders, lowest "
            f'first, set "levels": {json.dumps(orders, ensure_ascii=False)} and '
            f'"thresholds_by": {quote(item)}.'
        )
    else:
        detail = f"{ask_for_order(response, pooled.levels())} If the items' scales differ, give each its own."
    raise InvalidInput(Fault(child("/levels", response), detail))


def _merged(
    scales: Mapping[str, AnswerScale], by_code: AnswerScale, response: str
) -> tuple[list[Label], bool]:
    if merged := merge_scales([*scales.values(), by_code]):
        return merged
    distinct = {tuple(map(meaning, scale)): name for name, scale in reversed([*scales.items()])}
    raise InvalidInput(
        Fault(
            child("/levels", response),
            f"The items {listing(list(reversed(distinct.values())))} order the same labels differently. "
            f'Give one order for all, lowest first, as "levels": {{{quote(response)}: […]}}.',
        )
    )


def _different_scales(scales: Mapping[str, Sequence[Label]], response: str, item: str) -> InvalidInput:
    keys = {name: [*map(meaning, scale)] for name, scale in scales.items()}
    longest = max(keys, key=lambda name: len(keys[name]))
    other = max(keys, key=lambda name: len(set(keys[name]) ^ set(keys[longest])))
    detail = (
        f"The items are on different scales: {quote(longest)} has {listing(scales[longest])}, but "
        f"{quote(other)} has {listing(scales[other])}. To give each item its own thresholds, set "
        f'"thresholds_by": {quote(item)}. If they are one scale, list its categories or its codes, lowest '
        f'first, as "levels": {{{quote(response)}: […]}}.'
    )
    return InvalidInput(Fault("/stack/columns", detail))
