"""The stored form of a `Model`, as JSON.

These structs are the format. A field may be added with a default; any other change needs a new version, and
a reader for the old one. The working types in `model/` are free to change, since only this module's
conversions tie the two together.
"""

from dataclasses import fields, replace
from itertools import chain
from math import comb
from typing import Any, Literal

import msgspec
from msgspec.structs import asdict

from ordfit.data.labels import Label
from ordfit.likelihood.blocks import SLOPE_BLOCKS
from ordfit.model.parameters import parameter_names
from ordfit.model.spec import DesignColumn, Model, Prior
from ordfit.model.terms.base import KINDS, Component


class _ThresholdSet(msgspec.Struct):
    categories: list[int]
    empty: list[int]


class _Structure(msgspec.Struct):
    family: str
    link: str
    categories: int
    thresholds: str
    sets: list[_ThresholdSet] = []


class _Sampler(msgspec.Struct):
    seed: int
    chains: int | None
    draws: int | None
    warmup: int | None
    adapt_delta: float | None
    max_treedepth: int | None
    algorithm: str | None = None


class _StoredVariable(msgspec.Struct):
    name: str
    kind: str
    levels: list[Label]
    mean: float | None
    minimum: float | None
    maximum: float | None
    empty: list[Label]


class _Component(msgspec.Struct):
    """Of any kind: `learned` holds the fields that the kind adds, so their names are part of the format."""

    function: str
    name: str
    variable: str
    learned: dict[str, Any]
    argument: "_Component | None" = None
    operands: "list[_Component]" = []


class _Column(msgspec.Struct):
    name: str
    term: str
    components: list[_Component]
    mean: float
    sd: float


class _Group(msgspec.Struct):
    name: str
    variables: list[str]
    members: list[list[int]]
    levels: list[Label]
    columns: list[_Column]
    correlated: bool
    has_centred_priors: bool = False
    target: str = "location"
    has_centred_effects: bool = False


class _LeftOut(msgspec.Struct):
    column: _Column
    kind: str
    term: int | None
    shares: dict[str, float]
    cell: dict[str, Label]


class _Prior(msgspec.Struct):
    distribution: str
    arguments: list[float]


class _Survey(msgspec.Struct):
    weights: str | None
    strata: str | None
    cluster: str | None
    fpc: str | None
    levels: list[Label]
    sampled: list[int]
    fractions: list[float]
    fitted_strata: int
    fitted_units: int


class _Version2(msgspec.Struct):
    structure: _Structure
    formula: str
    disc: str | None
    response: str
    categories: list[Label]
    weights: str | None
    method: str
    center: bool
    prior_only: bool
    interval: float
    test_parallel: bool
    sampler: _Sampler
    variables: list[_StoredVariable]
    b: list[_Column]
    b_cs: list[_Column]
    b_disc: list[_Column]
    offsets: list[_Component]
    groups: list[_Group]
    priors: dict[str, _Prior]
    missing_values: dict[str, list[Label]]
    left_out: list[_LeftOut] = []
    test_terms: str = "wald"
    quadrature: int | None = None
    survey: _Survey | None = None
    cuts: list[float] = []
    distinct_values: int | None = None
    extremes: list[float] = []
    thresholds_by: str | None = None
    unseen_steps: list[dict[str, Label]] = []
    version: Literal[2] = 2


class _Header(msgspec.Struct):
    version: Literal[1, 2] = 1  # release 0.1.0 wrote none


def encode_model(model: Model) -> bytes:
    stored = msgspec.convert(model, _Version2, from_attributes=True)
    return msgspec.json.encode(stored, enc_hook=lambda scalar: scalar.item())  # for NumPy's scalars


def decode_model(data: bytes) -> Model:
    if msgspec.json.decode(data, type=_Header).version == 1:
        return _from_version_1(msgspec.json.decode(data))
    return _model(msgspec.json.decode(data, type=_Version2))


def _model(stored: _Version2) -> Model:
    def columns(own: list[_Column]) -> list[DesignColumn]:
        return [DesignColumn(c.name, c.term, tuple(map(_component, c.components)), c.mean, c.sd) for c in own]

    slopes = {str(block.kind): columns(getattr(stored, block.kind)) for block in SLOPE_BLOCKS}
    groups = [asdict(group) | {"columns": columns(group.columns)} for group in stored.groups]
    left_out = [asdict(one) | {"column": columns([one.column])[0]} for one in stored.left_out]
    values = {**asdict(stored), **slopes, "groups": groups, "left_out": left_out, "offsets": ()}
    model = msgspec.convert(values, Model, from_attributes=True)
    return replace(model, offsets=tuple(map(_component, stored.offsets)))


def _component(stored: _Component) -> Component:
    kind = KINDS[stored.function]
    assert issubclass(kind, Component)
    types = {field.name: field.type for field in fields(kind)}
    values = {name: msgspec.convert(value, types[name]) for name, value in stored.learned.items()}
    if stored.argument is not None:
        values["argument"] = _component(stored.argument)
    if stored.operands:
        values["operands"] = tuple(map(_component, stored.operands))
    return kind(name=stored.name, variable=stored.variable, **values)


def _from_version_1(old: dict[str, Any]) -> Model:
    """Its columns held `parts` in place of components, and its priors were lists by class."""
    for columns in (old["b"], old["b_cs"], old["b_disc"], *(group["columns"] for group in old["groups"])):
        for column in columns:
            column["components"] = [*map(_from_part, column["parts"])]
    new = old | {"offsets": [*map(_from_part, old["offsets"])], "priors": {}, "missing_values": {}}
    model, by_class = _model(msgspec.convert(new, _Version2)), old["priors"]
    correlations = [
        [prior] * comb(len(group.columns), 2)
        for group, prior in zip(model.groups, by_class["cor"], strict=True)
        if group.correlated
    ]
    fixed = (by_class[kind] for kind in ("threshold", "b", "b_cs", "b_disc"))
    priors = zip(parameter_names(model), chain(*fixed, *by_class["sd"], *correlations), strict=True)
    return replace(model, priors={name: msgspec.convert(prior, Prior) for name, prior in priors})


def _from_part(part: dict[str, Any]) -> _Component:
    """A part was the indicator of a level, or a number with its transforms as `steps`, innermost first."""
    variable = part["variable"]
    if part["level"] is not None:
        return _Component("factor", part["name"], variable, {"level": part["level"]})
    component = _Component("", variable, variable, {})
    for step in part["steps"]:
        function, centres, scales, learned = step["function"], step["centers"], step["scales"], {}
        if function == "scale":
            learned = {"mean": centres[0], "sd": scales[0]}
        elif function == "poly":
            learned = {
                "degree": len(centres),
                "centres": centres,
                "scales": scales,
                "multiplier": step["factor"],
            }
        component = _Component(function, f"{function}({component.name})", variable, learned, component)
    component.name = part["name"]
    return component
