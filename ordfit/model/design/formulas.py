"""A request's formulas, and the columns of the data that they and its other fields name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ordfit.data.labels import Label, Meaning, is_label, meaning
from ordfit.data.request_table import RequestTable
from ordfit.errors import Fault, Faults, InvalidInput
from ordfit.limits import Limits
from ordfit.model.formula.expansion import Formula, parse_disc, parse_formula, parse_response
from ordfit.model.request import ModelRequest
from ordfit.model.survey_columns import survey_columns
from ordfit.model.terms.base import Input
from ordfit.model.terms.group import GroupTerm
from ordfit.wording import child, quote

_NO_TERMS = Formula((), (), (), ())


@dataclass(frozen=True)
class ModelFormulas:
    response: str
    weights: str | None
    thresholds_by: str | None
    count_columns: tuple[str, ...]  # those in cbind(), from which the response and the weights are made
    formula: Formula
    disc: Formula
    takes: dict[str, set[Input]]  # each variable of a term or an offset → how its components take it
    grouping: tuple[str, ...]

    @property
    def groups(self) -> tuple[GroupTerm, ...]:
        return self.formula.groups + self.disc.groups

    @property
    def predictors(self) -> list[str]:
        return list(dict.fromkeys([*self.grouping, *self.takes]))


def read_formulas(request: ModelRequest, data: RequestTable, limits: Limits, observed: bool) -> ModelFormulas:
    """Parse the formulas and find their columns. The response is there only if it is `observed`."""
    faults = Faults()
    if not len(data.table):
        faults.add(data.pointer, "The data has no rows.")
        faults.stop()
    formula = disc = _NO_TERMS
    response, weights, count_columns = "", request.weights, tuple[str, ...]()
    with faults.gathering():
        response, weights, count_columns = _left_side(request, data, limits, observed, faults)
    roles = dict.fromkeys(count_columns, "holds counts of the response, so it cannot be a predictor too")
    roles[response] = "is the response, so it cannot be a predictor too"
    if weights is not None:
        roles[weights] = "holds the weights, so it cannot be a variable too"
    thresholds_by = None
    with faults.gathering():
        thresholds_by = _thresholds_by(request, data, limits, roles) if response else None
    taken = {*roles, *survey_columns(request), thresholds_by}
    others = tuple(name for name in data.table.names if name not in taken)
    with faults.gathering():
        formula = parse_formula(request.formula, others, limits)
    with faults.gathering():
        disc = _NO_TERMS if request.disc is None else parse_disc(request.disc, others, limits)
    for mention in (*formula.mentions, *disc.mentions):
        with faults.gathering():
            if mention.variable not in data.table:
                raise mention.position.refusal(data.absence(mention.variable))
            if mention.variable in roles:
                raise mention.position.refusal(f"{quote(mention.variable)} {roles[mention.variable]}.")
    if request.weights is not None and request.weights not in data.table:
        faults.add("/weights", f"For the weights, {data.absence(request.weights)}")
    _check_levels("levels", request.levels, data, response, faults)
    _check_levels("data_levels", request.data_levels, data, response, faults)
    for name in request.missing_values:
        if name not in data.table and name != response:
            faults.add(child("/missing_values", name), f"For `missing_values`, {data.absence(name)}")
    for index, name in enumerate(request.keep):
        if name not in data.table and name != response:
            faults.add(child("/keep", index), f"For `keep`, {data.absence(name)}")
    faults.stop()

    groups = formula.groups + disc.groups
    terms = [*formula.terms, *disc.terms, *(term for group in groups for term in group.terms)]
    takes: dict[str, set[Input]] = {}
    for component in (component for term in terms for component in term.components):
        for name, how in component.inputs.items():
            takes.setdefault(name, set()).add(how)
    if thresholds_by is not None:
        takes.setdefault(thresholds_by, set()).add("levels")
    for name in (name for offset in formula.offsets for name in offset.variables):
        takes.setdefault(name, set()).add("numbers")
    grouping = dict.fromkeys(name for group in groups for name in group.variables)
    return ModelFormulas(
        response, weights, thresholds_by, count_columns, formula, disc, takes, tuple(grouping)
    )


def _left_side(
    request: ModelRequest, data: RequestTable, limits: Limits, observed: bool, faults: Faults
) -> tuple[str, str | None, tuple[str, ...]]:
    """The names of the response, of the weights, and of the columns in cbind()."""
    left, weights = parse_response(request.formula, limits), request.weights
    first, *further = left.columns
    if left.weights is not None:
        if weights not in (None, left.weights.name):
            detail = f"The formula has the weights in {quote(left.weights.name)}. Leave out `weights`."
            faults.add("/weights", detail)
        weights = left.weights.name
    # A simulation needs only each row's total: its weight, or else the sum of its counts.
    needed = left.columns if observed or (further and weights is None) else ()
    hint = "" if observed else " A simulation takes each row's total from the counts, or from `weights`."
    for column in (*needed, *filter(None, [left.weights])):
        with faults.gathering():
            if column.name not in data.table:
                raise column.position.refusal(data.absence(column.name) + (hint if further else ""))
    if any(column.name == weights for column in left.columns):
        raise first.position.refusal(f"{quote(weights)} holds the weights, so it cannot be the response too.")
    if not further:
        return first.name, weights, ()

    if weights is not None and observed:
        raise first.position.refusal("the columns in cbind() are the counts. Leave out the weights.")
    categories: dict[Meaning, str] = {}
    for column in left.columns:
        if not is_label(column.name) or meaning(column.name) in categories:
            raise column.position.refusal(
                "each column in cbind() names a category, so it needs its own name."
            )
        categories[meaning(column.name)] = column.name
    names = tuple(categories.values())
    response = _unused("response", [*data.table.names, *names])
    for name in (response, *names):
        if name in request.levels and (name != response or tuple(request.levels[name]) != names):
            faults.add(
                child("/levels", name), "cbind() lists the categories in order. Leave these levels out."
            )
    return response, weights or _unused("count", [*data.table.names, *names]), names


def _thresholds_by(
    request: ModelRequest, data: RequestTable, limits: Limits, roles: Mapping[str, str]
) -> str | None:
    """From the field of that name, or from thres() in the formula."""
    name, pointer = request.thresholds_by, "/thresholds_by"
    if (written := parse_response(request.formula, limits).thresholds_by) is not None:
        if name not in (None, written.name):
            detail = f"The formula has thresholds by {quote(written.name)}. Leave out `thresholds_by`."
            raise InvalidInput(Fault(pointer, detail))
        name, pointer = written.name, "/formula"
    if name is None and request.levels_by:
        detail = "`levels_by` lists the categories at each level of a column. Name that in `thresholds_by`."
        raise InvalidInput(Fault("/levels_by", detail))
    if name is not None and name in roles:
        raise InvalidInput(Fault(pointer, f"{quote(name)} {roles[name]}."))
    if name is not None and name not in data.table:
        raise InvalidInput(Fault(pointer, f"For the thresholds' groups, {data.absence(name)}"))
    return name


def _unused(name: str, taken: Sequence[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _check_levels(
    field: str, declared: Mapping[str, Sequence[Label]], data: RequestTable, response: str, faults: Faults
) -> None:
    for name, levels in declared.items():
        pointer = child("", field, name)
        if name not in data.table and name != response:
            faults.add(pointer, f"There are levels for it, but {data.absence(name)}")
        first: dict[Meaning, int] = {}
        for index, level in enumerate(levels):
            earlier = first.setdefault(meaning(level), index)
            if earlier != index:
                detail = f"{quote(levels[earlier])} and {quote(level)} are one level of {quote(name)}."
                faults.add(child(pointer, index), f"{detail} List it once.")
