"""Options and priors that do not go together, and requests that would cost too much."""

from itertools import combinations

import numpy as np

from ordfit.data.labels import Label
from ordfit.errors import Fault, Faults, InvalidInput
from ordfit.families import family_of
from ordfit.likelihood.collapse import distinct_rows
from ordfit.likelihood.probabilities import MOST_DRAWS, costs
from ordfit.likelihood.threshold_sets import counts_by_set, submodels
from ordfit.likelihood.values import Cells, Predictors
from ordfit.limits import Limits
from ordfit.model.empty_levels import has_empty_level
from ordfit.model.methods import METHODS
from ordfit.model.parameters import group_priors, model_parameters, parameter_names, priors_of
from ordfit.model.priors.stated import FLAT
from ordfit.model.request import ModelRequest
from ordfit.model.spec import DEFAULT_CHAINS, DEFAULT_DRAWS, Model
from ordfit.model.terms.category_specific import CategorySpecific
from ordfit.wording import listing, quote


def check_options(request: ModelRequest, faults: Faults) -> None:
    method = METHODS[request.method]
    if request.test_parallel and not method.tests_parallel_slopes:
        advice = f"Under NUTS, compare the fit with one that has {CategorySpecific.function}()."
        faults.add("/test_parallel", f'`test_parallel` needs "method": "ml". {advice}')
    if request.test_terms == "likelihood_ratio" and method.has_draws:
        advice = "Under NUTS, terms are tested from the draws."
        faults.add("/test_terms", f'Likelihood-ratio tests need "method": "ml". {advice}')
    elif request.test_terms == "likelihood_ratio" and request.survey is not None:
        faults.add(
            "/test_terms", "A survey's weighted likelihood gives no likelihood-ratio test. Use `wald`."
        )
    if request.quadrature is not None and method.has_draws:
        faults.add("/quadrature", '`quadrature` needs "method": "ml". NUTS samples the random effects.')
    if method.has_priors:
        return
    if request.prior_only:
        faults.add("/prior_only", 'Maximum likelihood has no prior to sample. Use "method": "nuts".')
    if any(text.strip() not in ("flat", "flat()") for text in request.priors.values()):
        faults.add("/priors", 'Maximum likelihood takes no priors. Leave them out, or use "method": "nuts".')


def check_priors(model: Model, cells: Cells, faults: Faults) -> None:
    """What the data do not determine, a proper prior must."""
    if not METHODS[model.method].has_priors:
        return
    if model.prior_only:
        if flat := [name for name, prior in model.priors.items() if prior == FLAT]:
            detail = f"A flat prior cannot be sampled. With `prior_only`, give {listing(flat)} a proper one."
            faults.add("/priors", detail)
    else:
        if empty := _unbounding_categories(model, cells):
            where = "" if model.thresholds_by is None else f" at some level of {quote(model.thresholds_by)}"
            problem = f"No observation of {quote(model.response)}{where} is in the category {listing(empty)}"
            faults.add(
                "/priors", f"{problem}, so a flat prior leaves a threshold unbounded. Give a proper one."
            )
        unbounded = [p for p in model_parameters(model) if model.priors[p.name] == FLAT]
        if flat := [p.name for p in unbounded if has_empty_level(model, p.columns)]:
            detail = (
                f"No observation is at the level of {listing(flat)}, so a flat prior leaves it unbounded."
            )
            faults.add("/priors", f"{detail} Give a proper one, or take the level out of `levels`.")
        for term, (group, rows) in enumerate(zip(model.groups, cells.predictors.groups, strict=True)):
            # With two levels in the data, the likelihood falls no faster than 1 / sd.
            if (
                FLAT in group_priors(model, term, "positive")
                and np.count_nonzero(np.bincount(rows.level)) < 3
            ):
                detail = f"Two levels of {quote(group.name)} cannot bound their sd under a flat prior."
                faults.add("/priors", f"{detail} Give a proper one.")


def _unbounding_categories(model: Model, cells: Cells) -> list[Label]:
    """The empty ones of the first threshold set whose flat priors then have no bound."""
    flat = [prior == FLAT for prior in priors_of(model, "threshold")]
    for one, counts in zip(submodels(model.structure), counts_by_set(model.structure, cells), strict=True):
        empty = np.flatnonzero(counts[one.categories] == 0).tolist()
        if len(one.fitted) and _unbounded(model, flat[one.thresholds], empty):
            return [model.categories[k] for k in one.categories[empty]]
    return []


def _unbounded(model: Model, flat: list[bool], empty: list[int]) -> bool:
    last = len(flat)
    if model.structure.thresholds != "flexible":
        return all(flat) and len(empty) >= last
    # Order holds a cumulative model's inner thresholds between their neighbours. In the other families
    # a category empties as its own threshold runs off, or the last category's as the last threshold does.
    ends = [k for k in empty if k in (0, last) or not family_of(model.structure).has_ordered_thresholds]
    return any(flat[min(k, last - 1)] for k in ends)


def check_size(model: Model, cells: int, limits: Limits) -> None:
    if METHODS[model.method].has_draws:
        effects = sum(len(group.levels) * len(group.columns) for group in model.groups)
        parameters = len(parameter_names(model))
        values = _draws(model) * (parameters + effects)
        subject = "The fit would hold {} values (chains × draws × parameters)"
        limits.check("draw_values", values, "/sampler", subject, "Ask for fewer draws or chains.")
        # The sampler's coordinates tie each effect to every parameter, and to the effects that it meets.
        ties = effects * parameters + sum(
            min(cells, len(one.levels) * len(other.levels)) * len(one.columns) * len(other.columns)
            for one, other in combinations(model.groups, 2)
        )
        subject = "The random effects need a matrix of {} values"
        limits.check("design_cells", ties, "/formula", subject, "Use fewer group terms, slopes or levels.")
    elif (points := model.quadrature or 1) > 1:
        if len(model.groupings) > 1 or model.smooths:
            detail = (
                "Adaptive quadrature needs a single grouping and no s(), since other effects do not split "
                "into small integrals. Set it to 1, or leave it out."
            )
            raise InvalidInput(Fault("/quadrature", detail))
        nodes = points ** sum(len(group.columns) for group in model.groups)
        subject = "Quadrature would take {} values (distinct rows × nodes)"
        limits.check("design_cells", cells * nodes, "/quadrature", subject, "Use fewer points.")


def check_predict(model: Model, rows: Predictors, limits: Limits) -> None:
    """The limit of a call for predictions, applied before the fit is spent."""
    if len(rows):
        points = 1 + 2 * len(model_parameters(model))  # the delta method steps each parameter up and down
        if METHODS[model.method].has_draws:
            points = min(_draws(model), MOST_DRAWS)
        work = int(costs(model.structure, distinct_rows(rows)[1]).sum() * points)
        subject = "These predictions take about {} probabilities"
        advice = "Give fewer rows here, and ask the finished job's /predictions for the rest."
        limits.check("analysis_values", work, "/predict", subject, advice)


def _draws(model: Model) -> int:
    return (model.sampler.chains or DEFAULT_CHAINS) * (model.sampler.draws or DEFAULT_DRAWS)
