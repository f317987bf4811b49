"""The warnings of a result. Each says what is wrong, and what to change."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ordfit.arrays import Floats
from ordfit.data.labels import Label, spell
from ordfit.data.missing_labels import find_non_answers
from ordfit.inference.diagnostics.convergence import Summaries
from ordfit.inference.posterior.draws import RunLength, Tuning
from ordfit.model.design.design import Design
from ordfit.model.parameters import effect_names, left_out_names, parameter_names, slopes, stand_ins
from ordfit.model.priors.stated import FLAT
from ordfit.model.spec import Model
from ordfit.results.schema import Diagnostics, FitWarning, Loo
from ordfit.results.summaries.convergence import (
    MAX_BOUNDARY_SHARE,
    MAX_EFFECT_RHAT,
    MAX_RHAT,
    MIN_EFFECT_ESS,
    MIN_ESS,
    AssessedRun,
)
from ordfit.results.summaries.empty_categories import empty_category_warnings
from ordfit.wording import counted, joined, listing, quote

MIN_EBFMI = 0.3  # as Stan's own diagnostics have it
_MOST_NAMES = 3

FASTER_SAMPLER = FitWarning(
    code="faster_sampler",
    message="Nothing is wrong with this fit, but its posterior is near enough to normal to be sampled "
    'several times faster, and as exactly. Next time, set `sampler.algorithm: "auto"`.',
)


def data_warnings(design: Design) -> list[FitWarning]:
    """What holds of the data under either method."""
    model, found = design.model, []
    if design.dropped:
        message = (
            f"{counted(design.dropped, 'row')} with a missing value in a column that the model uses "
            f"{'was' if design.dropped == 1 else 'were'} dropped. The estimates may be biased if whether a "
            "value is missing depends on the response; fill the values in if you can."
        )
        found.append(FitWarning(code="dropped_rows", message=message))
    if design.sampling_weights:
        rows = len(design.table)
        message = (
            f"{rows:,} rows stand for {design.observations:,} observations, and {quote(model.weights)} looks "
            "like sampling weights, not counts of identical observations. If so, the standard errors are too "
            f"small by a factor of about {math.sqrt(design.observations / rows):,.0f}, and no interval or "
            'p-value holds. Name the column in `survey.weights` instead, with "method": "ml".'
        )
        found.append(FitWarning(code="sampling_weights", message=message))
    ends = [label for label in find_non_answers(model.categories) if label not in model.categories[1:-1]]
    if ends and model.missing_values.get(model.response) != ():
        message = (
            f"`levels` puts {listing(ends)} at an end of the scale, where a non-answer is fitted as the most "
            "extreme rating. Unless that is meant, name it in `missing_values`."
        )
        found.append(FitWarning(code="non_answer_category", message=message))
    found += empty_category_warnings(design)
    for variable in model.variables:
        if variable.empty and not model.prior_only:
            levels = listing(variable.empty, among=variable.levels)
            message = (
                f"No observation has {quote(variable.name)} at {levels}, so the "
                "estimates and predictions there rest on the prior. Unless you "
                "want those, list only the levels that the data show in `levels`."
            )
            found.append(FitWarning(code="empty_level", message=message))
    if model.left_out:
        found.append(_empty_cells_warning(model))
    if model.unseen_steps and not model.prior_only:
        message = (
            f"{_some_cells(model.unseen_steps[0])} The interaction with mo() reaches those by its prior "
            "alone, which its coefficients then partly repeat. To avoid this, merge levels."
        )
        found.append(FitWarning(code="empty_cells", message=message))
    return found


def _some_cells(example: Mapping[str, Label]) -> str:
    cell = joined([f"{quote(name)} at {quote(level)}" for name, level in example.items()])
    return f"Some combinations of levels have no observations, such as {cell}."


def _empty_cells_warning(model: Model) -> FitWarning:
    names, changed = left_out_names(model), stand_ins(model)
    message = (
        f"{_some_cells(model.left_out[0].cell)} So {listing(names)} "
        f"{'is' if len(names) == 1 else 'are'} left out, and predictions for those combinations are null."
    )
    if others := [name for name in parameter_names(model) if name in changed]:
        message += f" That changes the meaning of {listing(others, most=5)}: read effects instead."
    return FitWarning(code="empty_cells", message=f"{message} To avoid this, merge levels.")


def mixing_warnings(names: Sequence[str], summaries: Summaries, tuning: RunLength) -> Iterator[FitWarning]:
    ess = np.minimum(summaries.ess_bulk, summaries.ess_tail)
    if unknown := _worst(names, np.isnan(summaries.rhat + ess).astype(float), 0):
        message = (
            f"Convergence cannot be judged for {unknown}: the chains are too short, or did not move. Raise "
            "`sampler.draws` and `sampler.warmup`, or leave `sampler` unset."
        )
        yield FitWarning(code="undiagnosed", message=message)
    if unmixed := _worst(names, summaries.rhat, MAX_RHAT):
        worst = np.nanmax(summaries.rhat)
        size = f"reaches {worst:.3f}" if worst < 100 else "exceeds 100"
        message = (
            f"The chains disagree about {unmixed}: R-hat {size}, and should be at most {MAX_RHAT}. Do not "
            f"rely on the estimates yet. Raise `sampler.warmup` (now {tuning.warmup:,}) and `sampler.draws` "
            f"(now {tuning.draws:,}); if that does not help, use tighter priors or a simpler model."
        )
        yield FitWarning(code="high_rhat", message=message)
    if noisy := _worst(names, -ess, -MIN_ESS):
        least = np.nanmin(ess)
        enough = 100 * math.ceil(1.5 * tuning.draws * MIN_ESS / least / 100)
        message = (
            f"The effective sample size falls to {math.floor(least)} for {noisy}, and should be at least "
            f"{MIN_ESS}, so estimates and intervals will vary from run to run. Raise `sampler.draws` from "
            f"{tuning.draws:,} to about {enough:,}."
        )
        yield FitWarning(code="low_ess", message=message)


def sampler_warnings(
    diagnostics: Diagnostics, tuning: RunLength, boundary_share: float
) -> Iterator[FitWarning]:
    draws = tuning.chains * tuning.draws
    if boundary_share > MAX_BOUNDARY_SHARE:
        diverged = f", and {diagnostics.divergences:,} draws diverged" if diagnostics.divergences else ""
        message = (
            f"In {boundary_share:.0%} of the draws, cs() brings two thresholds close to crossing at an "
            f"observed row{diverged}. A cumulative model does not exist past that boundary, so the boundary "
            "shapes this posterior, and sampling more carefully will not help. Use a sequential family "
            "(`sratio` or `cratio`), where cs() needs no such constraint, or take the term out of cs()."
        )
        yield FitWarning(code="cs_boundary", message=message)
    if not isinstance(tuning, Tuning):
        return  # the rest are of NUTS
    if diagnostics.divergences and boundary_share <= MAX_BOUNDARY_SHARE:
        smaller_steps = f"Raise `sampler.adapt_delta` above {tuning.adapt_delta:g}, or use"
        message = (
            f"{diagnostics.divergences:,} of {draws:,} draws diverged, so the sampler may have missed a part "
            f"of the posterior. {smaller_steps if tuning.adapt_delta < 0.99 else 'Use'} tighter priors or a "
            "simpler model."
        )
        yield FitWarning(code="divergences", message=message)
    if len(diagnostics.runs) > 1 and not diagnostics.converged:
        message = (
            f"None of {len(diagnostics.runs)} ever more careful runs converged, and this result is the last. "
            "A request that sets `sampler` is run only once, so start from that run's settings: `warmup` "
            f"{tuning.warmup}, `draws` {tuning.draws}, `adapt_delta` {tuning.adapt_delta:g} and "
            f"`max_treedepth` {tuning.max_treedepth}."
        )
        yield FitWarning(code="not_converged", message=message)
    if diagnostics.treedepth_hits:
        message = (
            f"{diagnostics.treedepth_hits:,} of {draws:,} draws stopped at the greatest tree depth, "
            f"{tuning.max_treedepth}. That slows the sampler but does not bias it. If the effective sample "
            "size is low, raise `sampler.max_treedepth` or use tighter priors."
        )
        yield FitWarning(code="treedepth", message=message)
    if low := [value for value in diagnostics.ebfmi or () if value is not None and value < MIN_EBFMI]:
        message = (
            f"E-BFMI is below {MIN_EBFMI} in {counted(len(low), 'chain')} of {tuning.chains} (down to "
            f"{min(low):.2f}), so the sampler reaches the posterior's tails only slowly. Use priors with "
            "lighter tails, such as a normal for `sd`, or raise `sampler.warmup` and `sampler.draws`."
        )
        yield FitWarning(code="low_ebfmi", message=message)


def random_effect_warnings(model: Model, groups: Sequence[Summaries]) -> Iterator[FitWarning]:
    for term, summaries in enumerate(groups):
        ess = np.minimum(summaries.ess_bulk, summaries.ess_tail)
        badness = np.maximum((summaries.rhat - 1) / (MAX_EFFECT_RHAT - 1), MIN_EFFECT_ESS / ess)
        if (badness > 1).any():
            message = (
                f"The chains have not mixed for {_worst(effect_names(model, term), badness, 1)}: R-hat "
                f"reaches {np.nanmax(summaries.rhat):.3f} and the effective sample size falls to "
                f"{math.floor(np.nanmin(ess))}, where at most {MAX_EFFECT_RHAT} and at least "
                f"{MIN_EFFECT_ESS} are wanted. Do not rely on those effects, or on predictions for their "
                "levels. Raise `sampler.warmup` and `sampler.draws`."
            )
            yield FitWarning(code="group_rhat", message=message)


def mode_warnings(model: Model, run: AssessedRun) -> Iterator[FitWarning]:
    if not run.run.multimodal:
        return
    pairs = zip(model.groups, run.unvisited, strict=False)
    if unvisited := [f"{group.name}={spell(group.levels[j])}" for group, levels in pairs for j in levels]:
        message = (
            f"The effect of {listing(unvisited, _MOST_NAMES)} has a second mode that the chains never "
            "reached, so do not rely on it or on predictions there. Such a level's rows contradict each "
            f"other, as when they lie at both ends of the scale, and the `{model.structure.link}` link lets "
            "it side with either. Check those rows, or use the `logit` link."
        )
        yield FitWarning(code="multimodal", message=message)
        return
    if run.unmixed_modes:
        modes = run.posterior.modes
        shares = [f"{mode.mass:.0%}" if mode.mass >= 0.01 else "under 1%" for mode in modes]
        found = f"{len(modes)} modes, with about {joined(shares)} of its mass"
    else:
        names = parameter_names(model)
        missed = listing([names[index] for index in np.flatnonzero(run.missed)], _MOST_NAMES, among=names)
        found = f"two modes or a long tail: an earlier run reached values of {missed} that this one did not"
    message = (
        f"The posterior has {found}. The chains do not move freely between them, so the estimates and "
        "intervals do not weigh them rightly. That comes of a narrow, heavy-tailed prior that the data "
        "contradict, or of a few rows that contradict the rest under the `cauchit` link or `disc`. Widen the "
        "prior or make it normal, or check those rows."
    )
    if model.monotonic:
        message += (
            " It also comes of mo() where the effect both rises and falls: use that column as a factor."
        )
    yield FitWarning(code="multimodal", message=message)


def loo_warnings(loo: Loo) -> Iterator[FitWarning]:
    if unreliable := loo.pareto_k.bad + loo.pareto_k.very_bad:
        few_draws = " More `sampler.draws` would raise that limit." if loo.k_threshold < 0.7 else ""
        message = (
            f"Pareto k is above {loo.k_threshold:.2g} for {counted(unreliable, 'observation')}, so elpd is "
            f"unreliable and so is any comparison by it.{few_draws} Leaving out such a row would change the "
            "posterior much. That can come of an outlier or a misfit, and also of a sound model in which "
            "one row says much about a parameter, as in a tiny group or a rare category. Find the rows at "
            "this job's /loo and check them; a refit without them shows which estimates depend on them. For "
            'an elpd that does not rest on Pareto k, fit again with "cross_validation": {}.'
        )
        yield FitWarning(code="pareto_k", message=message)


def separation_warnings(model: Model, terms: Sequence[str]) -> Iterator[FitWarning]:
    if not terms:
        return
    own = (slope for slope in slopes(model) if slope.column.term in terms)
    consequence = (
        "and its prior is flat, so the posterior may not exist. Do not rely on it: give a proper prior"
        if any(model.priors[slope.name] == FLAT for slope in own)
        else "and the prior sets its size. Choose that prior with care and try another"
    )
    message = (
        f"The categories are separated by {listing(terms)}: the data fit ever better as the effect grows, so "
        f"they give its direction, {consequence}, or merge sparse levels or categories."
    )
    yield FitWarning(code="separation", message=message)


def _worst(names: Sequence[str], values: Floats, limit: float) -> str:
    """The names whose values lie above the limit, worst first; empty if there are none."""
    above = np.flatnonzero(values > limit)
    worst = [names[index] for index in above[np.argsort(-values[above], kind="stable")]]
    return listing(worst, _MOST_NAMES, among=names) if worst else ""
