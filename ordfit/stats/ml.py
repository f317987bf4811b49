"""Maximum likelihood: where to start, and in which order to climb."""

from dataclasses import replace

import numpy as np

from ordfit.stats.arrays import Cells, Floats, Predictors, Structure
from ordfit.stats.coordinates import Layout, threshold_basis
from ordfit.stats.derivatives import relaxed_derivatives
from ordfit.stats.newton import Ascent, maximise
from ordfit.stats.splits import split_link
from ordfit.stats.surface import Surface

_UNIDENTIFIED_DISC = 1e3  # a standard error of log d, for one SD of its column, that only a ridge gives


def starting_point(structure: Structure, cells: Cells) -> Floats:
    """A theta with no slopes, whose thresholds give the observed shares. An empty category counts a half."""
    counts = np.maximum(np.bincount(cells.y, cells.counts, structure.categories), 0.5)
    lower = np.cumsum(counts)[:-1] if structure.family == "cumulative" else counts[:-1]
    upper = counts[1:] if structure.family == "acat" else np.cumsum(counts[::-1])[-2::-1]
    thresholds = split_link(structure).quantile(lower / (lower + upper))
    thresholds += cells.predictors.offset @ cells.counts / cells.counts.sum()
    layout = Layout.of(structure, cells.predictors)
    theta = np.zeros(layout.size)
    theta[layout.alpha] = np.linalg.lstsq(threshold_basis(structure), thresholds)[0]
    return theta


def usual_scale(surface: Surface) -> Floats:
    """The root of each coordinate's information in an ordinary fit. A rare category's gap has far more."""
    structure, cells = surface.structure, surface.cells
    counts = np.bincount(cells.y, cells.counts, structure.categories)
    none = np.zeros((len(counts), 0))
    margin = Cells(Predictors(none, none, none, np.zeros(len(counts))), np.arange(len(counts)), counts)
    alpha = relaxed_derivatives(structure, starting_point(structure, margin), margin).information.diagonal()
    information = np.full(surface.layout.size, counts.sum())
    information[surface.layout.alpha] = np.fmax(np.abs(alpha), 1)
    return np.sqrt(information)


def climb(surface: Surface, start: Floats | None = None) -> Ascent:
    """The maximum of the relaxed likelihood, if it has one.

    The likelihood need not be concave under `cauchit` or with `disc`, so those start from a fit in which it is.
    """
    scale = usual_scale(surface)
    ascent = _from_scratch(surface, scale) if start is None else maximise(surface.derivatives, start, scale)
    if (np.linalg.norm(ascent.curvature.root[surface.layout.b_disc], axis=1) > _UNIDENTIFIED_DISC).any():
        return replace(ascent, converged=False)
    return ascent


def _from_scratch(surface: Surface, scale: Floats) -> Ascent:
    layout, cells = surface.layout, surface.cells
    start = starting_point(surface.structure, cells)
    if len(surface.disc_mean):
        plain = _from_scratch(surface.without_disc(), scale[: layout.b_disc.start])
        if plain.converged:
            start[: layout.b_disc.start] = plain.theta
        ascent = maximise(surface.derivatives, start, scale)
        # Slopes that separate the categories do so whatever d is.
        separated = not plain.converged and plain.value > -np.inf and surface.structure.family != "acat"
        return replace(ascent, steps=plain.steps + ascent.steps, converged=ascent.converged and not separated)

    # The columns are orthonormal, so these slopes cancel as much of the offset as any can.
    start[layout.b] = -(cells.predictors.offset * cells.counts) @ cells.predictors.x / cells.counts.sum()
    ascent = maximise(surface.derivatives, start, scale)
    if surface.structure.link != "cauchit":
        return ascent
    logit = _from_scratch(replace(surface, structure=replace(surface.structure, link="logit")), scale)
    other = maximise(surface.derivatives, logit.theta, scale) if logit.converged else ascent
    return other if other.value > ascent.value + 1e-6 else ascent
