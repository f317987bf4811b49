"""What mo() needs of its column and of the method."""

from ordfit.errors import Faults
from ordfit.model.design.fitted_rows import FittedRows
from ordfit.model.design.formulas import ModelFormulas
from ordfit.model.methods import METHODS
from ordfit.model.request import ModelRequest
from ordfit.model.terms.monotonic import Monotonic
from ordfit.wording import child, listing, quote


def check_monotonic(
    request: ModelRequest, formulas: ModelFormulas, fitted: FittedRows, observed: bool
) -> None:
    faults, terms = Faults(), (*formulas.formula.terms, *formulas.disc.terms)
    for one in dict.fromkeys(one for term in terms for one in term.components if isinstance(one, Monotonic)):
        name, column = one.variable, fitted.kept.table[one.variable]
        levels = fitted.frame.variables[name].levels
        if observed and not METHODS[request.method].has_priors:
            detail = f"{quote(one.name)} needs a prior on its steps, so maximum likelihood cannot fit it."
            faults.add("/method", f'{detail} Use "method": "nuts", or factor({name}) for free steps.')
        is_sorted_text = not column.ordered and any(isinstance(level, str) for level in levels)
        if name not in request.levels and (is_sorted_text or column.order_lost):
            detail = (
                f"{quote(one.name)} needs an ordered column, but the labels {listing(levels, most=30)} "
                f'have no order. Give it, lowest first, as "levels": {{{quote(name)}: […]}}.'
            )
            faults.add(child("/levels", name), detail)
    faults.stop()
