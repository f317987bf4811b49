"""What a report says that the fit found."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np

from ordfit.abbreviations import IN_A_SENTENCE, abbreviations
from ordfit.analysis.checks.misfit import MisfitTest
from ordfit.analysis.effects.key_contrasts import key_contrast
from ordfit.analysis.wald import WaldTest, moderators, wald_tests
from ordfit.inference.multiplicity import holm
from ordfit.limits import Limits
from ordfit.model.parameters import VarianceComponent, model_parameters, parameter_names
from ordfit.model.spec import Model
from ordfit.number_formats import format_step
from ordfit.plots.captions import interval_name
from ordfit.plots.labels import column_name
from ordfit.report.contrast_sentences import contrast_claim, contrast_support, in_means
from ordfit.report.formats import format_estimate, format_probability
from ordfit.report.parameter_rows import ParameterRow
from ordfit.results.fit import StoredFit
from ordfit.wording import joined, quoted

_LEADING = 2  # predictors that get a contrast even where a coefficient tells their whole effect
_MOST_FINDINGS = 6  # of each sort
_MOST_NAMES = 8
_MANY_PREDICTORS = 5  # from which a reader is told what chance alone could have found
_COLLINEAR = 0.9  # a contrast at the other number's mean then ends nearly 4 conditional SDs from the data
_SAMPLED_ROWS = 2000
_NOT_ZERO = "which does not show that there is no effect."


@dataclass(frozen=True)
class Finding:
    claim: str
    support: str = ""


def findings(
    fit: StoredFit, rows: list[ParameterRow], failed: list[MisfitTest], limits: Limits
) -> Iterator[Finding]:
    """Misfits, which can hide an effect or turn it round; then the effects; then the variance components."""
    model = fit.model
    if model.prior_only:
        yield Finding("The plots show what the model expects before it sees any response.")
        return
    if names := list(dict.fromkeys(name for test in failed for name in test.subjects)):
        yield Finding(
            f"The model does not fit the data along {_names(model, names)}, so its estimates may misstate "
            f"{'that effect' if len(names) == 1 else 'those effects'}.",
            "The section on the model against the data shows where.",
        )
    tests = {name: test for name, test in wald_tests(fit).items() if test.indices}
    # Where the model misses more of an effect than it holds, as a line misses a U, its estimate misleads.
    missed = {test.subjects[0]: test.statistic for test in failed if test.assumption == "shape"}
    told = {name: test for name, test in tests.items() if missed.get(name, 0) <= test.statistic}
    clear = {name: test for name, test in told.items() if _has_effect(fit, test, rows)}
    yield from _effects(fit, clear, rows, limits)
    yield from _chance_effects(fit, tests, clear)
    yield from _unsettled(model, {name: test for name, test in told.items() if name not in clear}, rows)

    pairs = zip(model_parameters(model), rows, strict=True)
    components = [row for parameter, row in pairs if isinstance(parameter, VarianceComponent)]
    yield from (_coefficient(model, row) for row in components[:_MOST_FINDINGS])
    yield from _intraclass_correlations(fit)
    if not tests and not model.is_continuous:
        survey = fit.result.model.survey
        counts = survey.shares if survey else fit.result.model.counts
        commonest, response = int(np.argmax(counts)), column_name(fit, model.response)
        share = format_probability(counts[commonest] / sum(counts))
        yield Finding(f"The commonest {response} is {quoted(model.categories)[commonest]}, at {share}.")


def _effects(
    fit: StoredFit, clear: dict[str, WaldTest], rows: list[ParameterRow], limits: Limits
) -> Iterator[Finding]:
    """Contrasts in probabilities, and then the coefficients that mean something alone."""
    model, collinear, described = fit.model, _collinear(fit), set()
    if collinear & clear.keys():
        yield Finding(
            f"The data hardly ever change one of {_names(model, sorted(collinear))} while the rest stay "
            "fixed, so their coefficients and plots must be read together.",
            f"Each has a correlation above {_COLLINEAR} with another. For powers of one column, use poly().",
        )
    wanted = [name for rank, name in enumerate(clear) if rank < _LEADING or len(clear[name].indices) > 1]
    for name in _leading_first(fit, wanted):
        contrast = None if name in collinear else key_contrast(fit, name)
        if contrast and model.is_continuous:
            contrast = in_means(fit, contrast, limits)
        if contrast:
            described.add(name)
            yield Finding(contrast_claim(fit, contrast), contrast_support(fit, contrast))

    indices = sorted({index for test in clear.values() for index in test.indices})
    told = [index for index in indices if rows[index].interpretation.stands_alone and rows[index].is_clear]
    told = sorted(told, key=lambda index: -rows[index].summary.absolute_z())[:_MOST_FINDINGS]
    yield from (_coefficient(model, rows[index]) for index in told)
    if rest := [name for name in clear if name not in described and not {*told} & {*clear[name].indices}]:
        yield Finding(f"The data also show an effect of {_names(model, rest)}.")


def _intraclass_correlations(fit: StoredFit) -> Iterator[Finding]:
    for each in fit.result.intraclass_correlations[:_MOST_FINDINGS]:
        if each.estimate is not None:
            value, *ends = (format_estimate(v, 0.1) for v in (each.estimate, each.lower, each.upper))
            support = f"The intraclass correlation is {value}"
            if None not in (each.lower, each.upper):
                support += f", with a {interval_name(fit.model)} of {' to '.join(ends)}"
            yield Finding(
                f"Differences between the levels of {column_name(fit, each.group)} make up "
                f"{format_probability(each.estimate)} of the latent variance that the predictors leave.",
                f"{support}. {each.note or ''}".rstrip(),
            )


def _collinear(fit: StoredFit) -> set[str]:
    """The numbers that nearly follow another, as a column of squared ages follows age."""
    names, table = [each.name for each in fit.model.variables if each.kind == "number"], fit.design.table
    if len(names) < 2:
        return set()
    columns = [table[name].numbers()[:: 1 + len(table) // _SAMPLED_ROWS] for name in names]
    with np.errstate(all="ignore"):
        is_close = np.abs(np.corrcoef(columns) - np.eye(len(names))) > _COLLINEAR
    return {names[index] for index in np.nonzero(is_close)[0]}


def _chance_effects(fit: StoredFit, tests: dict[str, WaldTest], clear: Container[str]) -> Iterator[Finding]:
    if len(tests) < _MANY_PREDICTORS or _is_separated(fit):
        return
    is_weak = holm(np.array([test.p_value for test in tests.values()])) >= 1 - fit.model.interval
    if weak := [name for name in compress(tests, is_weak) if name in clear]:
        yield Finding(
            f"Among {len(tests):,} predictors, chance alone could make an effect as clear as that of "
            f"{_names(fit.model, weak)}.",
            "That is by Wald tests, with Holm's allowance for their number.",
        )


def _unsettled(model: Model, unclear: dict[str, WaldTest], rows: list[ParameterRow]) -> Iterator[Finding]:
    if single := [rows[test.indices[0]].summary.name for test in unclear.values() if len(test.indices) == 1]:
        yield Finding(
            f"The data do not settle the direction of {_names(model, single)}.",
            f"{'Its' if len(single) == 1 else 'Each'} {interval_name(model)} includes zero, {_NOT_ZERO}",
        )
    if several := [name for name, test in unclear.items() if len(test.indices) > 1]:
        whose = "its" if len(several) == 1 else "each one’s"
        yield Finding(
            f"The data do not settle the effect of {_names(model, several)}.",
            f"Taken together, {whose} coefficients could all be zero, {_NOT_ZERO}",
        )


def _leading_first(fit: StoredFit, names: list[str]) -> list[str]:
    """The strongest few. Of two that interact, the first in the formula leads, as in `drug * sex`."""
    chosen, formula = names[:_MOST_FINDINGS], [variable.name for variable in fit.model.variables]
    ordered: list[str] = []
    for name in chosen:
        ordered += sorted({name, *moderators(fit, name)} & {*chosen} - {*ordered}, key=formula.index)
    return ordered


def _has_effect(fit: StoredFit, test: WaldTest, rows: list[ParameterRow]) -> bool:
    """Several coefficients are judged together, but not under separation, where a Wald test breaks down."""
    if len(test.indices) == 1 or _is_separated(fit):
        return any(rows[index].is_clear for index in test.indices)
    return test.p_value < 1 - fit.model.interval


def _is_separated(fit: StoredFit) -> bool:
    return any(warning.code == "separation" for warning in fit.result.warnings)


def _coefficient(model: Model, row: ParameterRow) -> Finding:
    summary, interpretation = row.summary, row.interpretation
    value, _, *ends = row.figures
    support = f"{summary.name} is {value}, with a {interval_name(model)} of {' to '.join(ends)}"
    if row.odds_ratio:
        ratio = "a ratio of odds ratios" if interpretation.is_interaction else "an odds ratio"
        support += f"; as {ratio}{format_step(interpretation.step)}, {' to '.join(row.odds_ratio[1:])}"
    return Finding(interpretation.meaning, f"{support}.")


def _names(model: Model, names: list[str]) -> str:
    """Of columns or parameters. A long one keeps the words that tell it from the model's others."""
    others = [*(variable.name for variable in model.variables), *parameter_names(model)]
    shown = abbreviations(names + others, IN_A_SENTENCE)[: min(len(names), _MOST_NAMES)]
    return joined(shown if len(shown) == len(names) else [*shown, f"{len(names) - len(shown):,} more"])
