"""Maximum likelihood: one run of Newton's method where the likelihood is concave, and otherwise a search."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from ordfit.arrays import Floats
from ordfit.inference.ml import search_starts, starts
from ordfit.inference.ml.objective import Objective
from ordfit.inference.ml.ordering import crosses, maximum_in_order
from ordfit.inference.optimiser import MAX_STEPS, VALUE_ROUNDING, OptimiseResult, Stop, maximise
from ordfit.likelihood import outliers
from ordfit.likelihood.values import Parameters

FAR_OUT = 1e4  # median absolute deviations: from here a value takes half the digits of its column's variance

_DOUBTFUL_DISC = 1.0  # a standard error of log d, for one SD of its column, that a ridge might give,
_UNIDENTIFIED_DISC = 1e3  # and one that only a ridge gives
_STEADY_INFORMATION = 0.1  # its relative change over the last step; at a true maximum it is about 1e-5
_SAME_VALUE = 1e-6  # log-likelihoods closer than this are equal
_SAME_POINT = 0.1  # standard errors: a run that aims this close to a known maximum has found it again,
_SHORT_STEP = 1.0  # if its step is under this many
_MODERATE_SLOPE = 2.0  # for one SD; with a steeper one, the thresholds between need many passes to catch up
_FEWEST_STARTS = 2
_MOST_STARTS = 60
_SEARCH_STEPS = 40  # from each start; only the highest unfinished runs go on
_MOST_UNCONVERGED = 2
_MOST_REFINED = 4  # of a subsample's maxima, on all the data
_SEARCH_OPERATIONS = 1e8  # for one Newton step from every start: a search takes a second or so at most
_LINK_OPERATIONS = 500  # multiplications that take as long as the link at one threshold distance, as measured
_CONCENTRATED_PASSES = 5  # over the cells, for the thresholds of a continuous response at one theta
_EIGEN_OPERATIONS = 10  # and as an eigendecomposition, over the cube of its size


@dataclass(frozen=True)
class Maximum:
    """Where one run of the optimiser ended, and the objective in whose coordinates it ran."""

    objective: Objective
    result: OptimiseResult

    def unconverged_at(self, theta: Floats, value: float) -> "Maximum":
        return Maximum(self.objective, replace(self.result, theta=theta, value=value, converged=False))


def maximise_likelihood(objective: Objective, start: Parameters | None = None) -> list[Maximum]:
    """The distinct local maxima of the relaxed likelihood, highest first.

    A run that did not converge is listed too. If it is first, the likelihood has no finite maximum.
    """
    if starts.is_log_concave(objective.structure, objective.cells):
        return [local_maximum(objective, start)]
    simpler = _concave_fit(objective)
    if not simpler.result.converged:
        return [_continued(objective, simpler)]

    outlyingness = outliers.outlyingness(objective.raw_cells)
    robust = objective.weighted(outliers.leverage_weights(outlyingness))
    thetas = [] if start is None else [robust.theta(start)]
    sample, sample_outlyingness = search_starts.subsample(robust, outlyingness)
    found = _search(sample, sample_outlyingness)
    if sample is not robust:
        thetas += [one.result.theta for one in found[:_MOST_REFINED] if not _is_stranded(one)]
        found = []
    found = _with_runs(found, robust, thetas)
    # The maxima that far values make are too narrow for coordinates that ignore those values.
    plain = objective if outlyingness.max() > FAR_OUT else robust
    if sample is robust or plain is not robust:  # otherwise the subsample's search had a start like it
        found = _with_runs(found, plain, [starts.start_without_slopes(plain)])
    found = _with_runs(found, plain, [plain.theta_from(simpler.objective, simpler.result.theta)])
    return _without_crossed(found)


def restarted(maxima: Sequence[Maximum], objective: Objective, theta: Floats) -> list[Maximum]:
    """`maxima`, and the one that Newton's method reaches from theta. The first is no lower than theta."""
    found = _without_crossed(_with_runs(maxima, objective, [theta]))
    (value,), _ = objective.scores(theta[None])
    if value > found[0].result.value and not crosses(objective, theta):  # the run left the model and got lost
        return [Maximum(objective, found[0].result).unconverged_at(theta, value), *found]
    return found


def local_maximum(objective: Objective, start: Parameters | None = None) -> Maximum:
    """The one maximum of a concave likelihood. Of another, the one that a concave model's fit leads to."""
    if not starts.is_log_concave(objective.structure, objective.cells):
        return _continued(objective, _concave_fit(objective))
    found = _run(objective, _concave_start(objective) if start is None else objective.theta(start))
    if found.result.converged or (outlyingness := outliers.outlyingness(objective.raw_cells)).max() < FAR_OUT:
        return found
    # A far value squeezes the rest of its column into the last digits, where their information is lost.
    robust = objective.weighted(outliers.leverage_weights(outlyingness))
    again = _run(robust, next(search_starts.chosen_starts(robust, outlyingness)))
    return again if again.result.converged else found


def affordable_starts(objective: Objective) -> int:
    """How many runs a search may make. It depends on the size of the problem alone, so results repeat."""
    size, cells = objective.layout.size, len(objective.cells)
    by_cell = size**2 + _LINK_OPERATIONS * (objective.structure.categories - 1)
    if objective.concentrated:
        by_cell *= _CONCENTRATED_PASSES
    return int(_SEARCH_OPERATIONS / (cells * by_cell + _EIGEN_OPERATIONS * size**3))


def _concave_start(objective: Objective) -> Floats:
    """The fit to a continuous response's intervals costs less than one step on its values, and saves two."""
    theta = starts.start_without_slopes(objective)
    if objective.concentrated and objective.recession is None:
        rough = _run(objective.rough(), theta).result
        if rough.converged and np.abs(rough.theta[objective.layout.b]).max(initial=0) < _MODERATE_SLOPE:
            return rough.theta
    return theta


def _concave_fit(objective: Objective) -> Maximum:
    """Of the nearest concave model. It judges separation: that is a property of the data, which a bump in a
    link's tail must not hide.
    """
    simpler = objective.without_disc()
    if not starts.is_log_concave(simpler.structure, simpler.cells):
        simpler = replace(simpler, structure=replace(simpler.structure, link="logit"))
    return local_maximum(simpler)


def _continued(objective: Objective, simpler: Maximum) -> Maximum:
    objective = objective.weighted(simpler.objective.weights)
    is_futile = objective.concentrated is not None and not simpler.result.converged  # and each step is dear
    theta = objective.theta_from(simpler.objective, simpler.result.theta)
    found = _run(objective, theta, max_steps=0 if is_futile else MAX_STEPS)
    return found if simpler.result.converged else Maximum(objective, replace(found.result, converged=False))


def _search(objective: Objective, outlyingness: Floats) -> list[Maximum]:
    """Runs from the chosen starts, then from random ones for as long as a further maximum is likely."""
    allowed = min(max(affordable_starts(objective), _FEWEST_STARTS), _MOST_STARTS)
    chosen = list(islice(search_starts.chosen_starts(objective, outlyingness), allowed))
    found = _with_runs([], objective, chosen, _SEARCH_STEPS)
    left = allowed - len(chosen)
    uneven = chain(
        search_starts.starts_at_walls(objective, outlyingness), search_starts.uneven_starts(objective)
    )
    found = _with_runs(found, objective, islice(uneven, left // 2), _SEARCH_STEPS)
    for runs, theta in enumerate(islice(search_starts.random_starts(objective, outlyingness), left)):
        # With w maxima in n runs, w(n − 1) / (n − w − 2) are expected in all (Boender and Rinnooy Kan 1987).
        # This is the n from which that is under w + ½.
        if runs > 2 * len(found) ** 2 + 3 * len(found) + 2:
            break
        found = _with_runs(found, objective, [theta], _SEARCH_STEPS)
    unfinished = [one.result.theta for one in found if not one.result.converged]
    return _with_runs([one for one in found if one.result.converged], objective, unfinished)


def _is_stranded(one: Maximum) -> bool:
    """Whether all its steps have left a run below the fit with no slopes. On more rows it would crawl too."""
    if one.result.converged:
        return False
    (without_slopes,), _ = one.objective.scores(starts.start_without_slopes(one.objective)[None])
    return bool(one.result.value < without_slopes)


def _with_runs(
    known: Sequence[Maximum], objective: Objective, thetas: Iterable[Floats], max_steps: int = MAX_STEPS
) -> list[Maximum]:
    """`known` and the new maxima that the starts lead to, highest first."""
    found = list(known)
    for theta in thetas:
        maxima = [one.result for one in found if one.objective is objective and one.result.converged]
        if new := _run_unless_known(objective, theta, maxima, max_steps):
            found.append(new)
    return _distinct(found)


def _distinct(found: Sequence[Maximum]) -> list[Maximum]:
    """Highest first. Runs that do not converge all end apart, so only the highest few are kept."""
    kept: list[Maximum] = []
    for one in sorted(found, key=_rank, reverse=True):
        unconverged = [other for other in kept if not other.result.converged]
        has_room = one.result.converged or len(unconverged) < _MOST_UNCONVERGED
        if has_room and not any(_same(one, other) for other in kept):
            kept.append(one)
    return kept


def _rank(one: Maximum) -> float:
    """Of equal values, a converged one ranks higher."""
    return one.result.value + (_SAME_VALUE if one.result.converged else 0)


def _same(one: Maximum, higher: Maximum) -> bool:
    if abs(one.result.value - higher.result.value) > _SAME_VALUE + VALUE_ROUNDING * abs(one.result.value):
        return False
    if one.objective is higher.objective and one.result.converged and higher.result.converged:
        return _is_at(higher.result, one.result.theta)  # symmetric data can have twin maxima
    return True


def _is_at(maximum: OptimiseResult, theta: Floats) -> bool:
    return bool(maximum.length(theta - maximum.theta) < _SAME_POINT)


def _run_unless_known(
    objective: Objective, theta: Floats, maxima: Sequence[OptimiseResult], max_steps: int
) -> Maximum | None:
    is_known = False

    def stop(target: Floats, decrement: float) -> bool:
        nonlocal is_known
        is_known = decrement < _SHORT_STEP**2 and any(_is_at(maximum, target) for maximum in maxima)
        return is_known

    found = _run(objective, theta, stop, max_steps)
    return None if is_known else found


def _run(
    objective: Objective, theta: Floats, stop: Stop | None = None, max_steps: int = MAX_STEPS
) -> Maximum:
    result = maximise(
        objective.derivatives, theta, starts.usual_scale(objective), stop, max_steps, objective.usual_count
    )
    if result.converged and _is_on_a_ridge(objective, result):
        result = replace(result, converged=False)
    return Maximum(objective, result)


def _is_on_a_ridge(objective: Objective, result: OptimiseResult) -> bool:
    """Whether `disc` can move along a curved, level ridge, onto whose crest Newton's method has converged.

    Beside the crest the ridge's curve passes for information. That vanishes with the last, tiny step.
    """
    b_disc = objective.layout.b_disc
    errors = np.linalg.norm(result.inverse.root[b_disc], axis=1)
    if not (errors > _DOUBTFUL_DISC).any():
        return False
    information = objective.derivatives(result.theta).information
    axes = result.inverse.root
    is_steady = np.abs(axes.T @ information @ axes - np.eye(len(axes))).max() < _STEADY_INFORMATION
    return bool((errors > _UNIDENTIFIED_DISC).any() or not is_steady)


def _without_crossed(found: Sequence[Maximum]) -> list[Maximum]:
    """A maximum whose thresholds cross is outside the model, and counts only for the best point near it that
    is inside. That point is on the boundary, so it is no estimate.
    """
    crossed = [crosses(one.objective, one.result.theta) for one in found]
    if all(crossed):
        return list(found[:1])
    kept = [
        one.unconverged_at(*maximum_in_order(one.objective, one.result.theta)) if is_crossed else one
        for one, is_crossed in zip(found, crossed, strict=True)
    ]
    return _distinct(kept)
