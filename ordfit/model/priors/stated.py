"""The priors that a request states, and the one that each parameter gets."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from lark import Token

from ordfit.data.request_table import LARGEST
from ordfit.errors import Fault, Faults, InvalidInput
from ordfit.likelihood.blocks import BLOCKS, Constraint
from ordfit.likelihood.values import Cells
from ordfit.model.formula.grammar import parse
from ordfit.model.methods import METHODS
from ordfit.model.parameters import Parameter, left_out_names, model_parameters, variance_components
from ordfit.model.priors.defaults import DefaultPriors
from ordfit.model.spec import Group, Model, Prior
from ordfit.wording import child, listing, quote, suggestion

_MAX_LENGTH = 200  # characters, which hold any distribution with its numbers in full
FLAT = Prior("flat")
PENALISED = Prior("penalised")  # of a coefficient of s(): normal, with the SD that the fit estimates
_JOINT = ("dirichlet", "spacing")  # each is one prior on all the thresholds together
_ANY_NUMBER: tuple[Constraint, ...] = ("thresholds", "real", "positive")  # cut at zero for the last


@dataclass(frozen=True)
class Distribution:
    arguments: tuple[str, ...]  # all positive, but for a location
    constraints: tuple[Constraint, ...]  # of the blocks that can take it


DISTRIBUTIONS = {
    "normal": Distribution(("location", "scale"), _ANY_NUMBER),
    "student_t": Distribution(("degrees of freedom", "location", "scale"), _ANY_NUMBER),
    "cauchy": Distribution(("location", "scale"), _ANY_NUMBER),
    "logistic": Distribution(("location", "scale"), _ANY_NUMBER),
    "flat": Distribution((), _ANY_NUMBER),
    "exponential": Distribution(("rate",), ("positive",)),
    "gamma": Distribution(("shape", "rate"), ("positive",)),
    "lognormal": Distribution(("location", "scale"), ("positive",)),
    "lkj": Distribution(("shape",), ("correlation",)),
    "spacing": Distribution(("location", "scale"), ("thresholds",)),
    "dirichlet": Distribution(("concentration",), ("thresholds", "simplex")),
}
_OTHER_NAMES = {
    "Intercept": "threshold",
    "thresholds": "threshold",
    "sigma": "sd",
    "L": "cor",
    "beta": "b",
    "simo": "simplex",
    "sds": "sd_smooth",
}


def parse_priors(texts: Mapping[str, str]) -> dict[str, Prior]:
    faults, priors = Faults(), {}
    for key, text in texts.items():
        with faults.gathering():
            priors[key] = parse_prior(text, child("/priors", key))
    faults.stop()
    return priors


def parse_prior(text: str, pointer: str) -> Prior:
    def refusal(detail: str) -> InvalidInput:
        return InvalidInput(Fault(pointer, detail))

    if len(text) > _MAX_LENGTH:
        raise refusal(f"A prior is at most {_MAX_LENGTH} characters, such as normal(0, 1.5).")
    head, *rest = parse(text, "prior", pointer).children
    name = str(head)
    arguments = tuple(float("".join(map(str, node.children))) for node in rest if not isinstance(node, Token))
    if name not in DISTRIBUTIONS:
        hint = suggestion(name, DISTRIBUTIONS)
        raise refusal(f"There is no distribution {quote(name)}.{hint} There are {', '.join(DISTRIBUTIONS)}.")
    names = DISTRIBUTIONS[name].arguments
    if len(arguments) != len(names):
        raise refusal(f"Write {name}({', '.join(names)}): {quote(text)} has the wrong number of arguments.")
    for role, argument in zip(names, arguments, strict=True):
        if role != "location" and argument <= 0:
            raise refusal(f"The {role} in {quote(text)} must be positive.")
        if abs(argument) > LARGEST or (role != "location" and argument < 1 / LARGEST):
            raise refusal(f"The {role} in {quote(text)} is too extreme to compute with.")
    return Prior(name, arguments)


def with_priors(model: Model, cells: Cells, stated: Mapping[str, Prior]) -> Model:
    """A parameter's own name wins over its class, and its class over the default."""
    parameters = model_parameters(model)
    _check_keys(model, parameters, stated)
    if not METHODS[model.method].has_priors:
        return replace(model, priors={parameter.name: FLAT for parameter in parameters})
    own = {p.name: prior for p in parameters if (prior := stated.get(p.name) or stated.get(p.kind))}
    own |= dict.fromkeys(_penalised(parameters), PENALISED)
    for term in range(len(model.groups)):
        own |= _named_correlations(model, term, stated)
    defaults = DefaultPriors.of(model, cells, own)
    pairs = zip(model.groups, defaults.centred, strict=True)
    return replace(
        model,
        groups=tuple(
            replace(
                group, has_centred_priors=centred, has_centred_effects=_sets_the_scale(model, group, stated)
            )
            for group, centred in pairs
        ),
        priors={p.name: own.get(p.name) or defaults.prior(p) for p in parameters},
    )


def _sets_the_scale(model: Model, group: Group, stated: Mapping[str, Prior]) -> bool:
    """The mean of a `disc` term's intercepts rescales every threshold and slope. Left free, it would follow
    their wide default priors, so it is held near 0. An offset, or the caller's own priors, set the scale too.
    """
    has_own_scale = model.offsets or any(key.startswith("threshold") for key in stated)
    return group.target == "discrimination" and not group.columns[0].components and not has_own_scale


def _penalised(parameters: list[Parameter]) -> list[str]:
    return [p.name for p in parameters if any(column.is_penalised for column in p.columns)]


def _named_correlations(model: Model, term: int, stated: Mapping[str, Prior]) -> dict[str, Prior]:
    """An LKJ prior is on a whole matrix, so naming one correlation sets all those of its term."""
    names = [p.name for p in variance_components(model) if len(p.columns) > 1 and p.term == term]
    named = [name for name in names if name in stated]
    if len({stated[name] for name in named}) > 1:
        detail = f"{listing(named)} are in one correlation matrix, which has one lkj prior. Name only one."
        raise InvalidInput(Fault(child("/priors", named[0]), detail))
    return dict.fromkeys(names, stated[named[0]]) if named else {}


def _check_keys(model: Model, parameters: list[Parameter], stated: Mapping[str, Prior]) -> None:
    faults = Faults()
    kinds = {str(p.kind): p.block for p in parameters} | {p.name: p.block for p in parameters}
    thresholds = {stated.get(s.name) or stated.get(s.kind) for s in parameters if s.kind == "threshold"}
    penalised = _penalised(parameters)
    for key, prior in stated.items():
        pointer = child("/priors", key)
        if key not in kinds and key in left_out_names(model):
            faults.add(pointer, f"An empty cell leaves {quote(key)} out of the model, so it takes no prior.")
        elif key not in kinds:
            hint = "" if key in BLOCKS else suggestion(_OTHER_NAMES.get(key, key), kinds)
            detail = f"{quote(key)} matches no parameter of this model.{hint}"
            faults.add(pointer, f"{detail} Its classes and parameters are {listing(list(kinds), most=20)}.")
        elif key in penalised:
            faults.add(pointer, f'{quote(key)} is a penalised coefficient. Give a prior for "sd_smooth".')
        elif (constraint := kinds[key].constraint) not in DISTRIBUTIONS[prior.distribution].constraints:
            allowed = ", ".join(name for name, row in DISTRIBUTIONS.items() if constraint in row.constraints)
            faults.add(pointer, f"{prior.distribution} is not a prior for {quote(key)}. Use {allowed}.")
        elif prior.distribution in _JOINT and constraint == "thresholds":
            if thresholds != {prior}:
                detail = f"{prior.distribution} is one prior on all the thresholds together."
                faults.add(pointer, f'{detail} Give it for "threshold", and none for a single threshold.')
            if prior.distribution == "dirichlet" and model.structure.thresholds != "flexible":
                detail = f"dirichlet needs flexible thresholds, not {model.structure.thresholds} ones."
                faults.add(pointer, f"{detail} Use a prior such as spacing(0, 5).")
    faults.stop()
