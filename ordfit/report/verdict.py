"""What a report says first: whether the fit can be trusted."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ordfit.analysis.checks.misfit import Assumption, Misfit, MisfitTest, misfit
from ordfit.analysis.checks.predictive import Check
from ordfit.model.methods import METHODS
from ordfit.model.spec import Model
from ordfit.number_formats import format_p_value
from ordfit.plots.labels import formula_name
from ordfit.report.formats import format_probability
from ordfit.results.fit import StoredFit
from ordfit.results.schema import ParallelTest, Result, with_adjusted_p_values
from ordfit.results.summaries.convergence import MAX_EFFECT_RHAT, MAX_RHAT, MIN_EFFECT_ESS, MIN_ESS
from ordfit.results.summaries.warnings import FASTER_SAMPLER
from ordfit.wording import counted, joined, quoted

VerdictLevel = Literal["good", "caution", "bad"]

FALSE_ALARMS = 0.05
"""How often chance alone may raise a concern about a true model, over all the tests together."""

_HEADLINES: dict[VerdictLevel, str] = {
    "good": "The fit can be trusted, as far as its checks can tell",
    "caution": "The fit converged, but read it with care",
    "bad": "Do not rely on this fit: it has not converged",
}
_PRIOR_ALONE = "This is the prior alone: it says nothing about the data"
_PRIOR_CONFLICT = 0.001  # so small that it adds nothing to the false alarms
_EXAMPLE_SDS = 3  # from the simulated shares, for an observed one to be worth quoting
_MOST_CONCERNS = 4  # that get a sentence; the table has the rest

ASSUMPTIONS: dict[Assumption, str] = {
    "shape": "effect shape",
    "parallel": "parallel slopes",
    "dispersion": "equal spread",
    "within": "equal spread within groups",
    "interaction": "additive effects",
    "link": "the link",
    "thresholds": "the thresholds' structure",
}
_CONCERNS: dict[Assumption, str] = {
    "shape": "The effect of {subject} does not have the shape that the model gives it{p}. {reshape}",
    "parallel": "The effect of {subject} seems to differ between thresholds{p}, and the model takes it to be "
    "the same. Try it {freer}.",
    "dispersion": "The spread of the responses changes with {subject} in a way that the model lacks{p}. "
    "Try it {freer}.",
    "within": "Within groups, the spread of the responses changes with {subject} in a way that the model "
    "lacks{p}. Try it in `disc`, or give it a random slope.",
    "interaction": "The effects of {both} seem to depend on each other{p}, and the model takes them to "
    "add up. Try their interaction.",
    "link": "The probabilities do not follow the {link} link{p}. Try another `link` or `family`.",
    "thresholds": 'The thresholds are not {thresholds}{p}. Try `thresholds` "flexible".',
}


@dataclass(frozen=True)
class Verdict:
    level: VerdictLevel
    headline: str
    evidence: list[str]
    concerns: list[str]
    tests: list[MisfitTest]  # the clearest misfit first
    failed: list[MisfitTest]  # of those
    parallel_tests: list[ParallelTest]
    limit: float  # an adjusted p-value below it is a concern


def verdict(fit: StoredFit) -> Verdict:
    model, result = fit.model, fit.result
    concerns: list[str] = []
    evidence = [_convergence(model, result)]
    for warning in (one for one in result.warnings if one.code != FASTER_SAMPLER.code):
        # Small groups give a true model a high Pareto k, which then bears on LOO alone. An SD of zero is an
        # answer, and no fault.
        is_evidence = warning.code == "boundary" or (warning.code == "pareto_k" and model.groups)
        (evidence if is_evidence else concerns).append(warning.message)
    if result.loo and not (result.loo.pareto_k.bad + result.loo.pareto_k.very_bad):
        evidence.append("No single observation has undue sway over the fit.")

    found = Misfit([], 0, 1.0) if model.prior_only else misfit(fit)
    refits = with_adjusted_p_values(result.parallel_test or [])  # which 0.1.0 did not store
    has_refits = any(test.p_value is not None for test in refits)
    limit = FALSE_ALARMS / 2 if has_refits and found.tests else FALSE_ALARMS  # two sets of tests share it
    failed = [test for test in found.tests if test.adjusted_p_value < limit]
    misfits = [*_refit_concerns(model, refits, limit), *_misfit_concerns(model, failed)]
    if found.prior_p_value < _PRIOR_CONFLICT:
        misfits.append(
            "The model does not reproduce the data, because the priors hold the estimates far from where the "
            "data alone would put them. Check the `priors`, and their units."
        )
    concerns += misfits
    if not model.prior_only:
        evidence.append(_scope(found, result.model.observations, passed=not misfits))

    level: VerdictLevel = "bad" if not result.diagnostics.converged else "caution" if concerns else "good"
    headline = _HEADLINES[level]
    if model.prior_only and level != "bad":
        level, headline = "caution", _PRIOR_ALONE
    return Verdict(level, headline, evidence, concerns, found.tests, failed, refits, limit)


def with_example(judged: Verdict, model: Model, check: Check) -> Verdict:
    """Shows the size of a misfit that the tests found, by the share furthest from the model's."""
    observed, estimate, se = np.array([[i.observed, i.estimate, i.se] for i in check.items]).swapaxes(0, 1)
    gap = np.abs(observed - estimate)
    gap[gap <= _EXAMPLE_SDS * se] = 0
    if not judged.failed or not gap.any():
        return judged
    item, category = worst = divmod(int(np.argmax(gap)), gap.shape[1])
    where = ""
    if check.by is not None:
        value = quoted([each.at[check.by] for each in check.items])[item]
        where = f" where {formula_name(model, check.by)} is {value}"
    example = (
        f"Data simulated from the model differ from the real data: category "
        f"{quoted(model.categories)[category]} holds {format_probability(observed[worst])} of the "
        f"observations{where}, and the model expects {format_probability(estimate[worst])}."
    )
    return replace(judged, concerns=[*judged.concerns, example])


def _convergence(model: Model, result: Result) -> str:
    found = result.diagnostics
    if any(parameter.estimate is None for parameter in result.parameters):
        return "The optimiser reached the likelihood's highest value, which it takes only in the limit."
    if not METHODS[model.method].has_draws:
        return f"The optimiser {'reached' if found.converged else 'did not reach'} the likelihood's maximum."
    if found.max_rhat is None or found.min_ess_bulk is None or found.min_ess_tail is None:
        return "The chains are too short, or moved too little, for their convergence to be judged."
    last = found.runs[-1] if found.runs else None
    if last and last.multimodal:
        return "The sampler did not converge: its chains do not move freely between the posterior's modes."
    effects = ""
    if last and last.max_effect_rhat and last.min_effect_ess:
        effects = (
            f" Among the random effects they are {last.max_effect_rhat:,.3f} (at most "
            f"{MAX_EFFECT_RHAT}) and {int(last.min_effect_ess):,} (at least {MIN_EFFECT_ESS})."
        )
    moves = f"{counted(found.divergences, 'draw') if found.divergences else 'No draw'} diverged."
    if found.acceptance_rate is not None:
        moves = f"Its Metropolis chains accepted {found.acceptance_rate:.0%} of their proposals."
    return (
        f"The sampler {'converged' if found.converged else 'did not converge'}: the largest R-hat is "
        f"{found.max_rhat:,.3f} (at most {MAX_RHAT} is wanted), and the smallest effective sample "
        f"size {int(min(found.min_ess_bulk, found.min_ess_tail)):,} (at least {MIN_ESS}).{effects} {moves}"
    )


def _scope(found: Misfit, observations: int, passed: bool) -> str:
    if not found.tests:
        return "The model has no assumption that these data could test."
    made = {test.assumption for test in found.tests}
    tests = counted(len(found.tests), "test")
    covered = joined([words for assumption, words in ASSUMPTIONS.items() if assumption in made])
    scope = f"There is no clear misfit in {tests}" if passed else f"The model was put to {tests}"
    if predictors := {name for test in found.tests for name in test.subjects}:
        scope += f", along {counted(len(predictors), 'predictor')}"
    scope += f". {'It covers' if len(found.tests) == 1 else 'They cover'} {covered}."
    if found.observations < observations:
        scope += f" They used a sample of {found.observations:,} observations."
    return scope


def _refit_concerns(model: Model, tests: list[ParallelTest], limit: float) -> Iterator[str]:
    adjusted = [(test.adjusted_p_value, test.term) for test in tests if test.adjusted_p_value is not None]
    failed = sorted(pair for pair in adjusted if pair[0] < limit)
    for p, term in failed[:_MOST_CONCERNS]:
        adjusted_p = _adjusted(p, "Wald " if model.survey else "likelihood-ratio ")
        yield _CONCERNS["parallel"].format(
            subject=formula_name(model, term), p=adjusted_p, freer=_freer(model)
        )
    if more := len(failed[_MOST_CONCERNS:]):
        yield f"The same holds for {counted(more, 'more term')}."


def _reshape(model: Model, subjects: tuple[str, ...]) -> str:
    if any(model.variable(name).kind != "number" for name in subjects):
        return "Give it a term."
    if any(column.is_spline and set(subjects) <= set(column.variables) for column in model.b):
        return "Give its spline more knots, and look for outliers."
    return "Try a curve, such as rcs(), and look for outliers."


def _misfit_concerns(model: Model, failed: list[MisfitTest]) -> Iterator[str]:
    """One misfit often fails several tests, so each predictor gets a sentence on its clearest alone."""
    clearest: dict[tuple[str, ...], MisfitTest] = {}
    for test in failed:
        clearest.setdefault(test.subjects, test)
    for test in list(clearest.values())[:_MOST_CONCERNS]:
        names = [formula_name(model, name) for name in test.subjects]
        yield _CONCERNS[test.assumption].format(
            subject=":".join(names),
            both=joined(names),
            p=_adjusted(test.adjusted_p_value),
            reshape=_reshape(model, test.subjects),
            freer=_freer(model),
            link=model.structure.link,
            thresholds=model.structure.thresholds,
        )
    if len(clearest) > _MOST_CONCERNS:
        yield f"{len(failed):,} tests fail in all. One misfit can fail several, so mend the clearest first."


def _freer(model: Model) -> str:
    """Where a predictor can do more than shift the responses."""
    return "in `disc`" if model.is_continuous else "inside cs(), or in `disc`"


def _adjusted(p: float, kind: str = "") -> str:
    return f" (adjusted {kind}p-value {format_p_value(p)})"
