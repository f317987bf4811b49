"""One model fitted to each subset of the rows, so that a parameter's name means the same in all of them."""

import sys

import numpy as np

from ordfit.arrays import Ints
from ordfit.data.request_table import RequestTable
from ordfit.data.table import Table
from ordfit.errors import Fault, InvalidInput
from ordfit.limits import Limits
from ordfit.model.design.build import build_design
from ordfit.model.design.design import Design
from ordfit.model.design.preparation import in_order, prepare
from ordfit.model.frame import Variable
from ordfit.model.parameters import stand_ins
from ordfit.model.request import ModelRequest
from ordfit.model.terms.monotonic import Monotonic
from ordfit.wording import child, listing, quote


class SharedModel:
    """A model checked against all the rows, whose categories and reference levels every subset then has."""

    def __init__(self, request: ModelRequest, table: Table, limits: Limits) -> None:
        # The whole is never fitted, so it may have more random effects than any one fit could.
        lifted = limits.model_copy(update={"group_levels": sys.maxsize, "draw_values": sys.maxsize})
        whole = build_design(request, table, lifted)
        self.model = whole.model
        # These are on the file, so true of every subset.
        self.notes = table.select(name for name in whole.table.names if name in table).all_notes()
        # With cbind(), the design has several rows for each of the table's.
        self._counted = np.array(whole.cell_of_row.reshape(len(table), -1).max(axis=1) >= 0)
        self._request, self._table, self._limits = request, table, limits
        self._factors = [variable for variable in self.model.variables if variable.kind == "category"]
        self._summed = set(self.model.sum_coded)
        columns = [*self.model.all_columns, *(one.column for one in self.model.left_out)]
        components = {one for column in columns for one in column.components}
        # Thresholds and smooths by level are not measured from a reference.
        self._with_reference = {one.variable for one in components if one.takes == "levels"}
        self._stepped = {one.variable for one in components if isinstance(one, Monotonic)}
        self._numeric = {factor.name for factor in self._factors if whole.table[factor.name].type == "number"}
        self._codes = [RequestTable(table, "").codes(factor.name, factor.lookup) for factor in self._factors]

    def design(self, rows: Ints) -> Design:
        """Of these rows. A level that they lack gets no coefficient, unless others are measured from it."""
        levels, levels_by = dict(self._request.levels), self._request.levels_by
        if not self.model.is_continuous:  # whose every subset has values of its own
            levels[self.model.response] = list(self.model.categories)
        for factor, codes in zip(self._factors, self._codes, strict=True):
            name, shown = factor.name, np.unique(codes[rows[self._counted[rows]]]).tolist()
            if shown and name in self._with_reference:
                _check_baseline(factor, shown, name in self._summed)
            if name in self._stepped:  # every step stays, or the average step would be another's
                levels[name], shown = list(factor.levels), list(range(len(factor.levels)))
            # Numbers sort themselves, and the formula may also use them as numbers.
            elif shown and (name in levels or name not in self._numeric):
                levels[name] = [factor.levels[code] for code in shown]
            if name == self.model.thresholds_by:
                levels_by = {key: own for key, own in levels_by.items() if factor.lookup.find(key) in shown}
        request = self._request.model_copy(update={"levels": levels, "levels_by": levels_by})
        # The whole has been screened for non-answers, and in a small subset a real value may stand apart.
        part = self._table.take(rows)
        design = build_design(request, part, self._limits, screen=False, survey=self.model.survey)
        if changed := sorted(stand_ins(design.model) - stand_ins(self.model)):
            detail = (
                f"These rows lack a combination of levels, so {listing(changed)} would not mean what they do "
                "in the others. Merge levels, or fit these rows as a job of their own."
            )
            raise InvalidInput(Fault("/formula", detail))
        return design


def split_column(request: ModelRequest, table: Table, name: str, pointer: str) -> Table:
    """The column to split by, alone, under the request's `missing_values` and `levels`."""
    request, data = prepare(request, RequestTable(table, pointer), [name])
    ordered = {name: in_order(data, name, request.levels[name])} if name in request.levels else {}
    return data.table.replace(ordered).select([name])


def _check_baseline(factor: Variable, shown: list[int], is_sum_coded: bool) -> None:
    if is_sum_coded and len(shown) < len(factor.levels):
        absent = [factor.levels[code] for code in np.setdiff1d(range(len(factor.levels)), shown)]
        detail = (
            f"No observation has {quote(factor.name)} at {listing(absent)}, so under sum coding its "
            "coefficients could not be compared with the others'. Use treatment coding, or merge levels."
        )
        raise InvalidInput(Fault(child("/contrasts", factor.name), detail))
    if shown[0] != 0:
        detail = (
            f"No observation has {quote(factor.name)} at its reference level, {quote(factor.levels[0])}, so "
            "its coefficients could not be compared with the others'. Put a commoner level first in `levels`."
        )
        raise InvalidInput(Fault("/levels", detail))
