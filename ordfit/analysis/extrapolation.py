"""Values that lie outside the fitted data, where an answer rests on the model's form alone."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ordfit.data.labels import Lookup
from ordfit.data.markers import blank_table
from ordfit.data.missing_codes import LEAST_GAP, is_unmistakable
from ordfit.data.request_table import RequestTable
from ordfit.data.table import Table
from ordfit.model.frame import Variable
from ordfit.model.spec import Model
from ordfit.wording import joined, quote

_ROUNDING = 1e-6  # of the fitted range: an extreme that has been through single precision is still inside


def extrapolations(model: Model, table: Table) -> dict[int, str]:
    """A note for each row that lies outside the fitted data, by its number from 0. Others have no entry.

    A column that is absent, or a cell that cannot be read, is passed over: encoding refuses those.
    """
    table, notes = blank_table(table, model.missing_values), defaultdict(list)
    for variable in model.variables:
        if variable.name in table:
            for row, note in (*_beyond_range(model, variable, table), *_at_empty_level(variable, table)):
                notes[row].append(note)
    for row, note in _at_unseen_step(model, table).items():
        notes[row].append(note)
    return {row: " ".join(own) for row, own in sorted(notes.items())}


def _beyond_range(model: Model, variable: Variable, table: Table) -> Iterator[tuple[int, str]]:
    name, low, high = variable.name, variable.minimum, variable.maximum
    if low is None or high is None:
        return
    numbers, quoted = table[name].numbers(), quote(name)
    beyond = np.fmax(low - numbers, numbers - high)
    may_hold_codes = model.missing_values.get(name) != ()
    for row in np.flatnonzero(beyond > _ROUNDING * (high - low)).tolist():
        is_far = beyond[row] > LEAST_GAP * (high - low)
        place = f"{'far from' if is_far else 'outside'} the fitted {low:.12g} to {high:.12g}"
        if is_far and may_hold_codes and is_unmistakable(numbers[row]):
            advice = "If that is a code for a missing value, do not use this answer."
        else:
            advice = f"This answer is an extrapolation{': check the value' if is_far else ''}."
        yield row, f"{quoted} is {numbers[row]:.15g}, {place}. {advice}"


def _at_empty_level(variable: Variable, table: Table) -> Iterator[tuple[int, str]]:
    if not variable.empty or variable.kind != "category":
        return
    places = RequestTable(table, "").codes(variable.name, Lookup(variable.empty))
    for row in np.flatnonzero(places >= 0).tolist():
        level = f"{quote(variable.name)} at {quote(variable.empty[places[row]])}"
        yield row, f"No fitted row has {level}, so its effect comes from the prior alone."


def _at_unseen_step(model: Model, table: Table) -> dict[int, str]:
    data, notes = RequestTable(table, ""), dict[int, str]()
    for cell in model.unseen_steps:
        if all(name in table for name in cell):
            is_there = [data.codes(name, Lookup([level])) >= 0 for name, level in cell.items()]
            place = joined([f"{quote(name)} at {quote(level)}" for name, level in cell.items()])
            note = f"No fitted row has {place}, so this answer rests on the prior."
            notes |= dict.fromkeys(np.flatnonzero(np.all(is_there, axis=0)).tolist(), note)
    return notes
