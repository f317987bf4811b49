"""The priors that a request states, and the one that each parameter gets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import get_args

from lark import Token

from ordfit.errors import Fault, InvalidInput
from ordfit.model.faults import Faults
from ordfit.model.grammar import parse
from ordfit.model.names import ParameterClass, Slot, slots
from ordfit.model.reading import LARGEST
from ordfit.model.spec import Model, Prior, Priors
from ordfit.model.wording import child, listing, quote, suggestion

CLASSES: tuple[str, ...] = get_args(ParameterClass)
LONGEST = 200
FLAT = Prior("flat")
_UNIFORM_CORRELATION = Prior("lkj", (1.0,))
_UNBOUNDED = ("threshold", "b", "b_cs", "b_disc", "sd")


@dataclass(frozen=True)
class Distribution:
    arguments: tuple[str, ...]  # all positive, but for a location
    classes: tuple[str, ...]


DISTRIBUTIONS = {
    "normal": Distribution(("location", "scale"), _UNBOUNDED),
    "student_t": Distribution(("degrees of freedom", "location", "scale"), _UNBOUNDED),
    "cauchy": Distribution(("location", "scale"), _UNBOUNDED),
    "logistic": Distribution(("location", "scale"), _UNBOUNDED),
    "flat": Distribution((), _UNBOUNDED),
    "exponential": Distribution(("rate",), ("sd",)),
    "gamma": Distribution(("shape", "rate"), ("sd",)),
    "lognormal": Distribution(("location", "scale"), ("sd",)),
    "lkj": Distribution(("shape",), ("cor",)),
    "dirichlet": Distribution(("concentration",), ("threshold",)),
}
_OTHER_NAMES = {"Intercept": "threshold", "thresholds": "threshold", "sigma": "sd", "L": "cor", "beta": "b"}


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

    if len(text) > LONGEST:
        raise refusal(f"A prior is at most {LONGEST} characters, such as normal(0, 1.5).")
    head, *rest = parse(text, "prior", pointer).children
    name = str(head)
    arguments = tuple(float("".join(map(str, node.children))) for node in rest if not isinstance(node, Token))
    if name not in DISTRIBUTIONS:
        hint = suggestion(name, DISTRIBUTIONS)
        raise refusal(f"There is no distribution {quote(name)}.{hint} There are {', '.join(DISTRIBUTIONS)}.")
    roles = DISTRIBUTIONS[name].arguments
    if len(arguments) != len(roles):
        raise refusal(f"Write {name}({', '.join(roles)}): {quote(text)} has the wrong number of arguments.")
    for role, argument in zip(roles, arguments, strict=True):
        if role != "location" and argument <= 0:
            raise refusal(f"The {role} in {quote(text)} must be positive.")
        if abs(argument) > LARGEST or (role != "location" and argument < 1 / LARGEST):
            raise refusal(f"The {role} in {quote(text)} is too extreme to compute with.")
    return Prior(name, arguments)


def resolve_priors(model: Model, stated: Mapping[str, Prior]) -> Priors:
    """A parameter's own name wins over its class, and its class over the default."""
    parameters = slots(model)
    _check_keys(model, parameters, stated)
    found: dict[tuple[str, int | None], list[Prior]] = {}
    for slot in parameters:
        prior = stated.get(slot.name) or stated.get(slot.kind) or _default(slot, model)
        found.setdefault((slot.kind, slot.term), []).append(prior)
    threshold, b, b_cs, b_disc = (tuple(found.get((kind, None), ())) for kind in CLASSES[:4])
    terms = range(len(model.groups))
    sd = tuple(tuple(found["sd", term]) for term in terms)
    return Priors(threshold, b, b_cs, b_disc, sd, tuple(_cor(term, parameters, stated) for term in terms))


def _default(slot: Slot, model: Model) -> Prior:
    if model.method == "ml":
        return FLAT
    spread = _spread(slot, model)
    if slot.kind in ("threshold", "sd"):
        return Prior("student_t", (3.0, 0.0, 2.5 / spread))
    if slot.kind == "cor":
        return _UNIFORM_CORRELATION
    return Prior("normal", (0.0, (0.5 if slot.kind == "b_disc" else 2.5) / spread))


def _spread(slot: Slot, model: Model) -> float:
    """The column's SD. A level that no row shows takes the least in its term, which has the right units."""
    if slot.column is None or not slot.column.parts:  # a threshold or an intercept
        return 1.0
    columns = getattr(model, slot.kind) if slot.term is None else model.groups[slot.term].columns
    return slot.column.sd or min((c.sd for c in columns if c.term == slot.column.term and c.sd), default=1.0)


def _cor(term: int, parameters: list[Slot], stated: Mapping[str, Prior]) -> Prior:
    """An LKJ prior is on a whole matrix, so naming one correlation sets all those of its term."""
    names = [slot.name for slot in parameters if slot.kind == "cor" and slot.term == term]
    named = [name for name in names if name in stated]
    if len({stated[name] for name in named}) > 1:
        detail = f"{listing(named)} are in one correlation matrix, which has one lkj prior. Name only one."
        raise InvalidInput(Fault(child("/priors", named[0]), detail))
    return stated[named[0]] if named else stated.get("cor" if names else "", _UNIFORM_CORRELATION)


def _check_keys(model: Model, parameters: list[Slot], stated: Mapping[str, Prior]) -> None:
    faults = Faults()
    kinds = {slot.kind: slot.kind for slot in parameters} | {slot.name: slot.kind for slot in parameters}
    for key, prior in stated.items():
        pointer = child("/priors", key)
        if key not in kinds:
            hint = "" if key in CLASSES else suggestion(_OTHER_NAMES.get(key, key), kinds)
            detail = f"{quote(key)} matches no parameter of this model.{hint}"
            faults.add(pointer, f"{detail} Its classes and parameters are {listing(list(kinds), most=20)}.")
        elif kinds[key] not in DISTRIBUTIONS[prior.distribution].classes:
            allowed = ", ".join(name for name, row in DISTRIBUTIONS.items() if kinds[key] in row.classes)
            faults.add(pointer, f"{prior.distribution} is not a prior for {quote(key)}. Use {allowed}.")
        elif prior.distribution == "dirichlet":
            if key != "threshold" or any(kinds.get(other) == key for other in stated if other != key):
                detail = "dirichlet is one prior on all the thresholds together."
                faults.add(pointer, f'{detail} Give it for "threshold", and none for a single threshold.')
            if model.structure.thresholds != "flexible":
                detail = f"dirichlet needs flexible thresholds, not {model.structure.thresholds} ones."
                faults.add(pointer, f"{detail} Use a prior such as student_t(3, 0, 2.5).")
    faults.stop()
