"""A model's parameters: what each stands for, its name, and its place in a matrix of draws."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise, product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ordfit.arrays import Floats
from ordfit.data.labels import Label, spell
from ordfit.likelihood.blocks import (
    EFFECT_CLASSES,
    GROUP_CORRELATIONS,
    GROUP_SDS,
    SIMPLEXES,
    SLOPE_BLOCKS,
    SMOOTH_SDS,
    THRESHOLDS,
    Block,
    Constraint,
    ParameterClass,
    SlopeBlock,
)
from ordfit.likelihood.threshold_sets import declared_sets, submodels, threshold_count
from ordfit.likelihood.values import GroupParameters, Parameters
from ordfit.model.spec import DesignColumn, Model, MonotonicEffect, Prior, SmoothCurve


@dataclass(frozen=True)
class Parameter:
    name: str
    block: Block

    @property
    def kind(self) -> ParameterClass:
        return self.block.kind

    @property
    def columns(self) -> tuple[DesignColumn, ...]:
        """The design columns that it is about."""
        return ()


@dataclass(frozen=True)
class Threshold(Parameter):
    index: int  # in `Parameters.thresholds`
    sides: tuple[int, int]  # the categories below and above it
    level: Label | None  # of `thresholds_by`


@dataclass(frozen=True)
class Slope(Parameter):
    column: DesignColumn
    threshold: int | None  # of a category-specific slope, from zero

    @property
    def columns(self) -> tuple[DesignColumn, ...]:
        return (self.column,)


@dataclass(frozen=True)
class StepShare(Parameter):
    """One step's share of a monotonic effect."""

    effect: MonotonicEffect
    step: int  # from zero


@dataclass(frozen=True)
class SmoothSd(Parameter):
    curve: SmoothCurve


@dataclass(frozen=True)
class VarianceComponent(Parameter):
    """The SD of one coefficient of a group term, or the correlation of two."""

    term: int  # among the model's group terms
    coefficients: tuple[DesignColumn, ...]

    @property
    def columns(self) -> tuple[DesignColumn, ...]:
        return self.coefficients


def model_parameters(model: Model) -> list[Parameter]:
    """Every parameter but the single random effects, in the order of `BLOCKS`."""
    return [
        *thresholds(model),
        *slopes(model),
        *step_shares(model),
        *variance_components(model),
        *smooth_sds(model),
    ]


def thresholds(model: Model) -> Iterator[Threshold]:
    """Numbered within each set."""
    structure, by = model.structure, model.thresholds_by
    levels: Sequence[Label | None] = [None] if by is None else model.variable(by).levels
    for level, declared, one in zip(levels, declared_sets(structure), submodels(structure), strict=True):
        prefix = "" if level is None else f"{by}={spell(level)},"
        next_possible = dict(pairwise(one.categories.tolist()))  # which may lie past an empty category
        for k, (below, above) in enumerate(pairwise(declared.categories)):
            sides = below, next_possible.get(below, above)
            yield Threshold(f"threshold[{prefix}{k + 1}]", THRESHOLDS, one.thresholds.start + k, sides, level)


def slopes(model: Model) -> Iterator[Slope]:
    for block in SLOPE_BLOCKS:
        cuts = range(model.structure.categories - 1) if block.is_by_threshold else [None]
        for (column, _), k in product(slope_columns(model, block), cuts):
            place = column.name if k is None else f"{column.name},{k + 1}"
            yield Slope(f"{block.kind}[{place}]", block, column, k)


def slope_columns(model: Model, block: SlopeBlock) -> list[tuple[DesignColumn, tuple[int, ...]]]:
    """The column of each of a block's slopes, and the design columns that it sums: one, or mo()'s steps."""
    effects = [effect for effect in model.monotonic if effect.block == block]
    steps = {j for effect in effects for j in effect.steps}
    plain = [(column, (j,)) for j, column in enumerate(model.columns(block)) if j not in steps]
    return sorted([*plain, *((effect.column, effect.steps) for effect in effects)], key=lambda pair: pair[1])


def step_shares(model: Model) -> Iterator[StepShare]:
    """A single step is the whole effect, and has no share to estimate."""
    for effect in model.monotonic:
        for step in range(len(effect.steps)) if len(effect.steps) > 1 else ():
            name = f"simplex[{_within(effect.block)}{effect.column.name},{step + 1}]"
            yield StepShare(name, SIMPLEXES, effect, step)


def variance_components(model: Model) -> Iterator[VarianceComponent]:
    for blocks, size in ((GROUP_SDS, 1), (GROUP_CORRELATIONS, 2)):
        for term, group in enumerate(model.groups):
            for columns in combinations(group.columns, size) if size == 1 or group.correlated else ():
                block, place = blocks[group.target], ",".join([group.name, *(c.name for c in columns)])
                yield VarianceComponent(f"{block.kind}[{place}]", block, term, columns)


def smooth_sds(model: Model) -> Iterator[SmoothSd]:
    for curve in model.smooths:
        yield SmoothSd(f"sd_smooth[{_within(curve.block)}{curve.name}]", SMOOTH_SDS, curve)


def _within(block: SlopeBlock) -> str:
    """What tells a parameter of a term in `disc` from that of the same term in the formula."""
    return "disc," if block.target == "discrimination" else ""


def parameter_names(model: Model) -> list[str]:
    return [parameter.name for parameter in model_parameters(model)]


def spline_coefficients(model: Model) -> dict[str, DesignColumn]:
    """By name. They mean nothing one by one, so plots and the report show their curves instead."""
    return {slope.name: slope.column for slope in slopes(model) if slope.column.is_spline}


def left_out_names(model: Model) -> list[str]:
    """The coefficients, or in a group term the SDs, that empty cells have cost the model."""
    if not model.left_out:
        return []
    kept = set(parameter_names(model))
    whole = model_parameters(model.with_left_out)
    return [p.name for p in whole if p.name not in kept and p.block.constraint != "correlation"]


def stand_ins(model: Model) -> set[str]:
    """The parameters that take up the effect of a left-out column, and so lose their usual meaning."""
    if not model.left_out:
        return set()

    def place(kind: str, term: int | None) -> tuple[bool, int | None]:
        return kind == "b_disc", term

    shared = {(place(one.kind, one.term), name) for one in model.left_out for name in one.shares}
    has_constant = any(name == "" for _, name in shared)
    return {
        p.name
        for p in model_parameters(model)
        if (has_constant and isinstance(p, Threshold))
        or any(
            (place(p.kind, p.term if isinstance(p, VarianceComponent) else None), column.name) in shared
            for column in p.columns
        )
    }


def priors_of(model: Model, kind: ParameterClass) -> list[Prior]:
    """Of one class, in order."""
    return [model.priors[parameter.name] for parameter in model_parameters(model) if parameter.kind == kind]


def group_priors(model: Model, term: int, constraint: Constraint) -> list[Prior]:
    """Of one group term's SDs, which are `positive`, or of its correlations."""
    own = (p for p in variance_components(model) if p.term == term and p.block.constraint == constraint)
    return [model.priors[parameter.name] for parameter in own]


def effect_names(model: Model, term: int) -> list[str]:
    """The single effects of the group term at this index: by level, then by coefficient."""
    group = model.groups[term]
    levels, kind = map(spell, group.levels), EFFECT_CLASSES[group.target]
    return [f"{kind}[{group.name}={level},{column.name}]" for level in levels for column in group.columns]


def flatten(model: Model, parameters: Parameters) -> Floats:
    """(draws, parameters), in the order of `parameter_names`."""
    blocks = [flatten_coefficients(model, parameters)]
    for effect in (effect for effect in model.monotonic if len(effect.steps) > 1):
        steps = getattr(parameters, effect.block.kind)[:, effect.steps]
        steps = np.where(steps.any(axis=1, keepdims=True), steps, 1)  # no effect has equal shares
        blocks.append(steps / steps.sum(axis=1, keepdims=True))
    blocks += [group.sd for group in parameters.groups]
    for group, own in zip(model.groups, parameters.groups, strict=True):
        if group.correlated:
            blocks.append(own.cor[:, *np.triu_indices(len(group.columns), 1)])
    return np.concatenate([*blocks, *(sd[:, None] for sd in parameters.smooth_sds)], axis=1)


def flatten_coefficients(model: Model, parameters: Parameters) -> Floats:
    """The thresholds and slopes with which `flatten` begins. Unlike the whole, this is a linear map."""
    blocks = [parameters.thresholds]
    for block in SLOPE_BLOCKS:
        values = getattr(parameters, block.kind)
        if any(effect.block == block for effect in model.monotonic):
            values = np.column_stack([values[:, own].mean(axis=1) for _, own in slope_columns(model, block)])
        blocks.append(values.reshape(len(values), prod(values.shape[1:])))
    return np.concatenate(blocks, axis=1)


def unflatten(model: Model, matrix: Floats, effects: Sequence[NDArray[np.floating]] = ()) -> Parameters:
    """The inverse of `flatten`. Each term's `effects` are (levels, coefficients, draws); by default none."""
    draws, cuts, used = len(matrix), model.structure.categories - 1, 0

    def take(*shape: int) -> Floats:
        nonlocal used
        start, used = used, used + prod(shape)
        return matrix[:, start:used].reshape(draws, *shape)

    own_thresholds = take(threshold_count(model.structure))
    by_kind: dict[str, Any] = {}
    for block in SLOPE_BLOCKS:
        columns = slope_columns(model, block)
        by_kind[block.kind] = values = take(*block.shape(len(columns), cuts))
        if len(columns) < len(model.columns(block)):  # each step starts as the average one
            places = np.concatenate([own for _, own in columns])
            by_kind[block.kind] = values.repeat([len(own) for _, own in columns], axis=1)[:, places.argsort()]
    for effect in (effect for effect in model.monotonic if len(effect.steps) > 1):
        by_kind[effect.block.kind][:, effect.steps] *= len(effect.steps) * take(len(effect.steps))
    sds, groups = [take(len(group.columns)) for group in model.groups], []
    for term, (group, sd) in enumerate(zip(model.groups, sds, strict=True)):
        size = len(group.columns)
        cor = np.tile(np.eye(size), (draws, 1, 1))
        if group.correlated:
            first, second = np.triu_indices(size, 1)
            cor[:, first, second] = cor[:, second, first] = take(len(first))
        own_effects = effects[term] if effects else np.empty((0, size, draws), np.float32)
        groups.append(GroupParameters(sd, cor, own_effects))
    own_sds = tuple(take(len(model.smooths)).T)
    return Parameters(own_thresholds, **by_kind, groups=tuple(groups), smooth_sds=own_sds)
