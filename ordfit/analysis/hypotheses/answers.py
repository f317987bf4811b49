"""The evidence on hypotheses, one by one and jointly."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ordfit.analysis.hypotheses.parsing import Hypothesis, parse_hypothesis
from ordfit.analysis.significance import joint_test, standardise, whiten
from ordfit.analysis.uncertainty import Uncertainty, uncertainty_of
from ordfit.arrays import Floats
from ordfit.errors import Faults
from ordfit.inference.reference_distributions import lower_tail
from ordfit.likelihood.blocks import EFFECT_CLASSES
from ordfit.limits import Limits
from ordfit.model.empty_categories import unfitted_parameters
from ordfit.model.parameters import model_parameters, parameter_names
from ordfit.model.request import Request
from ordfit.results.export.selection import Selection, select, selected_draws
from ordfit.results.fit import StoredFit
from ordfit.results.schema import JointTest, Number, Record
from ordfit.wording import child

MAX_HYPOTHESES = 200  # in one call

_SINGULAR = 1e-7  # the delta method's derivatives are good to about ten digits, less what cancels
_CONTRADICTION = 1e-4  # standard errors by which hypotheses may miss a dependency among them
_INFINITE = (
    "This rests on a parameter that separation or an empty category leaves without a finite estimate. "
    'Use "method": "nuts".'
)
_ON_AN_EDGE = (
    "This rests on an SD or a correlation that has no standard error, as one on the edge of its range has "
    'none. Read its interval in the result, compare the model with a simpler one, or use "method": "nuts".'
)


class HypothesesRequest(Request):
    hypotheses: Annotated[list[str], Field(min_length=1, max_length=MAX_HYPOTHESES, fail_fast=True)] = Field(
        description="Each has two sides with `=`, `<` or `>` between them. A side is arithmetic on numbers "
        "and on parameters, named as in the result: `exp(b[arm=new]) > 1.2`."
    )
    joint: bool = Field(False, description="Also test that all of them hold at once. They must use `=`.")


class HypothesisAnswer(Record):
    """The estimate and its two-sided interval are of the left side minus the right."""

    hypothesis: str
    estimate: Number = None
    se: Number = None
    lower: Number = None
    upper: Number = None
    p_value: Number = None
    """Under `ml`. For `<` and `>` it is one-sided, and small where the data support the claim."""
    probability: Number = None
    """Under `nuts`: for `<` and `>`, the posterior probability of the claim. For `=`, twice the probability
    of the less likely sign, which reads as a p-value does."""
    note: str | None = None


class Hypotheses(Record):
    interval: float
    draws: int | None
    """The posterior draws used. Null for maximum likelihood."""
    items: list[HypothesisAnswer]
    joint: JointTest | None
    """The Wald test of them all, if it was asked for."""


def hypotheses(fit: StoredFit, request: HypothesesRequest, limits: Limits) -> Hypotheses:
    uncertainty, faults, parsed = uncertainty_of(fit), Faults(), []
    names = _places(uncertainty, request.hypotheses)
    for index, text in enumerate(request.hypotheses):
        with faults.gathering():
            parsed.append(parse_hypothesis(text, names, child("/hypotheses", index), limits))
    faults.stop()
    values = len({name for one in parsed for name in one.names}) * len(uncertainty.stored_draws)
    limits.check("export_values", values, "/hypotheses", "The parameters that these name hold {} values")
    return answer(uncertainty, parsed, request.joint)


def answer(uncertainty: Uncertainty, claims: Sequence[Hypothesis], joint: bool = False) -> Hypotheses:
    """Raises InvalidInput where a hypothesis has no value, or they cannot be tested jointly."""
    names = list(dict.fromkeys(name for one in claims for name in one.names))
    places = _places(uncertainty, names)
    values = dict(zip(names, _values(uncertainty, names, places), strict=True))
    unfitted = unfitted_parameters(uncertainty.model).keys()
    finite = [
        unfitted.isdisjoint(one.names) and _is_determined(uncertainty.fit, one, places) for one in claims
    ]
    differences = np.array([one.difference(values) for one in claims])  # (hypotheses, draws)
    differences[np.logical_not(finite)] = 0
    _check(uncertainty, claims, differences, joint)
    sds = {one.name for one in model_parameters(uncertainty.model) if one.block.constraint == "positive"}
    edges = _on_an_edge(uncertainty)
    items = [
        _item(uncertainty, claim, own, sds, edges)
        if is_finite
        else HypothesisAnswer(hypothesis=claim.text, note=_INFINITE)
        for claim, own, is_finite in zip(claims, differences, finite, strict=True)
    ]
    together = None
    if joint:
        note = _INFINITE if not all(finite) else None if edges.isdisjoint(names) else _ON_AN_EDGE
        together = JointTest(note=note) if note else _joint(uncertainty, differences)
    draws = differences.shape[1] if uncertainty.has_prior else None
    return Hypotheses(interval=uncertainty.model.interval, draws=draws, items=items, joint=together)


def _on_an_edge(uncertainty: Uncertainty) -> set[str]:
    """The SDs of 0 and correlations of ±1. The delta method would take them to be known exactly."""
    if uncertainty.has_prior or not (uncertainty.model.groups or uncertainty.model.smooths):
        return set()
    pairs = zip(model_parameters(uncertainty.model), uncertainty.fit.result.parameters, strict=True)
    return {
        one.name
        for one, summary in pairs
        if one.block.constraint in ("positive", "correlation") and summary.se is None
    }


def _is_determined(fit: StoredFit, claim: Hypothesis, places: dict[str, int]) -> bool:
    """Under separation: whether it stays the same along the directions in which the likelihood is flat."""
    indices = [places[name] for name in claim.names]
    if fit.limit is None or fit.limit.is_finite[indices].all():
        return True
    if not claim.is_linear:
        return False
    at_zero, *at_units = claim.difference(dict(zip(claim.names, np.eye(len(indices) + 1)[1:], strict=True)))
    gradient = np.zeros(len(places))
    gradient[indices] = np.array(at_units) - at_zero
    return bool(fit.limit.determines(gradient))


def _places(uncertainty: Uncertainty, texts: Sequence[str]) -> dict[str, int]:
    """The names that these texts may use, with their indices in a `Selection`. Random effects can be many."""
    model = uncertainty.model
    with_effects = any(f"{kind}[" in text for text in texts for kind in EFFECT_CLASSES.values())
    names = select(model, [], "").names if with_effects and uncertainty.has_prior else parameter_names(model)
    return {name: index for index, name in enumerate(names)}


def _values(uncertainty: Uncertainty, names: list[str], places: dict[str, int]) -> Floats:
    """(names, draws)."""
    indices = [places[name] for name in names]
    if max(indices) < uncertainty.fit.layout.parameters:
        return uncertainty.values_of(indices)
    return np.array(selected_draws(uncertainty.fit, Selection(names, np.array(indices))), np.float64)


def _check(uncertainty: Uncertainty, claims: Sequence[Hypothesis], differences: Floats, joint: bool) -> None:
    faults = Faults()
    for index, (claim, values) in enumerate(zip(claims, differences, strict=True)):
        pointer = child("/hypotheses", index)
        if joint and claim.relation != "=":
            faults.add(pointer, "A joint test takes only hypotheses with `=`. Test this one without `joint`.")
        if undefined := np.mean(~np.isfinite(values)):
            where = f"in {100 * undefined:.3g}% of the draws" if uncertainty.has_prior else "at the estimates"
            causes = "a division by zero, an overflow, or the log or root of a negative number"
            faults.add(pointer, f"This hypothesis has no finite value {where}. Look for {causes}.")
    faults.stop()


def _item(
    uncertainty: Uncertainty, claim: Hypothesis, values: Floats, sds: set[str], edges: set[str]
) -> HypothesisAnswer:
    """`values` is (draws,). `sds` names the parameters that cannot be negative."""
    found = uncertainty.estimates(values[None])
    if not edges.isdisjoint(claim.names):
        return HypothesisAnswer(hypothesis=claim.text, estimate=float(found.estimate[0]), note=_ON_AN_EDGE)
    item: dict[str, Any] = {name: float(figure[0]) for name, figure in vars(found).items()}
    if np.ptp(values) == 0:
        item["note"] = "This difference has no variance, since the model fixes it."
    elif len(claim.names) == 1 and claim.names[0] in sds and claim.difference({claim.names[0]: 0.0}) == 0:
        item["note"] = "An SD cannot be below zero, so this is no test. Compare the model with a simpler one."
    elif uncertainty.has_prior:
        item["probability"] = _by_relation(claim, *np.mean([values < 0, values > 0], axis=1))
        if claim.relation == "=":
            item["note"] = "`probability` is twice that of the less likely sign, and not that of equality."
    else:
        t = found.estimate[0] / found.se[0]
        item["p_value"] = _by_relation(claim, *lower_tail(np.array([t, -t]), uncertainty.df))
    return HypothesisAnswer(hypothesis=claim.text, **item)


def _by_relation(claim: Hypothesis, less: float, greater: float) -> float:
    return float({"<": less, ">": greater, "=": 2 * min(less, greater)}[claim.relation])


def _joint(uncertainty: Uncertainty, differences: Floats) -> JointTest:
    """A hypothesis that follows from the others adds no degree of freedom."""
    estimate, root = standardise(uncertainty.point_estimate(differences), uncertainty.root_of(differences))
    whitened = whiten(estimate, root, _SINGULAR)
    rank = len(whitened.z)
    if not uncertainty.can_invert_covariance(rank):
        return JointTest(df=rank, note="There are too few draws for a test of so many hypotheses.")
    if whitened.unexplained > _CONTRADICTION:
        cause = "They contradict each other or the model, or there are more than the data can test at once."
        return JointTest(note=f"These hypotheses have no joint test. {cause}")
    if not rank:
        return JointTest(df=0, note="The model fixes these differences, so there is nothing to test.")
    test = joint_test(whitened.statistic, rank, uncertainty.df)
    from_draws = {"note": "From the draws' mean and covariance."}
    return test.model_copy(update=from_draws) if uncertainty.has_prior else test
