"""What stands in the way of a maximum-likelihood estimate, in the user's terms."""

from dataclasses import dataclass

from ordfit.errors import FitError
from ordfit.inference.ml.separation import NoEstimate
from ordfit.model.spec import Model
from ordfit.wording import listing, quote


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
