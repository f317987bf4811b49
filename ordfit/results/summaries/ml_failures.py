"""A model's maximum likelihood, or what stands in its way in the user's terms."""

from dataclasses import dataclass, replace

import numpy as np

from ordfit.arrays import Map
from ordfit.errors import FitError
from ordfit.inference.ml.maximum import Maximum, maximise_likelihood
from ordfit.inference.ml.objective import Objective
from ordfit.inference.ml.recession import recession_of
from ordfit.inference.ml.separation import NoEstimate, diagnose, response_in_disguise
from ordfit.likelihood.values import Cells, Parameters
from ordfit.model.spec import Model
from ordfit.model.terms.splines import Spline
from ordfit.wording import listing, quote

_LARGEST_LOG_FACTOR = 250.0  # past a factor of e²⁵⁰, a variance in the user's units overflows


@dataclass(frozen=True)
class _Explanation:
    code: str
    cause: str
    remedy: str


_PRIORS = 'or use `method: "nuts"`, whose priors keep the estimate finite.'
_EXPLANATIONS = {
    "separation": _Explanation(
        "separation",
        "No finite estimate exists for {terms}, because of separation: some responses are predicted "
        "perfectly, so the data fit ever better as the effect grows.",
        f"Drop the term, merge sparse levels or categories, {_PRIORS}",
    ),
    "disc": _Explanation(
        "separation",
        "No finite estimate exists for {terms} in `disc`: the data fit no worse as the discrimination of "
        "some rows runs to zero or to infinity. This is separation, as when a group uses only one or two "
        "neighbouring categories, or only the two ends.",
        f"Take the term out of `disc`, merge sparse levels, {_PRIORS}",
    ),
    "crossing": _Explanation(
        "cs_boundary",
        "The likelihood is greatest where the separate slopes of {terms} make the thresholds on either side "
        "of category {category} meet at an observed row. A cumulative model does not exist once they cross, "
        "so there is no estimate with a standard error.",
        "Use a sequential family (`sratio` or `cratio`), where cs() needs no such constraint, or take the "
        "term out of cs().",
    ),
    "distant": _Explanation(
        "cs_origin",
        "Equidistant and symmetric thresholds have that form where every cs() column is 0, and the values "
        "of {terms} are too far from 0 for the maximum to be found.",
        "Centre the column, as scale() does, or use flexible thresholds.",
    ),
    "far": _Explanation(
        "no_convergence",
        "The search for the maximum did not converge: a few values of {terms} lie so far from the others "
        "that rounding hides it.",
        "If they are codes for missing values, name them in `missing_values`. Otherwise transform the "
        "column.",
    ),
    "uneven": _Explanation(
        "no_convergence",
        "The search for the maximum did not converge: a few values of {terms} in `disc` lie so far from the "
        "others that the best fit gives their rows a vast discrimination, and then has no standard errors.",
        "If they are codes for missing values, name them in `missing_values`. Otherwise transform the "
        "column, or take it out of `disc`.",
    ),
    "stalled": _Explanation(
        "no_convergence",
        "The search for the maximum did not converge: some observations lie too far into the tails of the "
        "{link} link.",
        "Check the units of any offset, which enters with a slope of 1, or try another link.",
    ),
}


def terms_of(model: Model) -> list[str]:
    return [column.term for column in model.b + model.b_cs + model.b_disc]


def cause(model: Model, found: NoEstimate) -> str:
    return _EXPLANATIONS[found.kind].cause.format(
        terms=listing(found.terms, among=terms_of(model)) or "the thresholds",
        category=quote(model.categories[found.category]),
        link=model.structure.link,
    )


class NoMaximum(FitError):
    """With its cause apart from the remedy."""

    def __init__(self, code: str, cause: str, remedy: str = "") -> None:
        super().__init__(code, f"{cause} {remedy}".strip())
        self.cause = cause


def explain(model: Model, found: NoEstimate) -> NoMaximum:
    explanation = _EXPLANATIONS[found.kind]
    return NoMaximum(explanation.code, cause(model, found), explanation.remedy)


def find_maxima(
    model: Model, cells: Cells, parallel_map: Map, start: Parameters | None = None, needs_slope: bool = True
) -> list[Maximum]:
    """Highest first; under separation, those of the limiting model. Raises NoMaximum.

    Without `needs_slope`, a limit will do in which no slope is finite.
    """
    if found := response_in_disguise(cells, terms_of(model)):
        raise explain(model, found)
    objective = Objective.of(model.structure, cells, parallel_map)
    maxima = maximise_likelihood(objective, start)
    if not maxima[0].result.converged and (far := _splines_with_far_knots(model)):
        raise explain(model, NoEstimate("far", far))  # to rounding, that looks like separation
    recession = None if maxima[0].result.converged else recession_of(objective)
    if recession is not None and (recession.has_finite_slope or not needs_slope):
        limiting = maximise_likelihood(replace(objective, recession=recession))
        if limiting[0].result.converged:
            maxima = limiting
    require_estimate(model, maxima[0])
    return maxima


def _splines_with_far_knots(model: Model) -> list[str]:
    columns = model.b + model.b_cs
    far = (
        c.term for c in columns if any(isinstance(one, Spline) and one.has_far_knot for one in c.components)
    )
    return list(dict.fromkeys(far))


def require_estimate(model: Model, top: Maximum) -> None:
    if found := diagnose(top, terms_of(model)):
        raise explain(model, found)
    log_factors = (top.objective.disc_centring * top.result.theta)[top.objective.layout.b_disc]
    if abs(log_factors.sum()) > _LARGEST_LOG_FACTOR:
        farthest = model.b_disc[int(np.abs(log_factors).argmax())]
        raise NoMaximum(
            "disc_origin",
            f"Thresholds and slopes are stated where the `disc` column {quote(farthest.name)} is 0. That is "
            "so far from its values that they are too large or too small to write down.",
            "Centre the column, as scale() does: the fitted probabilities stay the same.",
        )
