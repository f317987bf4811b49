"""From a request and its data to a checked design."""

from collections.abc import Iterator

from ordfit.data.request_table import RequestTable
from ordfit.data.table import Table
from ordfit.errors import Faults
from ordfit.likelihood.values import Cells
from ordfit.limits import Limits
from ordfit.model.design.assembly import assemble
from ordfit.model.design.continuous import response_of
from ordfit.model.design.design import Design
from ordfit.model.design.empty_cells import leave_out_empty_cells
from ordfit.model.design.encoding import encode_new_rows
from ordfit.model.design.folds import keeping_fold_column, plan_folds
from ordfit.model.design.preparation import in_order
from ordfit.model.empty_categories import with_empty_categories
from ordfit.model.free_columns import free_columns
from ordfit.model.methods import METHODS
from ordfit.model.priors.stated import parse_priors, with_priors
from ordfit.model.request import JobRequest, ModelRequest
from ordfit.model.spec import Model
from ordfit.model.survey import Survey
from ordfit.model.survey_columns import check_survey_fields, survey_columns, with_domain
from ordfit.model.validation.identification import check_identified
from ordfit.model.validation.options import check_options, check_predict, check_priors, check_size
from ordfit.model.validation.sampling_weights import look_like_sampling_weights
from ordfit.wording import joined, listing, quote


def build_design(
    request: ModelRequest, table: Table, limits: Limits, screen: bool = True, survey: Survey | None = None
) -> Design:
    """Check a request, with its `predict` rows, against its data. Pointers are relative to the request.

    `survey` is that of a whole sample, if the table is a part of one.
    """
    request, faults = keeping_fold_column(request, table), Faults()
    check_options(request, faults)
    if request.survey is not None:
        check_survey_fields(request, table, faults)
    with faults.gathering():
        stated = parse_priors(request.priors)
    with faults.reporting():
        model, predictors, fitted = assemble(
            request, table, limits, faults, observed=True, screen=screen, survey=survey
        )
        model = with_domain(model, fitted.kept.table)
    model, predictors = leave_out_empty_cells(model, predictors, fitted.frame)
    cells = Cells(
        predictors, fitted.y, fitted.counts, response_of(model, fitted.kept.table, fitted.cell_of_row)
    )
    model = with_empty_categories(model, cells)
    check_identified(*free_columns(model, cells), faults)
    with faults.gathering():
        model = with_priors(model, cells, stated)
        check_priors(model, cells, faults)
    with faults.gathering():
        check_size(model, len(cells), limits)
    predict = None
    if isinstance(request, JobRequest) and request.predict is not None:
        with faults.gathering():
            predict = Table.from_json(request.predict, "/predict", limits, "prediction_rows")
            check_predict(model, encode_new_rows(model, predict, "/predict"), limits)
            predict = predict.select(v.name for v in model.variables if v.name in predict)
    with faults.reporting():
        kept = _stored_columns(request, model, fitted.kept, limits).with_notes(_unused_fields(request, model))
    cell_of_row, dropped = fitted.cell_of_row, fitted.dropped
    y = fitted.y[cell_of_row[cell_of_row >= 0]]
    sampling_weights = look_like_sampling_weights(model, fitted.kept.table, y)
    folds = plan_folds(request, model, kept, limits)
    return Design(
        model, cells, cell_of_row, kept, dropped, predict, fitted.fingerprint, sampling_weights, folds
    )


def _stored_columns(request: ModelRequest, model: Model, data: RequestTable, limits: Limits) -> Table:
    """The model's own columns and those in `keep`. Any other may be private, and a job outlives its data."""
    used = [model.response, *(variable.name for variable in model.variables), *filter(None, [model.weights])]
    used = list(dict.fromkeys([*used, *survey_columns(request)]))
    others = [name for name in request.keep if name not in used]
    ordered = {}
    for name in others:
        data.check_usable(name)
        longest = max((len(str(label)) for label in data.table[name].labels or ()), default=0)
        limits.check("label_length", longest, "/keep", f"A label of {quote(name)} has {{}} characters")
        if name in request.levels:
            ordered[name] = in_order(data, name, request.levels[name])
    return data.table.replace(ordered).select([*used, *others])


def _unused_fields(request: ModelRequest, model: Model) -> Iterator[str]:
    """One body may serve both methods, so these are noted and not refused. Any seed gives the same fit."""
    settings = request.sampler.model_dump(exclude_none=True, exclude={"seed"})
    unused = [f"`sampler.{name}`" for name in settings] + ([] if request.center else ["`center`"])
    if unused and not METHODS[request.method].has_draws:
        yield f"Maximum likelihood has no use for {joined(unused)}."
    asked = {name for name, coding in request.contrasts.items() if coding == "sum"}
    if asked and (idle := sorted(asked.difference(model.sum_coded))):
        yield f"No term has contrasts of {listing(idle)}, so `contrasts` changes nothing there."
