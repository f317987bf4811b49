"""The Stan program's data: the posterior, and the map from the sampler's coordinates onto it."""

from collections.abc import Iterable, Sized

import msgspec
import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from ordfit.arrays import Floats, Ints
from ordfit.families import family_of
from ordfit.families.links import LINKS
from ordfit.inference.laplace.approximation import Mode
from ordfit.inference.laplace.random_effects import RandomTerm, Sparse
from ordfit.inference.nuts.change_of_variables import StanData, change_of_variables, compressed_rows
from ordfit.inference.posterior.density import PosteriorDensity
from ordfit.inference.posterior.theta_prior import LOG_GAP_SD
from ordfit.likelihood.coordinates import threshold_basis
from ordfit.likelihood.threshold_sets import (
    cut_of_threshold,
    neighbours,
    rows_by_set,
    submodels,
    threshold_count,
)
from ordfit.likelihood.values import GroupTarget

_LINKS = [LINKS[name] for name in ("logit", "probit", "cloglog", "loglog", "cauchit")]  # as in links.stan
_CHUNK_CELLS = 1024  # its intermediate vectors stay in the processor's cache, on the way out and back
_JSON_BLOCK_NUMBERS = 65_536
_JSON_BLOCK_ROWS = 512  # each becomes a list, and 700 new lists start Python's garbage collector


def stan_data(density: PosteriorDensity, mode: Mode) -> StanData:
    """Every variable of the program's data block, whose comments say what they mean."""
    model = _observations(density) | _chunks(density) | _steps(density) | _terms(density) | _priors(density)
    return (
        model
        | change_of_variables(density, mode)
        | {"n_estimates": 0, "n_disc_estimates": 0, "to_estimates": []}
    )


def to_json(data: StanData) -> bytes:
    """CmdStanPy's writer would hold a Python object for every number at once."""
    return msgspec.json.encode({name: _json_value(np.asarray(value)) for name, value in data.items()})


def _json_value(array: Floats | Ints) -> object:
    if not array.ndim or not array.size:
        return array.tolist() if array.size else []
    rows = max(1, _JSON_BLOCK_NUMBERS // array[0].size)
    rows = min(rows, _JSON_BLOCK_ROWS) if array.ndim > 1 else rows
    blocks = (array[start : start + rows].tolist() for start in range(0, len(array), rows))
    return msgspec.Raw(b"[%b]" % b",".join(msgspec.json.encode(block)[1:-1] for block in blocks))


def _observations(density: PosteriorDensity) -> StanData:
    structure, cells, predictors = density.structure, density.cells, density.cells.predictors
    has_offset = bool(predictors.offset.any())
    return {
        "family": family_of(structure).stan_code,
        "link": _LINKS.index(family_of(structure).link) + 1,
        "K": structure.categories,
        "N": len(cells),
        "n_sets": len(submodels(structure)),
        "threshold_edge": _edges(one.fitted for one in submodels(structure)),
        "n_thresholds": threshold_count(structure),
        "cut_of": cut_of_threshold(structure) + 1,
        "count": cells.counts,
        "n_b": predictors.x.shape[1],
        "n_cs": predictors.cs.shape[1],
        "n_disc": predictors.disc.shape[1],
        "x": predictors.x,
        "x_cs": predictors.cs,
        "x_disc": predictors.disc,
        "has_offset": int(has_offset),
        "x_offset": predictors.offset if has_offset else [],
        "n_alpha": density.layout.alpha.stop,
        "P": density.layout.size,
        "basis": threshold_basis(structure),
        "n_gaps": len(density.ordering.gaps),
        "gap_of": density.ordering.gap_of + 1,
        "below_gap": neighbours(structure)[0][: len(density.ordering.gaps)] + 1,
        "n_extreme_rows": len(density.ordering.extreme_rows),
        "extreme_rows": -density.ordering.extreme_rows[:, 1:],
    }


def _chunks(density: PosteriorDensity) -> StanData:
    """The cells of a set with one category are in none, since they are certain."""
    structure, sets, starts, edges = density.structure, [], [], []
    for number, rows in rows_by_set(structure, density.cells.predictors):
        assert isinstance(rows, slice)
        one = submodels(structure)[number]
        for start in range(rows.start, rows.stop, _CHUNK_CELLS) if len(one.fitted) else ():
            y = one.place[density.cells.y[start : min(start + _CHUNK_CELLS, rows.stop)]]
            sets.append(number + 1)
            starts.append(start)
            edges.append(np.searchsorted(y, np.arange(structure.categories + 1)))
    return {"n_chunks": len(sets), "set_of": sets, "cells_before": starts, "edge": edges}


def _steps(density: PosteriorDensity) -> StanData:
    effects = density.monotonic
    return {
        "n_monotonic": len(effects),
        "step_edge": _edges(steps.at for steps in effects),
        "n_steps": sum(len(steps.at) for steps in effects),
        "step_at": [place + 1 for steps in effects for place in steps.at],
        "step_size": [size for steps in effects for size in steps.sizes],
        "step_concentration": [value for steps in effects for value in steps.concentrations],
    }


def _edges(runs: Iterable[Sized]) -> Ints:
    return np.cumsum([0, *map(len, runs)])


def _terms(density: PosteriorDensity) -> StanData:
    terms = [term.random for term in density.terms]
    groups = sorted(
        (term.random for term in density.terms if not term.curve), key=lambda term: term.target != "location"
    )

    def smooth_columns(target: GroupTarget) -> Floats:
        own = [term.random.rows.z for term in density.terms if term.curve and term.random.target == target]
        return np.hstack([np.zeros((len(density.cells), 0)), *own])

    x_smooth, x_disc_smooth = smooth_columns("location"), smooth_columns("discrimination")
    return {
        "n_terms": len(terms),
        "n_levels": [term.levels for term in terms],
        "n_coefficients": [term.size for term in terms],
        "correlated": [int(term.pairs > 0) for term in terms],
        "n_sd": sum(term.size for term in terms),
        "n_cor": sum(term.pairs for term in terms),
        "n_effects": density.effects,
        "n_smooth": x_smooth.shape[1],
        "n_disc_smooth": x_disc_smooth.shape[1],
        "x_smooth": x_smooth,
        "x_disc_smooth": x_disc_smooth,
        **_group_values(groups, density.effects),
    }


def _group_values(groups: list[RandomTerm], effects: int) -> StanData:
    """What each term adds to each cell: an effect, or a sum z′r that cells with that level and z share."""
    has_slopes = [bool((term.rows.z != 1).any()) or term.size > 1 for term in groups]
    value_of, sums = [], Sparse((0, effects))
    for term, is_sum in zip(groups, has_slopes, strict=True):
        if not is_sum:
            value_of.append(term.effects.start + term.rows.level + 1)
            continue
        rows = np.column_stack([term.rows.level, term.rows.z])
        _, distinct, row_of = np.unique(rows, axis=0, return_index=True, return_inverse=True)
        value_of.append(sums.shape[0] + row_of + 1)
        own = term.matrix[distinct] @ sparse.eye_array(term.size * term.levels, effects, k=term.effects.start)
        sums = Sparse(sparse.vstack([sums, own]))
    return {
        "n_groups": len(groups),
        "n_eta_groups": sum(term.target == "location" for term in groups),
        "has_slopes": np.array(has_slopes, int),
        "value_of": value_of,
        "n_sums": sums.shape[0],
        "n_summands": sums.nnz,
        **compressed_rows("sum", sums),
    }


def _priors(density: PosteriorDensity) -> StanData:
    prior, terms = density.prior, density.covariance_penalties
    independent = [prior.independent, *(term.sds for term in terms)]
    kinds, arguments = zip(*(pair for priors in independent for pair in priors.for_stan()), strict=True)
    return {
        "n_priors": len(prior.quantities),
        "prior_map": prior.quantities,
        "n_rescaled": len(prior.log_d_map),
        "log_d_map": prior.log_d_map,
        "log_user_scale": density.log_user_scale,
        "is_rescaled_sd": [
            int(density.is_rescaled(term)) for term in density.terms for _ in range(term.random.size)
        ],
        "prior_kind": kinds,
        "prior_arguments": arguments,
        "concentration": prior.concentration,
        "n_spaced": sum(map(len, prior.spaced_gaps)),
        "gap_map": [row for gaps in prior.spaced_gaps for row in gaps],
        "n_spaced_sets": len(prior.spaced_gaps),
        "spaced_edge": _edges(prior.spaced_gaps),
        "log_gap_sd": LOG_GAP_SD,
        "lkj_shape": [term.lkj_shape for term in terms],
        "mean_precision": [term.random.mean_precision for term in density.terms],
        "has_other_prior_columns": [int(term.has_other_columns) for term in terms],
        "to_prior_columns": block_diag(*(term.to_prior for term in terms)),
    }
