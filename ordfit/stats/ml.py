"""Maximum likelihood."""

import numpy as np

from ordfit.stats.arrays import Cells, Floats, Structure
from ordfit.stats.coordinates import Layout, threshold_basis
from ordfit.stats.splits import split_link


def starting_point(structure: Structure, cells: Cells) -> Floats:
    """A theta with no slopes, whose thresholds give the observed shares. An empty category counts as a half."""
    counts = np.maximum(np.bincount(cells.y, cells.counts, structure.categories), 0.5)
    lower = np.cumsum(counts)[:-1] if structure.family == "cumulative" else counts[:-1]
    upper = counts[1:] if structure.family == "acat" else np.cumsum(counts[::-1])[-2::-1]
    thresholds = split_link(structure).quantile(lower / (lower + upper))
    thresholds += np.average(cells.predictors.offset, weights=cells.counts)
    layout = Layout.of(structure, cells.predictors)
    theta = np.zeros(layout.size)
    theta[layout.alpha] = np.linalg.lstsq(threshold_basis(structure), thresholds)[0]
    return theta
