"""Why a climb found no estimate, and which columns are to blame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ordfit.stats.arrays import Cells, Floats, Predictors
from ordfit.stats.derivatives import narrowest_gaps
from ordfit.stats.ml import climb
from ordfit.stats.newton import Ascent
from ordfit.stats.surface import Surface

_MOST_SUSPECTS = 12  # terms that are tried one by one


@dataclass(frozen=True)
class Terms:
    """The term to which each design column belongs."""

    x: Sequence[str]
    cs: Sequence[str]
    disc: Sequence[str]


@dataclass(frozen=True)
class Obstacle:
    """What stands in the way of an estimate.

    `separation`: the likelihood rises for ever with these slopes; with no terms, with some thresholds.
    `disc`: likewise with d. `crossing`: the maximum lies where `cs()` makes threshold `gap` meet the next.
    `distant`: these `cs()` columns lie too far from 0, where structured thresholds have their structure.
    `stalled`: none of those, but rows so far into this link's tails that rounding hides the maximum.
    """

    kind: Literal["separation", "disc", "crossing", "distant", "stalled"]
    terms: list[str]
    gap: int = 0


def obstacle(surface: Surface, ascent: Ascent, cells: Cells, terms: Terms) -> Obstacle | None:
    """None if `ascent` is the estimate. `cells` are those of the surface, in the user's units."""
    if ascent.converged:
        return _crossing(surface, ascent, terms)
    if terms.disc:
        plain = surface.without_disc()
        plain_ascent = climb(plain)
        if plain_ascent.converged:
            return _crossing(surface, ascent, terms) or _runaway_disc(surface, ascent, terms)
        surface, ascent = plain, plain_ascent
    if distant := _distant_cs(surface, cells, terms):
        return distant
    crossing = _crossing(surface, ascent, terms)
    if crossing is None:
        logit = _logit_surface(surface, cells, terms, [*terms.x, *terms.cs])
        runaway = climb(logit)
        if runaway.converged:
            return Obstacle("stalled", [])
        return Obstacle("separation", _separating(logit, runaway, cells, terms))
    # Parallel slopes cross nothing. If even they run off, the crossing is beside the point.
    given = cells.predictors
    parallel = replace(given, x=np.hstack([given.x, given.cs]), cs=given.cs[:, :0], disc=given.disc[:, :0])
    cells, terms = replace(cells, predictors=parallel), Terms([*terms.x, *terms.cs], [], [])
    surface = Surface.of(surface.structure, cells, surface.map)
    return obstacle(surface, climb(surface), cells, terms) or crossing


def _crossing(surface: Surface, ascent: Ascent, terms: Terms) -> Obstacle | None:
    """The relaxed maximum is the true one if nothing crosses. Otherwise the true one is on the edge."""
    if surface.structure.family != "cumulative" or not terms.cs or surface.structure.categories < 3:
        return None
    gaps, worst = narrowest_gaps(surface.structure, ascent.theta, surface.cells)
    gap = int(gaps.argmin())
    if gaps[gap] > 0:
        return None
    narrowing = worst[gap] * np.diff(surface.scaled(ascent.theta).b_cs[0])[:, gap]
    return Obstacle("crossing", _leading(terms.cs, narrowing), gap)


def _distant_cs(surface: Surface, cells: Cells, terms: Terms) -> Obstacle | None:
    """Structured thresholds leave `cs()` columns uncentred, and one far from 0 is then all but a constant."""
    spread = np.ptp(surface.cells.predictors.cs, axis=0)  # of a column whose root mean square is 1
    distant = list(dict.fromkeys(term for term, size in zip(terms.cs, spread, strict=True) if size < 1e-4))
    if not distant:
        return None
    flexible = replace(surface, structure=replace(surface.structure, thresholds="flexible"))
    is_finite = climb(_logit_surface(flexible, cells, terms, [*terms.x, *terms.cs])).converged
    return Obstacle("distant", distant) if is_finite else None


def _runaway_disc(surface: Surface, ascent: Ascent, terms: Terms) -> Obstacle:
    b_disc = surface.layout.b_disc
    reach = np.ptp(surface.cells.predictors.disc, axis=0)
    unsure = np.linalg.norm(ascent.curvature.root[b_disc], axis=1)
    return Obstacle("disc", _leading(terms.disc, (np.abs(ascent.theta[b_disc]) + unsure) * reach))


def _leading(terms: Sequence[str], sizes: Floats) -> list[str]:
    """The terms whose size is at least half of the largest, largest first."""
    order = np.argsort(-sizes, kind="stable")
    return list(dict.fromkeys(terms[j] for j in order if j == order[0] or sizes[j] >= sizes.max() / 2))


def _separating(surface: Surface, ascent: Ascent, cells: Cells, terms: Terms) -> list[str]:
    """Once one term fits every row perfectly, all the others are adrift too. So of the terms that are adrift,
    blame those that separate by themselves, or failing that the fewest that do together.
    """
    point, spread = surface.scaled(ascent.theta), surface.scaled(ascent.curvature.root.T)
    sizes = np.concatenate([np.abs(point.b[0]), np.abs(point.b_cs[0]).max(axis=1)])
    errors = np.concatenate(
        [np.linalg.norm(spread.b, axis=0), np.linalg.norm(spread.b_cs, axis=0).max(axis=1)]
    )
    adrift = errors > 1e-4 * np.linalg.norm(ascent.curvature.root, axis=1).max()
    names = [*terms.x, *terms.cs]
    suspects = list(dict.fromkeys(names[j] for j in np.argsort(-sizes, kind="stable") if adrift[j]))
    if len(suspects) < 2:
        return suspects

    def separate(chosen: Sequence[str]) -> bool:
        return not climb(_logit_surface(surface, cells, terms, chosen)).converged

    if alone := [term for term in suspects[:_MOST_SUSPECTS] if separate([term])]:
        return alone
    counts = range(2, min(len(suspects), _MOST_SUSPECTS))
    return next((suspects[:count] for count in counts if separate(suspects[:count])), suspects)


def _logit_surface(surface: Surface, cells: Cells, terms: Terms, chosen: Sequence[str]) -> Surface:
    """The chosen terms in the model that shows separation most plainly: logit, with no `disc` or offset."""
    given = cells.predictors
    x, cs = given.x[:, np.isin(terms.x, chosen)], given.cs[:, np.isin(terms.cs, chosen)]
    plain = replace(cells, predictors=Predictors(x, cs, given.disc[:, :0], np.zeros(len(cells))))
    return Surface.of(replace(surface.structure, link="logit"), plain, surface.map)
