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
    counts = np.bincount(cells.y, cells.counts, structure.categories).astype(float)
    none = np.zeros((len(counts), 0))
    margin = Cells(Predictors(none, none, none, np.zeros(len(counts))), np.arange(len(counts)), counts)
    alpha = relaxed_derivatives(structure, starting_point(structure, margin), margin).information.diagonal()
    information = np.full(surface.layout.size, counts.sum())
    information[surface.layout.alpha] = np.fmax(np.abs(alpha), 1)
    return np.sqrt(information)


def climb(surface: Surface, start: Floats | None = None) -> Ascent:
    """The maximum of the relaxed likelihood, if it has one.

    Where the likelihood need not be concave, simpler fits in which it is go first. They give a start, and
    they judge separation: that is a property of the data, which a bump in a link's tail must not hide.
    """
    scale, is_concave = usual_scale(surface), _is_concave(surface.structure) and not len(surface.disc_mean)
    if start is not None and is_concave:
        return maximise(surface.derivatives, start, scale)
    ascent = _from_scratch(surface, scale)
    if start is not None and ascent.converged:
        ascent = _higher(ascent, maximise(surface.derivatives, start, scale))
    if (np.linalg.norm(ascent.curvature.root[surface.layout.b_disc], axis=1) > _UNIDENTIFIED_DISC).any():
        return replace(ascent, converged=False)
    return ascent


def _is_concave(structure: Structure) -> bool:
    return structure.link == "logit" or (structure.link != "cauchit" and structure.family != "acat")


def _higher(one: Ascent, other: Ascent) -> Ascent:
    return other if other.value > one.value + 1e-6 else one


def _from_scratch(surface: Surface, scale: Floats) -> Ascent:
    layout, cells = surface.layout, surface.cells
    start = starting_point(surface.structure, cells)
    if len(surface.disc_mean):
        plain = _from_scratch(surface.without_disc(), scale[: layout.b_disc.start])
        if plain.converged:
            start[: layout.b_disc.start] = plain.theta
        ascent = maximise(surface.derivatives, start, scale)
        return replace(
            ascent, steps=plain.steps + ascent.steps, converged=ascent.converged and plain.converged
        )

    if cells.predictors.offset.any():
        start = _clear_of_offset(surface, start)
    if _is_concave(surface.structure):
        return maximise(surface.derivatives, start, scale)
    logit = _from_scratch(replace(surface, structure=replace(surface.structure, link="logit")), scale)
    if not logit.converged:
        return logit
    return _higher(*(maximise(surface.derivatives, theta, scale) for theta in (start, logit.theta)))


def _clear_of_offset(surface: Surface, start: Floats) -> Floats:
    """Slopes that cancel what they can of the offset, and thresholds at the best of its middle and two ends.

    One tail of `cloglog` and `loglog` falls as exp(−eˣ), and from rows far into it there is no climbing back.
    """
    layout, given, counts = surface.layout, surface.cells.predictors, surface.cells.counts
    centred = given.offset - given.offset @ counts / counts.sum()
    starts = np.tile(start, (3, 1))
    starts[:, layout.b] = slopes = -(centred * counts) @ given.x / counts.sum()  # the columns are orthonormal
    left = centred + given.x @ slopes
    basis = threshold_basis(surface.structure)
    starts[:, layout.alpha] += np.outer(
        [0, left.min(), left.max()], np.linalg.lstsq(basis, np.ones(len(basis)))[0]
    )
    return starts[surface.scores(starts)[0].argmax()]
