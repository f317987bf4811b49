"""Each kind of job's estimated cost, which decides whether it is accepted and how it is scheduled."""

from dataclasses import replace

from ordfit.analysis.power.resampled import ResampledStudy
from ordfit.analysis.power.simulated import SimulatedStudy
from ordfit.data.table import Table
from ordfit.limits import MB, Limits
from ordfit.model.design.design import Design
from ordfit.model.methods import METHODS
from ordfit.model.spec import Model
from ordfit.results.summaries.mixed_estimate import check_room
from ordfit.service.intake.estimates import Cost, Size, fit_cost, job_cost, prediction_cost
from ordfit.store.records import Duration, NewJob

_MOST_SECONDS: dict[Duration, float] = {"tiny": 2.0, "short": 20.0}
_MOST_CORES = 10_000  # more than any worker has
_HELPER_BYTES = 200 * MB  # a process that has imported the libraries
_REPLICATE_BYTES = 400  # what is kept of one fit
_REPLICATE_SECONDS = 3e-3  # to draw and test a small one


def scheduled(job: NewJob, cost: Cost, limits: Limits) -> NewJob:
    duration = next((name for name, most in _MOST_SECONDS.items() if cost.seconds <= most), None)
    return replace(job, duration=duration or "long", most_cores=min(cost.most_cores(limits), _MOST_CORES))


def checked_fit_cost(design: Design, limits: Limits) -> Cost:
    """A refusal points at the sampler's settings if fewer draws would do, and otherwise at the model."""
    cost, model = job_cost(design), design.model
    pointer, advice = "/formula", "Use fewer rows, terms, categories or levels"
    if METHODS[model.method].has_draws:
        few = replace(model, sampler=replace(model.sampler, draws=1))
        least = job_cost(replace(design, model=few)) if _exceeds(cost, limits) else cost
        if _exceeds(least, limits):
            advice += ', or "method": "ml"'
        else:
            pointer, advice = "/sampler", "Ask for fewer draws or chains"
    cost.check(limits, pointer, f"{advice}.")
    check_room(design)
    return cost


def _exceeds(cost: Cost, limits: Limits) -> bool:
    return cost.memory > limits.memory_bytes or cost.stored > limits.stored_bytes


def checked_scoring_cost(model: Model, table: Table, figures: int, pointer: str, limits: Limits) -> Cost:
    """`figures` is the number of them in each row of the answer."""
    answers, data = prediction_cost(Size.of(model, 0, 0), len(table), figures), len(table.to_bytes())
    values = len(table) * (len(table.names) + 1)
    cost = replace(
        answers,
        memory=answers.memory + 16 * values + 4 * data,
        stored=20_000 + answers.stored + 2 * data + 16 * len(table),
    )
    cost.check(limits, pointer, "Score fewer rows at a time, or set `intervals` to false.")
    return cost


def checked_power_cost(study: SimulatedStudy | ResampledStudy, limits: Limits) -> Cost:
    plan = study.plan
    table = study.table if isinstance(study, SimulatedStudy) else study.design.table
    pattern = Size.of(study.model, len(table), len(table) * (len(table.names) + 2))
    sizes = [_replicate_size(study, pattern, size) for size in plan.sizes]
    fits, data = [*map(fit_cost, sizes)], 8 * (pattern.table_values + 2 * pattern.cells) + pattern.name_bytes
    own = fits[-1].memory + 24 * sizes[-1].design_values + 3 * data
    cost = Cost(
        seconds=plan.replicates * sum(fit.seconds + _REPLICATE_SECONDS for fit in fits),
        memory=own + _REPLICATE_BYTES * plan.replicates * len(plan.sizes),
        memory_per_core=own + _HELPER_BYTES,
        stored=20_000 + data + 1_000 * (len(plan.sizes) + pattern.parameters),
    )
    cost.check(limits, "/sizes", "Try smaller sizes, or a smaller model.")
    return cost


def _replicate_size(study: SimulatedStudy | ResampledStudy, pattern: Size, size: int) -> Size:
    """At most: every grouping is taken to grow with the one that `size` counts."""
    model, group, levels = study.model, study.plan.group, pattern.levels
    if isinstance(study, ResampledStudy):
        assert model.survey is not None
        cells = -(-pattern.cells * size // model.survey.fitted_units) if group else min(size, pattern.cells)
    else:
        rows, observations = study.pattern.rows_at(size), size
        if group is not None:
            observations = int(study.counts.sum()) * rows // pattern.cells
            levels = tuple(-(-own * rows // pattern.cells) for own in levels)
        cells = min(observations, rows * len(model.categories))
    return replace(
        pattern, cells=cells, table_values=cells * pattern.table_values // pattern.cells, levels=levels
    )
