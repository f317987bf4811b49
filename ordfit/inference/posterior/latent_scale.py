"""The latent scale in a model that has threshold sets and a discrimination, as item response models do.

A set's thresholds shrink as its d grows, and all thresholds, slopes and SDs shrink as every d does. The data
determine those products far better than their factors, so priors and coordinates are chosen to follow them.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ordfit.arrays import Floats
from ordfit.families.structure import Structure
from ordfit.likelihood.coordinates import Layout
from ordfit.likelihood.values import Cells
from ordfit.model.parameters import priors_of
from ordfit.model.spec import Model


def centre_disc(model: Model, working: Cells) -> tuple[Cells, Floats]:
    """With d = 1 at the mean of the `disc` columns, where that helps; and a row over theta.

    The user's thresholds, slopes and SDs of η are then exp(row @ theta) times as large. An offset fixes the
    scale, and some priors are on more values than there are free thresholds, so those keep the user's scale.
    """
    predictors, prior = working.predictors, priors_of(model, "threshold")[0].distribution
    layout = Layout.of(model.structure, predictors)
    log_user_scale = np.zeros(layout.size)
    is_one_each = prior == "spacing" or (prior != "dirichlet" and model.structure.thresholds == "flexible")
    if model.thresholds_by is None or model.offsets or not is_one_each:
        return working, log_user_scale
    means = working.counts @ predictors.disc / working.counts.sum()
    log_user_scale[layout.b_disc] = -means
    return replace(working, predictors=replace(predictors, disc=predictors.disc - means)), log_user_scale


def set_shares(structure: Structure, cells: Cells) -> sparse.csr_array:
    """(sets, cells): times a column, its mean in each set, or 0 where that has no cells."""
    sets = cells.predictors.set_of_row
    shares = cells.counts / np.bincount(sets, cells.counts)[sets]
    return sparse.csr_array((shares, (sets, np.arange(len(sets)))), shape=(len(structure.sets), len(sets)))


def log_d_of_sets(structure: Structure, working: Cells) -> Floats:
    """(sets, theta): each one's mean log d, without random effects."""
    layout = Layout.of(structure, working.predictors)
    rows = np.zeros((len(structure.sets), layout.size))
    if structure.sets:
        rows[:, layout.b_disc] = set_shares(structure, working) @ working.predictors.disc
    return rows
