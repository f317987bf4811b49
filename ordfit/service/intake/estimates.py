"""What a job will take, estimated from its design: processor time, memory, and room in the database.

Every rate is measured, by `python -m tests.job_costs`. Those of memory and storage err on the high side.
Those of time are for a first run of the sampler on one x86 core of 2025, and only sort jobs by duration.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

from ordfit.families import family_of
from ordfit.inference.mixed.cholesky.elimination import MOST_UPDATES
from ordfit.inference.mixed.effects import projected_columns
from ordfit.inference.nuts.tuning import EFFORTS
from ordfit.likelihood.probabilities import MOST_DRAWS
from ordfit.limits import MB, Limits
from ordfit.model.design.design import Design
from ordfit.model.methods import METHODS
from ordfit.model.parameters import parameter_names
from ordfit.model.spec import DEFAULT_CHAINS, DEFAULT_DRAWS, Model
from ordfit.model.validation.size_of_names import label_bytes
from ordfit.results.summaries.mixed_estimate import MOST_DENSE_EFFECTS, has_random_effects

_FIRST_RUN, _LAST_RUN = EFFORTS[0], EFFORTS[-1]
_FEW_EFFECTS = 10_000  # with more, no rerun takes more draws
_MOST_FREED_SLOPES = 1_000  # in a test of parallel slopes
_SAFE_ADJACENT = 50  # categories, with more of which the adjacent-category logit's short cut may overflow
_FEW_CATEGORIES, _MOST_CHUNK_BYTES = 20, 160 * MB
_LEAST_MEMORY = 40 * MB  # chunks of work, and the libraries' own buffers


@dataclass(frozen=True)
class Cost:
    seconds: float  # of one core
    memory: int  # bytes at the peak, with any process that the job starts
    memory_per_core: int  # more, for each further core that it uses
    stored: int  # bytes, with its input
    cores: int = 1  # that `memory` allows for

    def check(self, limits: Limits, pointer: str, advice: str) -> None:
        limits.check("memory_bytes", self.memory, pointer, "The job needs about {} bytes of memory", advice)
        limits.check("stored_bytes", self.stored, pointer, "The job would store about {} bytes", advice)

    def most_cores(self, limits: Limits) -> int:
        """On which it stays within the limit."""
        return self.cores + max(limits.memory_bytes - self.memory, 0) // self.memory_per_core


@dataclass(frozen=True)
class Size:
    """The dimensions of one fit, from which its cost follows."""

    model: Model
    cells: int
    table_values: int  # rows × columns of its data
    levels: tuple[int, ...]  # of each group term
    parameters: int
    name_bytes: int  # of the parameters' names and of all labels

    @classmethod
    def of(cls, model: Model, cells: int, table_values: int) -> Self:
        names, levels = parameter_names(model), tuple(len(group.levels) for group in model.groups)
        labels = [
            model.categories,
            *(one.levels for one in model.variables),
            *(one.levels for one in model.groups),
        ]
        return cls(model, cells, table_values, levels, len(names), sum(map(label_bytes, [names, *labels])))

    @property
    def design_values(self) -> int:
        return self.cells * len(self.model.all_columns)

    @property
    def effects_by_term(self) -> list[int]:
        return [n * len(group.columns) for n, group in zip(self.levels, self.model.groups, strict=True)]

    @property
    def effects(self) -> int:
        return sum(self.effects_by_term)

    @property
    def has_effects(self) -> bool:
        return has_random_effects(self.model)

    @property
    def meetings(self) -> int:
        """Pairs of random effects that share a row."""
        terms = list(zip(self.levels, (len(group.columns) for group in self.model.groups), strict=True))
        within = sum(levels * width**2 for levels, width in terms)
        return within + sum(min(self.cells, n * m) * a * b for (n, a), (m, b) in combinations(terms, 2))

    @property
    def crossed_effects(self) -> int:
        """At most so many share one dense matrix: those outside the largest grouping and its parents."""
        terms = list(zip(self.effects_by_term, self.model.groups, strict=True))
        largest = max(terms, key=lambda term: term[0])[1].variables if terms else ()
        others = sum(effects for effects, group in terms if not set(group.variables) <= set(largest))
        return min(others, MOST_DENSE_EFFECTS)

    @property
    def distances(self) -> int:
        """From a cell to a threshold, in one evaluation of the likelihood."""
        structure, family = self.model.structure, family_of(self.model.structure)
        each = 2 if family.has_ordered_thresholds else structure.categories - 1
        return self.cells * each

    @property
    def chunk_bytes(self) -> int:
        """For the derivatives of one chunk of cells, where that is more than the least memory allows for."""
        return (
            min(60 * self.distances, _MOST_CHUNK_BYTES) if len(self.model.categories) > _FEW_CATEGORIES else 0
        )

    @property
    def is_concave(self) -> bool:
        """If not, the search starts from many points."""
        return family_of(self.model.structure).is_log_concave and not self.model.has_discrimination

    @property
    def has_logit_form(self) -> bool:
        """Whether the Stan program can take its short cut, with no distance of its own for each threshold."""
        model, family = self.model, family_of(self.model.structure)
        is_adjacent = not (family.has_ordered_thresholds or family.is_sequential)
        overflows = is_adjacent and len(model.categories) > _SAFE_ADJACENT
        is_plain = not (model.b_cs or model.has_discrimination or overflows)
        return model.structure.link == "logit" and is_plain


def job_cost(design: Design) -> Cost:
    """Of a fit, with its predictions and its cross-validation."""
    model, table = design.model, design.table
    size = Size.of(model, len(design.cells), len(table) * (len(table.names) + 1))
    cost = fit = fit_cost(size)
    if design.predict is not None:
        answers = prediction_cost(size, len(design.predict), 4 * len(model.categories))
        figures = len(design.predict) * (4 * len(model.categories) + 10)
        cost = replace(
            cost,
            seconds=cost.seconds + answers.seconds,
            memory=cost.memory + answers.memory_per_core + 100 * figures,
            stored=cost.stored + 24 * figures,
        )
    if plan := design.cross_validation:
        entries = len(table) * (1 if model.weights is None or plan.by else plan.folds)
        scores = prediction_cost(size, len(design.cells), 0).seconds
        cost = Cost(
            seconds=cost.seconds + plan.folds * fit.seconds + scores,
            memory=cost.memory + fit.memory // 2 + 800 * entries,
            memory_per_core=fit.memory,
            stored=cost.stored + 56 * entries,
        )
    return cost


def fit_cost(size: Size) -> Cost:
    method = _sampling_cost(size) if METHODS[size.model.method].has_draws else _maximising_cost(size)
    data = 24 * size.table_values + 100 * size.cells + 12 * size.name_bytes + 300 * sum(size.levels)
    summaries = 2_000 * size.parameters + 80 * size.effects
    return Cost(
        seconds=method.seconds + 1e-8 * (size.table_values + size.name_bytes),
        memory=_LEAST_MEMORY + size.chunk_bytes + data + 4 * summaries + method.memory,
        cores=method.cores,
        memory_per_core=_LEAST_MEMORY + size.chunk_bytes + method.memory_per_core,
        stored=20_000
        + 8 * size.table_values
        + 16 * size.cells
        + 5 * size.name_bytes
        + summaries
        + method.stored,
    )


def _sampling_cost(size: Size) -> Cost:
    model, sampler, parameters = size.model, size.model.sampler, size.parameters
    chains, square, ties = sampler.chains or DEFAULT_CHAINS, parameters**2, size.effects * parameters
    draws = chains * (sampler.draws or DEFAULT_DRAWS)
    most_draws = chains * _LAST_RUN.draws if sampler.automatic and size.effects <= _FEW_EFFECTS else draws
    # Effects far from their columns' origin are kept in double precision, which a lone intercept never is.
    effect_bytes = sum(
        effects * (8 if len(group.columns) > 1 else 4)
        for effects, group in zip(size.effects_by_term, model.groups, strict=True)
    )

    # The search for the mode, and Stan's data as text; then a chain, with its tape of derivatives.
    search = 60 * size.design_values + 220 * square + 120 * ties + 200 * size.meetings
    search += 40 * size.cells * sum(len(curve.columns) for curve in model.smooths)
    tape = (30 if size.has_logit_form else 260) * size.distances
    chain = 40 * size.design_values + 110 * square + 40 * ties + 60 * size.meetings + 60 * size.cells + tape
    kept = most_draws * (120 + 60 * parameters + effect_bytes)
    summarising = 200 * most_draws
    cores = min(chains, DEFAULT_CHAINS) if chain > summarising else 1  # a usual fit's chains run at once

    gradient = (
        2e-6
        + (3e-9 if size.has_logit_form else 2e-8) * size.distances
        + 4e-9 * size.cells * len(model.groups)
        + 4e-10 * (size.design_values + 2 * square + ties)
        + 3e-8 * (size.effects + size.meetings)
    )
    iterations = draws + chains * (_FIRST_RUN.warmup if sampler.warmup is None else sampler.warmup)
    writing = draws * (1e-5 + 1e-6 * (parameters + size.effects))
    loo = draws * 5e-9 * size.distances
    searches = (1 if size.is_concave else 10) * (1 + 2 * len(model.smooths))
    return Cost(
        seconds=0.1
        + iterations * _leapfrog_steps(size) * gradient
        + writing
        + loo
        + searches * _search_seconds(size),
        memory=search + kept + cores * max(chain, summarising),
        memory_per_core=max(chain, summarising),
        stored=most_draws * (56 + 8 * parameters + effect_bytes) + 24 * size.cells,
        cores=cores,
    )


def _leapfrog_steps(size: Size) -> float:
    """In one iteration. They grow with the dimension, and as the target acceptance rate nears 1."""
    sampler = size.model.sampler
    usual = (6 if size.has_effects or size.model.b_cs else 3) * (size.parameters + size.effects) ** 0.25
    care = ((1 - _FIRST_RUN.adapt_delta) / (1 - (sampler.adapt_delta or _FIRST_RUN.adapt_delta))) ** 0.4
    return float(min(usual * care, 2 ** (sampler.max_treedepth or _FIRST_RUN.max_treedepth)))


def _search_seconds(size: Size) -> float:
    ties = size.effects * size.parameters
    return 2e-7 * (size.distances + size.design_values) + 1e-6 * ties + 6e-9 * size.parameters**3


def _maximising_cost(size: Size) -> Cost:
    model, parameters, square = size.model, size.parameters, size.parameters**2
    values = model.distinct_values or 0  # each has a threshold, which is concentrated out
    memory = 30 * size.design_values + 110 * square + values * (600 + 40 * parameters)
    stored = 8 * square + values * (40 + 8 * parameters)
    seconds = 2e-3 + 3e-7 * (size.distances + size.design_values) + 1.2e-9 * parameters**3 + 4e-6 * values
    seconds *= 1 if size.is_concave else 10
    if size.has_effects:
        projections = projected_columns(size.effects)
        roots = size.effects * (parameters + projections * (3 if len(model.groupings) > 1 else 2) // 2)
        nodes = (model.quadrature or 1) ** sum(len(group.columns) for group in model.groups)
        memory += 30 * MB + 40 * size.design_values + 40 * roots + 100 * size.meetings + 600 * size.cells
        memory += min(140 * size.crossed_effects**2, 24 * MOST_UPDATES) + 48 * size.crossed_effects**2
        stored += 8 * roots
        evaluation = 1e-3 + size.distances * (2e-7 + 3e-8 * nodes) + 2e-10 * size.crossed_effects**3
        seconds += 10 * (len(model.all_columns) + 5) * evaluation
    refits = (model.test_terms == "likelihood_ratio") + model.test_parallel
    if model.test_parallel and model.b:  # the widest term gets a slope at each threshold
        terms = [column.term for column in model.b]
        freed = min(max(map(terms.count, set(terms))) * (len(model.categories) - 2), _MOST_FREED_SLOPES)
        memory += 110 * (parameters + freed) ** 2
        seconds += 1.2e-9 * (parameters + freed) ** 3
    seconds *= 1 + refits * len({column.term for column in model.all_columns}) / 4
    return Cost(seconds, memory, 30 * square + 200 * size.cells, stored)


def prediction_cost(size: Size, rows: int, figures: int) -> Cost:
    """Of so many rows, each with so many figures, from a finished fit that is read from the database."""
    model, sampler, points = size.model, size.model.sampler, 1 + 2 * size.parameters
    if METHODS[model.method].has_draws:
        points = min((sampler.chains or DEFAULT_CHAINS) * (sampler.draws or DEFAULT_DRAWS), MOST_DRAWS)
    probabilities = points * max(len(model.categories), figures // 4) * (10 if model.groups else 1)
    block = 60 * MB + 80 * points * size.parameters + 250 * min(rows * figures, 400_000)
    return Cost(
        seconds=0.02 + rows * (1.5e-5 + 5e-7 * figures + 1e-8 * probabilities),
        memory=2 * fit_cost(size).stored + block,
        memory_per_core=block,
        stored=8 * rows * figures,
    )
