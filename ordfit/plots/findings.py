"""What a report says first: whether the fit can be trusted, and what it found."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ordfit.model.names import slots
from ordfit.model.wording import counted, joined, quote
from ordfit.plots.figure import shorten
from ordfit.plots.parameters import clarity
from ordfit.plots.words import chance, figure, p_value, percent
from ordfit.results.checks import Check
from ordfit.results.effects import Effects
from ordfit.results.fit import StoredFit
from ordfit.results.schema import ParameterSummary, Result
from ordfit.results.warnings import MAX_RHAT, MIN_ESS

Level = Literal["good", "caution", "bad"]

_HEADLINES: dict[Level, str] = {
    "good": "The fit can be trusted, as far as its checks can tell",
    "caution": "The fit converged, but read it with care",
    "bad": "Do not rely on this fit: it has not converged",
}
_MOST_FINDINGS = 6
_MOST_NAMES = 8
_MISFIT_SDS = 4  # so that chance alone seldom raises the alarm, though many shares are compared
_MISFIT_TAIL = 0.002
_PARALLEL_LEVEL = 0.05


@dataclass(frozen=True)
class Verdict:
    level: Level
    headline: str
    evidence: list[str]
    concerns: list[str]


@dataclass(frozen=True)
class Finding:
    claim: str
    support: str = ""


def verdict(result: Result, check: Check | None) -> Verdict:
    concerns = [warning.message for warning in result.warnings]
    evidence = [_convergence(result)]
    if result.loo and not (result.loo.pareto_k.bad + result.loo.pareto_k.very_bad):
        evidence.append("No single observation has undue sway over the fit.")
    if check and check.kind != "prior":
        sentence, misfit = _agreement(check)
        (concerns if misfit else evidence).append(sentence)
    concerns += [
        f"The effect of {test.term} seems to differ between thresholds (p-value {p_value(test.p_value)}), "
        "and the model takes it to be the same. Try it inside cs()."
        for test in result.parallel_test or ()
        if test.p_value is not None and test.p_value < _PARALLEL_LEVEL
    ]
    level: Level = "bad" if not result.diagnostics.converged else "caution" if concerns else "good"
    if result.model.prior_only and level != "bad":
        return Verdict(
            "caution", "This is the prior alone: it says nothing about the data", evidence, concerns
        )
    return Verdict(level, _HEADLINES[level], evidence, concerns)


def _convergence(result: Result) -> str:
    found = result.diagnostics
    if result.model.method == "ml":
        return f"The search {'reached' if found.converged else 'did not reach'} the likelihood's maximum."
    if found.max_rhat is None or found.min_ess_bulk is None or found.min_ess_tail is None:
        return "The chains are too short, or moved too little, for their convergence to be judged."
    return (
        f"The sampler {'converged' if found.converged else 'did not converge'}: the largest R-hat is "
        f"{figure(found.max_rhat, 0.01)} (at most {MAX_RHAT} is wanted), the smallest effective sample size "
        f"{int(min(found.min_ess_bulk, found.min_ess_tail)):,} (at least {MIN_ESS}), and "
        f"{counted(found.divergences, 'draw') if found.divergences else 'no draw'} diverged."
    )


def _agreement(check: Check) -> tuple[str, bool]:
    """A sentence on the predictive check, and whether it shows a misfit."""
    table = [[i.observed, i.estimate, i.se, i.lower, i.upper, i.p_value] for i in check.items]
    observed, estimate, se, lower, upper, above = np.array(table).transpose(1, 0, 2)
    inside = int(((lower <= observed) & (observed <= upper)).sum())
    some = "all" if inside == observed.size else f"{inside:,} of the"
    tally = (
        f"{some} {observed.size:,} observed category shares{f' by {check.by}' if check.by else ''} "
        f"{'lies' if inside == 1 else 'lie'} in the central {percent(check.interval)} of the simulated ones"
    )
    gap = np.abs(observed - estimate)
    far = (gap > _MISFIT_SDS * se) & (np.minimum(above, 1 - above) < _MISFIT_TAIL)
    if not far.any():
        return f"Data simulated from the model show no clear misfit: {tally}.", False
    item, category = worst = divmod(int(np.argmax(gap * far)), gap.shape[1])
    at = "".join(f" where {name} is {quote(value)}" for name, value in check.items[item].at.items())
    sentence = (
        f"Data simulated from the model differ from the real data: {tally}. Category "
        f"{quote(check.categories[category])} holds {chance(observed[worst])} of the observations{at}, and "
        f"the model expects {chance(estimate[worst])}. Try cs(), `disc`, another link or a curved term."
    )
    return sentence, True


def findings(fit: StoredFit, contrast: Effects | None) -> Iterator[Finding]:
    model, result = fit.model, fit.result
    if model.prior_only:
        yield Finding("The plots show what the model expects before it sees any response.")
        return
    pairs = list(zip(slots(model), result.parameters, strict=True))
    slopes = [summary for slot, summary in pairs if slot.column and slot.term is None]
    clear = sorted(filter(_is_clear, slopes), key=clarity, reverse=True)
    width = percent(model.interval)
    if contrast and clear:
        yield _shift(model.response, contrast)
    yield from (Finding(each.meaning, _support(each, width)) for each in clear[:_MOST_FINDINGS])
    if rest := clear[_MOST_FINDINGS:]:
        yield Finding(f"The {width} interval also leaves out zero for {_names(rest)}.")
    if unclear := [each for each in slopes if not _is_clear(each)]:
        yield Finding(
            f"The data do not settle the direction of {_names(unclear)}.",
            f"{'Its' if len(unclear) == 1 else 'Each'} {width} interval includes zero, which does not show "
            "that there is no effect.",
        )
    spreads = [summary for slot, summary in pairs if slot.term is not None]
    yield from (Finding(each.meaning, _support(each, width)) for each in spreads[:_MOST_FINDINGS])
    if not slopes:
        commonest = int(np.argmax(result.model.counts))
        share = chance(result.model.counts[commonest] / result.model.observations)
        yield Finding(f"The commonest {model.response} is {quote(model.categories[commonest])}, at {share}.")


def _is_clear(summary: ParameterSummary) -> bool:
    """Whether its interval leaves out zero. A missing end is an unbounded one."""
    return (summary.lower or 0) > 0 or (summary.upper or 0) < 0


def _support(summary: ParameterSummary, width: str) -> str:
    estimate, lower, upper = (figure(v, summary.se) for v in (summary.estimate, summary.lower, summary.upper))
    text = f"{summary.name} is {estimate}, with a {width} interval of {lower} to {upper}"
    if ratio := summary.odds_ratio:
        text += f"; as an odds ratio, {figure(ratio.lower)} to {figure(ratio.upper)}"
    return text + "."


def _names(summaries: list[ParameterSummary]) -> str:
    more = len(summaries) - _MOST_NAMES
    return joined(
        [shorten(each.name, 60) for each in summaries[:_MOST_NAMES]] + [f"{more:,} more"] * (more > 0)
    )


def _shift(response: str, contrast: Effects) -> Finding:
    """A predictor's effect in plain probabilities: of lying above the split that it moves the most."""
    assert contrast.contrast is not None
    [(name, (first, second))], [item] = contrast.contrast.items(), contrast.items
    split = int(np.argmax(np.abs(item.estimate[:-1])))
    rises = item.estimate[split] <= 0  # the contrast is of P(Y ≤ k), and the sentence of P(Y > k)
    size, *ends = (
        (-100 if rises else 100) * values[split] for values in (item.estimate, item.lower, item.upper)
    )
    change, low, high = (figure(value, 100 * item.se[split]) for value in (size, *sorted(ends)))
    averaged = f", averaged over {joined(item.averaged_over)}" * bool(item.averaged_over)
    return Finding(
        f"As {name} goes from {quote(first)} to {quote(second)}, the chance of {response} being above "
        f"{quote(contrast.categories[split])} {'rises' if rises else 'falls'} by {change} percentage points.",
        f"The {percent(contrast.interval)} interval is {low} to {high}. This is the threshold where the "
        f"change is largest, with any other predictor at its mean or reference level{averaged}.",
    )
