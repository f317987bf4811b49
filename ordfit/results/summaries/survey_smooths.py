"""A survey's model with penalised splines.

The weighted likelihood, with weights that average 1, chooses each curve's smoothness. With information H,
penalty S and the scores' design-based variance V, the covariance is (H + S)⁻¹ (V + S) (H + S)⁻¹. For equal
weights and independent rows V is H, and that is the usual (H + S)⁻¹, in which S allows for smoothing bias.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from ordfit.arrays import Floats
from ordfit.inference.linearisation import SamplingUnits
from ordfit.likelihood.pointwise import log_likelihood
from ordfit.likelihood.values import Parameters
from ordfit.model.design.design import Design
from ordfit.model.parameters import flatten, model_parameters, unflatten
from ordfit.results.fit import Fit
from ordfit.results.summaries.infinite import limit_warning, limiting_summaries
from ordfit.results.summaries.overview import parameter_summaries
from ordfit.results.summaries.survey import survey_warnings, t_inference
from ordfit.results.summaries.warnings import data_warnings

_STEP = 1e-3  # in standard errors, of the central differences that give each cell's score


def with_design(design: Design, fit: Fit) -> Fit:
    """`fit` took the weights for counts. Any other than a survey's with smooths is returned as it is."""
    if design.model.survey is None or not design.model.smooths:
        return fit
    assert fit.covariance_root is not None
    root, fields = _linearised(design, fit.parameters, fit.covariance_root)
    if fit.limit is None:
        summaries, warnings = parameter_summaries(design, fields), []
    else:
        summaries = limiting_summaries(design, fields, fit.limit, None)
        warnings = [limit_warning(design, summaries, fit.limit)]
    changes = dict.fromkeys(["log_likelihood", "aic", "bic"]) | {
        "parameters": summaries,
        "warnings": [*data_warnings(design), *warnings, *survey_warnings(design)],
    }
    return replace(fit, result=fit.result.model_copy(update=changes), covariance_root=root)


def _linearised(design: Design, estimate: Parameters, root: Floats) -> tuple[Floats, dict[str, Floats]]:
    """The design-based covariance's root, from the model-based one; and the parameters' summaries."""
    model, values = design.model, flatten(design.model, estimate)[0]
    is_sd = np.array([parameter.block.constraint == "positive" for parameter in model_parameters(model)])
    # Doubt about the smoothness stays as it is. What is left is the root of (H + S)⁻¹.
    of_smoothness, given = root @ linalg.orth(root[is_sd].T), root @ linalg.null_space(root[is_sd])
    up, down = (unflatten(model, values + side * _STEP * given.T) for side in (1, -1))

    def scores(some: slice) -> Floats:
        above, below = (log_likelihood(model.structure, points, design.cells[some]) for points in (up, down))
        return (above - below) / (2 * _STEP)

    middle = SamplingUnits(design).covariance(design.cell_of_kept, len(design.cells), scores, given.shape[1])
    axes = unflatten(model, given.T)
    for curve, [sd] in zip(model.smooths, estimate.smooth_sds, strict=True):
        if sd > 0:
            standard = getattr(axes, curve.block.kind)[:, curve.columns] / sd
            middle += standard @ standard.T
    eigenvalues, vectors = np.linalg.eigh(middle)
    root = np.hstack([given @ (vectors * np.sqrt(np.maximum(eigenvalues, 0))), of_smoothness])
    errors = np.linalg.norm(root, axis=1)
    return root, t_inference(model, values, np.where(is_sd | (errors == 0), np.nan, errors))
