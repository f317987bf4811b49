"""Responses drawn from a model at given parameter values."""

import secrets
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from typing import Annotated

import numpy as np
from pydantic import FailFast, Field

from ordfit.arrays import Floats, Ints, chunks
from ordfit.data.column import Column
from ordfit.data.labels import Label
from ordfit.data.request_table import RequestTable
from ordfit.data.table import Table, check_shape
from ordfit.errors import Fault, Faults, InvalidInput
from ordfit.families import family_of
from ordfit.families.structure import Structure
from ordfit.likelihood.coordinates import threshold_basis
from ordfit.likelihood.inversion import draw_by_inversion
from ordfit.likelihood.probabilities import category_probabilities
from ordfit.likelihood.replicates import draw_counts, draw_effects
from ordfit.likelihood.threshold_sets import neighbours
from ordfit.likelihood.values import GroupParameters, Parameters, Predictors
from ordfit.limits import Limits
from ordfit.model.design.assembly import assemble
from ordfit.model.design.empty_cells import leave_out_empty_cells
from ordfit.model.design.fitted_rows import FittedRows
from ordfit.model.parameters import (
    effect_names,
    model_parameters,
    parameter_names,
    smooth_sds,
    step_shares,
    unflatten,
    variance_components,
)
from ordfit.model.request import JobRequest
from ordfit.model.spec import Model
from ordfit.results.schema import Record
from ordfit.wording import child, joined, listing, quote, suggestion

_POINTER = "/parameters"
_LARGEST = 1e30  # so that η stays finite, and an effect fits in single precision
_TYPED_DIGITS = 1e-3  # of the thresholds' range, by which values typed from a table may miss their structure
_ROUNDING = 1e-12
_MOST_FAULTS = 5
_MOST_TABULATED = 500  # categories; with more, working out every one's probability at each row is slow
_OF_A_FIT = {
    "method",
    "priors",
    "center",
    "prior_only",
    "sampler",
    "interval",
    "test_parallel",
    "predict",
    "name",
    "tags",
    "survey",
    "test_terms",
    "quadrature",
    "cross_validation",
}


ParameterValues = Annotated[dict[str, Annotated[float, Field(ge=-_LARGEST, le=_LARGEST)]], FailFast()]


class SimulationRequest(JobRequest):
    """A job's body with no response, and a value for each parameter. `levels` lists the categories."""

    parameters: ParameterValues = Field(
        description="Name → value. Random effects (`r[…]`) that are left out are drawn from `sd` and `cor`."
    )
    seed: int | None = Field(None, ge=0, le=2**32 - 1, description="Drawn at random unless set.")


class Simulation(Record):
    data: dict[str, list[Label | None]]
    """The columns and the response. With `weights`, a row becomes one for each category that occurred.
    With `cbind()`, the rows stay, and those columns hold the counts that were drawn."""
    parameters: dict[str, float]
    """The values used, with the random effects that were drawn."""
    seed: int
    dropped_rows: int
    """Rows left out under `missing: drop`."""
    notes: list[str]
    """How the data was read, and which of the body's fields apply only to a fit."""


def stated_model(
    request: SimulationRequest, table: Table, limits: Limits
) -> tuple[Model, Predictors, FittedRows]:
    """As `assemble` gives them."""
    faults = Faults()
    with faults.reporting():
        model, predictors, observations = assemble(request, table, limits, faults, observed=False)
    # A fit's parameters will do. Unlike a fit, a simulation can also take those of the empty cells.
    reduced, narrower = leave_out_empty_cells(model, predictors, observations.frame)
    if reduced.left_out and _names(reduced).issuperset(request.parameters.keys() & _names(model)):
        return reduced, narrower, observations
    return model, predictors, observations


def simulate(request: SimulationRequest, table: Table, limits: Limits) -> Simulation:
    model, predictors, observations = stated_model(request, table, limits)
    seed = next(s for s in (request.seed, request.sampler.seed, secrets.randbelow(2**31)) if s is not None)
    random = np.random.default_rng(seed)
    parameters, used = stated_parameters(model, request.parameters, random)

    kept, cell = observations.kept, observations.cell_of_row[observations.cell_of_row >= 0]
    counts = np.ones(len(cell)) if model.weights is None else kept.table[model.weights].numbers()
    most = int(np.minimum(counts, model.structure.categories).sum())
    limits.check("rows", most, "/weights", "These counts may spread over {} rows")
    check_shape(most, len(table.names), kept.pointer, limits)
    row, category, count = draw_responses(model, parameters, predictors, cell, counts, kept, random)
    if names := observations.count_columns:
        wide = np.zeros((len(names), len(cell)))
        wide[category, row] = count
        drawn = {name: Column(own) for name, own in zip(names, wide, strict=True)}
        data = kept.table.select(table.names).replace(drawn).to_columns()
    else:
        drawn = {model.response: Column(category, model.categories)}
        if model.weights is not None:
            drawn[model.weights] = Column(count.astype(np.float64))
        data = kept.table.take(row).replace(drawn).to_columns()
    notes = [*kept.table.all_notes(), *_unused_fields(request)]
    # The columns are of the declared types already, and there may be millions of cells to check.
    return Simulation.model_construct(
        data=data, parameters=used, seed=seed, dropped_rows=observations.dropped, notes=notes
    )


def _names(model: Model) -> set[str]:
    return set(parameter_names(model)).union(*(effect_names(model, t) for t in range(len(model.groups))))


def _unused_fields(request: SimulationRequest) -> Iterator[str]:
    """A job's body may be sent as it is, so these are noted and not refused."""
    stated = request.model_dump(include=_OF_A_FIT, exclude={"sampler": {"seed"}}, exclude_defaults=True)
    if unused := [f"`{name}`" for name, value in stated.items() if value != {}]:
        yield f"A simulation has no use for {joined(unused)}."


def draw_responses(
    model: Model,
    parameters: Parameters,
    predictors: Predictors,
    cell: Ints,
    counts: Floats,
    kept: RequestTable,
    random: np.random.Generator,
) -> Ints:
    """Three arrays: the row, the category and the count of all that occurred."""
    structure, occurred = model.structure, []
    is_plain = family_of(structure).has_ordered_thresholds and not (model.b_cs or structure.sets)
    if is_plain and structure.categories > _MOST_TABULATED:
        return draw_by_inversion(structure, parameters, predictors[cell], counts.astype(np.int64), random)
    for rows in chunks(len(cell), model.structure.categories):
        with np.errstate(all="ignore"):
            probability, crossed = category_probabilities(model.structure, parameters, predictors[cell[rows]])
        for marked, problem in (
            (crossed, "the cumulative curves cross in {}. Change `b_cs`, or use a sequential family"),
            (np.isnan(probability).any(axis=0), "the discrimination overflows in {}. Make `b_disc` smaller"),
        ):
            if marked.any():
                _, words = kept.table.locate(kept.pointer, "", rows.start + np.flatnonzero(marked))
                raise InvalidInput(Fault(_POINTER, f"At these values {problem.format(words)}."))
        drawn = draw_counts(probability, counts[rows].astype(np.int64), random)[:, :, 0].T
        row, category = np.nonzero(drawn)
        occurred.append(np.array([rows.start + row, category, drawn[row, category]]))
    return np.concatenate(occurred, axis=1)


def stated_parameters(
    model: Model, stated: Mapping[str, float], random: np.random.Generator
) -> tuple[Parameters, dict[str, float]]:
    """The values as one draw, and all of them by name."""
    names = [effect_names(model, term) for term in range(len(model.groups))]
    if faults := list(_naming_faults(model, stated, names)):
        raise InvalidInput(*faults)
    used = {name: stated[name] for name in parameter_names(model) if name in stated}
    parameters = unflatten(model, np.array([[used.get(name, 0.0) for name in parameter_names(model)]]))
    if faults := list(_value_faults(model, parameters, used)):
        raise InvalidInput(*faults)
    groups = []
    for values, own in zip(parameters.groups, names, strict=True):
        effects = _effects(stated, values, own, random)
        used |= dict(zip(own, effects.ravel().tolist(), strict=True))
        groups.append(replace(values, effects=effects[..., None]))
    return replace(parameters, groups=tuple(groups)), used


def _effects(
    stated: Mapping[str, float], values: GroupParameters, names: list[str], random: np.random.Generator
) -> Floats:
    """(levels, coefficients), of which those that are not stated are drawn."""
    effects = np.array([stated.get(name, np.nan) for name in names]).reshape(-1, values.sd.shape[1])
    absent = np.isnan(effects)
    partial = absent & ~absent.all(axis=1, keepdims=True)
    if partial.any() and np.triu(values.cor[0], 1).any():
        missing = listing([names[i] for i in np.flatnonzero(partial)], most=5)
        detail = f"{missing} must be given too: a level's correlated effects are all given or all drawn."
        raise InvalidInput(Fault(_POINTER, detail))
    return np.where(absent, draw_effects(values.sd[0], values.cor[0], len(effects), random), effects)


def _naming_faults(model: Model, stated: Mapping[str, float], effects: list[list[str]]) -> Iterator[Fault]:
    own = parameter_names(model)
    known = dict.fromkeys(chain(own, *effects))
    for name in [name for name in stated if name not in known][:_MOST_FAULTS]:
        hint = suggestion(name, islice(known, 1000)) or f" It has {listing(list(known))}."
        yield Fault(child(_POINTER, name), f"The model has no parameter {quote(name)}.{hint}")
    # A term whose effects are all given has no need of their distribution.
    settled = {term for term, names in enumerate(effects) if all(name in stated for name in names)}
    optional = {component.name for component in variance_components(model) if component.term in settled}
    optional |= {sd.name for sd in smooth_sds(model)}  # a curve is given by its coefficients
    if absent := [name for name in own if name not in stated and name not in optional]:
        yield Fault(_POINTER, f"Give a value for {listing(absent, most=30)}.")


def _value_faults(model: Model, parameters: Parameters, used: Mapping[str, float]) -> Iterator[Fault]:
    structure, thresholds = model.structure, parameters.thresholds[0]
    names, (below, above) = parameter_names(model), neighbours(structure)
    falling = np.flatnonzero(thresholds[above] < thresholds[below])
    if family_of(structure).has_ordered_thresholds and not model.b_cs and len(falling):
        lower, upper = names[below[falling[0]]], names[above[falling[0]]]
        yield Fault(child(_POINTER, upper), f"{upper} is below {lower}. Cumulative thresholds must increase.")
    for effect in model.monotonic:
        shares = {share.name: used[share.name] for share in step_shares(model) if share.effect == effect}
        if shares and (
            min(shares.values()) < 0 or abs(sum(shares.values()) - 1) > _TYPED_DIGITS * len(shares)
        ):
            yield Fault(_POINTER, f"{listing(list(shares))} are shares: none is negative, and they sum to 1.")
    if structure.thresholds != "flexible" and not _have_structure(structure, thresholds):
        advice = "Change them, or leave `thresholds` flexible."
        yield Fault(_POINTER, f"The thresholds are not {structure.thresholds}. {advice}")
    for parameter in model_parameters(model):
        if parameter.block.constraint == "positive" and used.get(parameter.name, 0) < 0:
            yield Fault(child(_POINTER, parameter.name), f"{parameter.name} is negative, which no SD is.")
    for group, values in zip(model.groups, parameters.groups, strict=True):
        if np.linalg.eigvalsh(values.cor[0])[0] < -_ROUNDING:
            detail = f"The correlations of {quote(group.name)} are impossible: each must lie in [−1, 1]"
            yield Fault(_POINTER, f"{detail}, and their matrix must have no negative eigenvalue.")


def _have_structure(structure: Structure, thresholds: Floats) -> bool:
    basis = threshold_basis(structure)
    residual = thresholds - basis @ np.linalg.lstsq(basis, thresholds)[0]
    rounding = _TYPED_DIGITS * np.ptp(thresholds) + _ROUNDING * np.abs(thresholds).max()
    return bool(np.abs(residual).max() <= rounding)
