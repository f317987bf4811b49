"""The model on one line, in the names of its parameters."""

from ordfit.families import family_of
from ordfit.families.structure import LinkName
from ordfit.likelihood.blocks import EFFECT_CLASSES, SLOPE_BLOCKS, SlopeBlock
from ordfit.likelihood.values import GroupTarget
from ordfit.model.parameters import slope_columns
from ordfit.model.spec import DesignColumn, Model
from ordfit.model.terms.smooth import Smooth

_DISTRIBUTIONS: dict[LinkName, str] = {
    "logit": "F(x) = 1 / (1 + exp(−x))",
    "probit": "F is the standard normal distribution function",
    "cloglog": "F(x) = 1 − exp(−exp(x))",
    "loglog": "F(x) = exp(−exp(−x))",
    "cauchit": "F(x) = 1/2 + arctan(x) / π",
}


def equation(model: Model) -> str:
    difference = "d·({} − {})" if model.has_discrimination else "{} − {}"
    threshold = "threshold[k]" if model.thresholds_by is None else f"threshold[{model.thresholds_by},k]"
    definition = family_of(model.structure).wording.equation.format(
        y=model.response, falling=difference.format(threshold, "η"), rising=difference.format("η", threshold)
    )
    b, b_cs, b_disc = (_slopes(model, block) for block in SLOPE_BLOCKS)
    eta = [*b, *b_cs, *(part.name for part in model.offsets), *_effects(model, "location")]
    clauses = [_DISTRIBUTIONS[model.structure.link], f"η = {' + '.join(eta) or 0}"]
    if model.has_discrimination:
        clauses.append(f"d = exp({' + '.join([*b_disc, *_effects(model, 'discrimination')])})")
    if model.monotonic:
        clauses.append("mo() is the number of steps times the sum of the simplex over the steps passed")
    if model.smooths:
        clauses.append("s() is a cubic spline whose penalised coefficients are normal with the SD sd_smooth")
    if model.groups:
        clauses.append("the random effects r are normal with mean 0")
    if model.structure.thresholds != "flexible":
        clauses.append(f"the thresholds are {model.structure.thresholds}")
    return f"{definition} for the k-th category, where {'; '.join(clauses)}"


def _slopes(model: Model, block: SlopeBlock) -> list[str]:
    """A smooth stands once, as its curve."""
    terms = []
    for column, _ in slope_columns(model, block):
        if isinstance(smooth := column.components[0], Smooth):
            terms.append(smooth.curve_name)
        else:
            terms.append(
                _product(f"{block.kind}[{column.name}{',k' if block.is_by_threshold else ''}]", column)
            )
    return list(dict.fromkeys(terms))


def _effects(model: Model, target: GroupTarget) -> list[str]:
    return [
        _product(f"{EFFECT_CLASSES[target]}[{group.name},{column.name}]", column)
        for group in model.groups
        if group.target == target
        for column in group.columns
    ]


def _product(coefficient: str, column: DesignColumn) -> str:
    return "·".join([coefficient, *(one.in_equation for one in column.components)])
