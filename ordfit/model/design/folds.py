"""A job's `cross_validation`, checked against its rows."""

from dataclasses import dataclass
from typing import TypeVar

from ordfit.data.request_table import RequestTable
from ordfit.data.table import Table
from ordfit.errors import Fault, InvalidInput
from ordfit.limits import Limits
from ordfit.model.request import ModelRequest
from ordfit.model.spec import Model
from ordfit.wording import counted, quote

DEFAULT_FOLDS = 10
_BY, _FOLDS = "/cross_validation/by", "/cross_validation/folds"

AnyRequest = TypeVar("AnyRequest", bound=ModelRequest)


@dataclass(frozen=True)
class FoldPlan:
    """Stored with the design, so a new field needs a default."""

    folds: int
    seed: int
    by: str | None


def keeping_fold_column(request: AnyRequest, table: Table) -> AnyRequest:
    """The column by which rows are held out must be stored, whether or not the model uses it."""
    by = request.cross_validation.by if request.cross_validation else None
    if by is None or by in request.keep:
        return request
    if by not in table:
        raise _refusal(_BY, f"To hold out its levels: {RequestTable(table, '').absence(by)}")
    return request.model_copy(update={"keep": [*request.keep, by]})


def plan_folds(request: ModelRequest, model: Model, kept: Table, limits: Limits) -> FoldPlan | None:
    """`kept` holds the fitted rows. A survey's clusters are held out whole unless `by` is set."""
    asked = request.cross_validation
    if asked is None:
        return None
    if model.prior_only:
        detail = "A `prior_only` job learns nothing from any fold. Leave out one or the other."
        raise _refusal("/cross_validation", detail)
    cluster = model.survey.cluster if model.survey else None
    by = cluster if asked.by is None else asked.by
    if model.survey is not None and by is not None and by == cluster:
        units = model.survey.cluster_of(kept, model.survey.stratum_of(kept))[1]
        supply = f"the survey has {counted(units, 'cluster')}"
    elif by is not None:
        units = _levels_to_hold_out(model, kept, by)
        supply = f"{quote(by)} has {counted(units, 'level')}"
    else:
        units = len(kept) if model.weights is None else int(kept[model.weights].numbers().sum())
        supply = f"the data has {counted(units, 'observation')}"
    folds = asked.folds or max(min(DEFAULT_FOLDS, units), 2)
    if folds > units:
        raise _refusal(_FOLDS, f"There cannot be {folds:,} folds, since {supply}.")
    if by is None and model.weights is not None:
        subject = "Dividing the rows' counts among the folds takes {} values"
        limits.check("design_cells", len(kept) * folds, _FOLDS, subject, "Ask for fewer folds.")
    return FoldPlan(folds, asked.seed, by)


def _levels_to_hold_out(model: Model, kept: Table, by: str) -> int:
    if by in (model.response, model.weights):
        role = "is the response" if by == model.response else "holds the weights"
        raise _refusal(_BY, f"{quote(by)} {role}. Name a column of people, sites or other groups.")
    if any(variable.name == by and variable.kind == "category" for variable in model.variables):
        detail = (
            f"The model has a parameter for each level of {quote(by)}, so a fit without a level could not "
            f"predict it. Make it a group term, such as (1 | {by}), or leave it out of the model."
        )
        raise _refusal(_BY, detail)
    if missing := int(kept[by].missing().sum()):
        detail = f"{quote(by)} is missing in {counted(missing, 'fitted row')}, and every row needs a fold."
        raise _refusal(_BY, f"{detail} Fill them in, or leave those rows out.")
    return len(RequestTable(kept, _BY).observed(by)[1])


def _refusal(pointer: str, detail: str) -> InvalidInput:
    return InvalidInput(Fault(pointer, detail))
