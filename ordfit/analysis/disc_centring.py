"""A fit's parameters on the scale where d = 1 at the mean of the `disc` columns.

A fit states its thresholds and slopes where those columns are 0. If that is far from the data, they all
share an uncertain factor, and a normal approximation of them is useless. On this scale it holds.
"""

from dataclasses import replace

import numpy as np

from ordfit.arrays import Floats
from ordfit.likelihood.values import Parameters, Predictors
from ordfit.model.parameters import model_parameters
from ordfit.model.spec import Model


def centre_draws(model: Model, draws: Floats) -> Floats:
    """`draws` is (draws, parameters)."""
    return draws * _factors(model, draws) if model.b_disc else draws


def uncentre_draws(model: Model, draws: Floats) -> Floats:
    return draws / _factors(model, draws) if model.b_disc else draws


def centre_normal(model: Model, estimate: Floats, root: Floats) -> tuple[Floats, Floats]:
    """An estimate, and by the product rule the root of its covariance."""
    (scaled, means), [factors] = _coefficients(model), _factors(model, estimate[None])
    return estimate * factors, factors[:, None] * (root + np.outer(estimate * scaled, means @ root))


def centre_rows(parameters: Parameters, predictors: Predictors) -> tuple[Parameters, Predictors]:
    """The same distances, with d = 1 at the mean of these rows. Their offset must be a constant."""
    if not predictors.disc.shape[1]:
        return parameters, predictors
    centre = predictors.disc.mean(axis=0)
    d = np.exp(parameters.b_disc @ centre)
    groups = tuple(
        replace(group, effects=(group.effects * d).astype(np.float32)) if rows.target == "location" else group
        for group, rows in zip(parameters.groups, predictors.groups, strict=True)
    )
    rescaled = replace(
        parameters,
        thresholds=(parameters.thresholds - predictors.offset[0]) * d[:, None],
        b=parameters.b * d[:, None],
        b_cs=parameters.b_cs * d[:, None, None],
        groups=groups,
    )
    return rescaled, replace(predictors, disc=predictors.disc - centre, offset=np.zeros(len(predictors)))


def _factors(model: Model, draws: Floats) -> Floats:
    """d at the means for each parameter that d multiplies, and 1 for the others."""
    scaled, means = _coefficients(model)
    return np.exp(np.outer(draws @ means, scaled))


def _coefficients(model: Model) -> tuple[Floats, Floats]:
    """For each parameter: 1 if d multiplies it; and the mean of its column if it is in log d."""
    every = model_parameters(model)
    scaled = [parameter.kind in ("threshold", "b", "b_cs") for parameter in every]
    means = [parameter.columns[0].mean if parameter.kind == "b_disc" else 0 for parameter in every]
    return np.array(scaled, float), np.array(means, float)
