"""What stands in the way of a maximum-likelihood estimate, in the user's terms."""

from ordfit.errors import FitError
from ordfit.model.spec import Model
from ordfit.model.wording import listing
from ordfit.stats.separation import Obstacle, Terms

_CODES = {
    "separation": "separation",
    "disc": "separation",
    "crossing": "cs_boundary",
    "overflow": "offset_range",
}
_REMEDIES = {
    "separation": 'Drop the term, merge sparse levels or categories, or use `method: "nuts"`, whose priors keep '
    "the estimate finite.",
    "disc": 'Take the term out of `disc`, merge sparse levels, or use `method: "nuts"`, whose priors keep the '
    "estimate finite.",
    "crossing": "Use a sequential family (`sratio` or `cratio`), where cs() needs no such constraint, or take "
    "the term out of cs().",
    "overflow": "An offset enters with a slope of 1 on the scale of the link: check its units.",
}


def terms_of(model: Model) -> Terms:
    x, cs, disc = ([column.term for column in part] for part in (model.b, model.b_cs, model.b_disc))
    return Terms(x, cs, disc)


def cause(model: Model, found: Obstacle) -> str:
    terms = listing(found.terms)
    if found.kind == "crossing":
        return (
            f"The likelihood is greatest where the separate slopes of {terms} make the thresholds on either "
            f"side of category {listing([model.categories[found.gap + 1]])} meet at an observed row. A "
            "cumulative model does not exist once they cross, so there is no estimate with a standard error."
        )
    if found.kind == "disc":
        return (
            f"No finite estimate exists for {terms} in `disc`: the data fit no worse as the discrimination of "
            "some rows runs to zero or to infinity. This is separation, as when a group uses only one or two "
            "neighbouring categories, or only the two ends."
        )
    if found.kind == "overflow":
        return "The offset varies so widely that some observations have a probability of 0."
    return (
        f"No finite estimate exists for {terms or 'the thresholds'}, because of separation: some responses are "
        "predicted perfectly, so the data fit ever better as the effect grows."
    )


def explain(model: Model, found: Obstacle) -> FitError:
    return FitError(_CODES[found.kind], f"{cause(model, found)} {_REMEDIES[found.kind]}")
