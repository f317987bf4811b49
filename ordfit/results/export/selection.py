"""Choosing parameters by name or class, and reading their draws."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ordfit.arrays import Ints
from ordfit.errors import Fault, InvalidInput
from ordfit.likelihood.blocks import EFFECT_CLASSES
from ordfit.model.parameters import effect_names, model_parameters, parameter_names
from ordfit.model.spec import Model
from ordfit.results.fit import StoredFit
from ordfit.wording import listing, quote, suggestion

NAMES_TO_SUGGEST = 2000  # more would make a search for a near name slow


@dataclass(frozen=True)
class Selection:
    """Some of a model's parameters and random effects."""

    names: list[str]
    indices: Ints  # among `parameter_names`, followed by each term's `effect_names`

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, some: slice) -> Self:
        return type(self)(self.names[some], self.indices[some])


def select(model: Model, wanted: Sequence[str], pointer: str) -> Selection:
    """In the order asked for; everything if nothing is.

    Each of `wanted` is a name, a class (`b`, `r`), one grouping's effects (`r[judge]`), or several of
    those with commas between them.
    """
    names = parameter_names(model)
    sets: dict[str, list[int]] = {}
    for index, parameter in enumerate(model_parameters(model)):
        sets.setdefault(parameter.kind, []).append(index)
    for term, group in enumerate(model.groups):
        start = len(names)
        names += effect_names(model, term)
        for key in (kind := EFFECT_CLASSES[group.target], f"{kind}[{group.name}]"):
            sets.setdefault(key, []).extend(range(start, len(names)))
    if not any(wanted):
        return Selection(names, np.arange(len(names)))

    known = sets | {name: [index] for index, name in enumerate(names)}
    most_pieces = 1 + max(key.count(",") for key in known)
    keys = dict.fromkeys(key for text in wanted for key in _split_at_commas(text, known, most_pieces))
    for key in keys:
        if key not in known:
            near = suggestion(key, [*sets, *names[:NAMES_TO_SUGGEST]])
            advice = f"Give names, or any of {listing(list(sets))}."
            raise InvalidInput(Fault(pointer, f"This fit has no parameter {quote(key)}.{near} {advice}"))
    indices = list(dict.fromkeys(index for key in keys for index in known[key]))
    return Selection([names[index] for index in indices], np.array(indices, np.int64))


def selected_draws(fit: StoredFit, selection: Selection) -> list[NDArray[Any]]:
    """Each (draws,), chain after chain. Random effects may be float32."""
    draws: list[NDArray[Any]] = [np.empty(0)] * len(selection)
    start = fit.layout.parameters
    if len(wanted := np.flatnonzero(selection.indices < start)):
        matrix = fit.draws
        for index in wanted:
            draws[index] = matrix[:, selection.indices[index]]
    for term, group in enumerate(fit.model.groups):
        stop = start + len(group.levels) * len(group.columns)
        wanted = np.flatnonzero((start <= selection.indices) & (selection.indices < stop))
        level, column = np.divmod(selection.indices[wanted] - start, len(group.columns))
        levels, row = np.unique(level, return_inverse=True)
        effects = fit.effects(term, levels, keep=False)
        for index, at_row, at_column in zip(wanted, row, column, strict=True):
            draws[index] = effects[at_row, at_column]
        start = stop
    return draws


def _split_at_commas(text: str, known: dict[str, list[int]], most_pieces: int) -> Iterator[str]:
    """Names hold commas, and a level may hold anything, so take the longest run of pieces that is known."""
    pieces, start = text.split(","), 0
    while start < len(pieces):
        runs = [run.strip() for run in accumulate(pieces[start : start + most_pieces], "{},{}".format)]
        matches = [length for length, run in enumerate(runs) if run in known]
        # For the message, an unknown name ends where its bracket closes.
        closed = (length for length, run in enumerate(runs) if run.count("[") <= run.count("]"))
        length = matches[-1] if matches else next(closed, len(runs) - 1)
        if runs[length]:
            yield runs[length]
        start += length + 1
