"""A methods paragraph for a paper, in which every statement is read from the fit."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ordfit.model.empty_categories import unfitted_parameters
from ordfit.model.methods import METHODS
from ordfit.model.parameters import model_parameters
from ordfit.number_formats import format_percent
from ordfit.plots.captions import distribution, interval_name
from ordfit.plots.labels import column_name, shorten
from ordfit.report import references
from ordfit.report.model_sentences import Split, few, model_sentences
from ordfit.report.references import Bibliography
from ordfit.results.fit import StoredFit
from ordfit.results.schema import Diagnostics, SurveySummary
from ordfit.wording import counted, joined

_PROGRAMS = {"numpy": "NumPy", "scipy": "SciPy", "cmdstan": "CmdStan"}
_CLASSES = {
    "threshold": "the thresholds",
    "b": "the slopes",
    "b_cs": "the category-specific slopes",
    "b_disc": "the slopes of the discrimination",
    "simplex": "the shares of a monotonic effect's steps",
    "sd": "the standard deviations of the random effects",
    "sd_disc": "the standard deviations of the discrimination's random effects",
    "sd_smooth": "the standard deviations of the penalised splines",
    "cor": "the correlations of the random effects",
    "cor_disc": "the correlations of the discrimination's random effects",
}
_JOINT = {  # the priors that are not on single parameters
    ("threshold", "dirichlet"): "the category probabilities that the thresholds imply",
    ("threshold", "spacing"): "the thresholds (ordfit's joint prior on their centre and their gaps)",
}
_MOST_PRIORS = 6  # of one class, that are named


@dataclass(frozen=True)
class Methods:
    paragraph: str
    references: list[str]


def methods(fit: StoredFit, split: Split | None = None) -> Methods:
    works = Bibliography()
    estimation = _sampling if METHODS[fit.model.method].has_draws else _maximising
    sentences = [
        *model_sentences(fit, works, split),
        *estimation(fit, works),
        *_tests(fit),
        *_validation(fit, works),
    ]
    versions = [
        f"{_PROGRAMS.get(name, name)} {version}" for name, version in fit.result.model.versions.items()
    ]
    if versions:
        sentences.append(f"The analysis used {joined(versions)}.")
    return Methods(" ".join(sentences), works.entries)


def interval_sentence(fit: StoredFit) -> str:
    """How the parameters' intervals and p-values were found."""
    model = fit.model
    intervals = f"The {interval_name(model)}s"
    if METHODS[model.method].has_draws:
        return f"{intervals} are the central {format_percent(model.interval)} of the draws."
    if model.survey is not None:
        return (
            f"{intervals} and p-values are from the t distribution on {model.survey.df:,} degrees of freedom."
        )
    slopes = "the slopes that all thresholds share" if model.b_cs or model.b_disc else "slopes"
    has_slopes = any(not column.is_spline for column in model.b)
    profiled = [slopes] * has_slopes + ["variance components"] * bool(model.groups or model.smooths)
    if not profiled:
        return f"{intervals} and p-values are Wald's."
    return (
        f"{intervals} are from the profile likelihood for {joined(profiled)}, and otherwise Wald's, as are "
        "the parameters' p-values."
    )


def survey_design(fit: StoredFit, survey: SurveySummary) -> str:
    """Such as `weights in pw and 15 clusters of dnum`."""
    parts = [f"sampling weights ({column_name(fit, survey.weights)})"] if survey.weights else []
    if survey.strata:
        strata = "1 stratum" if survey.stratum_count == 1 else f"{survey.stratum_count:,} strata"
        parts.append(f"{strata} ({column_name(fit, survey.strata)})")
    if survey.cluster:
        parts.append(f"{counted(survey.cluster_count or 0, 'cluster')} ({column_name(fit, survey.cluster)})")
    if survey.fpc:
        parts.append(f"a finite-population correction ({column_name(fit, survey.fpc)})")
    return joined(parts) or "a simple random sample"


def _maximising(fit: StoredFit, works: Bibliography) -> Iterator[str]:
    result, survey, points = fit.result, fit.result.model.survey, fit.result.model.quadrature
    is_weighted = survey is not None and (survey.weights or survey.fpc)
    method = f"The model was fitted by {'weighted pseudo-' if is_weighted else ''}maximum likelihood"
    if points is not None:
        rule = f"adaptive Gauss–Hermite quadrature with {points} points"
        rule = "Laplace's approximation" if points == 1 else rule
        integrated = "random effects" if fit.model.groups else "penalised coefficients"
        method += f", with the {integrated} integrated out by {rule} {works.cite(references.PINHEIRO)}"
    yield f"{method}."
    if not result.diagnostics.converged:
        yield "The optimiser did not converge."
    if survey is not None:
        linearisation = f"Taylor linearisation {works.cite(references.BINDER)}"
        yield f"Standard errors, by {linearisation}, allowed for {survey_design(fit, survey)}."
    yield interval_sentence(fit)
    excused = unfitted_parameters(fit.model)  # by an empty category, of which the paragraph has spoken
    unbounded = [shorten(p.name) for p in result.parameters if p.estimate is None and p.name not in excused]
    if unbounded:
        yield (
            f"Because of separation {works.cite(references.ALBERT)}, no finite estimate exists for "
            f"{few(unbounded)}; the other estimates are their limits at the likelihood's supremum."
        )


def _sampling(fit: StoredFit, works: Bibliography) -> Iterator[str]:
    model, found = fit.model, fit.result.diagnostics
    centred = model.center and (model.b or model.b_cs)
    where = " The thresholds' prior applied at the predictors' means." if centred else ""
    yield f"The priors were {'; '.join(_priors(fit))}.{where}"
    if any(group.has_centred_priors for group in model.groups):
        yield "Those of correlated random effects applied with their predictors centred."
    *earlier, run = found.runs
    source = "The prior alone, without the likelihood," if model.prior_only else "The posterior"
    length = f"{counted(run.chains, 'chain')} of {counted(run.draws, 'draw')}"
    if found.algorithm == "metropolis":
        yield (
            f"{source} was sampled by the independence Metropolis algorithm "
            f"{works.cite(references.TIERNEY)}, with proposals from a normal approximation with heavier "
            f"tails, in {length} (seed {fit.result.model.seed})."
        )
        if model.groups:
            yield (
                "The random effects were integrated out of each acceptance ratio by an unbiased estimate "
                f"{works.cite(references.ANDRIEU)}."
            )
    else:
        yield (
            f"{source} was sampled by the No-U-Turn sampler {works.cite(references.HOFFMAN)} in Stan "
            f"{works.cite(references.CARPENTER)}, with {length} after "
            f"{counted(run.warmup, 'warm-up iteration')} (seed {fit.result.model.seed})."
        )
    if earlier:
        yield f"This run replaced {'one' if len(earlier) == 1 else len(earlier)} that had not converged."
    yield from _convergence(found, works)
    yield f"Estimates are {distribution(model)} means. {interval_sentence(fit)}"


def _convergence(found: Diagnostics, works: Bibliography) -> Iterator[str]:
    """With every figure on which the verdict rests, so that a reader can see its cause."""
    run, outcome = found.runs[-1], f"The chains {'converged' if found.converged else 'did not converge'}"
    if run.multimodal:
        yield f"{outcome}: they did not move freely between the posterior's modes."
        return
    if found.max_rhat is None or found.min_ess_bulk is None or found.min_ess_tail is None:
        yield f"{outcome}."
        return
    moves = f"{counted(found.divergences, 'transition') if found.divergences else 'no transition'} diverged"
    if found.acceptance_rate is not None:
        moves = f"{found.acceptance_rate:.0%} of the proposals were accepted"
    effects = ""
    if run.max_effect_rhat and run.min_effect_ess:
        effects = (
            f"Among the random effects, the largest R-hat was {run.max_effect_rhat:,.3f} and the smallest "
            f"effective sample size {int(run.min_effect_ess):,}."
        )
    yield (
        f"{outcome}: {'apart from the random effects, ' if effects else ''}the largest R-hat was "
        f"{found.max_rhat:,.3f}, the smallest bulk and tail "
        f"effective sample sizes were {int(found.min_ess_bulk):,} and {int(found.min_ess_tail):,} "
        f"{works.cite(references.VEHTARI_RHAT)}, and {moves}."
    )
    if effects:
        yield effects


def _priors(fit: StoredFit) -> Iterator[str]:
    """By class where its members share one, and otherwise by name."""
    stated = fit.result.model.priors
    classes: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for parameter in model_parameters(fit.model):
        if parameter.name in stated and not any(column.is_penalised for column in parameter.columns):
            cut = ", cut at zero," if parameter.block.constraint == "positive" else ""
            classes[parameter.kind][stated[parameter.name] + cut].append(shorten(parameter.name))
    for kind, priors in classes.items():
        if len(priors) == 1:
            [prior] = priors
            yield f"{prior} for {_JOINT.get((kind, prior.partition('(')[0]), _CLASSES[kind])}"
        elif len(priors) <= _MOST_PRIORS:
            yield from (f"{prior} for {few(names)}" for prior, names in priors.items())
        else:
            families = joined(sorted({prior.partition("(")[0] for prior in priors}))
            yield f"{families} distributions with scales of their own for {_CLASSES[kind]}"


def _tests(fit: StoredFit) -> Iterator[str]:
    result = fit.result
    if kinds := {test.method for test in result.term_tests if test.p_value is not None}:
        wald = "Wald tests" if result.model.survey is None else "design-adjusted Wald F tests"
        names = {
            "wald": wald,
            "likelihood_ratio": "likelihood-ratio tests",
            "posterior_wald": "Wald tests from the draws' mean and covariance",
        }
        yield f"Terms were tested by Type II {joined([names[kind] for kind in sorted(kinds)])}."
    if any(test.p_value is not None for test in result.parallel_test or ()):
        kind = "likelihood-ratio" if result.model.survey is None else "Wald"
        yield f"Each term's parallel slopes were put to a {kind} test, with Holm's adjustment."


def _validation(fit: StoredFit, works: Bibliography) -> Iterator[str]:
    if fit.result.loo is not None:
        yield (
            "Predictive fit was estimated by Pareto-smoothed importance-sampling leave-one-out "
            f"cross-validation {works.cite(references.VEHTARI_LOO)}."
        )
    if (cv := fit.result.cv) is not None:
        whole = f", which held out whole levels of {column_name(fit, cv.by)}" if cv.by else ""
        failed = f"; {counted(cv.failed_folds, 'fold')} could not be fitted" if cv.failed_folds else ""
        kind = f"{cv.folds:,}-fold cross-validation"
        yield f"Predictions were scored by {kind}{whole} (seed {cv.seed}){failed}."
