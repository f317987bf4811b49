"""The constants of the map from the sampler's coordinates onto the parameters, from Laplace's approximation.

docs/sampler.md derives the six steps. Each function returns the Stan program's data for its own.
"""

from typing import Any

import numpy as np
from scipy import optimize, special
from scipy.linalg import block_diag

from ordfit.arrays import Floats
from ordfit.inference.laplace.approximation import Mode, RandomEffectsMode
from ordfit.inference.laplace.directions import independent_directions
from ordfit.inference.laplace.random_effects import RandomDesign, Sparse
from ordfit.inference.nuts.conditionals import Conditionals
from ordfit.inference.nuts.joint_directions import JointDirections
from ordfit.inference.posterior.density import PosteriorDensity
from ordfit.inference.posterior.latent_scale import set_shares
from ordfit.likelihood.coordinates import alpha_of_sets
from ordfit.likelihood.threshold_sets import counts_by_set, submodels

StanData = dict[str, Any]

# These affect the sampler's speed alone. They were tuned on the benchmark's workloads and on small data.
_SKEW_ALLOWANCE = 1.5  # SDs and correlations range wider than the curvature at their mode suggests
# An SD's bend is this share of it, plus the second number over its levels. With many levels its upper tail is
# light, which suits a linear map; with few it is heavy, which suits an exponential one.
_SD_BEND, _SD_BEND_LEVELS = 0.4, 20.0
# With fewer levels than this an SD's upper tail is heavy, and steepening the map below would make it heavier.
_STEEPENING_LEVELS = 8.0
# A gap's bend is its posterior SD. That of an empty category has a log-normal lower tail, and with no data an
# upper one too. These factors make the map exponential over those ranges.
_EMPTY_BEND, _PRIOR_BEND = 3.0, 100.0


def change_of_variables(density: PosteriorDensity, mode: Mode) -> StanData:
    centre, stretch, bends, growth = _before_the_gaps(density, mode)
    directions, prior_share, variance_share = independent_directions(mode)  # step 2
    free_centre, factor = centre.copy(), stretch @ directions
    for steps in density.monotonic:  # step 3 again, backwards
        free_centre[steps.at] = steps.free(mode.theta)
        factor[steps.at] = steps.free_jacobian(mode.theta) @ factor[steps.at]
    return {
        **_covariance_map(mode.random),
        "theta_centre": free_centre,
        "theta_factor": factor,
        "prior_share": prior_share,
        "variance_share": variance_share,
        "gap_bend": bends,
        **_effect_map(mode.random, centre, stretch),
        **_scaled_sets(density, mode),
        "alpha_growth": growth,
    }


def _inverse_softplus(value: Floats, bend: Floats) -> tuple[Floats, Floats]:
    """The v at which bend × softplus(v / bend) is `value`, and that function's slope there."""
    slope = -np.expm1(-value / bend)
    return value + bend * np.log(slope), slope


def _inverse_steepening(value: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The v at which v − weights × softplus(−v)² is `value`, and that function's slope there."""

    def excess(v: Floats) -> Floats:
        return v - weights * np.logaddexp(0, -v) ** 2 - value

    def slope(v: Floats) -> Floats:
        return 1 + 2 * weights * np.logaddexp(0, -v) * special.expit(-v)

    root = np.atleast_1d(optimize.newton(excess, value, slope))
    return root, slope(root)


def _reliabilities(random: RandomEffectsMode) -> Floats:
    """(SDs,): the share of an effect's variance that the data explain. Near 1, the SD cannot be near 0."""
    pairs = zip(random.covariances, random.information, strict=True)
    left = [np.diag(each.conditional(own).mean(axis=0)) / each.sds**2 for each, own in pairs]
    return 1 - np.concatenate(left)


def _covariance_map(random: RandomEffectsMode | None) -> StanData:
    """Step 1."""
    if random is None:
        names = ("covariance_centre", "covariance_factor", "sd_bend", "sd_steepening", "sd_at_mode")
        return {name: [] for name in names}
    covariances = random.covariances
    is_sd = np.concatenate([np.arange(len(each.values)) < each.term.size for each in covariances])
    centre = np.concatenate([each.values for each in covariances])
    factor = block_diag(*(np.linalg.cholesky(each.uncertainty) for each in covariances))
    sds = np.exp(centre[is_sd])
    levels = np.concatenate([np.full(each.term.size, each.term.levels) for each in covariances])
    bends = sds * (_SD_BEND + _SD_BEND_LEVELS / levels)
    linear, slope = _inverse_softplus(sds, bends)
    weights = (1 - _reliabilities(random) ** 2) / (1 + (_STEEPENING_LEVELS / levels) ** 3)
    centre[is_sd], steepness = _inverse_steepening(linear / bends, weights)
    factor[is_sd] *= (sds / slope / bends / steepness)[:, None]
    sds_first = np.argsort(~is_sd, kind="stable")
    return {
        "covariance_centre": centre[sds_first],
        "covariance_factor": factor[sds_first] * _SKEW_ALLOWANCE,
        "sd_bend": bends,
        "sd_steepening": weights,
        "sd_at_mode": sds,
    }


def _before_the_gaps(density: PosteriorDensity, mode: Mode) -> tuple[Floats, Floats, Floats, Floats]:
    """Step 3, backwards from the mode: `theta_linear` there, its derivative by theta, each gap's bend, and
    the derivative of its free thresholds as they all grow in proportion.
    """
    ordering, centre, stretch = density.ordering, mode.theta.copy(), np.eye(len(mode.theta))
    bends, growth = np.zeros(density.layout.alpha.stop), mode.theta[density.layout.alpha].copy()
    pairs = zip(submodels(density.structure), counts_by_set(density.structure, density.cells), strict=True)
    cells_between = np.concatenate([counts[one.categories[1:-1]] for one, counts in pairs])
    for element in np.unique(ordering.gap_of):
        is_own = ordering.gap_of == element
        widths = ordering.gaps[is_own] @ mode.theta @ ordering.extreme_rows.T
        gap, row = np.unravel_index(widths.argmin(), widths.shape)
        narrowest = ordering.extreme_rows[row] @ ordering.gaps[is_own][gap]  # as a function of theta
        bends[element] = np.linalg.norm(narrowest @ mode.root)
        if density.prior.spaced_gaps and not cells_between[is_own].any():
            bends[element] *= _EMPTY_BEND if len(density.cells) else _PRIOR_BEND
        linear, slope = _inverse_softplus(widths.min(), bends[element])
        centre[element] += linear - widths.min()
        stretch[element] += (1 / slope - 1) * narrowest
        growth[element] = widths.min() / slope
    return centre, stretch, bends, growth


def compressed_rows(name: str, matrix: Sparse) -> StanData:
    """As Stan's `csr_matrix_times_vector` takes it."""
    return {
        f"{name}_value": matrix.data,
        f"{name}_column": matrix.indices + 1,
        f"{name}_row_start": matrix.indptr + 1,
    }


def _effect_map(random: RandomEffectsMode | None, centre: Floats, stretch: Floats) -> StanData:
    """Steps 4 and 5."""
    if random is None:
        counts = dict.fromkeys(("n_information", "n_couplings", "n_joint", "n_precisions"), 0)
        joint = ("directions", "information", "centre", "by_theta", "by_effect", "by_precision")
        names = ("information", "h_centre", "h_theta", *(f"joint_{name}" for name in joint))
        return counts | {name: [] for name in names} | compressed_rows("coupling", Sparse((0, 0)))
    # At the mode's SDs, the mean of the effects is `at_zero` − `regression` @ theta_linear.
    regression = random.regression @ np.linalg.inv(stretch)
    at_zero, conditionals = random.effects + regression @ centre, Conditionals.of(random)
    triangles = np.concatenate(
        [own[:, *np.tril_indices(own.shape[1])].T.ravel() for own in conditionals.information]
    )
    joint_directions = JointDirections.of(conditionals)
    precision = np.concatenate(joint_directions.by_effect + joint_directions.shrinkage)
    by_precision = _by_precision(random.design, joint_directions.directions)
    return {
        "n_information": len(triangles),
        "information": triangles,
        "h_centre": conditionals.system @ at_zero,
        "h_theta": conditionals.system @ regression,
        "n_couplings": conditionals.coupling.nnz,
        **compressed_rows("coupling", conditionals.coupling),
        "n_joint": joint_directions.directions.shape[1],
        "joint_directions": joint_directions.directions,
        "joint_information": joint_directions.information,
        "joint_centre": precision @ at_zero,
        "joint_by_theta": precision @ regression,
        "joint_by_effect": np.concatenate(joint_directions.by_effect),
        "n_precisions": by_precision.shape[1],
        "joint_by_precision": by_precision,
    }


def _by_precision(design: RandomDesign, directions: Floats) -> Floats:
    """(directions², entries): what V′ Σ⁻¹ V gains from each entry in the lower triangle of each Σ⁻¹."""
    columns = []
    for own in design.by_level(directions):
        for a, b in zip(*np.tril_indices(own.shape[1]), strict=True):
            product = own[:, a].T @ own[:, b]
            columns.append((product if a == b else product + product.T).ravel())
    return np.column_stack(columns)


def _scaled_sets(density: PosteriorDensity, mode: Mode) -> StanData:
    """Step 6. The effects of a term with more levels than there are sets mostly cancel within one."""
    structure, cells, random = density.structure, density.cells, mode.random
    terms = [term.random for term in density.terms if term.random.target == "discrimination"]
    terms = [term for term in terms if term.levels <= len(structure.sets)]
    by_theta = density.set_log_d
    if not len(cells) or not (by_theta.any() or terms):
        by_theta, terms = by_theta[:0], []
    parts = [(set_shares(structure, cells) @ term.matrix).toarray() for term in terms]
    by_effect = np.hstack([by_theta[:, :0], *parts])
    effects = np.array(
        [at for term in terms for at in range(term.effects.start, term.effects.stop)], np.int64
    )
    sizes = [alpha.stop - alpha.start for alpha in alpha_of_sets(structure)]
    return {
        "n_scaled_sets": len(by_theta),
        "n_log_d_effects": len(effects),
        "log_d_by_theta": by_theta,
        "log_d_by_effect": by_effect,
        "log_d_effects": effects + 1,
        "log_d_at_mode": by_theta @ mode.theta + (by_effect @ random.effects[effects] if random else 0),
        "set_of_alpha": np.repeat(np.arange(len(sizes)), sizes) + 1,
    }
