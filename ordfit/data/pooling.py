"""Several items' columns as one, and their scales as one order of categories."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import numpy as np

from ordfit.data.column import Column
from ordfit.data.labels import Label, Meaning, as_number, meaning
from ordfit.data.missing_labels import is_non_answer
from ordfit.data.ranks import in_rank_order

AnswerScale = Sequence[Label]  # lowest first

_MAX_POINTS = 101  # of a scale between two labelled ends


def pool(columns: Sequence[Column]) -> Column:
    """Row by row: each row's entry in every column, then the next row's."""
    pairs = tuple(dict.fromkeys(pair for column in columns for pair in column.value_labels))
    agreed = all(len({meaning(pair[side]) for pair in pairs}) == len(pairs) for side in (0, 1))
    literal = all(column.literal for column in columns)
    if all(column.labels is None for column in columns):
        values = np.column_stack([column.values for column in columns]).ravel()
        return Column(values, literal=literal, value_labels=pairs if agreed else ())
    place: dict[Meaning, int] = {}
    labels, recoded = list[Label](), []
    for column in columns:
        codes, own = column.coded
        for label in own:
            if place.setdefault(meaning(label), len(labels)) == len(labels):
                labels.append(label)
        recoded.append(np.array([*(place[meaning(label)] for label in own), -1])[np.maximum(codes, -1)])
    values = np.column_stack(recoded).ravel()
    # A number that one item has for itself cannot also be the code of another's label.
    agreed = agreed and not any(meaning(code) in place for code, _ in pairs)
    return Column(values, tuple(labels), literal=literal, value_labels=pairs if agreed else ())


def declared_scale(column: Column) -> AnswerScale | None:
    """Its categories, if they are known apart from which of them its rows show."""
    if column.ordered:
        return None if in_rank_order(replace(column, ordered=False)).ordered else column.labels
    ends = [code for code, label in column.value_labels if not is_non_answer(str(label))]
    whole = [code for code in ends if isinstance(code, int)]
    if column.labels is not None or len(whole) < 2 or max(whole) - min(whole) >= _MAX_POINTS:
        return None
    return sorted({*range(min(whole), max(whole) + 1), *column.levels()})


def order_of_codes(columns: Iterable[Column]) -> AnswerScale:
    """The numbers and ranked labels of items that declare no scale, unless a rank has two labels."""
    ranks = {
        label: as_number(label if column.labels is None else column.other_spelling(label))
        for column in columns
        for label in column.levels()
    }
    by_rank = {rank: label for label, rank in ranks.items() if rank is not None}
    return [by_rank[rank] for rank in sorted(by_rank)] if len(by_rank) == len(ranks) else ()


def merge_scales(scales: Sequence[AnswerScale]) -> tuple[list[Label], bool] | None:
    """An order that agrees with every scale, and whether no other does; None if they contradict each other.

    Where they leave a choice, numbers go by value, and other labels by the first scale that has them.
    """
    labels = {meaning(label): label for scale in reversed(scales) for label in scale}
    first = list(dict.fromkeys(meaning(label) for scale in scales for label in scale))
    keys = [
        *sorted(key for key in first if not isinstance(key, str)),
        *(k for k in first if isinstance(k, str)),
    ]
    place = {key: index for index, key in enumerate(keys)}
    graph = TopologicalSorter[int](dict.fromkeys(range(len(keys)), ()))
    for scale in scales:
        for low, high in pairwise(place[meaning(label)] for label in scale):
            graph.add(high, low)
    try:
        graph.prepare()
    except CycleError:
        return None
    order, ready, unique = [], list[int](), True
    while graph.is_active():
        for index in graph.get_ready():
            heapq.heappush(ready, index)
        unique = unique and len(ready) == 1
        index = heapq.heappop(ready)
        order.append(labels[keys[index]])
        graph.done(index)
    return order, unique
