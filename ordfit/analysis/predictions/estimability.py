"""Which answers the data cannot determine, because they rest on an interaction's empty cell."""

import numpy as np

from ordfit.arrays import Floats
from ordfit.data.column import Mask
from ordfit.data.request_table import RequestTable
from ordfit.data.table import Table
from ordfit.likelihood.probabilities import Groups
from ordfit.likelihood.values import UNSEEN, Predictors
from ordfit.model.design.empty_cells import ROUNDING, departures
from ordfit.model.design.encoding import read_frame
from ordfit.model.spec import Model
from ordfit.wording import listing


def dependence(model: Model, table: Table, rows: Predictors, groups: Groups, is_latent: bool) -> Floats:
    """(rows, left out): what one unit of each left-out coefficient would add to each row's answer.

    η is linear in the slopes, so there it can cancel in a contrast. Any other is NaN, which cannot.
    """
    if not model.left_out:
        return np.zeros((len(table), 0))
    found = departures(model, read_frame(model, RequestTable(table, "")))
    for values, one in zip(found.T, model.left_out, strict=True):
        in_disc = one.kind == "b_disc" or (
            one.term is not None and model.groups[one.term].target != "location"
        )
        if (is_latent and in_disc) or (groups == "zero" and one.term is not None):
            values[:] = 0
        elif is_latent and one.term is not None:
            values[rows.groups[one.term].level == UNSEEN] = 0
        if not is_latent or one.term is not None:
            values[values != 0] = np.nan
    return found


def difference(before: Floats, after: Floats) -> Floats:
    """The dependence of a contrast."""
    return np.where(np.isclose(after, before, rtol=ROUNDING, atol=0), 0, after - before)


def is_determined(dependence: Floats) -> Mask:
    return np.logical_not(dependence.any(axis=1))


def undetermined_note(model: Model, dependence: Floats) -> str:
    """For one row."""
    names = list(dict.fromkeys(name for j in np.flatnonzero(dependence) for name in model.left_out[j].cell))
    return f"The data cannot determine this: it rests on a combination of {listing(names)} that no row shows."
