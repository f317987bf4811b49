"""A checked power job: all that a worker needs, and its stored form."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import msgspec
import numpy as np

from ordfit.analysis.hypotheses.parsing import Hypothesis
from ordfit.analysis.power.samples import Pattern, Sample
from ordfit.analysis.simulation import draw_responses
from ordfit.arrays import Floats
from ordfit.data.column import Column
from ordfit.data.packing import Packed
from ordfit.data.request_table import RequestTable
from ordfit.data.table import Table
from ordfit.likelihood.replicates import draw_effects
from ordfit.likelihood.values import Cells, Parameters
from ordfit.model.design.encoding import encode
from ordfit.model.parameters import parameter_names, unflatten
from ordfit.model.spec import Model
from ordfit.results.storage.model_format import decode_model, encode_model


@dataclass(frozen=True)
class Plan:
    """Stored with the job, so a new field needs a default."""

    truth: dict[str, float]  # without random effects, which are drawn anew. An s() needs no SD
    hypothesis: Hypothesis
    sizes: tuple[int, ...]  # increasing
    group: str | None
    replicates: int
    alpha: float
    target: float
    seed: int
    notes: tuple[str, ...]

    @cached_property
    def true_value(self) -> float:
        return self.hypothesis.difference(self.truth).item()


class _Stored(msgspec.Struct, frozen=True):
    version: Literal[1]
    model: bytes
    table: memoryview
    counts: Packed
    plan: Plan


@dataclass(frozen=True)
class Study:
    model: Model
    table: Table  # the pattern's distinct rows
    counts: Floats
    plan: Plan

    @cached_property
    def pattern(self) -> Pattern:
        return Pattern(self.model, encode(self.model, self.table, ""), self.counts, self.plan.group)

    @cached_property
    def _truth(self) -> Parameters:
        return unflatten(
            self.model, np.array([[self.plan.truth.get(name, 0.0) for name in parameter_names(self.model)]])
        )

    def replicate(self, size: int, number: int) -> tuple[Model, Cells, Table]:
        """Its data, with a row of the table for each cell. It depends on the seed and these two alone."""
        random = np.random.default_rng([self.plan.seed, size, number])
        return self.drawn(self.pattern.sample(size, random), random)

    def drawn(self, sample: Sample, random: np.random.Generator) -> tuple[Model, Cells, Table]:
        """With new random effects and responses."""
        groups = (
            replace(own, effects=draw_effects(own.sd[0], own.cor[0], term.levels, random)[..., None])
            for own, term in zip(self._truth.groups, sample.predictors.groups, strict=True)
        )
        truth, table = replace(self._truth, groups=tuple(groups)), self.table.take(sample.rows)
        row, y, counts = draw_responses(
            sample.model,
            truth,
            sample.predictors,
            np.arange(len(sample.rows)),
            sample.counts,
            RequestTable(table, ""),
            random,
        )
        order = np.lexsort([y, sample.predictors.set_of_row[row]])
        row, y = row[order], y[order]
        sampler = replace(self.model.sampler, seed=int(random.integers(2**31)))
        table = table.take(row).replace({self.model.response: Column(y, self.model.categories, ordered=True)})
        cells = Cells(sample.predictors[row], y, counts[order].astype(np.float64))
        return replace(sample.model, sampler=sampler), cells, table

    def to_bytes(self) -> bytes:
        table = memoryview(self.table.to_bytes())
        return msgspec.msgpack.encode(
            _Stored(1, encode_model(self.model), table, Packed.of(self.counts), self.plan)
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        stored = msgspec.msgpack.decode(data, type=_Stored)
        return cls(
            decode_model(stored.model), Table.from_bytes(stored.table), stored.counts.array(), stored.plan
        )
