"""What a maximum-likelihood fit with random effects warns of."""

from collections.abc import Iterator, Sequence

import numpy as np

from ordfit.families import family_of
from ordfit.model.design.design import Design
from ordfit.model.parameters import VarianceComponent, model_parameters
from ordfit.results.schema import FitWarning, ParameterSummary
from ordfit.results.summaries.mixed_estimate import ROUGH_QUADRATURE, MixedEstimate
from ordfit.wording import listing, quote

# Laplace's approximation shrinks the SD by about a tenth where a level has so few observations for each
# coefficient, and an SD this large on the link's scale (Joe 2008).
_FEW_OBSERVATIONS = 5
_CONSIDERABLE_SD = 0.5


def mixed_warnings(
    design: Design, estimate: MixedEstimate, summaries: Sequence[ParameterSummary]
) -> Iterator[FitWarning]:
    for term in range(len(design.model.groups)):
        yield from _boundary(estimate, term, summaries)
    yield from _approximation(design, estimate)


def _boundary(
    estimate: MixedEstimate, term: int, summaries: Sequence[ParameterSummary]
) -> Iterator[FitWarning]:
    group, loadings = estimate.model.groups[term], estimate.problem.loadings(term, estimate.phi)
    if loadings.any(axis=0).all():
        return
    own = [
        (parameter.block.constraint, summary)
        for parameter, summary in zip(model_parameters(estimate.model), summaries, strict=True)
        if isinstance(parameter, VarianceComponent) and parameter.term == term
    ]
    zeros = [summary for kind, summary in own if kind == "positive" and summary.estimate == 0]
    ones = [summary for kind, summary in own if kind == "correlation" and summary.estimate in (-1, 1)]
    name = quote(group.name)
    if zeros:
        found = (
            f"{listing([one.name for one in zeros])} {'is' if len(zeros) == 1 else 'are'} estimated at 0: "
            f"the levels of {name} differ no more than chance alone would make them."
        )
        advice = "The other estimates are as they would be without those random effects."
    else:
        found = (
            f"{listing([one.name for one in ones])} {'is' if len(ones) == 1 else 'are'} estimated at "
            f"{'±1' if len(ones) > 1 else format(ones[0].estimate, '+g')}"
            if ones
            else f"The covariance of the random effects of {name} is singular"
        )
        found += ": the data cannot tell one of a level's random effects from a combination of the others."
        advice = "A term with || or with fewer slopes may fit as well."
    yield FitWarning(
        code="boundary",
        message=f"{found} That is the maximum of the likelihood and no failure, and it is common with few "
        "levels or few rows in each. A value on the edge of its range has no standard error, so read the "
        f'interval for what the data still allow. {advice} `method: "nuts"` averages over that doubt.',
    )


def _approximation(design: Design, estimate: MixedEstimate) -> Iterator[FitWarning]:
    model, maximum, problem = estimate.model, estimate.maximum, estimate.problem
    if maximum.quadrature_error > ROUGH_QUADRATURE:
        yield FitWarning(
            code="quadrature",
            message=f"The integrals have not settled at {maximum.points} points of quadrature: more would "
            f"move the estimates by {maximum.quadrature_error:.2g} standard errors. Set `quadrature` higher, "
            'or use `method: "nuts"`, which needs no such approximation.',
        )
    # Under a heavy tail it can shrink an SD to a quarter, so a small estimate is no comfort.
    least_sd = _CONSIDERABLE_SD if family_of(model.structure).is_log_concave else 0
    sparse = [
        group.name
        for term, group in enumerate(model.groups)
        if design.observations < _FEW_OBSERVATIONS * len(group.levels) * len(group.columns)
        and np.linalg.norm(estimate.phi[problem.place(term)]) >= least_sd
    ]
    if sparse and maximum.points == 1 and model.quadrature is None:
        yield FitWarning(
            code="laplace",
            message="This model is fitted by Laplace's approximation, and the levels of "
            f"{listing(list(dict.fromkeys(sparse)))} have few observations each. It then tends to put SDs "
            'and slopes too near 0. Check them with `method: "nuts"`, which needs no such approximation.',
        )
