"""Categories that no row shows. The likelihood is highest where their probability is zero.

A prior can keep some probability there. Maximum likelihood fits the other categories alone, and the
thresholds that this leaves over are infinite, or meet a neighbour.
"""

from dataclasses import replace

import numpy as np

from ordfit.families import family_of
from ordfit.families.structure import Structure, ThresholdSet
from ordfit.likelihood.threshold_sets import counts_by_set, declared_sets, fitted_cuts, submodels
from ordfit.likelihood.values import Cells
from ordfit.model.methods import METHODS
from ordfit.model.parameters import slopes, thresholds
from ordfit.model.spec import Model


def with_empty_categories(model: Model, cells: Cells) -> Model:
    """As its method fits these cells. Its parameters keep their names and places."""
    if METHODS[model.method].has_priors:
        return model
    structure = without_empty_categories(model.structure, cells)
    if model.thresholds_by is None and not structure.sets[0].empty:
        structure = replace(structure, sets=())
    return replace(model, structure=structure)


def without_empty_categories(structure: Structure, cells: Cells) -> Structure:
    """Equidistant and symmetric thresholds keep theirs, since the other categories place its thresholds."""
    sets = []
    for declared, counts in zip(declared_sets(structure), counts_by_set(structure, cells), strict=True):
        categories = declared.categories
        empty = [k for k in categories if not counts[k]]
        if structure.thresholds != "flexible" and len(categories) - len(empty) > 1:
            empty = []
        sets.append(ThresholdSet(categories, tuple(empty[1:] if len(empty) == len(categories) else empty)))
    return replace(structure, sets=tuple(sets))


def unfitted_parameters(model: Model) -> dict[str, float]:
    """By name, those whose values mean nothing: each one's limit, which is ±∞, or else NaN.

    Two cumulative thresholds that meet are not among them, since both have the fitted value.
    """
    if not any(one.empty for one in model.structure.sets):
        return {}
    family, every, limits = family_of(model.structure), list(thresholds(model)), {}
    for one in submodels(model.structure):
        lowest, highest = one.categories[[0, -1]]
        for threshold in (each for each in every[one.thresholds] if each.index not in one.fitted):
            below, above = threshold.sides
            if family.has_ordered_thresholds:
                if not lowest <= below < highest:
                    limits[threshold.name] = -np.inf if below < lowest else np.inf
            elif below == highest:
                limits[threshold.name] = np.inf
            else:  # nobody stops here, which says something only of those who get here
                is_known = below < highest and (family.is_sequential or above == lowest)
                limits[threshold.name] = -np.inf if is_known else np.nan
    cuts = [None, *fitted_cuts(model.structure).tolist()]
    return limits | {slope.name: np.nan for slope in slopes(model) if slope.threshold not in cuts}
